#include "daemon/kernel/cpus.h"

#include <stdint.h>

static void test_a_list_gives_its_cpus_and_anything_else_none(void)
{
    g_autoptr(GArray) cpus = cpus_parse("0-2,5,7-2000000000\n", 9);
    const uint32_t expected[] = {0, 1, 2, 5, 7, 8};
    g_assert_cmpmem(cpus->data, cpus->len * sizeof *expected, expected, sizeof expected);
    const char *const refused[] = {"", "\n", "3-1", "1,", "-1", "1-", "a", "1-2-3", "9"};
    for (size_t i = 0; i < G_N_ELEMENTS(refused); i++)
        g_assert_null(cpus_parse(refused[i], 9));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/cpus/a-list-gives-its-cpus-and-anything-else-none",
                    test_a_list_gives_its_cpus_and_anything_else_none);
    return g_test_run();
}
