/* What is written is read back, and what is torn, damaged or hostile is survived. */
#include "lib/events/topic.h"
#include "lib/trace/columns.h"
#include "tests/unit/playback.h"

#include <zlib.h>

#define EVENTS_OF(simulation) ((const TraceEvent *)(simulation)->events->data)

static void assert_round_trip(const Simulation *simulation, const GString *bytes)
{
    g_autoptr(TraceReader) reader = source_from_bytes(bytes->str, bytes->len, NULL);
    g_autoptr(Playback) playback = play_all(reader);
    assert_events(playback, EVENTS_OF(simulation), simulation->events->len);
    g_assert_cmpuint(reader->start_ns, ==, simulation->start_ns);
    g_assert_cmpuint(reader->end_ns, ==, simulation->end_ns);
    g_assert_cmpuint(reader->faults->len + playback->holes->len, ==, 0);
}

static void test_round_trip(void)
{
    for (uint32_t seed = 0; seed < 40; seed++) {
        g_autoptr(Simulation) simulation = simulation_run(seed, seed ? 50 * seed : 150000);
        simulation_lose_events(simulation, seed);
        WritingPlan plan = {.flush_every = seed % 3 * 17, .rotate_every = seed % 4 * 90};
        g_autoptr(GString) bytes = simulation_write(simulation, plan);
        assert_round_trip(simulation, bytes);
    }
}

static void test_many_distinct_stacks(void)
{
    g_autoptr(Simulation) simulation = simulation_new(1);
    const TraceThread *thread = simulation_thread(simulation, 1, 1, "one");
    for (uint64_t i = 1; i <= 30000; i++) {
        g_autofree char *functions = g_strdup_printf("function_number_%d main", (int)i);
        simulation_add(simulation,
                       (TraceEvent){.time_ns = i * i * i,
                                    .type = EVENT_SAMPLE,
                                    .thread = thread,
                                    .cpu = i,
                                    .value = UINT64_MAX - i,
                                    .stack = simulation_stack(simulation, functions, STACK_WHOLE)});
    }
    g_autoptr(GString) bytes = simulation_write(simulation, (WritingPlan){0});
    assert_round_trip(simulation, bytes);
}

static void test_topics(void)
{
    g_autoptr(Simulation) simulation = simulation_new(1);
    g_autoptr(GPtrArray) topics = g_ptr_array_new_with_free_func(trace_release);
    const TraceThread *thread = simulation_thread(simulation, 1, 1, "one");
    for (int i = 1; i <= 300; i++) {
        const TraceTopic *topic = trace_topic_new("shop:order", json_pack("[i]", i % 100));
        g_ptr_array_add(topics, (void *)topic);
        simulation_add(simulation, (TraceEvent){i, thread, .type = EVENT_PROBE, .topic = topic});
        simulation_add(simulation, (TraceEvent){i, thread, thread, .type = EVENT_BORN});
    }
    g_autoptr(GString) bytes = simulation_write(simulation, (WritingPlan){.rotate_every = 250});
    assert_round_trip(simulation, bytes);
}

static void test_ping_pong_is_small(void)
{
    enum {
        SWITCHES = 100000
    };
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(Simulation) simulation = simulation_new(1);
    const TraceThread *pair[] = {simulation_thread(simulation, 1, 1, "ping"),
                                 simulation_thread(simulation, 2, 1, "pong")};
    const TraceStack *stack = simulation_stack(simulation, "k:pipe_read read main", STACK_WHOLE);
    uint64_t time_ns = 1;
    for (int i = 0; i < SWITCHES; i++) {
        const TraceThread *from = pair[i % 2], *to = pair[1 - i % 2];
        time_ns += g_rand_int_range(random, 1800, 2300);
        simulation_add(simulation, (TraceEvent){time_ns, to, from, .type = EVENT_WAKEUP});
        time_ns += g_rand_int_range(random, 900, 1400);
        simulation_add(simulation, (TraceEvent){time_ns, from, to, stack, .type = EVENT_SWITCH_OUT,
                                                .detail = THREAD_SLEEPING});
        simulation_add(simulation, (TraceEvent){time_ns, to, from, .type = EVENT_SWITCH_IN});
    }
    g_autoptr(GString) bytes = simulation_write(simulation, (WritingPlan){0});
    g_test_message("%.2f bytes a switch", (double)bytes->len / SWITCHES);
    g_assert_cmpuint(bytes->len, <, 3 * SWITCHES);
    assert_round_trip(simulation, bytes);
}

