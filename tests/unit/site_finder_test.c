/* Which worker searches which file for probe sites. */
#include "tests/unit/unwinding.h"

#include "daemon/sources/uprobes/site_finder.h"

#include <dlfcn.h>
#include <sys/stat.h>
#include <unistd.h>

static Module *module_with(const Unwinding *unwinding, const char *function)
{
    Dl_info info;
    struct stat status;
    g_assert_true(dladdr(dlsym(RTLD_DEFAULT, function), &info));
    g_assert_no_errno(stat(info.dli_fname, &status));
    MappingInfo mapping = {
        .end = 1, .device = status.st_dev, .inode = status.st_ino, .path = info.dli_fname};
    return modules_open(unwinding->modules, getpid(), &mapping);
}

static void on_found(void *count, const ProbeSites *sites)
{
    *(int *)count = (int)sites->count;
}

/* Returns the PID of the youngest child, which is the worker that has answered. */
static int64_t search(SiteFinder *finder, Module *module, const char *function, int *count)
{
    *count = -1;
    g_assert_true(
        site_finder_search(finder, module, &(ModulePlace){0}, SEARCH_ENTRIES, function, NULL));
    while (*count < 0)
        g_main_context_iteration(NULL, true);
    g_assert_cmpint(*count, ==, 1);
    g_autoptr(GDir) threads = g_dir_open("/proc/self/task", 0, NULL);
    for (const char *thread; (thread = g_dir_read_name(threads));) {
        g_autofree char *path = g_strdup_printf("/proc/self/task/%s/children", thread);
        g_autofree char *children = NULL;
        if (g_file_get_contents(path, &children, NULL, NULL) && *children)
            return g_ascii_strtoll(strrchr(g_strchomp(children), ' '), NULL, 10);
    }
    g_assert_not_reached();
}

UNWINDING_TEST(test_no_worker_answers_for_two_files)
{
    int count;
    g_autoptr(Module) libc = module_with(unwinding, "malloc");
    g_autoptr(Module) glib = module_with(unwinding, "g_malloc");
    g_autoptr(SiteFinder) finder = site_finder_new(on_found, &count);
    int64_t first = search(finder, libc, "malloc", &count);
    g_assert_cmpint(search(finder, libc, "free", &count), ==, first);
    g_assert_cmpint(search(finder, glib, "g_malloc", &count), !=, first);
}

static void add_tests(void)
{
    ADD_UNWINDING_TEST("/site-finder/no-worker-answers-for-two-files",
                       test_no_worker_answers_for_two_files);
}

int main(int argc, char **argv)
{
    return unwinding_main(argc, argv, add_tests);
}
