/* What readers say was not recorded, against the outages that were put into simulated traces. */
#include "cli/report/report.h"
#include "cli/why/caveats.h"
#include "cli/why/chain.h"
#include "lib/base/clock.h"
#include "tests/unit/playback.h"

#define SEEDS 150
#define WINDOWS 12
#define START_NS (10 * NS_PER_S)
#define STEP_NS (100 * NS_PER_MS)
#define STEPS 300

/* One thread waits or wakes at each step. The truth is kept by step. */
typedef struct Script {
    Simulation *simulation;
    const TraceThread *thread;
    const TraceStack *stack;
    const char *reasons[STEPS]; /* NULL where all is known */
    unsigned step;
} Script;

static uint64_t time_at(unsigned step)
{
    return START_NS + step * STEP_NS;
}

static void add(Script *script, uint64_t time_ns, TraceEventType type, uint8_t detail)
{
    const TraceEventLayout *layout = &trace_event_layouts[type];
    simulation_add(script->simulation,
                   (TraceEvent){time_ns, layout->has_thread ? script->thread : NULL, .type = type,
                                .stack = layout->stack ? script->stack : NULL, .detail = detail});
}

static Script script_make(const char *functions, TraceStackEnd end)
{
    Script script = {simulation_new(START_NS)};
    script.thread = simulation_thread(script.simulation, SIMULATED_PID, 0, "worker");
    script.stack = simulation_stack(script.simulation, functions, end);
    add(&script, START_NS, EVENT_FOUND, THREAD_SLEEPING);
    return script;
}

/* The thread sleeps before and after each of these. */
static void work(Script *script)
{
    uint64_t time_ns = time_at(script->step++) + STEP_NS / 2;
    add(script, time_ns, EVENT_WAKEUP, WAKER_IRQ);
    add(script, time_ns + 1, EVENT_SWITCH_IN, 0);
    add(script, time_ns + 2, EVENT_SWITCH_OUT, THREAD_SLEEPING);
}

static void leave_out(Script *script, unsigned steps, const char *reason)
{
    while (steps--)
        script->reasons[script->step++] = reason;
}

static void add_loss(Script *script, unsigned steps)
{
    simulation_add(script->simulation, (TraceEvent){time_at(script->step), .type = EVENT_LOST,
                                                    .value = 7, .duration_ns = steps * STEP_NS});
}

/* Marks give the writer moments within an outage at which to flush and to rotate. */
static void pass(Script *script, unsigned steps, const char *reason)
{
    const TraceTopic *topic = trace_topic_intern(&(TraceTopic){.name = "tick"});
    g_ptr_array_add(script->simulation->objects, (void *)topic);
    while (steps--) {
        simulation_add(script->simulation,
                       (TraceEvent){time_at(script->step), .type = EVENT_MARK, .topic = topic});
        leave_out(script, 1, reason);
    }
}

static void lose(Script *script, unsigned steps)
{
    add_loss(script, steps);
    pass(script, steps, "lost");
    add(script, time_at(script->step) + 1, EVENT_FOUND, THREAD_SLEEPING);
}

static void interrupt(Script *script, unsigned steps, GapReason reason)
{
    add(script, time_at(script->step), EVENT_GAP, reason);
    pass(script, steps, gap_reason_name(reason));
    add(script, time_at(script->step), EVENT_FOUND, THREAD_SLEEPING);
}

/* With a loss in the middle, after which the shedding goes on. */
static void shed(Script *script, unsigned steps)
{
    add(script, time_at(script->step), EVENT_GAP, GAP_SHED);
    add(script, time_at(script->step), EVENT_SHED, SHED_TIMELINE);
    pass(script, steps / 3, "shed");
    add_loss(script, steps / 3);
    pass(script, steps / 3, "lost or shed");
    pass(script, steps - steps / 3 * 2, "shed");
    add(script, time_at(script->step), EVENT_SHED, SHED_NOTHING);
    add(script, time_at(script->step), EVENT_FOUND, THREAD_SLEEPING);
}

/* The thread waits for a CPU, and is next seen to leave one. */
static void skip_hook(Script *script, unsigned steps)
{
    add(script, time_at(script->step), EVENT_WAKEUP, WAKER_IRQ);
    pass(script, steps, "unknown_state");
    add(script, time_at(script->step), EVENT_SWITCH_OUT, THREAD_SLEEPING);
}

static TraceReader *script_read(Script *script, WritingPlan plan)
{
    g_autoptr(Simulation) simulation = g_steal_pointer(&script->simulation);
    simulation->end_ns = time_at(STEPS);
    g_autoptr(GString) bytes = simulation_write(simulation, plan);
    return source_from_bytes(bytes->str, bytes->len, NULL);
}

