/* Each limit in docs/trace-format.md admits a trace that reaches it, and refuses one that passes
 * it. */
#include "lib/trace/block_file.h"
#include "lib/trace/columns.h"
#include "tests/unit/playback.h"

#include <sys/resource.h>
#include <zlib.h>

#define SALT 9
#define MAX_RESIDENT_KIB (128 << 10)

static BlockPacker *packer;

static void put_block(GString *trace, BlockKind kind, GString *payload)
{
    PayloadPart part = {payload, Z_DEFAULT_STRATEGY};
    g_assert_true(block_pack(packer, (BlockHeader){.kind = kind}, SALT, &part, 1, trace, NULL));
    g_string_free(payload, true);
}

static GString *repeat(const char *bytes, size_t size, size_t count)
{
    GString *all = g_string_sized_new(size * count);
    while (count--)
        g_string_append_len(all, bytes, (gssize)size);
    return all;
}

static GString *segment_header(void)
{
    static const SegmentHeader header = {TRACE_MAGIC, TRACE_VERSION, SALT};
    return g_string_new_len((const char *)&header, sizeof header);
}

static GString *begin_segment(void)
{
    GString *trace = segment_header();
    put_block(trace, BLOCK_ORIGIN, repeat("", 1, 8));
    put_block(trace, BLOCK_CHECKPOINT, repeat("", 1, 1));
    return trace;
}

/* Takes the trace. `complaint` is NULL for a sound one, else part of the last error that is listed.
 */
static void assert_reading(GString *trace, const char *complaint)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(TraceReader) reader = source_from_bytes(trace->str, trace->len, &error);
    g_string_free(trace, true);
    if (reader)
        trace_replay(reader, (TraceWindow){reader->start_ns, reader->end_ns}, &(TraceConsumer){0});
    const GError *fault =
        reader && reader->faults->len ? reader->faults->pdata[reader->faults->len - 1] : error;
    if (complaint)
        g_assert_true(fault && strstr(fault->message, complaint));
    else
        g_assert_no_error(fault);

    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    g_assert_cmpint(usage.ru_maxrss, <, MAX_RESIDENT_KIB);
}

/* After a full flush, a stretch of a zlib stream stands alone, and so can be repeated. */
static void put_bomb(GString *trace, BlockKind kind, unsigned mebibytes)
{
    static uint8_t zeros[1 << 20];
    uint8_t stretch[4096];
    z_stream stream = {zeros, sizeof zeros, .next_out = stretch, .avail_out = sizeof stretch};
    g_assert_cmpint(deflateInit(&stream, Z_BEST_COMPRESSION), ==, Z_OK);
    g_assert_cmpint(deflate(&stream, Z_FULL_FLUSH), ==, Z_OK);
    g_autoptr(GString) stored = repeat((char *)stretch + 2, stream.total_out - 2, mebibytes);
    g_string_prepend_len(stored, (char *)stretch, 2);
    deflateEnd(&stream);

    BlockHeader header = {kind, stored->len,
                          .payload_crc = crc32(0, (uint8_t *)stored->str, stored->len)};
    header.header_crc = crc32(SALT, (uint8_t *)&header, offsetof(BlockHeader, header_crc));
    g_string_append_len(trace, (char *)&header, sizeof header);
    g_string_append_len(trace, stored->str, (gssize)stored->len);
}

static void test_bomb_of_any_kind(void)
{
    static const BlockKind kinds[] = {BLOCK_DICTIONARY, BLOCK_CHECKPOINT, BLOCK_EVENTS};
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        GString *trace = begin_segment();
        put_bomb(trace, kinds[i], 8192);
        assert_reading(trace, "more than the limit of 16 MiB");
    }
    GString *trace = segment_header();
    put_bomb(trace, BLOCK_ORIGIN, 8192);
    assert_reading(trace, "damaged block at byte 16");
}

static void test_bombs_are_given_up_on(void)
{
    g_autoptr(GString) segment = begin_segment();
    put_bomb(segment, BLOCK_EVENTS, 17);
    assert_reading(repeat(segment->str, segment->len, MAX_BOMBS), "more than the limit");
    assert_reading(repeat(segment->str, segment->len, 1000), "not inflated");
}

static void test_stored_payload(void)
{
    GString *trace = begin_segment();
    put_bomb(trace, BLOCK_EVENTS, 17000);
    g_assert_cmpuint(trace->len, >, MAX_PAYLOAD_BYTES + 1000);
    assert_reading(trace, "the rest of its segment");
}

/* One gap, and then the prediction that it recurs. */
static GString *with_events(size_t count)
{
    GString *payload = g_string_new(NULL);
    g_autoptr(GString) column = g_string_new(NULL);
    for (Column number = 0; number < COLUMN_COUNT; number++) {
        if (number <= COLUMN_USUAL_DELAY)
            put_number(column, number == COLUMN_TYPE ? EVENT_GAP : 0);
        for (size_t i = 0; number == COLUMN_SEQUENCE && i < count; i++)
            put_number(column, i < 2 ? SEQUENCE_NEW + i : SEQUENCE_PREDICTED);
        put_section(payload, column);
    }
    GString *trace = begin_segment();
    put_block(trace, BLOCK_EVENTS, payload);
    return trace;
}

