/* Digests and the weights of shed waits, against the simulated scheduler's own account. */
#include "cli/analysis/profile.h"
#include "cli/analysis/summary.h"
#include "lib/base/clock.h"
#include "lib/digest/digester.h"
#include "lib/trace/digest_block.h"
#include "lib/trace/extract.h"
#include "tests/unit/playback.h"

#define START_NS (10 * NS_PER_S)
#define AT(ms) .time_ns = (START_NS + (ms)*NS_PER_MS)

/* Each segment of a simulation, and its digest. */
typedef struct Written {
    GPtrArray *segments;
    GPtrArray *digests;
} Written;

static void written_clear(Written *written)
{
    g_ptr_array_unref(written->segments);
    g_ptr_array_unref(written->digests);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Written, written_clear)

static void add_interval(void *digester, const Interval *interval)
{
    digester_add_interval(digester, interval);
}

static void move_bytes(GPtrArray *pieces, GString *bytes)
{
    g_ptr_array_add(pieces, g_bytes_new(bytes->str, bytes->len));
    g_string_truncate(bytes, 0);
}

static Written write_both(const Simulation *simulation, unsigned rotate_every)
{
    Written written = {g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref),
                       g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref)};
    g_autoptr(GString) bytes = g_string_new(NULL);
    g_autoptr(Digester) digester = digester_new(simulation->start_ns);
    g_autoptr(TraceWriter) writer = trace_writer_new(trace_sink_string, bytes);
    timeline_set_sink(trace_writer_timeline(writer), add_interval, digester);
    StallDetector *detector = trace_writer_detector(writer);
    stall_detector_set_sinks(detector, (StallSinks){digester, (StallSink)digester_add_stall});
    uint64_t start_ns = simulation->start_ns;
    trace_writer_begin(writer, &simulated_origin, start_ns, WALL_OFFSET_NS, NULL);
    for (guint count = 1; count <= simulation->events->len; count++) {
        const TraceEvent *event = &g_array_index(simulation->events, TraceEvent, count - 1);
        digester_add_event(digester, event);
        trace_writer_add(writer, event, NULL);
        bool is_last = count == simulation->events->len;
        uint64_t end_ns = is_last ? simulation->end_ns : event->time_ns;
        if (!is_last && (count % rotate_every || end_ns == start_ns))
            continue;
        trace_writer_seal(writer, end_ns, WALL_OFFSET_NS, NULL);
        move_bytes(written.segments, bytes);
        g_autoptr(Digest) digest =
            digester_sum_up(digester, trace_writer_timeline(writer), detector, end_ns);
        trace_write_digest(digest, &simulated_origin, start_ns, WALL_OFFSET_NS, trace_sink_string,
                           bytes, NULL);
        move_bytes(written.digests, bytes);
        digester_restart(digester);
        trace_writer_begin(writer, &simulated_origin, start_ns = end_ns, WALL_OFFSET_NS, NULL);
    }
    return written;
}

static void append_piece(GString *bytes, const GPtrArray *pieces, guint index)
{
    size_t size;
    const char *data = g_bytes_get_data(pieces->pdata[index], &size);
    g_string_append_len(bytes, data, (gssize)size);
}

/* Every digest, and then the segments from `first_segment` on. */
static TraceReader *join(const Written *written, guint first_segment)
{
    g_autoptr(GString) bytes = g_string_new(NULL);
    for (guint i = 0; i < written->digests->len; i++)
        append_piece(bytes, written->digests, i);
    for (guint i = first_segment; i < written->segments->len; i++)
        append_piece(bytes, written->segments, i);
    return source_from_bytes(bytes->str, bytes->len, NULL);
}

static TraceWindow all_of(const TraceReader *reader)
{
    return (TraceWindow){reader->start_ns, reader->end_ns};
}

static Summary *summarise(TraceReader *reader, TraceWindow window)
{
    Summary *summary = summary_new(window);
    TraceConsumer consumer = summary_consumer(summary);
    trace_replay(reader, window, &consumer);
    summary_finish(summary);
    g_assert_cmpuint(reader->faults->len, ==, 0);
    return summary;
}

