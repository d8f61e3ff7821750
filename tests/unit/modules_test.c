/* Which file a mapping gets its names from, and what becomes of bad files and a bad worker. */
#include "tests/unit/unwinding.h"

#include "daemon/worker/confine.h"
#include "lib/base/fd.h"
#include "lib/symbols/demangle.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define SEED 9
#define SOMEWHERE UINT64_C(0x500000000000)
#define NO_PROCESS INT32_MAX

/* A copy of libc, said to be mapped at SOMEWHERE. libc's addresses are its file offsets. */
typedef struct Library {
    char *path;
    MappingInfo mapping;
} Library;

static uint64_t offset_in_libc(const char *function, const char **path)
{
    Dl_info info;
    void *libc = dlopen("libc.so.6", RTLD_LAZY);
    void *address = dlsym(libc, function);
    g_assert_true(dladdr(address, &info));
    dlclose(libc);
    if (path)
        *path = info.dli_fname;
    return (char *)address - (char *)info.dli_fbase;
}

static Library library_new(void)
{
    const char *libc;
    g_autofree char *bytes = NULL;
    size_t size;
    offset_in_libc("read", &libc);
    g_assert_true(g_file_get_contents(libc, &bytes, &size, NULL));

    char *path;
    struct stat status;
    AUTO_FD int fd = g_file_open_tmp("dial9-library-XXXXXX", &path, NULL);
    g_assert_cmpint(write(fd, bytes, size), ==, size);
    g_assert_no_errno(fstat(fd, &status));
    return (Library){path,
                     {.start = SOMEWHERE,
                      .end = SOMEWHERE + size,
                      .device = status.st_dev,
                      .inode = status.st_ino,
                      .path = path}};
}

static void library_clear(Library *library)
{
    unlink(library->path);
    g_free(library->path);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Library, library_clear)

static bool map(Unwinding *unwinding, const MappingInfo *mapping)
{
    g_autoptr(Module) module = modules_open(unwinding->modules, NO_PROCESS, mapping);
    return address_space_map(unwinding->space, mapping, module);
}

static const TraceFrame *frame_in(Unwinding *unwinding, const char *function)
{
    return unwinding_frame_at(unwinding, SOMEWHERE + offset_in_libc(function, NULL) + 1);
}

static void assert_named(Unwinding *unwinding, const char *function)
{
    g_assert_cmpstr(frame_in(unwinding, function)->function, ==, function);
}

static void assert_unnamed(Unwinding *unwinding, const char *function, const char *reason)
{
    const TraceFrame *frame = frame_in(unwinding, function);
    g_assert_null(frame->function);
    g_assert_nonnull(strstr(frame->module->problem, reason));
    g_assert_cmpint(unwinding->unwound.stack->end, ==, STACK_CUT_NO_FILE);
}