static void test_events_in_a_block(void)
{
    assert_reading(with_events(65536), NULL);
    assert_reading(with_events(65537), "events are malformed");
    assert_reading(with_events(15000000), "events are malformed");
}

/* A frame whose function has a name so long, and a stack that has it so many times. */
static GString *stack_records(size_t name_bytes, size_t depth)
{
    GString *payload = g_string_new(NULL);
    g_autoptr(GString) record = g_string_new(NULL);
    put_number(record, name_bytes + 1);
    for (size_t i = 0; i < name_bytes; i++)
        put_byte(record, 'a');
    g_string_append_len(record, "\0\0\0\0\0", 5);
    put_number(payload, OBJECT_FRAME);
    put_section(payload, record);

    put_number(record, STACK_WHOLE);
    put_number(record, depth);
    for (size_t i = 0; i < depth; i++)
        put_number(record, 1);
    put_number(payload, OBJECT_STACK);
    put_section(payload, record);
    return payload;
}

static GString *with_stack(size_t name_bytes, size_t depth)
{
    GString *trace = begin_segment();
    put_block(trace, BLOCK_DICTIONARY, stack_records(name_bytes, depth));
    return trace;
}

static void test_frames_in_a_stack(void)
{
    assert_reading(with_stack(1, 4096), NULL);
    assert_reading(with_stack(1, 4097), "record is malformed");
}

static void test_string(void)
{
    assert_reading(with_stack(65535, 1), NULL);
    assert_reading(with_stack(65536, 1), "record is malformed");
}

static void assert_stack_reads(size_t name_bytes, uint32_t depth, TraceStackEnd end)
{
    g_autoptr(GString) records = stack_records(name_bytes, TRACE_MAX_DEPTH);
    g_autoptr(Dictionary) dictionary = dictionary_new();
    Cursor payload = {(uint8_t *)records->str, (uint8_t *)records->str + records->len};
    g_assert_true(dictionary_read(dictionary, payload, NULL));
    const TraceStack *stack = dictionary->objects[OBJECT_STACK]->pdata[1];
    g_assert_cmpuint(stack->depth, ==, depth);
    g_assert_cmpuint(stack->end, ==, end);
}

static void test_text_of_a_stack(void)
{
    assert_stack_reads(1024, 4096, STACK_WHOLE);
    assert_stack_reads(65535, 64, STACK_CUT_DEPTH);
}

/* Each record is an empty stack of 2 bytes. */
static GString *with_records(size_t count)
{
    GString *trace = begin_segment();
    put_block(trace, BLOCK_DICTIONARY, repeat("\x04\x02\0", 4, count / 2));
    put_block(trace, BLOCK_DICTIONARY, repeat("\x04\x02\0", 4, count - count / 2));
    return trace;
}

static void test_dictionary(void)
{
    size_t most = (128 << 20) / (128 + 2);
    assert_reading(with_records(most), NULL);
    assert_reading(with_records(most + 1), "over the limit of 128 MiB");
}

static GString *with_clock_blocks(size_t count)
{
    g_autoptr(GString) block = g_string_new(NULL);
    put_block(block, BLOCK_CLOCK, repeat("", 1, 1));
    g_autoptr(GString) blocks = repeat(block->str, block->len, count);
    return g_string_append_len(begin_segment(), blocks->str, (gssize)blocks->len);
}

static void test_segments_and_clock_blocks(void)
{
    assert_reading(with_clock_blocks(262143), NULL);
    assert_reading(with_clock_blocks(262144), "more than 262144 segments");
    g_autoptr(GString) segment = begin_segment();
    assert_reading(repeat(segment->str, segment->len, 262145), "more than 262144 segments");
    assert_reading(repeat(TRACE_MAGIC, TRACE_MAGIC_BYTES, 300000), "more than 262144 segments");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    packer = block_packer_new();
    g_test_add_func("/limits/bomb-of-any-kind", test_bomb_of_any_kind);
    g_test_add_func("/limits/bombs-are-given-up-on", test_bombs_are_given_up_on);
    g_test_add_func("/limits/stored-payload", test_stored_payload);
    g_test_add_func("/limits/events-in-a-block", test_events_in_a_block);
    g_test_add_func("/limits/frames-in-a-stack", test_frames_in_a_stack);
    g_test_add_func("/limits/string", test_string);
    g_test_add_func("/limits/text-of-a-stack", test_text_of_a_stack);
    g_test_add_func("/limits/dictionary", test_dictionary);
    g_test_add_func("/limits/segments-and-clock-blocks", test_segments_and_clock_blocks);
    return g_test_run();
}
