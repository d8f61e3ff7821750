#include "cli/files/output_file.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* Each test has a home directory of its own, which GLib deletes afterwards. */
static void enter_directory_with_old_file(void)
{
    g_assert_no_errno(g_mkdir_with_parents(g_get_home_dir(), 0700));
    g_assert_no_errno(chdir(g_get_home_dir()));
    g_assert_true(g_file_set_contents("trace", "old", -1, NULL));
}

static void assert_directory_holds(const char *expected_contents, unsigned expected_files)
{
    g_autofree char *contents = NULL;
    g_assert_true(g_file_get_contents("trace", &contents, NULL, NULL));
    g_assert_cmpstr(contents, ==, expected_contents);

    g_autoptr(GDir) directory = g_dir_open(".", 0, NULL);
    unsigned files = 0;
    while (g_dir_read_name(directory))
        files++;
    g_assert_cmpuint(files, ==, expected_files);
}

static bool write_new(const char *path, GError **error)
{
    g_autoptr(OutputFile) file = output_file_open(path, NULL);
    g_assert_nonnull(file);
    fputs("new", output_file_stream(file));
    return output_file_commit(file, error);
}

static void test_a_commit_replaces_the_file_and_keeps_it_private(void)
{
    enter_directory_with_old_file();
    g_assert_no_errno(chmod("trace", 0600));
    g_assert_true(write_new("trace", NULL));
    assert_directory_holds("new", 1);

    struct stat status;
    g_assert_no_errno(stat("trace", &status));
    g_assert_cmpuint(status.st_mode & 0777, ==, 0600);
}

static void test_a_failed_write_leaves_the_old_file(void)
{
    enter_directory_with_old_file();
    struct rlimit old;
    g_assert_no_errno(getrlimit(RLIMIT_FSIZE, &old));
    signal(SIGXFSZ, SIG_IGN);
    g_assert_no_errno(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1, old.rlim_max}));
    g_autoptr(GError) error = NULL;
    bool written = write_new("trace", &error);
    g_assert_no_errno(setrlimit(RLIMIT_FSIZE, &old));

    g_assert_false(written);
    g_assert_cmpstr(error->message, ==, "cannot write trace: File too large");
    assert_directory_holds("old", 1);
}

static void test_a_link_is_written_through(void)
{
    enter_directory_with_old_file();
    g_assert_no_errno(symlink("trace", "link"));
    g_assert_true(output_file_check("link", NULL));
    assert_directory_holds("old", 2);
    g_assert_true(write_new("link", NULL));
    assert_directory_holds("new", 2);
    g_assert_true(g_file_test("link", G_FILE_TEST_IS_SYMLINK));
}

static void test_a_check_finds_bad_paths_and_changes_nothing(void)
{
    enter_directory_with_old_file();
    g_assert_true(output_file_check("trace", NULL));
    g_assert_true(output_file_check("other", NULL));
    for (const char **path = (const char *[]){"", ".", "none/", "none/x", "trace/x", NULL}; *path;
         path++)
        g_assert_false(output_file_check(*path, NULL));
    assert_directory_holds("old", 1);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, G_TEST_OPTION_ISOLATE_DIRS, NULL);
    g_test_add_func("/output-file/a-commit-replaces-the-file-and-keeps-it-private",
                    test_a_commit_replaces_the_file_and_keeps_it_private);
    g_test_add_func("/output-file/a-failed-write-leaves-the-old-file",
                    test_a_failed_write_leaves_the_old_file);
    g_test_add_func("/output-file/a-link-is-written-through", test_a_link_is_written_through);
    g_test_add_func("/output-file/a-check-finds-bad-paths-and-changes-nothing",
                    test_a_check_finds_bad_paths_and_changes_nothing);
    return g_test_run();
}