static void assert_true_to(const Summary *summary, const Simulation *simulation)
{
    uint64_t true_ns[THREAD_STATE_COUNT] = {0}, reported_ns[THREAD_STATE_COUNT] = {0};
    uint64_t by_stack_ns[THREAD_STATE_COUNT] = {0};
    for (guint i = 0; i < simulation->stays->len; i++) {
        const Stay *stay = &g_array_index(simulation->stays, Stay, i);
        true_ns[stay->state] += stay->end_ns - stay->start_ns;
    }
    const GPtrArray *totals = stack_totals_sorted(summary->wait_totals);
    for (guint i = 0; i < totals->len; i++)
        by_stack_ns[((StackTotal *)totals->pdata[i])->state] +=
            ((StackTotal *)totals->pdata[i])->amount;
    for (ThreadState state = 0; state < THREAD_EXITED; state++) {
        for (guint i = 0; i < summary->threads->len; i++)
            reported_ns[state] += ((ThreadSummary *)summary->threads->pdata[i])->state_ns[state];
        g_assert_cmpuint(reported_ns[state], ==, true_ns[state]);
        if (thread_state_is_wait(state))
            g_assert_cmpuint(by_stack_ns[state], ==, true_ns[state]);
    }
    g_assert_cmpuint(summary->events, ==, simulation->events->len);
    g_assert_cmpuint(incident_count(&summary->incidents.lists[INCIDENT_GAP]), ==, 0);
}

static void test_any_mix_of_digests_and_segments_counts_time_once(void)
{
    for (uint32_t seed = 1; seed <= 5; seed++) {
        g_autoptr(Simulation) simulation = simulation_run(seed, 4000);
        g_auto(Written) written = write_both(simulation, 700);
        for (guint first = 0; first <= written.segments->len; first++) {
            g_autoptr(TraceReader) reader = join(&written, first);
            g_assert_cmpuint(trace_reader_digested(reader, all_of(reader)).count, ==, first);
            g_autoptr(Summary) summary = summarise(reader, all_of(reader));
            assert_true_to(summary, simulation);
        }
    }
}

static void test_a_window_takes_whole_digests_and_so_does_its_copy(void)
{
    g_autoptr(Simulation) simulation = simulation_run(7, 4000);
    g_auto(Written) written = write_both(simulation, 700);
    g_autoptr(TraceReader) reader = join(&written, 3);
    const TraceSegment *second = trace_reader_segment(reader, 1);
    const uint64_t ends_ns[] = {second->start_ns + 2, second[1].end_ns, second[2].end_ns - 1};
    for (size_t i = 0; i < G_N_ELEMENTS(ends_ns); i++) {
        TraceWindow window;
        g_assert_true(trace_reader_window(reader, (int64_t)second->start_ns + 1,
                                          (int64_t)ends_ns[i], &window));
        g_assert_cmpuint(window.since_ns, ==, second->start_ns);
        g_assert_cmpuint(window.until_ns, ==, MAX(ends_ns[i], second->end_ns));

        g_autoptr(GString) bytes = g_string_new(NULL);
        uint64_t events;
        g_assert_true(trace_extract(reader, window, trace_sink_string, bytes, &events, NULL));
        g_autoptr(TraceReader) copy = source_from_bytes(bytes->str, bytes->len, NULL);
        g_assert_cmpuint(copy->start_ns, ==, window.since_ns);
        g_assert_cmpuint(copy->end_ns, ==, window.until_ns);
        g_autoptr(Summary) original = summarise(reader, window);
        g_autoptr(Summary) copied = summarise(copy, window);
        g_assert_cmpuint(copied->events, ==, original->events);
        g_assert_cmpuint(copied->threads->len, ==, original->threads->len);
        for (guint j = 0; j < original->threads->len; j++) {
            const ThreadSummary *first = original->threads->pdata[j],
                                *other = copied->threads->pdata[j];
            g_assert_cmpmem(first->state_ns, sizeof(first->state_ns), other->state_ns,
                            sizeof(other->state_ns));
        }
    }
}

static void test_a_digest_of_very_many_threads_and_stacks_is_small_and_adds_up(void)
{
    g_autoptr(Simulation) simulation = simulation_new(START_NS);
    const unsigned count = 6000;
    for (unsigned i = 0; i < count; i++) {
        g_autofree char *functions = g_strdup_printf("wait_%08x main", g_test_rand_int());
        simulation_add(simulation,
                       (TraceEvent){AT(0), .type = EVENT_FOUND, .detail = THREAD_SLEEPING,
                                    .thread = simulation_thread(simulation, 1000 + i, 1, "pool"),
                                    .stack = simulation_stack(simulation, functions, STACK_WHOLE)});
        Stay stay = {.state = THREAD_SLEEPING, .start_ns = START_NS, .end_ns = START_NS + NS_PER_S};
        g_array_append_val(simulation->stays, stay);
    }
    simulation->end_ns = START_NS + NS_PER_S;
    g_auto(Written) written = write_both(simulation, count);
    g_assert_cmpuint(g_bytes_get_size(written.digests->pdata[0]), <, 8192);

    g_autoptr(TraceReader) reader = join(&written, 1);
    g_autoptr(Summary) summary = summarise(reader, all_of(reader));
    assert_true_to(summary, simulation);
    const StackTotal *largest = stack_totals_sorted(summary->wait_totals)->pdata[0];
    g_assert_cmpstr(largest->stack->frames[0]->function, ==, OTHER_NAME);
}

