/* Changes a perf map as its owner may, in steps of an action and a section, and looks up names. */
#include "daemon/stacks/runtimes/perf_map.h"
#include "lib/base/fd.h"
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <sys/stat.h>

#define FLOOD_BYTES (300 << 10) /* more than is read at once */
#define MAX_FILE_BYTES (2 * FLOOD_BYTES)

typedef enum Action {
    ACTION_APPEND,
    ACTION_FLOOD,     /* appends the section over and over */
    ACTION_OVERWRITE, /* a number for the place, then bytes */
    ACTION_TRUNCATE,  /* a number */
    ACTION_SET_TIME,  /* the bytes of a time_t */
    ACTION_LOOK_UP,   /* an address, and the lines to search between */
    ACTION_COUNT,
} Action;

static const char *path;

static void write_at(int fd, const void *bytes, size_t size, uint64_t offset)
{
    if (offset < MAX_FILE_BYTES)
        g_assert_cmpint(pwrite(fd, bytes, size, (off_t)offset), ==, size);
}

static void flood(int fd, Cursor section)
{
    g_autoptr(GString) bytes =
        g_string_new_len((const char *)section.next, (gssize)cursor_left(&section));
    while (bytes->len && bytes->len < FLOOD_BYTES)
        g_string_append_len(bytes, bytes->str, (gssize)MIN(bytes->len, FLOOD_BYTES - bytes->len));
    write_at(fd, bytes->str, bytes->len, lseek(fd, 0, SEEK_END));
}

static void change(int fd, Action action, Cursor section)
{
    if (action == ACTION_APPEND) {
        write_at(fd, section.next, cursor_left(&section), lseek(fd, 0, SEEK_END));
    } else if (action == ACTION_FLOOD) {
        flood(fd, section);
    } else if (action == ACTION_OVERWRITE) {
        uint64_t offset = take_number(&section);
        write_at(fd, section.next, cursor_left(&section), offset);
    } else if (action == ACTION_TRUNCATE) {
        g_assert_cmpint(ftruncate(fd, (off_t)take_at_most(&section, MAX_FILE_BYTES)), ==, 0);
    } else {
        struct timespec time = {0};
        memcpy(&time.tv_sec, section.next, MIN(cursor_left(&section), sizeof time.tv_sec));
        futimens(fd, (struct timespec[]){time, time});
    }
}

static void look_up(const PerfMap *map, Cursor section)
{
    uint64_t address = take_number(&section);
    uint64_t after = take_number(&section);
    uint64_t before = take_number(&section) ?: UINT64_MAX;
    uint64_t line = perf_map_find(map, address, after, before);
    if (!line)
        return;
    g_assert_true(after < line && line < before && line <= perf_map_line_count(map));
    g_assert_cmpuint(perf_map_find(map, address, line, before), ==, 0);
    g_autofree char *name = perf_map_name(map, line);
    g_assert_true(!name || (*name && !strpbrk(name, "\r\n")));
}

void fuzz_one(Cursor input)
{
    unlink(path);
    AUTO_FD int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    size_t line_total = 0;
    PerfMap *map = perf_map_new(dup(fd), &line_total);
    /* A step may cost the whole file. */
    for (int steps = 0; steps < 16 && cursor_left(&input); steps++) {
        Action action = take_byte(&input) % ACTION_COUNT;
        Cursor section = take_section(&input);
        if (action == ACTION_LOOK_UP) {
            look_up(map, section);
            continue;
        }
        change(fd, action, section);
        if (perf_map_read(map) == PERF_MAP_REPLACED) {
            perf_map_free(map);
            map = perf_map_new(dup(fd), &line_total);
        }
    }
    perf_map_free(map);
    g_assert_cmpuint(line_total, ==, 0);
}

static void put_step(GString *seed, Action action, const char *bytes)
{
    g_autoptr(GString) section = g_string_new(bytes);
    put_byte(seed, action);
    put_section(seed, section);
}

void fuzz_set_up(void)
{
    path = fuzz_scratch_path("perf.map");
    for (Action action = 0; action < ACTION_COUNT; action++) {
        GString *seed = g_string_new(NULL);
        put_step(seed, ACTION_APPEND, "20 10 first\n0x28 0x20 JS:*second a.js:1\r\n4");
        put_step(seed, action, "0 8 third\n");
        put_step(seed, ACTION_LOOK_UP, "\x2c");
        fuzz_add_seed(seed);
    }
}
