/*
 * Changes what code lies at an address, and logs when it waited in which. It finds builds of
 * names/plugin.c in the working directory, as first.so and second.so.
 */
#include "tests/workloads/common/workload.h"

#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE_BYTES ((size_t)4096)
#define PLUGIN_BYTES (2 * PAGE_BYTES)

typedef void Entry(void (*callback)(void));

FRAME static void nap(void)
{
    sleep_for(NS_PER_MS);
}

static void log_phase(const char *name, uint64_t start_ns, const void *code)
{
    log_event("phase", "\"start_ns\":%" PRIu64 ",\"name\":\"%s\",\"address\":\"%p\"", start_ns,
              name, code);
}

FRAME static void call_plugin(const char *name, Entry *entry, uint64_t duration_ns)
{
    uint64_t start_ns = now_ns();
    do
        entry(nap);
    while (now_ns() < start_ns + duration_ns);
    log_phase(name, start_ns, entry);
}

static bool is_second_program(void)
{
    return strcmp(program_invocation_short_name, "second") == 0;
}

/* The program `second` is this one with another name for this function. */
FRAME static void in_first(void)
{
    uint64_t start_ns = now_ns();
    for (int i = 0; i < 100; i++)
        nap();
    log_phase(program_invocation_short_name, start_ns, in_first);
}

static void exec_second(void)
{
    execl("./second", "second", "exec", NULL);
    require(false, "exec");
}

static void run_exec(void)
{
    in_first();
    if (!is_second_program())
        exec_second();
}

static void run_exec_from_thread(void)
{
    join_thread(start_thread("usurper", run_exec));
}

static void alternate_libraries(int phases, uint64_t phase_ns)
{
    for (int i = 0; i < phases; i++) {
        void *library = dlopen(i % 2 ? "./second.so" : "./first.so", RTLD_NOW);
        require(library, "dlopen");
        call_plugin(i % 2 ? "second" : "first", dlsym(library, "enter"), phase_ns);
        dlclose(library);
    }
}

static void run_slow_phases(void)
{
    alternate_libraries(3, 500 * NS_PER_MS);
}

static void run_fast_phases(void)
{
    alternate_libraries(100, 5 * NS_PER_MS);
}

/* Without the dynamic linker, which would map a file only once, and not if it is damaged. */
static char *map_plugin(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    char *image = mmap(NULL, PLUGIN_BYTES, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    require(image != MAP_FAILED, path);
    close(fd);
    return image;
}

static Entry *entry_of(char *image)
{
    return (Entry *)(image + ((const Elf64_Ehdr *)image)->e_entry);
}

static char *reserve(size_t bytes)
{
    char *pages = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(pages != MAP_FAILED, "mmap");
    return pages;
}

/* Adds 50 mappings, of which one is code. Neighbours differ, so that the kernel merges none. */
static char *add_mappings(int number)
{
    char *pages = reserve(49 * PAGE_BYTES);
    for (size_t page = 1; page < 49; page += 2)
        require(mprotect(pages + page * PAGE_BYTES, PAGE_BYTES, PROT_READ) == 0, "mprotect");
    return map_plugin(number % 2 ? "second.so" : "first.so");
}

static char *images[1010];

static void prepare_crowd(void)
{
    for (size_t i = 0; i < COUNT_OF(images) / 2; i++)
        images[i] = add_mappings((int)i);
}

static void run_crowd(void)
{
    for (size_t i = 0; i < COUNT_OF(images); i++)
        call_plugin(i % 2 ? "second" : "first", entry_of(images[i] ?: add_mappings((int)i)), 0);
}

static void run_move(void)
{
    char *image = map_plugin("first.so");
    call_plugin("first", entry_of(image), 20 * NS_PER_MS);
    image = mremap(image, PLUGIN_BYTES, PLUGIN_BYTES, MREMAP_MAYMOVE | MREMAP_FIXED,
                   reserve(PLUGIN_BYTES));
    require(image != MAP_FAILED, "mremap");
    log_event("moved", "");
    for (;;)
        call_plugin("first", entry_of(image), 20 * NS_PER_MS);
}

static void run_visits(void)
{
    for (;;) {
        char *image = map_plugin("first.so");
        call_plugin("first", entry_of(image), 2 * NS_PER_MS);
        munmap(image, PLUGIN_BYTES);
    }
}

/* As a JIT does: at ever new addresses, each below the last. */
static void map_code(int count, bool stays)
{
    char *next = reserve(2 * PAGE_BYTES * count) + 2 * PAGE_BYTES * count;
    for (int i = 0; i < count; i++) {
        next -= 2 * PAGE_BYTES;
        require(mmap(next, PAGE_BYTES, PROT_READ | PROT_EXEC,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == next,
                "mmap");
        if (!stays)
            munmap(next, 2 * PAGE_BYTES);
        if (i % 100 == 0)
            sleep_for(NS_PER_MS / 20);
    }
}

static void map_and_stay(void)
{
    map_code(1, true);
    log_event("mapped", "");
    pause();
}

static void run_forks(void)
{
    map_code(10000, true);
    for (int i = 0; i < 100; i++)
        start_child(map_and_stay);
}

static void run_churn(void)
{
    map_code(20000, false);
    log_event("churned", "");
    wait_for_go();
    map_code(200000, false);
}

static void run_unload(void)
{
    alternate_libraries(1, 300 * NS_PER_MS);
}

/* The library is mapped from the start, but its code runs only after a second SIGUSR1. */
FRAME static void run_two_places(void)
{
    Entry *entry = dlsym(dlopen("./first.so", RTLD_NOW), "enter");
    in_first();
    wait_for_go();
    call_plugin("first", entry, 50 * NS_PER_MS);
}

/* The two plugins have the same code at the same offsets, so the stacks are the same too. */
static void run_move_over(void)
{
    char *image = map_plugin("first.so"), *other = map_plugin("second.so");
    for (int phase = 0;; phase++) {
        call_plugin(phase < 10 ? "first" : "second", entry_of(image), 20 * NS_PER_MS);
        if (phase != 9)
            continue;
        require(mremap(other, PLUGIN_BYTES, PLUGIN_BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, image) ==
                    image,
                "mremap");
        log_event("moved", "");
    }
}

int main(int argc, char **argv)
{
    static const Scenario scenarios[] = {
        {"exec", run_exec},
        {"exec-from-thread", run_exec_from_thread},
        {"slow-phases", run_slow_phases},
        {"fast-phases", run_fast_phases},
        {"crowd", run_crowd},
        {"move", run_move},
        {"move-over", run_move_over},
        {"churn", run_churn},
        {"forks", run_forks},
        {"unload", run_unload},
        {"two-places", run_two_places},
        {"visits", run_visits},
    };
    const Scenario *scenario = choose_scenario(scenarios, COUNT_OF(scenarios), argc, argv);
    if (scenario->run == run_crowd)
        prepare_crowd();
    if (!is_second_program())
        wait_for_go();
    scenario->run();
    wait_for_end();
}