static void test_idle_flush_is_a_header(void)
{
    g_autoptr(GString) bytes = g_string_new(NULL);
    g_autoptr(TraceWriter) writer = trace_writer_new(trace_sink_string, bytes);
    g_assert_true(trace_writer_begin(writer, &simulated_origin, 10, WALL_OFFSET_NS, NULL));
    size_t before = bytes->len;
    g_assert_true(trace_writer_flush(writer, 500, WALL_OFFSET_NS + 300, NULL));
    g_assert_cmpuint(bytes->len - before, ==, 32);
    g_autoptr(TraceReader) reader = source_from_bytes(bytes->str, bytes->len, NULL);
    g_assert_cmpuint(reader->end_ns, ==, 500);
}

/* Each truncation is read alone, and with a later recording after it, as after a crash. */
static void test_every_truncation(void)
{
    g_autoptr(Simulation) simulation = simulation_run(7, 120);
    g_autoptr(GArray) flushes = g_array_new(false, false, sizeof(Flush));
    WritingPlan plan = {.flush_every = 20, .rotate_every = 60, .flushes = flushes};
    g_autoptr(GString) bytes = simulation_write(simulation, plan);
    g_autoptr(Simulation) later = simulation_new(simulation->end_ns + 5);
    simulation_add(later, (TraceEvent){.time_ns = later->start_ns, .type = EVENT_GAP});
    g_autoptr(GString) later_bytes = simulation_write(later, (WritingPlan){0});

    const Flush *next = (const Flush *)flushes->data;
    unsigned complete = 0;
    for (size_t size = 1; size < bytes->len; size++) {
        bool is_after_flush = complete < simulation->events->len && size == next->bytes;
        bool is_in_events = complete < simulation->events->len && size == next->bytes - 1;
        if (is_after_flush)
            complete = next++->events;

        g_autoptr(GError) error = NULL;
        g_autoptr(TraceReader) reader = source_from_bytes(bytes->str, size, &error);
        if (reader) {
            g_autoptr(Playback) playback = play_all(reader);
            assert_events(playback, EVENTS_OF(simulation), complete);
            g_assert_cmpuint(reader->damaged_count, ==, 0);
            if (is_after_flush || is_in_events)
                g_assert_cmpuint(reader->torn_count, ==, is_in_events);
        } else {
            g_assert_cmpuint(complete, ==, 0);
            g_assert_nonnull(strstr(error->message, "torn"));
        }

        g_autoptr(GString) joined = g_string_new_len(bytes->str, (gssize)size);
        g_string_append_len(joined, later_bytes->str, (gssize)later_bytes->len);
        g_autoptr(TraceReader) both = source_from_bytes(joined->str, joined->len, NULL);
        g_assert_nonnull(both);
        g_autoptr(Playback) playback = play_all(both);
        g_assert_cmpuint(playback->events->len, ==, complete + 1);
        g_assert_cmpuint(both->damaged_count, ==, 0);
    }
}

static bool is_subsequence(const GArray *events, const Simulation *simulation)
{
    guint matched = 0;
    for (guint i = 0; i < simulation->events->len && matched < events->len; i++)
        matched +=
            events_equal(&g_array_index(events, TraceEvent, matched), EVENTS_OF(simulation) + i);
    return matched == events->len;
}

static void test_every_flipped_byte_is_noticed(void)
{
    g_autoptr(Simulation) simulation = simulation_run(8, 120);
    g_autoptr(GString) bytes =
        simulation_write(simulation, (WritingPlan){.flush_every = 20, .rotate_every = 60});
    for (size_t i = 0; i < bytes->len; i++) {
        bytes->str[i] ^= (char)(1 << i % 8);
        g_autoptr(TraceReader) reader = source_from_bytes(bytes->str, bytes->len, NULL);
        bytes->str[i] ^= (char)(1 << i % 8);
        if (!reader) {
            g_assert_cmpuint(i, <, TRACE_MAGIC_BYTES);
            continue;
        }
        g_autoptr(Playback) playback = play_all(reader);
        g_assert_cmpuint(reader->faults->len, >, 0);
        g_assert_true(is_subsequence(playback->events, simulation));
        g_assert_cmpuint(playback->events->len, >=, 60);
    }
}

typedef void (*PayloadEdit)(BlockKind kind, GString *payload, void *context);