static void improvise(Script *script, GRand *random)
{
    const int longest = 60;
    while (script->step < STEPS - longest - 1) {
        unsigned steps = g_rand_int_range(random, 1, longest);
        int choice = g_rand_int_range(random, 0, 80);
        if (choice == 0)
            lose(script, steps);
        else if (choice == 1)
            shed(script, steps);
        else if (choice == 2)
            skip_hook(script, steps);
        else if (choice <= 5)
            interrupt(script, steps, GAP_PAUSED + choice - 3);
        work(script);
    }
}

static const char *reason_at(const Unrecorded *unrecorded, uint64_t time_ns)
{
    const char *reason = NULL;
    for (guint i = 0; i < unrecorded->stretches->len; i++) {
        UnrecordedStretch stretch = g_array_index(unrecorded->stretches, UnrecordedStretch, i);
        if (stretch.start_ns > time_ns || stretch.end_ns <= time_ns)
            continue;
        g_assert_null(reason);
        reason = stretch.reason;
    }
    return reason;
}

static void assert_truth(const Script *script, const Unrecorded *unrecorded, unsigned first,
                         unsigned end)
{
    bool is_all = true;
    for (unsigned step = 0; step < STEPS; step++) {
        const char *truth = step >= first && step < end ? script->reasons[step] : NULL;
        const char *said = reason_at(unrecorded, time_at(step) + STEP_NS / 3);
        if (!truth || !said || !strstr(truth, said))
            g_assert_cmpstr(said, ==, truth);
        is_all &= step < first || step >= end || (truth && strcmp(truth, "unknown_state") != 0);
    }
    g_assert_cmpint(unrecorded->is_all, ==, is_all);
}

static Unrecorded report_unrecorded(TraceReader *reader, TraceWindow window)
{
    g_autoptr(Summary) summary = summary_new(window);
    TraceConsumer consumer = summary_consumer(summary);
    trace_replay(reader, window, &consumer);
    summary_finish(summary);
    return unrecorded_find(&summary->coverage, &summary->incidents, window);
}

static void test_any_window_has_its_outages_and_no_others(void)
{
    for (uint32_t seed = 0; seed < SEEDS; seed++) {
        g_test_message("seed %u", seed);
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        Script script = script_make("k:ep_poll main", STACK_WHOLE);
        improvise(&script, random);
        WritingPlan plan = {g_rand_int_range(random, 0, 9), g_rand_int_range(random, 0, 40)};
        g_auto(Selection) selection = {.filter.verdicts = object_cache_make(NULL),
                                       .reader = script_read(&script, plan)};
        for (unsigned i = 0; i < WINDOWS; i++) {
            unsigned first = g_rand_int_range(random, 0, STEPS);
            unsigned end = i % 2 ? first + 1 : g_rand_int_range(random, (int)first, STEPS) + 1U;
            TraceWindow window = {time_at(first), time_at(end)};
            g_auto(Caveats) caveats = caveats_read(&selection, window, NS_PER_MS);
            g_auto(Unrecorded) found =
                unrecorded_find(&caveats.coverage, &caveats.incidents, window);
            assert_truth(&script, &found, first, end);
            /* A report reads nothing after its window, so it is not given one that ends in doubt.
             */
            if (g_strcmp0(script.reasons[end - 1], "unknown_state") != 0) {
                g_auto(Unrecorded) reported = report_unrecorded(selection.reader, window);
                assert_truth(&script, &reported, first, end);
            }
        }
    }
}

static void test_a_wait_without_a_stack_is_no_sign_of_health(void)
{
    const TraceStackEnd ends[] = {STACK_WHOLE, STACK_MISSING_BUDGET, STACK_MISSING_SHED};
    for (size_t i = 0; i < G_N_ELEMENTS(ends); i++) {
        Script script = script_make("k:futex_wait", ends[i]);
        work(&script);
        leave_out(&script, 49, NULL);
        work(&script);
        g_auto(Selection) selection = {.filter.verdicts = object_cache_make(NULL),
                                       .reader = script_read(&script, (WritingPlan){0})};
        g_auto(Caveats) caveats =
            caveats_read(&selection, (TraceWindow){time_at(40), time_at(41)}, NS_PER_MS);
        g_assert_cmpuint(caveats.coverage.stackless_count, ==, i > 0);
        g_assert_cmpuint(caveats.coverage.longest_stackless_ns, ==, i ? 50 * STEP_NS - 2 : 0);
    }
}

