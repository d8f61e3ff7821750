/* A stall that is seen several times, as it goes on, counts once. */
#include "cli/findings/findings.h"
#include "daemon/triggers/triggers.h"
#include "lib/base/clock.h"
#include "lib/digest/digester.h"
#include "tests/unit/playback.h"

#define START_NS NS_PER_S
#define SLOW_NS (2 * NS_PER_S) /* when the slow turn begins */
#define EPOLL "k:ep_poll ? event_loop main"

static void add_wait(Simulation *simulation, uint64_t start_ns, uint64_t length_ns,
                     const char *functions)
{
    const TraceThread *thread = simulation_thread(simulation, 1, 1, "server");
    const TraceStack *stack = simulation_stack(simulation, functions, STACK_WHOLE);
    uint64_t end_ns = start_ns + length_ns;
    simulation_add(simulation, (TraceEvent){start_ns, thread, .stack = stack,
                                            .type = EVENT_SWITCH_OUT, .detail = THREAD_SLEEPING});
    simulation_add(simulation,
                   (TraceEvent){end_ns, thread, .type = EVENT_WAKEUP, .detail = WAKER_SOFTIRQ});
    simulation_add(simulation, (TraceEvent){end_ns, thread, .type = EVENT_SWITCH_IN});
}

/* Quick turns, and then one of 20 s, which first waits 9 s for a lock. */
static Simulation *slow_server(void)
{
    Simulation *simulation = simulation_new(START_NS);
    for (uint64_t time_ns = START_NS + NS_PER_MS; time_ns < SLOW_NS; time_ns += 20 * NS_PER_MS)
        add_wait(simulation, time_ns, 19 * NS_PER_MS, EPOLL);
    add_wait(simulation, SLOW_NS, 9 * NS_PER_S, "k:futex_wait pthread_mutex_lock look_up main");
    add_wait(simulation, SLOW_NS + 20 * NS_PER_S, 5 * NS_PER_S, EPOLL);
    return simulation;
}

/* Gives the timeline the events before `time_ns`, from the one at `*next`. */
static void play_until(const Simulation *simulation, guint *next, uint64_t time_ns,
                       Timeline *timeline)
{
    const TraceEvent *events = (const TraceEvent *)simulation->events->data;
    for (; *next < simulation->events->len && events[*next].time_ns < time_ns; ++*next)
        timeline_add(timeline, &events[*next]);
}

static void test_a_turn_that_spans_digests_is_one_in_findings(void)
{
    g_autoptr(Simulation) simulation = slow_server();
    g_autoptr(WaitClassifier) classifier = wait_classifier_new();
    g_autoptr(Digester) digester = digester_new(START_NS);
    g_autoptr(Timeline) timeline = timeline_new(NULL, NULL, START_NS);
    StallDetector *detector = stall_detector_new(timeline, classifier);
    stall_detector_set_sinks(detector, (StallSinks){digester, (StallSink)digester_add_stall});
    g_autoptr(GString) bytes = g_string_new(NULL);
    guint next = 0;
    for (uint64_t start_ns = START_NS; start_ns < simulation->end_ns; start_ns += 4 * NS_PER_S) {
        uint64_t end_ns = MIN(start_ns + 4 * NS_PER_S, simulation->end_ns);
        play_until(simulation, &next, end_ns, timeline);
        g_autoptr(Digest) digest = digester_sum_up(digester, timeline, detector, end_ns);
        g_assert_true(trace_write_digest(digest, &simulated_origin, start_ns, WALL_OFFSET_NS,
                                         trace_sink_string, bytes, NULL));
        digester_restart(digester);
    }
    stall_detector_free(detector);

    g_autoptr(TraceReader) reader = source_from_bytes(bytes->str, bytes->len, NULL);
    TraceWindow window = {reader->start_ns, reader->end_ns};
    g_autoptr(Findings) findings = findings_new(reader, window);
    TraceConsumer consumer = findings_consumer(findings);
    trace_replay(reader, window, &consumer);
    const GPtrArray *list = findings_finish(findings);
    uint64_t count = 0, lost_ns = 0;
    for (guint i = 0; i < list->len; i++) {
        const Finding *finding = list->pdata[i];
        if (g_str_equal(finding->kind, "long_turn")) {
            count += finding->count;
            lost_ns += finding->lost_ns;
        }
    }
    g_assert_cmpuint(count, ==, 1);
    g_assert_cmpuint(lost_ns, ==, 20 * NS_PER_S);
}

/* For 3 s after the lock, the turn is still little more than that wait, and so is not shown. */
static void test_a_lock_and_its_turn_fire_one_trigger(void)
{
    g_autofree char *directory = g_dir_make_tmp(NULL, NULL);
    Store *store = store_open(directory, NULL);
    Snapshots *snapshots = snapshots_open(store, UINT64_MAX, NULL);
    Triggers *triggers =
        triggers_new(&(TriggerOptions){"server", .rules = (char *[]){"stall>100ms", NULL},
                                       .look_forward_ns = 100 * NS_PER_S},
                     snapshots);

    g_autoptr(Simulation) simulation = slow_server();
    g_autoptr(WaitClassifier) classifier = wait_classifier_new();
    g_autoptr(Timeline) timeline = timeline_new(NULL, NULL, START_NS);
    StallDetector *detector = stall_detector_new(timeline, classifier);
    stall_detector_set_sinks(detector, (StallSinks){triggers, (StallSink)triggers_on_stall});
    guint next = 0;
    for (uint64_t time_ns = START_NS; time_ns < simulation->end_ns; time_ns += NS_PER_S / 2) {
        play_until(simulation, &next, time_ns, timeline);
        triggers_advance(triggers, detector, time_ns);
    }
    TriggerCounts counts = triggers_counts(triggers);
    stall_detector_free(detector);
    g_test_expect_message(NULL, G_LOG_LEVEL_WARNING, "*has no trace of that time*");
    triggers_free(triggers);
    snapshots_free(snapshots);
    g_test_assert_expected_messages();
    store_free(store);
    g_assert_true(g_spawn_sync(NULL, (char *[]){"rm", "-r", directory, NULL}, NULL,
                               G_SPAWN_SEARCH_PATH, NULL, NULL, NULL, NULL, NULL, NULL));
    g_assert_cmpuint(counts.fired, ==, 1);
    g_assert_cmpuint(counts.debounced, ==, 0);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/counted-once/a-turn-that-spans-digests-is-one-in-findings",
                    test_a_turn_that_spans_digests_is_one_in_findings);
    g_test_add_func("/counted-once/a-lock-and-its-turn-fire-one-trigger",
                    test_a_lock_and_its_turn_fire_one_trigger);
    return g_test_run();
}
