#include "cli/selection/wall_time.h"

#include "lib/base/clock.h"

#define SECONDS_PER_DAY INT64_C(86400)

#define YEAR "(?<year>\\d{4})"
#define MONTH "(?<month>\\d\\d)"
#define MONTH_NAME "(?<name>jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
#define DAY "(?<day>\\d\\d?)"
#define FRACTION "(?:[.,](?<fraction>\\d+))?"
#define CLOCK                                                                                      \
    "(?<hour>\\d\\d?):(?<minute>\\d\\d)(?::(?<second>\\d\\d)" FRACTION ")?(?: ?(?<half>[ap])m)?"
#define BASIC_CLOCK "(?<hour>\\d\\d)(?<minute>\\d\\d)(?<second>\\d\\d)" FRACTION
#define ZONE "(?: ?(?:utc|gmt)?(?<offset>[+-]\\d\\d(?::?\\d\\d)?))?(?: ?(?<zone>[a-z]{1,5}))?"
#define WEEKDAY "(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"

static const char *const forms[] = {
    CLOCK ZONE,
    /* ISO 8601, PostgreSQL, Python, Go, nginx's error log */
    WEEKDAY YEAR "[-/]" MONTH "[-/]" DAY "(?:[T _]" CLOCK ZONE ")?",
    /* ISO 8601's basic form, as in the names of snapshots */
    YEAR MONTH "(?<day>\\d\\d)(?:[T_-]?" BASIC_CLOCK ZONE ")?",
    "T?" BASIC_CLOCK ZONE,
    /* access logs, Redis, HTTP and mail */
    WEEKDAY DAY "[-/ ]" MONTH_NAME "(?:[-/ ]" YEAR ")?[: ]" CLOCK ZONE,
    /* syslog, the journal, date(1), Apache's error log */
    WEEKDAY MONTH_NAME " +" DAY ",? " CLOCK ZONE "(?: " YEAR ")?",
    WEEKDAY MONTH_NAME " +" DAY ",? " YEAR ",? " CLOCK ZONE,
    /* glog and Kubernetes */
    "[IWEF]" MONTH "(?<day>\\d\\d) " CLOCK,
};

/* The parts of a typed time. Parts of the date that it leaves out are -1. */
typedef struct Reading {
    int year, month, day;
    int hour, minute, second;
    int64_t fraction_ns;
    int64_t step_ns;
    GTimeZone *zone;
    char *abbreviation; /* the local zone must go by this name at that time; or NULL */
} Reading;

static void reading_clear(Reading *reading)
{
    g_clear_pointer(&reading->zone, g_time_zone_unref);
    g_free(reading->abbreviation);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Reading, reading_clear)

__int128 time_span_distance(TimeSpan a, TimeSpan b)
{
    return MAX(MAX((__int128)a.first_ns - b.last_ns, (__int128)b.first_ns - a.last_ns), 0);
}

int64_t fraction_parse(const char *digits, int64_t *step_ns)
{
    int64_t fraction_ns = 0;
    for (*step_ns = NS_PER_S; *step_ns > 1 && g_ascii_isdigit(*digits); digits++) {
        *step_ns /= 10;
        fraction_ns += *step_ns * (*digits - '0');
    }
    return fraction_ns;
}

/* Returns NULL if the named group took no part in the match. */
static char *matched_text(const GMatchInfo *match, const char *name)
{
    g_autofree char *text = g_match_info_fetch_named(match, name);
    return text && *text ? g_ascii_strup(text, -1) : NULL;
}

static int matched_number(const GMatchInfo *match, const char *name, int otherwise)
{
    g_autofree char *digits = matched_text(match, name);
    return digits ? (int)g_ascii_strtoll(digits, NULL, 10) : otherwise;
}

static bool read_zone(const GMatchInfo *match, Reading *reading)
{
    static const char *const universal[] = {"Z", "UTC", "GMT", NULL};
    g_autofree char *offset = matched_text(match, "offset");
    g_autofree char *name = matched_text(match, "zone");
    if (offset) {
        reading->zone = g_time_zone_new_identifier(offset);
    } else if (name && g_strv_contains(universal, name)) {
        reading->zone = g_time_zone_new_utc();
    } else {
        reading->zone = g_time_zone_new_local();
        reading->abbreviation = g_steal_pointer(&name);
    }
    return reading->zone != NULL;
}

