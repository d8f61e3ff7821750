#include "cli/selection/wall_time.h"
#include "lib/base/clock.h"

/* Berlin's rules, which need no zone database. */
#define ZONE "CET-1CEST,M3.5.0,M10.5.0/3"

static int64_t utc_ns(const char *iso)
{
    g_autoptr(GTimeZone) utc = g_time_zone_new_utc();
    g_autoptr(GDateTime) moment = g_date_time_new_from_iso8601(iso, utc);
    return g_date_time_to_unix(moment) * (int64_t)NS_PER_S +
           g_date_time_get_microsecond(moment) * (int64_t)NS_PER_US;
}

static TimeSpan parse_within(const char *text, const char *start, const char *end)
{
    TimeSpan span;
    g_autoptr(GError) error = NULL;
    wall_time_parse(text, (TimeSpan){utc_ns(start), utc_ns(end)}, &span, &error);
    g_assert_no_error(error);
    return span;
}

static void test_forms(void)
{
    static const char *const texts[] = {
        "14:03:07",
        "2:03:07 PM",
        "14:03:07,000",
        "13:03:07Z",
        "08:03:07-05:00",
        " 14:03:07 ",
        "2026-12-05T14:03:07",
        "2026-12-05t13:03:07z",
        "2026-12-05 14:03:07.000 CET",
        "2026-12-05 15:03:07+02",
        "2026-12-05 08:03:07 -0500 EST",
        "20261205T130307Z",
        "2026/12/05 14:03:07",
        "[05/Dec/2026:13:03:07 +0000]",
        "05 Dec 2026 14:03:07.000",
        "Sat, 05 Dec 2026 13:03:07 GMT",
        "Dec  5 14:03:07",
        "Dec 05 14:03:07.000000",
        "Sat 2026-12-05 13:03:07 UTC",
        "Sat Dec  5 14:03:07 CET 2026",
        "[Sat Dec 05 14:03:07.000000 2026]",
        "Dec 5, 2026 2:03:07 pm",
        "I1205 14:03:07.000000",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_test_message("%s", texts[i]);
        g_assert_cmpint(
            parse_within(texts[i], "2026-12-05T13:00:00", "2026-12-05T13:10:00").first_ns, ==,
            utc_ns("2026-12-05T13:03:07"));
    }
}

static void test_open_parts_fall_within_the_trace(void)
{
    static const char *const cases[][4] = {
        {"23:59", "2026-12-31T22:50:00", "2026-12-31T23:10:00", "2026-12-31T22:59:00"},
        {"0:01", "2026-12-31T22:50:00", "2026-12-31T23:10:00", "2026-12-31T23:01:00"},
        {"Dec 31 23:59:00", "2026-12-31T22:50:00", "2026-12-31T23:10:00", "2026-12-31T22:59:00"},
        {"Jan  1 00:01:00", "2026-12-31T22:50:00", "2026-12-31T23:10:00", "2026-12-31T23:01:00"},
        {"Feb 29 12:00:00", "2028-02-29T10:00:00", "2028-03-01T10:00:00", "2028-02-29T11:00:00"},
        {"14:03", "2026-12-01T00:00:00", "2026-12-05T10:00:00", "2026-12-04T13:03:00"},
        {"14:03", "2026-12-05T13:03:20", "2026-12-05T13:03:40", "2026-12-05T13:03:00"},
        /* Half past two comes twice that night. */
        {"2:30", "2026-10-25T00:20:00", "2026-10-25T00:40:00", "2026-10-25T00:30:00"},
        {"2:30", "2026-10-25T01:20:00", "2026-10-25T01:40:00", "2026-10-25T01:30:00"},
        {"2:30", "2026-10-25T00:00:00", "2026-10-25T02:00:00", "2026-10-25T01:30:00"},
        {"2:30 CEST", "2026-10-25T00:00:00", "2026-10-25T02:00:00", "2026-10-25T00:30:00"},
        {"2026-10-25 02:30", "2026-10-25T00:20:00", "2026-10-25T00:40:00", "2026-10-25T00:30:00"},
        {"1:55", "2026-03-29T00:50:00", "2026-03-29T01:10:00", "2026-03-29T00:55:00"},
        {"3:05", "2026-03-29T00:50:00", "2026-03-29T01:10:00", "2026-03-29T01:05:00"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_test_message("%s from %s", cases[i][0], cases[i][1]);
        g_assert_cmpint(parse_within(cases[i][0], cases[i][1], cases[i][2]).first_ns, ==,
                        utc_ns(cases[i][3]));
    }
}

static void test_a_time_lasts_as_long_as_its_last_digit(void)
{
    static const struct {
        const char *text;
        int64_t length_ns;
    } cases[] = {{"14:03", 60 * NS_PER_S},
                 {"14:03:07", NS_PER_S},
                 {"14:03:07.12", 10 * NS_PER_MS},
                 {"14:03:07.1234567891", 1}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        TimeSpan span = parse_within(cases[i].text, "2026-12-05T13:00:00", "2026-12-05T13:10:00");
        g_assert_cmpint(span.last_ns - span.first_ns + 1, ==, cases[i].length_ns);
    }
}

static void test_what_is_doubtful_is_refused(void)
{
    static const char *const texts[] = {"14:03 IST",        "14:60",        "14:03 pm",
                                        "12/05/2026 14:03", "Feb 30 14:03", "14:03 +99:00",
                                        "14:03 and more"};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_false(wall_time_parse(texts[i], (TimeSpan){0}, &(TimeSpan){0}, &error));
        g_assert_error(error, DIAL9_ERROR, ERROR_USAGE);
    }
}

int main(int argc, char **argv)
{
    g_setenv("TZ", ZONE, true);
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/wall-time/forms", test_forms);
    g_test_add_func("/wall-time/open-parts-fall-within-the-trace",
                    test_open_parts_fall_within_the_trace);
    g_test_add_func("/wall-time/lasts-as-long-as-its-last-digit",
                    test_a_time_lasts_as_long_as_its_last_digit);
    g_test_add_func("/wall-time/what-is-doubtful-is-refused", test_what_is_doubtful_is_refused);
    return g_test_run();
}
