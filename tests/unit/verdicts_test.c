/* A live detector, a replay, a window and a window's copy must judge random servers alike. */
#include "lib/base/clock.h"
#include "lib/trace/extract.h"
#include "tests/unit/playback.h"
#include "tests/unit/simulated_server.h"

#include <inttypes.h>

#define SEEDS 60
#define WINDOWS 6

static GString *verdicts;
static uint64_t since_ns;

/* The samples of a turn and the load on a loop are not stored, so their results are left out. */
static void describe(G_GNUC_UNUSED void *context, const Stall *stall)
{
    const Interval *interval = &stall->interval;
    if (interval->end_ns <= since_ns || stall->kind == STALL_SATURATED)
        return;
    g_assert_cmpuint(stall_start_ns(stall), <, stall->end_ns);
    g_string_append_printf(
        verdicts,
        "%u: %s, %s, certainty %d, from %" PRIu64 " to %" PRIu64 ", usually %" PRIu64 "\n",
        interval->thread->tid, stall_state_name(stall), thread_state_name(interval->state),
        stall->certainty, stall_start_ns(stall), stall->end_ns, stall->usual_ns);
}

static char *live_verdicts(const Simulation *simulation)
{
    verdicts = g_string_new(NULL);
    g_autoptr(WaitClassifier) classifier = wait_classifier_new();
    g_autoptr(Timeline) timeline = timeline_new(NULL, NULL, 0);
    StallDetector *detector = stall_detector_new(timeline, classifier);
    stall_detector_set_sinks(detector, (StallSinks){.stall = describe});
    for (guint i = 0; i < simulation->events->len; i++)
        timeline_add(timeline, &g_array_index(simulation->events, TraceEvent, i));
    timeline_finish(timeline, simulation->end_ns);
    stall_detector_free(detector);
    return g_string_free(verdicts, false);
}

static void assert_replay_gives(TraceReader *reader, const char *wanted)
{
    verdicts = g_string_new(NULL);
    trace_replay(reader, (TraceWindow){since_ns, reader->end_ns},
                 &(TraceConsumer){.stall = describe});
    g_autofree char *got = g_string_free(verdicts, false);
    g_assert_cmpstr(got, ==, wanted);
}

static void test_every_reading_has_the_verdicts_of_the_live_detector(void)
{
    unsigned turns = 0;
    for (uint32_t seed = 1; seed <= SEEDS; seed++) {
        g_autoptr(Simulation) simulation = simulation_serve(seed, 60);
        g_autoptr(GString) bytes =
            simulation_write(simulation, (WritingPlan){.rotate_every = 17 + seed});
        g_autoptr(TraceReader) reader = source_from_bytes(bytes->str, bytes->len, NULL);
        for (unsigned i = 0; i < WINDOWS; i++) {
            since_ns = reader->start_ns + (reader->end_ns - reader->start_ns) / WINDOWS * i;
            g_autofree char *live = live_verdicts(simulation);
            turns += strstr(live, "turn") != NULL;
            assert_replay_gives(reader, live);

            g_autoptr(GString) copied = g_string_new(NULL);
            g_assert_true(trace_extract(reader, (TraceWindow){since_ns, reader->end_ns},
                                        trace_sink_string, copied, &(uint64_t){0}, NULL));
            g_autoptr(TraceReader) copy = source_from_bytes(copied->str, copied->len, NULL);
            assert_replay_gives(copy, live);
        }
    }
    g_assert_cmpuint(turns, >, SEEDS * WINDOWS / 2);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/verdicts/every-reading-has-the-verdicts-of-the-live-detector",
                    test_every_reading_has_the_verdicts_of_the_live_detector);
    return g_test_run();
}