static void add_wait(Simulation *simulation, TraceEvent out, uint64_t length_ms,
                     const TraceStack *found, const TraceThread *waker)
{
    out.type = EVENT_SWITCH_OUT;
    out.detail = THREAD_BLOCKED;
    simulation_add(simulation, out);
    if (found)
        simulation_add(simulation,
                       (TraceEvent){out.time_ns + 25 * NS_PER_MS, out.thread, .stack = found,
                                    .type = EVENT_FOUND, .detail = THREAD_BLOCKED});
    uint64_t end_ns = out.time_ns + length_ms * NS_PER_MS;
    simulation_add(simulation, (TraceEvent){end_ns, out.thread, waker, .type = EVENT_WAKEUP});
    simulation_add(simulation,
                   (TraceEvent){end_ns + NS_PER_MS, out.thread, .type = EVENT_SWITCH_IN});
}

static uint64_t offcpu_ms(TraceReader *reader, TraceWindow window, const char *function)
{
    g_autoptr(Profile) profile = profile_new(PROFILE_OFFCPU);
    TraceConsumer consumer = profile_consumer(profile);
    trace_replay(reader, window, &consumer);
    const GPtrArray *totals = profile_finish(profile);
    uint64_t total_ns = 0;
    for (guint i = 0; i < totals->len; i++) {
        const StackTotal *total = totals->pdata[i];
        g_assert_nonnull(total->stack);
        if (g_str_equal(total->stack->frames[0]->function, function))
            total_ns += total->amount;
    }
    return total_ns / NS_PER_MS;
}

static void test_shed_waits_count_by_their_weights(void)
{
    g_autoptr(Simulation) simulation = simulation_new(START_NS);
    const TraceThread *thread = simulation_thread(simulation, 1, 1, "one");
    const TraceThread *waker = simulation_thread(simulation, 2, 0, "two");
    const TraceStack *shed = simulation_stack(simulation, "", STACK_MISSING_SHED);
    const TraceStack *brief = simulation_stack(simulation, "brief", STACK_WHOLE);
    const TraceStack *slow = simulation_stack(simulation, "slow", STACK_WHOLE);
    simulation_add(simulation,
                   (TraceEvent){AT(0), thread, .type = EVENT_FOUND, .detail = THREAD_RUNNING});
    add_wait(simulation, (TraceEvent){AT(10), thread, .stack = shed}, 2, NULL, waker);
    add_wait(simulation, (TraceEvent){AT(20), thread, .stack = brief, .value = 16}, 2, NULL, waker);
    add_wait(simulation, (TraceEvent){AT(30), thread, .stack = shed}, 30, brief, waker);
    add_wait(simulation, (TraceEvent){AT(100), thread, .stack = slow, .value = 16}, 60, NULL,
             waker);
    add_wait(simulation, (TraceEvent){AT(200), thread, .stack = shed}, 300, slow, waker);

    /* A checkpoint after every event has to carry the weights and the stack that came late. */
    g_auto(Written) checkpointed = write_both(simulation, 1);
    g_autoptr(TraceReader) detail = join(&checkpointed, 0);
    g_auto(Written) whole = write_both(simulation, 100);
    g_autoptr(TraceReader) digested = join(&whole, 1);
    TraceReader *sources[] = {detail, digested};
    for (size_t i = 0; i < G_N_ELEMENTS(sources); i++) {
        g_assert_cmpuint(offcpu_ms(sources[i], all_of(detail), "brief"), ==, 16 * (2 + 1));
        g_assert_cmpuint(offcpu_ms(sources[i], all_of(detail), "slow"), ==, 60 + 1 + 300 + 1);
        g_autoptr(Summary) summary = summarise(sources[i], all_of(detail));
        g_assert_cmpuint(summary->wait_stacks.shed, ==, 3);
        g_assert_null(summary_loss_message(summary));
        g_assert_cmpuint(((ThreadSummary *)summary->threads->pdata[0])->state_ns[THREAD_BLOCKED],
                         ==, 394 * NS_PER_MS);
    }
    g_assert_cmpuint(
        offcpu_ms(detail, (TraceWindow){START_NS + 490 * NS_PER_MS, detail->end_ns}, "slow"), ==,
        11);
    g_assert_cmpuint(offcpu_ms(detail,
                               (TraceWindow){START_NS + 21 * NS_PER_MS, START_NS + 25 * NS_PER_MS},
                               "brief"),
                     ==, 32);

    g_autoptr(Summary) summary = summarise(digested, all_of(digested));
    const Interval *stall = &stall_at(&summary->digested_stalls, 0)->interval;
    g_assert_cmpuint(interval_length_ns(stall), ==, 300 * NS_PER_MS);
    g_assert_true(stall->stack == slow && stall->waker == waker && stall->finished);
}

