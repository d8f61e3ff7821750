#include "lib/config/session_options.h"
#include "lib/protocol.h"

static bool give_flag(json_t *request, const char *flag, const char *text, GError **error)
{
    return option_parse(option_find(session_option_table, flag), text, request, error);
}

static void test_flags_reach_the_options_through_a_request(void)
{
    g_autoptr(json_t) request = json_object();
    g_assert_true(give_flag(request, "session", "web@1", NULL));
    g_assert_true(give_flag(request, "label", "a=1", NULL));
    g_assert_true(give_flag(request, "label", "b=2", NULL));
    g_assert_true(give_flag(request, "freq", "0", NULL));
    g_assert_true(give_flag(request, "duration", "1.5s", NULL));
    g_assert_true(give_flag(request, "no-children", NULL, NULL));
    g_assert_true(give_flag(request, "waker-stacks-after", "0", NULL));

    g_auto(SessionOptions) options = {0};
    g_assert_true(session_options_read(&options, request, NULL));
    g_assert_cmpstr(options.name, ==, "web@1");
    g_assert_cmpuint(options.freq, ==, 0);
    g_assert_cmpuint(options.duration_ns, ==, 1500000000);
    g_assert_true(options.no_children);
    g_assert_cmpuint(options.waker_stacks_after_ns, ==, 0);
    g_assert_cmpstrv(options.labels, ((const char *[]){"a=1", "b=2", NULL}));

    g_autoptr(json_t) written = session_options_json(&options);
    g_auto(SessionOptions) again = {0};
    g_assert_true(session_options_read(&again, written, NULL));
    g_autoptr(json_t) rewritten = session_options_json(&again);
    g_assert_true(json_equal(written, rewritten));
}

static void test_unmentioned_options_keep_their_defaults(void)
{
    g_autoptr(json_t) request = json_pack("{s:n, s:i}", "freq", "field_of_a_later_release", 1);
    g_auto(SessionOptions) options = {0};
    g_assert_true(session_options_read(&options, request, NULL));
    g_assert_cmpuint(options.freq, ==, 99);
    g_assert_cmpfloat(options.max_overhead, ==, 0);
}

static void test_a_rule_has_a_cost_budget(void)
{
    g_autoptr(json_t) request = json_pack("{s:b}", "all", true);
    g_auto(SessionOptions) options = {0};
    g_assert_true(session_options_read(&options, request, NULL));
    g_assert_cmpfloat(options.max_overhead, ==, 2);
}

static void test_a_bad_flag_is_refused(void)
{
    static const char *const cases[][2] = {
        {"freq", "10001"},       {"freq", "-1"},
        {"freq", "9.5"},         {"freq", ""},
        {"duration", "10"},      {"duration", "0"},
        {"session", "../x"},     {"no-children", "maybe"},
        {"label", "novalue"},    {"cgroup", "/a/../b"},
        {"container", "web"},    {"max-overhead", "101"},
        {"max-overhead", "nan"}, {"trigger", "stall"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(json_t) request = json_object();
        g_autoptr(GError) error = NULL;
        g_assert_false(give_flag(request, cases[i][0], cases[i][1], &error));
        g_assert_error(error, DIAL9_ERROR, ERROR_USAGE);
        g_assert_cmpuint(json_object_size(request), ==, 0);
    }
}

static void test_a_bad_request_changes_nothing(void)
{
    static const char *const requests[] = {
        "{\"session\": \"good\", \"freq\": \"99\"}",
        "{\"freq\": 5, \"duration_ns\": -1}",
        "{\"freq\": 5, \"duration_ns\": 1e9}",
        "{\"freq\": 5, \"no_children\": 1}",
        "{\"session\": 5}",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(requests); i++) {
        g_autoptr(json_t) request = json_loads(requests[i], 0, NULL);
        g_autoptr(GError) error = NULL;
        g_auto(SessionOptions) options = {0};
        g_assert_false(session_options_read(&options, request, &error));
        g_assert_error(error, DIAL9_ERROR, ERROR_USAGE);
        g_assert_null(options.name);
        g_assert_cmpuint(options.freq, ==, 0);
    }
}

static void test_a_name_is_one_plain_path_component(void)
{
    for (const char **name = (const char *[]){"a", "_", "812", "g++-12.x@y", NULL}; *name; name++)
        g_assert_true(session_name_is_valid(*name));
    for (const char **name = (const char *[]){"", "..", "-a", "a/b", "a b", "é", NULL}; *name;
         name++)
        g_assert_false(session_name_is_valid(*name));

    g_autofree char *too_long = g_strnfill(65, 'a');
    g_assert_false(session_name_is_valid(too_long));
    g_assert_true(session_name_is_valid(too_long + 1));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/session-options/flags-reach-the-options-through-a-request",
                    test_flags_reach_the_options_through_a_request);
    g_test_add_func("/session-options/unmentioned-options-keep-their-defaults",
                    test_unmentioned_options_keep_their_defaults);
    g_test_add_func("/session-options/a-bad-flag-is-refused", test_a_bad_flag_is_refused);
    g_test_add_func("/session-options/a-rule-has-a-cost-budget", test_a_rule_has_a_cost_budget);
    g_test_add_func("/session-options/a-bad-request-changes-nothing",
                    test_a_bad_request_changes_nothing);
    g_test_add_func("/session-options/a-name-is-one-plain-path-component",
                    test_a_name_is_one_plain_path_component);
    return g_test_run();
}