/* Copies a segment with edited payloads and good checksums, and an unknown block after each. */
static GString *rewrite(const GString *bytes, PayloadEdit edit, void *context)
{
    SegmentHeader segment;
    memcpy(&segment, bytes->str, sizeof(segment));
    GString *out = g_string_new_len(bytes->str, sizeof(segment));
    g_autoptr(GString) room = g_string_new(NULL);
    BlockPacker *packer = block_packer_new();
    BlockHeader header;
    for (size_t at = sizeof(segment); at < bytes->len; at += sizeof(header) + header.size) {
        memcpy(&header, bytes->str + at, sizeof(header));
        Cursor old;
        g_assert_true(block_unpack(&header, bytes->str + at + sizeof(header), room, &old, NULL));
        g_autoptr(GString) payload = g_string_new_len((char *)old.next, (gssize)cursor_left(&old));
        edit(header.kind, payload, context);
        PayloadPart part = {payload, Z_DEFAULT_STRATEGY};
        g_assert_true(block_pack(packer, header, segment.salt, &part, 1, out, NULL));
        if (header.kind != BLOCK_SEAL)
            g_assert_true(
                block_pack(packer, (BlockHeader){.kind = 999}, segment.salt, &part, 1, out, NULL));
    }
    block_packer_free(packer);
    return out;
}

static void scramble(BlockKind kind G_GNUC_UNUSED, GString *payload, void *random)
{
    if (payload->len && g_rand_int_range(random, 0, 4) == 0)
        payload->str[g_rand_int_range(random, 0, (int)payload->len)] = (char)g_rand_int(random);
}

static void test_scrambled_payloads_are_survived(void)
{
    g_autoptr(Simulation) simulation = simulation_run(9, 200);
    simulation_lose_events(simulation, 9);
    g_autoptr(GString) bytes = simulation_write(simulation, (WritingPlan){.flush_every = 70});
    g_autoptr(GRand) random = g_rand_new_with_seed(9);
    size_t refusals = 0;
    for (int round = 0; round < 1000; round++) {
        g_autoptr(GString) scrambled = rewrite(bytes, scramble, random);
        g_autoptr(TraceReader) reader = source_from_bytes(scrambled->str, scrambled->len, NULL);
        if (!reader)
            continue;
        g_autoptr(Playback) playback = play_all(reader);
        refusals += reader->faults->len > 0;
        for (guint i = 0; i < playback->intervals->len; i++) {
            const Interval *interval = &g_array_index(playback->intervals, Interval, i);
            g_assert_true(reader->start_ns <= interval->start_ns &&
                          interval->start_ns < interval->end_ns &&
                          interval->end_ns <= reader->end_ns && interval->state < THREAD_EXITED);
        }
    }
    g_assert_cmpuint(refusals, >, 100);
}

/* Adds a kind of record, a field and a column, and turns samples into a type not yet invented. */
static void modernise(BlockKind kind, GString *payload, void *context G_GNUC_UNUSED)
{
    if (kind == BLOCK_DICTIONARY)
        g_string_prepend(payload, "\x63\x03new");
    if (kind == BLOCK_EVENTS) {
        Cursor columns = {(uint8_t *)payload->str, (uint8_t *)payload->str + payload->len, false};
        for (Cursor types = take_section(&columns); cursor_left(&types); types.next++) {
            if (*types.next == EVENT_SAMPLE)
                *(uint8_t *)types.next = 99;
        }
    }
    if (payload->len && (kind == BLOCK_EVENTS || kind == BLOCK_ORIGIN))
        g_string_append(payload, "\x03new");
}

static void test_what_is_unknown_is_skipped(void)
{
    g_autoptr(Simulation) simulation = simulation_run(10, 500);
    g_autoptr(GString) bytes = simulation_write(simulation, (WritingPlan){.flush_every = 70});
    g_autoptr(GString) modern = rewrite(bytes, modernise, NULL);
    for (guint i = simulation->events->len; i-- > 0;) {
        if (EVENTS_OF(simulation)[i].type == EVENT_SAMPLE)
            g_array_remove_index(simulation->events, i);
    }
    g_assert_cmpuint(simulation->events->len, <, 500);
    assert_round_trip(simulation, modern);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/format/round-trip", test_round_trip);
    g_test_add_func("/format/many-distinct-stacks", test_many_distinct_stacks);
    g_test_add_func("/format/topics", test_topics);
    g_test_add_func("/format/ping-pong-is-small", test_ping_pong_is_small);
    g_test_add_func("/format/idle-flush-is-a-header", test_idle_flush_is_a_header);
    g_test_add_func("/format/every-truncation", test_every_truncation);
    g_test_add_func("/format/every-flipped-byte-is-noticed", test_every_flipped_byte_is_noticed);
    g_test_add_func("/format/scrambled-payloads-are-survived",
                    test_scrambled_payloads_are_survived);
    g_test_add_func("/format/what-is-unknown-is-skipped", test_what_is_unknown_is_skipped);
    return g_test_run();
}