static void test_names_are_demangled_and_bare(void)
{
    static const char *const names[][2] = {
        {"read@@GLIBC_2.2.5", "read"},
        {"_ZN5queue4pushEPKci", "queue::push"},
        {"_ZN4core3fmt5write17h0123456789abcdefE.llvm.1234", "core::fmt::write"},
        {"_RNvNtCs1234_5tokio4park4wait", "tokio::park::wait"},
        {"_Znot mangled", "_Znot mangled"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *name = demangle(names[i][0]);
        g_assert_cmpstr(name, ==, names[i][1]);
    }
}

/* dladdr() honours sizes too, and there are enough lookups to pass from scanning to sorting. */
UNWINDING_TEST(test_names_agree_with_the_dynamic_linker)
{
    g_auto(Library) library = library_new();
    map(unwinding, &library.mapping);
    const char *const plain[] = {"read", "nanosleep", "malloc", "free", "open", "poll"};
    for (size_t i = 0; i < G_N_ELEMENTS(plain); i++)
        assert_named(unwinding, plain[i]);
    g_assert_cmpuint(strlen(frame_in(unwinding, "read")->module->build_id), ==, 40);

    Dl_info libc, info;
    dladdr(getpgrp, &libc);
    uint64_t first = offset_in_libc("malloc", NULL) - 0x20000;
    for (uint64_t offset = first; offset < first + 0x40000; offset += 499) {
        dladdr((char *)libc.dli_fbase + offset, &info);
        const char *name = unwinding_frame_at(unwinding, SOMEWHERE + offset)->function;
        if (info.dli_sname)
            g_assert_nonnull(name);
        else /* libc's debug file may name it, but not as an exported neighbour */
            g_assert_true(!name || dlsym(RTLD_NEXT, name) == NULL);
    }
}

static bool is_open(const char *path)
{
    g_autoptr(GDir) descriptors = g_dir_open("/proc/self/fd", 0, NULL);
    for (const char *name; (name = g_dir_read_name(descriptors));) {
        g_autofree char *link = g_build_filename("/proc/self/fd", name, NULL);
        g_autofree char *target = g_file_read_link(link, NULL);
        if (target && g_str_has_prefix(target, path))
            return true;
    }
    return false;
}

UNWINDING_TEST(test_a_deleted_file_is_named_and_then_let_go)
{
    g_auto(Library) library = library_new();
    map(unwinding, &library.mapping);
    unlink(library.path);
    g_assert_false(map(unwinding, &library.mapping));
    assert_named(unwinding, "read");

    g_assert_true(is_open(library.path));
    address_space_free(unwinding->space);
    unwinding->space = address_space_new(NO_PROCESS);
    for (int tries = 0; tries < 10000 && is_open(library.path); tries++)
        if (!g_main_context_iteration(NULL, false))
            g_usleep(1000);
    g_assert_false(is_open(library.path));
}

UNWINDING_TEST(test_another_file_at_the_path_is_not_read)
{
    g_auto(Library) library = library_new();
    g_auto(Library) other = library_new();
    g_assert_no_errno(rename(other.path, library.path));
    map(unwinding, &library.mapping);
    assert_unnamed(unwinding, "read", "replaced");

    unlink(library.path);
    g_assert_no_errno(mkfifo(library.path, 0600));
    struct stat status;
    g_assert_no_errno(stat(library.path, &status));
    library.mapping.inode = status.st_ino;
    map(unwinding, &library.mapping);
    assert_unnamed(unwinding, "read", "replaced");
}

UNWINDING_TEST(test_a_truncated_file_alone_loses_its_names)
{
    g_auto(Library) library = library_new();
    map(unwinding, &library.mapping);
    assert_named(unwinding, "read");
    g_assert_no_errno(truncate(library.path, 0));
    assert_unnamed(unwinding, "poll", "modified");
    g_assert_null(frame_in(unwinding, "poll")->module->build_id);
    g_assert_cmpuint(modules_worker_usage(unwinding->modules).restarts, ==, 0);

    g_assert_true(map(unwinding, &library.mapping));
    assert_unnamed(unwinding, "read", "");
    g_auto(Library) other = library_new();
    map(unwinding, &other.mapping);
    assert_named(unwinding, "poll");
}

UNWINDING_TEST(test_a_killed_or_hung_worker_is_replaced)
{
    g_auto(Library) library = library_new();
    map(unwinding, &library.mapping);
    assert_named(unwinding, "read");
    kill(modules_worker_usage(unwinding->modules).pid, SIGKILL);
    assert_named(unwinding, "poll");

    kill(modules_worker_usage(unwinding->modules).pid, SIGSTOP);
    assert_named(unwinding, "open");
    g_assert_nonnull(strstr(frame_in(unwinding, "open")->module->problem, "in time"));
    g_auto(Library) other = library_new();
    map(unwinding, &other.mapping);
    assert_named(unwinding, "open");

    WorkerUsage usage = modules_worker_usage(unwinding->modules);
    g_assert_cmpuint(usage.restarts, ==, 2);
    g_assert_true(usage.cpu_ns > 0 && usage.pid > 0);
}

UNWINDING_TEST(test_more_files_than_descriptors_are_all_named)
{
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){48, usual.rlim_max});
    unwinding_tear_down(unwinding, NULL);
    unwinding->unwound.stack = NULL;
    unwinding_set_up(unwinding, NULL);

    /* Each spelling of the path makes another module. */
    g_auto(Library) library = library_new();
    g_autoptr(GString) path = g_string_new(library.path);
    for (uint64_t i = 0; i < 200; i++) {
        MappingInfo mapping = library.mapping;
        mapping.start += i << 32;
        mapping.end += i << 32;
        mapping.path = g_string_prepend(path, "/.")->str;
        map(unwinding, &mapping);
    }
    uint64_t read_address = SOMEWHERE + offset_in_libc("read", NULL);
    for (uint64_t i = 0; i < 200; i++)
        g_assert_cmpstr(unwinding_frame_at(unwinding, read_address + (i << 32))->function, ==,
                        "read");
    setrlimit(RLIMIT_NOFILE, &usual);
}

#define MODEL_PAGES 48

typedef struct ModelPage {
    const char *path; /* NULL if nothing is mapped */
    uint64_t offset;
} ModelPage;

