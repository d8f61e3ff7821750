#include "lib/base/text.h"
#include "lib/protocol.h"

static void assert_printable(const char *bytes, const char *expected)
{
    g_autofree char *text = text_printable(bytes);
    g_assert_cmpstr(text, ==, expected);
}

static void test_ordinary_text_is_unchanged(void)
{
    assert_printable("", "");
    assert_printable("worker-3; \"a\" (é 日本)", "worker-3; \"a\" (é 日本)");
}

static void test_control_characters_are_escaped(void)
{
    assert_printable("a\n\033[2J\x7f", "a\\x0a\\x1b[2J\\x7f");
    assert_printable("\xc2\x9b", "\\u{9b}");
    assert_printable("\u200f\u2028", "\\u{200f}\\u{2028}");
}

static void test_broken_utf8_is_replaced(void)
{
    assert_printable("a\xff!", "a\ufffd!");
    g_autoptr(json_t) half_a_character = text_json("a\n\xc3");
    g_assert_cmpstr(json_string_value(half_a_character), ==, "a\n\ufffd");
    g_assert_true(json_is_null(text_json(NULL)));
}

static void test_any_bytes_become_safe(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int i = 0; i < 20000; i++) {
        char bytes[16] = "";
        for (size_t j = 0; j + 1 < sizeof bytes; j++)
            bytes[j] = (char)g_rand_int_range(random, 1, 256);

        g_autoptr(json_t) string = text_json(bytes);
        g_assert_true(json_is_string(string));
        g_autofree char *text = text_printable(bytes);
        g_assert_true(g_utf8_validate(text, -1, NULL));
        for (const char *next = text; *next; next = g_utf8_next_char(next))
            g_assert_false(g_unichar_iscntrl(g_utf8_get_char(next)));
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/text/ordinary-text-is-unchanged", test_ordinary_text_is_unchanged);
    g_test_add_func("/text/control-characters-are-escaped", test_control_characters_are_escaped);
    g_test_add_func("/text/broken-utf8-is-replaced", test_broken_utf8_is_replaced);
    g_test_add_func("/text/any-bytes-become-safe", test_any_bytes_become_safe);
    return g_test_run();
}
