#include "cli/findings/findings.h"
#include "lib/base/clock.h"
#include "lib/events/topic.h"
#include "tests/unit/playback.h"

#define START_NS (10 * NS_PER_S)
#define PERIOD_NS (400 * NS_PER_MS)

/* A reading in each period: a digit is the depth of a queue whose backlog is 4, and '-' a gap. */
static void check_script(const char *script, const char *wanted)
{
    g_autoptr(Simulation) simulation = simulation_new(START_NS);
    const TraceThread *thread = simulation_thread(simulation, 101, 1, "server");
    const TraceTopic *queue = trace_topic_new("accept_queue", json_pack("{s:i}", "backlog", 4));
    g_ptr_array_add(simulation->objects, (void *)queue);
    for (size_t i = 0; script[i]; i++) {
        uint64_t time_ns = START_NS + i * PERIOD_NS;
        simulation_add(simulation, script[i] == '-'
                                       ? (TraceEvent){time_ns, .type = EVENT_GAP}
                                       : (TraceEvent){time_ns, thread, .value = script[i] - '0',
                                                      .type = EVENT_COUNTER, .topic = queue});
    }
    simulation->end_ns = START_NS + 100 * NS_PER_S;
    g_autoptr(GString) bytes = simulation_write(simulation, (WritingPlan){0});
    g_autoptr(TraceReader) reader = source_from_bytes(bytes->str, bytes->len, NULL);

    TraceWindow window = {reader->start_ns, reader->end_ns};
    g_autoptr(Findings) findings = findings_new(reader, window);
    TraceConsumer consumer = findings_consumer(findings);
    trace_replay(reader, window, &consumer);
    const GPtrArray *list = findings_finish(findings);
    g_autoptr(GString) got = g_string_new(NULL);
    for (guint i = 0; i < list->len; i++) {
        const Finding *finding = list->pdata[i];
        g_string_append_printf(got, "%s for %d, worst %d from %d", severity_name(finding->severity),
                               (int)(finding->lost_ns / PERIOD_NS),
                               (int)(finding->longest_ns / PERIOD_NS),
                               (int)((finding->time_ns - START_NS) / PERIOD_NS));
    }
    g_assert_cmpstr(got->str, ==, wanted);
}

static void test_full_above_backlog(void)
{
    check_script("0344440", "");
    check_script("0450", "warning for 0, worst 0 from 2");
}

static void test_longest_stretch(void)
{
    check_script("05505555055", "critical for 5, worst 3 from 4");
}

static void test_gap(void)
{
    check_script("55-55", "warning for 2, worst 1 from 0");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/accept_queue/is-full-only-above-its-backlog", test_full_above_backlog);
    g_test_add_func("/accept_queue/is-judged-by-its-longest-full-stretch", test_longest_stretch);
    g_test_add_func("/accept_queue/is-not-taken-for-full-across-a-gap", test_gap);
    return g_test_run();
}