static bool read_match(const GMatchInfo *match, Reading *reading)
{
    static const char months[] = "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC";
    g_autofree char *month = matched_text(match, "name");
    g_autofree char *fraction = matched_text(match, "fraction");
    g_autofree char *half = matched_text(match, "half");
    *reading = (Reading){
        .year = matched_number(match, "year", -1),
        .month = month ? (int)(strstr(months, month) - months) / 4 + 1
                       : matched_number(match, "month", -1),
        .day = matched_number(match, "day", -1),
        .hour = matched_number(match, "hour", 0),
        .minute = matched_number(match, "minute", 0),
        .second = matched_number(match, "second", 0),
    };
    reading->fraction_ns = fraction_parse(fraction ? fraction : "", &reading->step_ns);
    if (matched_number(match, "second", -1) < 0)
        reading->step_ns *= matched_number(match, "hour", -1) < 0 ? SECONDS_PER_DAY : 60;
    if (half && reading->hour > 12)
        return false;
    if (half)
        reading->hour = reading->hour % 12 + (*half == 'P' ? 12 : 0);
    return read_zone(match, reading);
}

static bool read_text(const char *text, Reading *reading)
{
    for (size_t i = 0; i < G_N_ELEMENTS(forms); i++) {
        g_autofree char *pattern = g_strconcat("^ *\\[?", forms[i], "\\]? *$", NULL);
        g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW | G_REGEX_CASELESS, 0, NULL);
        g_autoptr(GMatchInfo) match = NULL;
        if (g_regex_match(regex, text, 0, &match))
            return read_match(match, reading);
    }
    return false;
}

/* Takes the missing year or day from `end_s`, moved by `shift` years or days. */
static GDateTime *as_if_in_utc(const Reading *reading, int64_t end_s, int shift)
{
    bool has_day = reading->day >= 0;
    g_autoptr(GDateTime) end =
        g_date_time_new_from_unix_utc(end_s + (has_day ? 0 : shift * SECONDS_PER_DAY));
    int year, month, day;
    g_date_time_get_ymd(end, &year, &month, &day);
    if (has_day) {
        year = reading->year < 0 ? year + shift : reading->year;
        month = reading->month;
        day = reading->day;
    }
    return g_date_time_new_utc(year, month, day, reading->hour, reading->minute, reading->second);
}

/* `type` chooses between the two hours that share a name when daylight saving ends. */
static bool place_in_zone(const Reading *reading, gint64 local_s, GTimeType type, TimeSpan *span)
{
    int interval = g_time_zone_adjust_time(reading->zone, type, &local_s);
    if (reading->abbreviation &&
        g_ascii_strcasecmp(reading->abbreviation,
                           g_time_zone_get_abbreviation(reading->zone, interval)) != 0)
        return false;
    int64_t seconds = local_s - g_time_zone_get_offset(reading->zone, interval);
    return !__builtin_mul_overflow(seconds, NS_PER_S, &span->first_ns) &&
           !__builtin_add_overflow(span->first_ns, reading->fraction_ns, &span->first_ns) &&
           !__builtin_add_overflow(span->first_ns, reading->step_ns - 1, &span->last_ns);
}

static bool choose(const Reading *reading, TimeSpan near, TimeSpan *best)
{
    __int128 best_distance_ns = -1;
    for (int shift = -2; shift <= 2; shift++) {
        g_autoptr(GDateTime) local = as_if_in_utc(reading, near.last_ns / (int64_t)NS_PER_S, shift);
        for (GTimeType type = G_TIME_TYPE_STANDARD; local && type <= G_TIME_TYPE_DAYLIGHT; type++) {
            TimeSpan span;
            if (!place_in_zone(reading, g_date_time_to_unix(local), type, &span))
                continue;
            __int128 distance_ns = time_span_distance(span, near);
            if (best_distance_ns < 0 || distance_ns < best_distance_ns ||
                (distance_ns == best_distance_ns && span.first_ns > best->first_ns)) {
                best_distance_ns = distance_ns;
                *best = span;
            }
        }
    }
    return best_distance_ns >= 0;
}

bool wall_time_parse(const char *text, TimeSpan near, TimeSpan *span, GError **error)
{
    g_auto(Reading) reading = {0};
    if (read_text(text, &reading) && choose(&reading, near, span))
        return true;
    if (reading.abbreviation)
        return fail(error, ERROR_USAGE,
                    "'%s' is not a time in the local zone, and %s alone does not say which zone it "
                    "is; write an offset such as +01:00, or set TZ",
                    text, reading.abbreviation);
    return fail(error, ERROR_USAGE,
                "'%s' is not a time; write one like 14:03:07, 2026-12-25T14:03:07Z or -5m, paste "
                "one from a log, or give a time_ns",
                text);
}