static void assert_pages(Unwinding *unwinding, const ModelPage *pages)
{
    for (uint64_t page = 0; page < MODEL_PAGES; page++) {
        const TraceFrame *frame =
            unwinding_frame_at(unwinding, SOMEWHERE + page * SMALLEST_PAGE_BYTES);
        g_assert_cmpstr(frame ? frame->module->path : NULL, ==, pages[page].path);
        g_assert_cmpuint(frame ? frame->offset : 0, ==, pages[page].offset);
    }
}

/* Maps something at random, in the space and in a table of pages. */
static void map_at_random(Unwinding *unwinding, GRand *random, ModelPage *pages)
{
    static const char *const paths[] = {"[anon]", "/gone/a", "/gone/b"};
    int inode = g_rand_int_range(random, 0, G_N_ELEMENTS(paths));
    int first = g_rand_int_range(random, 0, MODEL_PAGES - 8);
    int end = first + g_rand_int_range(random, 1, 9);
    MappingInfo mapping = {
        .start = SOMEWHERE + first * SMALLEST_PAGE_BYTES,
        .end = SOMEWHERE + end * SMALLEST_PAGE_BYTES,
        .offset = (first + g_rand_boolean(random)) * SMALLEST_PAGE_BYTES,
        .inode = inode,
        .path = paths[inode],
    };
    bool different = false;
    for (int i = first; i < end; i++) {
        ModelPage page = {mapping.path, (inode ? mapping.offset : mapping.start) +
                                            (i - first) * SMALLEST_PAGE_BYTES};
        different |= pages[i].path && memcmp(&pages[i], &page, sizeof page) != 0;
        pages[i] = page;
    }
    g_assert_cmpint(map(unwinding, &mapping), ==, different);
}

UNWINDING_TEST(test_mappings_and_forks_agree_with_a_table_of_pages)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
    ModelPage pages[MODEL_PAGES] = {0}, child_pages[MODEL_PAGES];
    for (int round = 0; round < 2000; round++) {
        AddressSpace *parent = unwinding->space;
        unwinding->space = address_space_fork(parent, NO_PROCESS);
        memcpy(child_pages, pages, sizeof pages);
        map_at_random(unwinding, random, child_pages);
        assert_pages(unwinding, child_pages);
        address_space_free(unwinding->space);

        unwinding->space = parent;
        assert_pages(unwinding, pages);
        map_at_random(unwinding, random, pages);
    }
}

UNWINDING_TEST(test_the_worker_has_no_privileges)
{
    g_autofree char *path =
        g_strdup_printf("/proc/%d/status", modules_worker_usage(unwinding->modules).pid);
    g_autofree char *status = NULL;
    g_assert_true(g_file_get_contents(path, &status, NULL, NULL));
    g_assert_null(strstr(status, "\nUid:\t0\t"));
    g_assert_nonnull(strstr(status, "\nCapPrm:\t0000000000000000\n"));
    g_assert_nonnull(strstr(status, "\nNoNewPrivs:\t1\n"));
    g_assert_nonnull(strstr(status, "\nSeccomp:\t2\n"));
}

static void test_confinement_denies_files_sockets_and_much_memory(void)
{
    pid_t child = fork();
    if (child == 0) {
        bool confined = confine_worker(NULL);
        bool opens = open("/dev/null", O_RDONLY) >= 0 || socket(AF_UNIX, SOCK_STREAM, 0) >= 0;
        void *memory = mmap(NULL, 1 << 30, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        _exit(!confined ? 1 : opens ? 2 : memory != MAP_FAILED ? 3 : 0);
    }
    int status;
    g_assert_cmpint(waitpid(child, &status, 0), ==, child);
    g_assert_cmphex(status, ==, 0);
}

static void add_tests(void)
{
    g_test_add_func("/names/demangled", test_names_are_demangled_and_bare);
    ADD_UNWINDING_TEST("/names/dladdr", test_names_agree_with_the_dynamic_linker);
    ADD_UNWINDING_TEST("/files/deleted", test_a_deleted_file_is_named_and_then_let_go);
    ADD_UNWINDING_TEST("/files/replaced", test_another_file_at_the_path_is_not_read);
    ADD_UNWINDING_TEST("/files/truncated", test_a_truncated_file_alone_loses_its_names);
    ADD_UNWINDING_TEST("/files/many", test_more_files_than_descriptors_are_all_named);
    ADD_UNWINDING_TEST("/mappings/model", test_mappings_and_forks_agree_with_a_table_of_pages);
    ADD_UNWINDING_TEST("/worker/replaced", test_a_killed_or_hung_worker_is_replaced);
    ADD_UNWINDING_TEST("/worker/unprivileged", test_the_worker_has_no_privileges);
    g_test_add_func("/worker/confined", test_confinement_denies_files_sockets_and_much_memory);
}

int main(int argc, char **argv)
{
    return unwinding_main(argc, argv, add_tests);
}