static void test_a_digest_has_the_rest_of_a_loss_and_two_have_it_once(void)
{
    Incidents first = incidents_make(10), second = incidents_make(10);
    incidents_add(&first, &(TraceEvent){100, .type = EVENT_LOST, .value = 7, .duration_ns = 50});
    incidents_carry_on(&second, &first, 120);
    const IncidentList *gaps = &second.lists[INCIDENT_GAP];
    g_assert_cmpuint(incident_count(gaps), ==, 1);
    g_assert_cmpuint(incident_at(gaps, 0)->time_ns, ==, 120);
    g_assert_cmpuint(incident_at(gaps, 0)->duration_ns, ==, 30);

    incidents_merge(&first, &second);
    g_assert_cmpuint(incident_count(&first.lists[INCIDENT_GAP]), ==, 1);
    g_assert_cmpuint(first.lost_events, ==, 7);
    incidents_clear(&first);
    incidents_clear(&second);
}

/* Two CPUs, of which 300 ms are stolen in one second, and 10 ms in each of the others. */
static TraceReader *read_theft(unsigned stolen_step)
{
    Script script = script_make("k:ep_poll main", STACK_WHOLE);
    const TraceTopic *topic = trace_topic_intern(&(TraceTopic){.name = "steal_ns"});
    g_ptr_array_add(script.simulation->objects, (void *)topic);
    uint64_t total_ns = NS_PER_S;
    for (unsigned step = 0; step < STEPS; step += 10) {
        total_ns += (step == stolen_step + 10 ? 300 : 10) * NS_PER_MS;
        simulation_add(script.simulation,
                       (TraceEvent){time_at(step), script.thread, .value = total_ns,
                                    .type = EVENT_COUNTER, .topic = topic});
    }
    TraceOrigin origin = simulated_origin;
    origin.cpu_count = 2;
    return script_read(&script, (WritingPlan){.origin = &origin});
}

static char *steal_note(Selection *selection, unsigned first, unsigned end, unsigned stalled_step)
{
    g_auto(Caveats) caveats =
        caveats_read(selection, (TraceWindow){time_at(first), time_at(end)}, 1);
    Chain chain = {.stall = stall_of_stretch(STALL_TURN, NULL, time_at(stalled_step),
                                             time_at(stalled_step + 4))};
    g_autoptr(GPtrArray) chains = g_ptr_array_new();
    g_ptr_array_add(chains, &chain);
    return caveats_steal_sentence(&caveats, chains, &selection->reader->clock);
}

static void test_steal_is_mentioned_where_it_was_large(void)
{
    g_auto(Selection) selection = {.filter.verdicts = object_cache_make(NULL),
                                   .reader = read_theft(100)};
    g_autofree char *asked = steal_note(&selection, 104, 105, 120);
    g_assert_nonnull(strstr(asked, "took 300 ms from this host's CPUs (15.0% of their time)"));
    g_autofree char *around_stall = steal_note(&selection, 0, STEPS, 102);
    g_assert_cmpstr(around_stall, ==, asked);
    g_assert_null(steal_note(&selection, 0, STEPS, 202));
    g_assert_null(steal_note(&selection, 112, 113, 112));
}

static json_t *steal_in_report(TraceReader *reader, unsigned first, unsigned end)
{
    g_auto(Selection) selection = {.reader = reader, .window = {time_at(first), time_at(end)}};
    g_autoptr(Findings) findings = selection_findings(&selection);
    selection.reader = NULL;
    json_auto_t *json = report_json(&(Report){reader, findings_summary(findings), findings});
    return json_incref(json_object_get(json, "steal"));
}

static void test_a_report_has_steal_where_it_was_large(void)
{
    g_autoptr(TraceReader) reader = read_theft(100);
    json_auto_t *large = steal_in_report(reader, 95, 125),
                *small = steal_in_report(reader, 0, STEPS);
    g_assert_cmpint(json_integer_value(json_object_get(large, "stolen_ns")), ==, 310 * NS_PER_MS);
    g_assert_true(json_is_null(small));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/coverage/any-window-has-its-outages-and-no-others",
                    test_any_window_has_its_outages_and_no_others);
    g_test_add_func("/coverage/a-wait-without-a-stack-is-no-sign-of-health",
                    test_a_wait_without_a_stack_is_no_sign_of_health);
    g_test_add_func("/coverage/a-digest-has-the-rest-of-a-loss-and-two-have-it-once",
                    test_a_digest_has_the_rest_of_a_loss_and_two_have_it_once);
    g_test_add_func("/coverage/steal-is-mentioned-where-it-was-large",
                    test_steal_is_mentioned_where_it_was_large);
    g_test_add_func("/coverage/a-report-has-steal-where-it-was-large",
                    test_a_report_has_steal_where_it_was_large);
    return g_test_run();
}
