#include "cli/terminal/output.h"
#include "cli/terminal/suggest.h"
#include "cli/terminal/table.h"

static void test_columns_align_by_terminal_width(void)
{
    if (g_test_subprocess()) {
        g_autoptr(Table) table = table_new("NAME", ">N", NULL);
        const char *names[] = {"日本語", "e\u0301", "\n"};
        for (int i = 0; i < 3; i++) {
            table_cell(table, "%s", names[i]);
            table_cell(table, "%d", 9 + i);
        }
        table_print(table, 1);
        return;
    }
    g_test_trap_subprocess(NULL, 0, 0);
    g_test_trap_assert_stdout(" NAME     N\n"
                              " 日本語   9\n"
                              " e\u0301       10\n"
                              " \\x0a    11\n");
}

static void test_counts_are_grouped_in_threes(void)
{
    g_assert_cmpstr(count_text(0).text, ==, "0");
    g_assert_cmpstr(count_text(999).text, ==, "999");
    g_assert_cmpstr(count_text(1000).text, ==, "1,000");
    g_assert_cmpstr(count_text(UINT64_MAX).text, ==, "18,446,744,073,709,551,615");
}

static void test_only_a_close_word_is_suggested(void)
{
    const char *words[] = {"attach", "detach", "set", "list", "status", NULL};
    g_assert_cmpstr(suggest_word("atach", words), ==, "attach");
    g_assert_cmpstr(suggest_word("dettach", words), ==, "detach");
    g_assert_cmpstr(suggest_word("lsit", words), ==, "list");
    g_assert_cmpstr(suggest_word("stat", words), ==, "status");
    g_assert_cmpstr(suggest_word("LIST", words), ==, "list");
    g_assert_null(suggest_word("frobnicate", words));
    g_assert_null(suggest_word("", words));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/presentation/columns-align-by-terminal-width",
                    test_columns_align_by_terminal_width);
    g_test_add_func("/presentation/counts-are-grouped-in-threes",
                    test_counts_are_grouped_in_threes);
    g_test_add_func("/presentation/only-a-close-word-is-suggested",
                    test_only_a_close_word_is_suggested);
    return g_test_run();
}
