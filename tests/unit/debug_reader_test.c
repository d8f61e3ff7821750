#include "cli/naming/debug_reader.h"

#include "lib/base/fd.h"

#include <link.h>

/* The reader has the file mapped, so its next look at it raises SIGBUS. */
static void test_a_crash_costs_one_answer(void)
{
    g_autofree char *program = NULL;
    g_autofree char *path = NULL;
    size_t size = 0;
    g_assert_true(g_file_get_contents("/proc/self/exe", &program, &size, NULL));
    AUTO_FD int fd = g_file_open_tmp(NULL, &path, NULL);
    g_assert_cmpint(write(fd, program, size), ==, size);

    DebugReader *reader = debug_reader_new();
    g_autoptr(GError) error = NULL;
    uint64_t address = (uintptr_t)test_a_crash_costs_one_answer - _r_debug.r_map->l_addr;
    g_autoptr(GArray) before = debug_reader_names(reader, path, address, &error);
    g_assert_no_error(error);
    g_assert_cmpstr(g_array_index(before, CodeName, before->len - 1).function, ==, __func__);

    g_assert_no_errno(ftruncate(fd, 0));
    g_assert_null(debug_reader_names(reader, path, address, &error));
    g_assert_error(error, DIAL9_ERROR, ERROR_CORRUPT);

    g_autoptr(GArray) after = debug_reader_names(reader, "/proc/self/exe", address, NULL);
    g_assert_cmpstr(g_array_index(after, CodeName, after->len - 1).function, ==, __func__);
    debug_reader_free(reader);
    unlink(path);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/debug_reader/a_crash_costs_one_answer", test_a_crash_costs_one_answer);
    return g_test_run();
}
