#include "lib/base/units.h"

typedef bool (*Parser)(const char *text, uint64_t *value, GError **error);

static void assert_parses(Parser parse, const char *text, uint64_t expected)
{
    g_autoptr(GError) error = NULL;
    uint64_t value = 0;
    parse(text, &value, &error);
    g_assert_no_error(error);
    g_assert_cmpuint(value, ==, expected);
}

static void assert_refuses(Parser parse, const char *const *texts)
{
    for (; *texts; texts++) {
        g_autoptr(GError) error = NULL;
        uint64_t value = 7;
        g_assert_false(parse(*texts, &value, &error));
        g_assert_error(error, DIAL9_ERROR, ERROR_USAGE);
        g_assert_nonnull(strstr(error->message, *texts));
        g_assert_cmpuint(value, ==, 7);
    }
}

static void test_durations_parse_exactly(void)
{
    assert_parses(duration_parse, "0", 0);
    assert_parses(duration_parse, "500us", 500000);
    assert_parses(duration_parse, "20ms", 20000000);
    assert_parses(duration_parse, "0.3s", 300000000);
    assert_parses(duration_parse, ".5 s", 500000000);
    assert_parses(duration_parse, "1.0000000019s", 1000000001);
    assert_parses(duration_parse, "5m", 300000000000);
    assert_parses(duration_parse, "2.25h", 8100000000000);
    assert_parses(duration_parse, "9223372036854775807ns", INT64_MAX);
}

static void test_sizes_are_powers_of_two(void)
{
    assert_parses(size_parse, "100", 100);
    assert_parses(size_parse, "512K", 524288);
    assert_parses(size_parse, "1.5m", 1572864);
    assert_parses(size_parse, "1G", 1073741824);
    assert_parses(size_parse, "1GiB", 1073741824);
}

static void test_malformed_and_huge_values_are_refused(void)
{
    assert_refuses(duration_parse,
                   (const char *[]){"", "5", "s", ".s", "-1s", "+1s", "1e3s", "1,5s", "1.2.3s",
                                    "5M", "1sx", "9223372036854775808ns", "9223372036.9s",
                                    "99999999999999999999999h", NULL});
    assert_refuses(size_parse, (const char *[]){"", "K", "-1", "1X", "0x10", "8388608T", NULL});
}

static void test_text_has_three_digits(void)
{
    g_assert_cmpstr(duration_text(0).text, ==, "0 ns");
    g_assert_cmpstr(duration_text(999).text, ==, "999 ns");
    g_assert_cmpstr(duration_text(9996).text, ==, "10.0 us");
    g_assert_cmpstr(duration_text(999600).text, ==, "1.00 ms");
    g_assert_cmpstr(duration_text(212400000).text, ==, "212 ms");
    g_assert_cmpstr(duration_text(90000000000).text, ==, "1.50 min");
    g_assert_cmpstr(size_text(1000).text, ==, "1000 B");
    g_assert_cmpstr(size_text(2811004).text, ==, "2.68 MiB");
    g_assert_cmpstr(size_text(UINT64_MAX).text, ==, "16777216 TiB");
}

static void test_text_parses_back(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int i = 0; i < 10000; i++) {
        uint64_t value = (uint64_t)g_rand_int(random) << 30 >> g_rand_int_range(random, 0, 62);
        uint64_t duration_ns;
        uint64_t bytes;
        g_assert_true(duration_parse(duration_text(value).text, &duration_ns, NULL));
        g_assert_true(size_parse(size_text(value).text, &bytes, NULL));
        g_assert_cmpfloat_with_epsilon((double)duration_ns, value, 0.005 * value + 1);
        g_assert_cmpfloat_with_epsilon((double)bytes, value, 0.005 * value + 1);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/units/durations-parse-exactly", test_durations_parse_exactly);
    g_test_add_func("/units/sizes-are-powers-of-two", test_sizes_are_powers_of_two);
    g_test_add_func("/units/malformed-and-huge-values-are-refused",
                    test_malformed_and_huge_values_are_refused);
    g_test_add_func("/units/text-has-three-digits", test_text_has_three_digits);
    g_test_add_func("/units/text-parses-back", test_text_parses_back);
    return g_test_run();
}
