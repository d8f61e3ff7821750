#include "daemon/triggers/block_range.h"

#include "lib/base/units.h"
#include "lib/trace/block.h"

#include <zlib.h>

/* A segment's header, and the seal that it may need. */
#define FRAME_BYTES (sizeof(SegmentHeader) + sizeof(BlockHeader))

typedef struct Block {
    BlockHeader header;
    uint64_t offset; /* of its payload */
} Block;

/* What the range has of one segment: its blocks, less the seal. */
typedef struct Run {
    SegmentHeader header;
    TraceChunk *chunk; /* the segment, open */
    GArray *blocks;
    uint64_t seen_bytes; /* how far into the segment it has looked */
    uint64_t bytes;
    bool is_sealed;
} Run;

struct BlockRange {
    uint64_t since_ns;
    uint64_t until_ns;
    GPtrArray *runs;
    uint64_t end_ns;
    bool is_cut;
};

static void run_free(gpointer pointer)
{
    Run *run = pointer;
    trace_chunk_unref(run->chunk);
    g_array_unref(run->blocks);
    g_free(run);
}

static Block *block_at(const Run *run, guint index)
{
    return &g_array_index(run->blocks, Block, index);
}

static uint64_t block_bytes(const Block *block)
{
    return sizeof(BlockHeader) + block->header.size;
}

/* Whether later blocks of the segment can do without it. */
static bool is_dispensable(const Block *block)
{
    BlockKind kind = block->header.kind;
    return kind == BLOCK_EVENTS || kind == BLOCK_CHECKPOINT || kind == BLOCK_ROLES;
}

BlockRange *block_range_new(uint64_t since_ns, uint64_t until_ns)
{
    BlockRange range = {since_ns, until_ns, .runs = g_ptr_array_new_with_free_func(run_free)};
    return g_memdup2(&range, sizeof range);
}

void block_range_free(BlockRange *range)
{
    if (!range)
        return;
    g_ptr_array_unref(range->runs);
    g_free(range);
}

uint64_t block_range_bytes(const BlockRange *range)
{
    uint64_t bytes = 0;
    for (guint i = 0; i < range->runs->len; i++)
        bytes += ((const Run *)range->runs->pdata[i])->bytes;
    return bytes;
}

bool block_range_is_cut(const BlockRange *range)
{
    return range->is_cut;
}

uint64_t block_range_end_ns(const BlockRange *range)
{
    return range->end_ns;
}

static Run *find_or_add_run(BlockRange *range, const SegmentHeader *header)
{
    for (guint i = range->runs->len; i-- > 0;) {
        Run *run = range->runs->pdata[i];
        if (run->header.salt == header->salt)
            return run;
    }
    Run *run = g_new(Run, 1);
    *run = (Run){
        .header = *header,
        .blocks = g_array_new(false, false, sizeof(Block)),
        .seen_bytes = sizeof *header,
        .bytes = FRAME_BYTES,
    };
    g_ptr_array_add(range->runs, run);
    return run;
}

static void take_blocks(Run *run, uint64_t segment_bytes, uint64_t until_ns)
{
    Block block;
    while (trace_chunk_read(run->chunk, run->seen_bytes, &block.header, sizeof block.header) &&
           block_header_is_valid(&block.header, run->header.salt) &&
           run->seen_bytes + block_bytes(&block) <= segment_bytes) {
        if (block.header.kind == BLOCK_SEAL) {
            run->is_sealed = true;
            return;
        }
        if (run->blocks->len && block_at(run, run->blocks->len - 1)->header.end_ns > until_ns)
            return;
        block.offset = run->seen_bytes + sizeof block.header;
        g_array_append_val(run->blocks, block);
        run->seen_bytes += block_bytes(&block);
        run->bytes += block_bytes(&block);
    }
}

/* A segment only grows, so the part replaces what was held of it. */
static void take_segment(BlockRange *range, TraceChunk *chunk)
{
    SegmentHeader header;
    if (!trace_chunk_open(chunk) || !trace_chunk_read(chunk, 0, &header, sizeof header) ||
        memcmp(header.magic, TRACE_MAGIC, TRACE_MAGIC_BYTES) != 0)
        return;
    Run *run = find_or_add_run(range, &header);
    trace_chunk_unref(run->chunk);
    run->chunk = trace_chunk_ref(chunk);
    take_blocks(run, chunk->size, range->until_ns);
    if (run->blocks->len && block_at(run, 0)->header.start_ns <= range->until_ns)
        range->end_ns = MAX(range->end_ns, block_at(run, run->blocks->len - 1)->header.end_ns);
}

static uint64_t run_start_ns(const Run *run)
{
    return run->blocks->len ? block_at(run, 0)->header.start_ns : 0;
}

static gint compare_runs(gconstpointer a, gconstpointer b)
{
    uint64_t first = run_start_ns(*(Run *const *)a), second = run_start_ns(*(Run *const *)b);
    return (first > second) - (first < second);
}

