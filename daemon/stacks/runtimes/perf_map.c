#include "daemon/stacks/runtimes/perf_map.h"

#include "daemon/stacks/runtimes/perf_map_file.h"
#include "daemon/worker/file_handle.h"
#include "lib/base/clock.h"

#define STEP_BYTES (256 << 10)
#define MAX_NAME_BYTES 1024
#define MAX_TOTAL_LINES (3 << 19)
#define TAIL_BYTES 64

/* Lines are searched a block at a time. A JIT's neighbouring lines have neighbouring addresses. */
#define BLOCK_LINES 256

/* The kernel stamps a file with the time of its last timer tick, which may be this old. */
#define TICK_NS (10 * NS_PER_MS)

typedef struct Line {
    uint64_t start;
    uint32_t size;
    uint32_t offset; /* in the file, so no more than 4 GiB of it is read */
} Line;

typedef struct Block {
    uint64_t lowest;
    uint64_t highest;
    Line lines[BLOCK_LINES];
} Block;

struct PerfMap {
    int fd;
    size_t *line_total;
    GPtrArray *blocks;
    uint64_t dropped_blocks; /* the oldest, which made room */
    uint64_t line_count;
    uint64_t offset; /* of the first byte not taken in */
    bool is_in_long_line;
    char tail[TAIL_BYTES]; /* what comes just before `offset` */
    uint64_t written_ns;
};

PerfMap *perf_map_new(int fd, size_t *line_total)
{
    PerfMap *map = g_new(PerfMap, 1);
    *map = (PerfMap){
        .fd = fd, .line_total = line_total, .blocks = g_ptr_array_new_with_free_func(g_free)};
    return map;
}

void perf_map_free(PerfMap *map)
{
    if (!map)
        return;
    *map->line_total -= map->blocks->len * BLOCK_LINES;
    g_ptr_array_unref(map->blocks);
    file_handle_close(&map->fd);
    g_free(map);
}

/* `text` ends in a newline or a NUL. Returns the name, or NULL if this is no line of a perf map. */
static const char *parse_line(const char *text, Line *line)
{
    char *rest = NULL;
    line->start = g_ascii_isxdigit(*text) ? g_ascii_strtoull(text, &rest, 16) : 0;
    if (!rest || *rest != ' ' || !g_ascii_isxdigit(rest[1]))
        return NULL;
    uint64_t size = g_ascii_strtoull(rest + 1, &rest, 16);
    line->size = size;
    return *rest == ' ' && size && size == line->size ? rest + 1 : NULL;
}

static void add_line(PerfMap *map, Line line)
{
    if (map->line_count % BLOCK_LINES == 0) {
        if (*map->line_total >= MAX_TOTAL_LINES && map->blocks->len) {
            g_ptr_array_remove_index(map->blocks, 0);
            map->dropped_blocks++;
        } else {
            *map->line_total += BLOCK_LINES;
        }
        g_ptr_array_add(map->blocks, g_memdup2(&(Block){.lowest = UINT64_MAX}, sizeof(Block)));
    }
    Block *block = map->blocks->pdata[map->blocks->len - 1];
    block->lines[map->line_count++ % BLOCK_LINES] = line;
    block->lowest = MIN(block->lowest, line.start);
    block->highest = MAX(block->highest, line.start + line.size);
}

/* Returns how many bytes it took. Half a last line is left until the rest is written. */
static size_t take_lines(PerfMap *map, const char *bytes, size_t size)
{
    size_t taken = 0;
    for (const char *end; (end = memchr(bytes + taken, '\n', size - taken));) {
        Line line = {.offset = map->offset + taken};
        if (!map->is_in_long_line && parse_line(bytes + taken, &line))
            add_line(map, line);
        map->is_in_long_line = false;
        taken = end + 1 - bytes;
    }
    map->is_in_long_line |= !taken && size == STEP_BYTES;
    return !taken && size == STEP_BYTES ? size : taken;
}

PerfMapState perf_map_read(PerfMap *map)
{
    size_t tail_size = MIN(map->offset, TAIL_BYTES);
    g_autofree char *buffer = g_malloc(tail_size + STEP_BYTES);
    struct stat file;
    ssize_t size = perf_map_file_read(map->fd, buffer, tail_size + STEP_BYTES,
                                      (off_t)(map->offset - tail_size), &file);
    if (size < (ssize_t)tail_size || memcmp(buffer, map->tail, tail_size) != 0 || !file.st_nlink ||
        file.st_size > UINT32_MAX)
        return PERF_MAP_REPLACED;

    size_t taken = take_lines(map, buffer + tail_size, size - tail_size);
    map->offset += taken;
    size_t new_tail_size = MIN(map->offset, TAIL_BYTES);
    memcpy(map->tail, buffer + tail_size + taken - new_tail_size, new_tail_size);

    /* The file's owner may have set any time. */
    __int128 age_ns = clock_ns(CLOCK_REALTIME) - (__int128)file.st_mtim.tv_sec * NS_PER_S -
                      file.st_mtim.tv_nsec - TICK_NS;
    uint64_t now_ns = monotonic_ns();
    map->written_ns = now_ns - (uint64_t)CLAMP(age_ns, 0, now_ns);
    return size - tail_size == STEP_BYTES ? PERF_MAP_BEHIND : PERF_MAP_CURRENT;
}

uint64_t perf_map_line_count(const PerfMap *map)
{
    return map->line_count;
}

uint64_t perf_map_written_ns(const PerfMap *map)
{
    return map->written_ns;
}

static const Block *block_of(const PerfMap *map, uint64_t line)
{
    return map->blocks->pdata[(line - 1) / BLOCK_LINES - map->dropped_blocks];
}

uint64_t perf_map_find(const PerfMap *map, uint64_t address, uint64_t after, uint64_t before)
{
    after = MAX(after, map->dropped_blocks * BLOCK_LINES);
    for (uint64_t number = MIN(before - 1, map->line_count); number > after; number--) {
        const Block *block = block_of(map, number);
        const Line *line = &block->lines[(number - 1) % BLOCK_LINES];
        if (address < block->lowest || address >= block->highest)
            number -= (number - 1) % BLOCK_LINES;
        else if (address - line->start < line->size)
            return number;
    }
    return 0;
}

char *perf_map_name(const PerfMap *map, uint64_t number)
{
    const Line *line = &block_of(map, number)->lines[(number - 1) % BLOCK_LINES];
    char text[MAX_NAME_BYTES] = {0};
    Line again;
    ssize_t size =
        perf_map_file_read(map->fd, text, sizeof text - 1, line->offset, &(struct stat){0});
    const char *name = size > 0 ? parse_line(text, &again) : NULL;
    size_t length = name ? strcspn(name, "\r\n") : 0;
    return length && again.start == line->start ? g_strndup(name, length) : NULL;
}