static void test_no_state_is_invented_while_the_timeline_is_shed(void)
{
    g_autoptr(Simulation) simulation = simulation_new(START_NS);
    const TraceThread *thread = simulation_thread(simulation, 1, 1, "one");
    const TraceEvent events[] = {
        {AT(0), thread, .type = EVENT_FOUND, .detail = THREAD_SLEEPING},
        {AT(10), .type = EVENT_GAP, .detail = GAP_SHED},
        {AT(10), .type = EVENT_SHED, .detail = SHED_TIMELINE},
        {AT(20), thread, .type = EVENT_SAMPLE},
        {AT(50), .type = EVENT_SHED, .detail = SHED_TIMELINE},
        {AT(60), thread, .type = EVENT_SAMPLE},
        {AT(90), .type = EVENT_SHED, .detail = SHED_NOTHING},
        {AT(100), thread, .type = EVENT_FOUND, .detail = THREAD_RUNNING},
        {AT(105), thread, .type = EVENT_CRASH, .value = 11},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(events); i++)
        simulation_add(simulation, events[i]);
    g_auto(Written) written = write_both(simulation, 4);
    for (guint first = 0; first <= written.segments->len; first += written.segments->len) {
        g_autoptr(TraceReader) reader = join(&written, first);
        g_autoptr(Summary) summary = summarise(reader, all_of(reader));
        const ThreadSummary *row = summary->threads->pdata[0];
        g_assert_cmpuint(row->state_ns[THREAD_UNKNOWN], ==, 90 * NS_PER_MS);
        g_assert_cmpuint(row->state_ns[THREAD_RUNNING], ==, 5 * NS_PER_MS);
        const IncidentList *lists = summary->incidents.lists;
        for (int kind = 0; kind < INCIDENT_KIND_COUNT; kind++)
            g_assert_cmpuint(incident_count(&lists[kind]), ==, 1);
        g_assert_cmpuint(incident_at(&lists[INCIDENT_GAP], 0)->duration_ns, ==, 80 * NS_PER_MS);
        g_assert_cmpuint(incident_at(&lists[INCIDENT_SHED], 0)->duration_ns, ==, 80 * NS_PER_MS);
        g_assert_cmpuint(incident_at(&lists[INCIDENT_DEATH], 0)->value, ==, 11);
    }
}

static void keep_payload(void *context, G_GNUC_UNUSED const TraceSegment *segment, Digest *digest)
{
    void **pair = context;
    digest_encode(digest, pair[0], pair[1]);
}

static void test_a_malformed_digest_is_refused_or_harmless(void)
{
    g_autoptr(Simulation) simulation = simulation_run(3, 500);
    simulation_lose_events(simulation, 3);
    g_auto(Written) written = write_both(simulation, 1000);
    g_autoptr(TraceReader) reader = join(&written, 1);
    g_autoptr(Dictionary) dictionary = dictionary_new();
    g_autoptr(GString) payload = g_string_new(NULL);
    void *pair[] = {dictionary, payload};
    trace_replay(reader, all_of(reader), &(TraceConsumer){pair, .digest = keep_payload});

    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    unsigned refused = 0;
    for (int round = 0; round < 2000; round++) {
        g_autofree uint8_t *bytes = g_memdup2(payload->str, payload->len);
        bytes[g_rand_int_range(random, 0, (int)payload->len)] = g_rand_int(random);
        g_autoptr(Digest) digest = digest_decode((Cursor){bytes, bytes + payload->len}, dictionary,
                                                 reader->start_ns, reader->end_ns, NULL);
        refused += !digest;
        g_autoptr(Summary) summary = summary_new(all_of(reader));
        if (digest)
            summary_consumer(summary).digest(summary, NULL, digest);
    }
    g_assert_cmpuint(refused, >, 0);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/digest/any-mix-counts-time-once",
                    test_any_mix_of_digests_and_segments_counts_time_once);
    g_test_add_func("/digest/windows-take-whole-digests",
                    test_a_window_takes_whole_digests_and_so_does_its_copy);
    g_test_add_func("/digest/is-small-and-adds-up",
                    test_a_digest_of_very_many_threads_and_stacks_is_small_and_adds_up);
    g_test_add_func("/digest/malformed", test_a_malformed_digest_is_refused_or_harmless);
    g_test_add_func("/shedding/waits-count-by-weight", test_shed_waits_count_by_their_weights);
    g_test_add_func("/shedding/invents-no-state",
                    test_no_state_is_invented_while_the_timeline_is_shed);
    return g_test_run();
}