void block_range_extend(BlockRange *range, const GPtrArray *chunks, uint64_t max_bytes)
{
    for (guint i = 0; i < chunks->len; i++)
        take_segment(range, chunks->pdata[i]);

    /* A segment that was let go may have come again. */
    GPtrArray *runs = range->runs;
    g_ptr_array_sort(runs, compare_runs);
    uint64_t bytes = block_range_bytes(range);
    while (runs->len > 1 && (bytes -= ((const Run *)runs->pdata[0])->bytes) > max_bytes) {
        g_ptr_array_remove_index(runs, 0);
        range->is_cut = true;
    }
}

static void remove_block(Run *run, guint index)
{
    run->bytes -= block_bytes(block_at(run, index));
    g_array_remove_index(run->blocks, index);
}

/* The index of the first checkpoint from `index` on, or the number of blocks. */
static guint find_checkpoint(const Run *run, guint index)
{
    while (index < run->blocks->len && block_at(run, index)->header.kind != BLOCK_CHECKPOINT)
        index++;
    return MIN(index, run->blocks->len);
}

/* The first checkpoint but one: of the first run if it has that, and else of the second. */
static const Block *next_start(const BlockRange *range)
{
    const Run *run = range->runs->pdata[0];
    guint index = find_checkpoint(run, find_checkpoint(run, 0) + 1);
    if (index < run->blocks->len)
        return block_at(run, index);
    if (range->runs->len == 1)
        return NULL;
    run = range->runs->pdata[1];
    return block_at(run, find_checkpoint(run, 0));
}

/* Gives up all before next_start(). The blocks that it depends on take its time. */
static void start_later(BlockRange *range)
{
    Run *run = range->runs->pdata[0];
    guint index = find_checkpoint(run, find_checkpoint(run, 0) + 1);
    if (index == run->blocks->len) {
        g_ptr_array_remove_index(range->runs, 0);
        return;
    }
    uint64_t time_ns = block_at(run, index)->header.start_ns;
    while (index-- > 0) {
        Block *block = block_at(run, index);
        block->header.start_ns = block->header.end_ns = time_ns;
        if (is_dispensable(block))
            remove_block(run, index);
    }
}

static void drop_useless_runs(BlockRange *range)
{
    for (guint i = range->runs->len; i-- > 0;) {
        const Run *run = range->runs->pdata[i];
        if (find_checkpoint(run, 0) == run->blocks->len ||
            (i && run_start_ns(run) > range->until_ns))
            g_ptr_array_remove_index(range->runs, i);
    }
}

bool block_range_settle(BlockRange *range, uint64_t max_bytes, GError **error)
{
    drop_useless_runs(range);
    if (!range->runs->len)
        return fail(error, ERROR_NOT_FOUND, "the session has no trace of that time");

    for (const Block *start; (start = next_start(range)); start_later(range)) {
        if (start->header.start_ns < range->since_ns)
            continue;
        if (block_range_bytes(range) <= max_bytes)
            break;
        range->is_cut = true;
    }

    /* If even the last checkpoint is too far back, the end has to give. */
    Run *last = range->runs->pdata[range->runs->len - 1];
    while (last->bytes > max_bytes && last->blocks->len > find_checkpoint(last, 0) + 1) {
        remove_block(last, last->blocks->len - 1);
        range->is_cut = true;
    }
    last->is_sealed = true;
    return last->bytes <= max_bytes ||
           fail(error, ERROR_LIMIT, "its names and stacks alone take %s; raise max-snapshot-disk",
                size_text(last->bytes).text);
}

static bool write_header(BlockHeader header, uint32_t salt, TraceSink sink, void *context,
                         GError **error)
{
    header.header_crc = crc32(salt, (const Bytef *)&header, offsetof(BlockHeader, header_crc));
    return sink(context, &header, sizeof header, error);
}

static bool write_run(const Run *run, TraceSink sink, void *context, GError **error)
{
    if (!sink(context, &run->header, sizeof run->header, error))
        return false;
    uint64_t end_ns = 0;
    for (guint i = 0; i < run->blocks->len; i++) {
        const Block *block = block_at(run, i);
        size_t size = block->header.size;
        g_autofree void *payload = g_malloc(size);
        if (!trace_chunk_read(run->chunk, block->offset, payload, size))
            return fail(error, ERROR_CORRUPT, "one of the session's segments cannot be read");
        if (!write_header(block->header, run->header.salt, sink, context, error) ||
            (size && !sink(context, payload, size, error)))
            return false;
        end_ns = block->header.end_ns;
    }
    BlockHeader seal = {BLOCK_SEAL, .start_ns = end_ns, .end_ns = end_ns};
    return !run->is_sealed || write_header(seal, run->header.salt, sink, context, error);
}

bool block_range_write(const BlockRange *range, TraceSink sink, void *context, GError **error)
{
    for (guint i = 0; i < range->runs->len; i++) {
        if (!write_run(range->runs->pdata[i], sink, context, error))
            return false;
    }
    return true;
}
