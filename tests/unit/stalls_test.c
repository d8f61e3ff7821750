/* Choosing and explaining stalls, in scripts of what is hard to provoke on demand. */
#include "cli/why/chain_fold.h"
#include "lib/base/clock.h"
#include "tests/unit/playback.h"

#define START_NS NS_PER_S
#define LOCK "k:schedule pthread_mutex_lock cache_get"
#define PREEMPTED "k:__schedule k:schedule k:irqentry_exit compute"
#define IDLE 0
#define STRANGER 9999 /* is not recorded */

typedef struct Script {
    Simulation *simulation;
    Selection selection;
    GPtrArray *chains;
} Script;

static void script_clear(Script *script)
{
    g_clear_pointer(&script->chains, g_ptr_array_unref);
    trace_reader_free(script->selection.reader);
    thread_filter_clear(&script->selection.filter);
    simulation_free(script->simulation);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Script, script_clear)

static const TraceThread *thread_of(Script *script, uint32_t tid)
{
    return simulation_thread(script->simulation, tid, tid != IDLE && tid != STRANGER, "thread");
}

static void add(Script *script, double ms, uint32_t tid, TraceEvent event, const char *stack)
{
    event.time_ns = START_NS + (uint64_t)(ms * NS_PER_MS);
    event.thread = thread_of(script, tid);
    event.stack = stack ? simulation_stack(script->simulation, stack, STACK_WHOLE) : NULL;
    simulation_add(script->simulation, event);
}

static void leave(Script *script, double ms, uint32_t tid, ThreadState state, uint32_t next,
                  const char *stack)
{
    TraceEvent event = {
        .type = EVENT_SWITCH_OUT, .detail = state, .other = thread_of(script, next)};
    add(script, ms, tid, event, stack);
}

static void arrive(Script *script, double ms, uint32_t tid, uint32_t previous, uint16_t cpu)
{
    TraceEvent event = {.type = EVENT_SWITCH_IN, .other = thread_of(script, previous), .cpu = cpu};
    add(script, ms, tid, event, NULL);
}

/* A waker of IDLE is a timer. The thread runs at once. */
static void wake(Script *script, double ms, uint32_t tid, uint32_t waker)
{
    TraceEvent event = {.type = EVENT_WAKEUP,
                        .detail = waker ? WAKER_TASK : WAKER_IRQ,
                        .other = waker ? thread_of(script, waker) : NULL};
    add(script, ms, tid, event, waker ? NULL : "k:hrtimer_wakeup");
    arrive(script, ms, tid, IDLE, 0);
}

static void choose(Script *script, unsigned limit)
{
    g_autoptr(GString) bytes = simulation_write(script->simulation, (WritingPlan){0});
    TraceReader *reader = source_from_bytes(bytes->str, bytes->len, NULL);
    script->selection.reader = reader;
    script->selection.filter.verdicts = object_cache_make(NULL);
    StallQuery query = {
        {reader->start_ns, reader->end_ns}, .limit = limit, .shortest_ns = NS_PER_MS};
    script->chains = chains_choose(&script->selection, query);
}

static const Chain *worst(Script *script)
{
    choose(script, 5);
    chains_explain(script->selection.reader, script->chains);
    g_assert_cmpuint(script->chains->len, >, 0);
    return script->chains->pdata[0];
}

static void assert_cause(const Chain *chain, PartKind kind, uint32_t tid, uint64_t ms, ChainEnd end)
{
    g_assert_cmpint(chain->cause->kind, ==, kind);
    g_assert_cmpuint(chain->cause->thread->tid, ==, tid);
    g_assert_cmpuint(chain->cause->duration_ns, ==, ms * NS_PER_MS);
    g_assert_cmpstr(chain_end_name(chain_end(chain)), ==, chain_end_name(end));
}

static void test_throttling_on_each_kernel(void)
{
    static const struct {
        const char *stack;
        uint32_t next, previous;
        uint16_t cpu;
        PartKind kind;
    } cases[] = {
        {PREEMPTED, IDLE, STRANGER, 0, PART_THROTTLED},
        {PREEMPTED, STRANGER, IDLE, 0, PART_THROTTLED},
        {PREEMPTED, STRANGER, IDLE, 1, PART_QUEUED}, /* an idle CPU pulled it over */
        {PREEMPTED, STRANGER, STRANGER, 0, PART_QUEUED},
        {"k:__cond_resched k:task_work_run compute", STRANGER, STRANGER, 0, PART_THROTTLED},
        {"k:preempt_schedule k:throttle_cfs_rq_work k:task_work_run compute", STRANGER, STRANGER, 0,
         PART_THROTTLED},
        {"k:__cond_resched k:task_work_run __close", STRANGER, STRANGER, 0, PART_QUEUED},
        {"k:__cond_resched k:task_numa_work k:task_work_run compute", STRANGER, STRANGER, 0,
         PART_QUEUED},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(Script) script = {simulation_new(START_NS)};
        leave(&script, 0, 1, THREAD_RUNNABLE, cases[i].next, cases[i].stack);
        arrive(&script, 90, 1, cases[i].previous, cases[i].cpu);
        g_test_message("case %zu", i);
        assert_cause(worst(&script), cases[i].kind, 1, 90,
                     cases[i].kind == PART_QUEUED ? ENDS_AT_UNRECORDED : ENDS_AT_TIMER);
    }
}

static void test_the_longest_holder_of_a_cpu_is_named(void)
{
    g_auto(Script) script = {simulation_new(START_NS)};
    leave(&script, 0, 1, THREAD_SLEEPING, 2, "k:do_nanosleep");
    arrive(&script, 0, 2, 1, 0);
    add(&script, 5, 1, (TraceEvent){.type = EVENT_WAKEUP, .detail = WAKER_IRQ}, NULL);
    leave(&script, 90, 2, THREAD_EXITED, STRANGER, NULL);
    arrive(&script, 100, 1, STRANGER, 0);
    const Chain *chain = worst(&script);
    assert_cause(chain, PART_QUEUED, 1, 95, ENDS_AT_RUNNING);
    g_assert_cmpuint(part_cpu_holder(chain->cause)->tid, ==, 2);
}

static void test_a_queue_of_500_leads_to_the_holder(void)
{
    g_auto(Script) script = {simulation_new(START_NS)};
    arrive(&script, 0, 1, IDLE, 1);
    for (uint32_t tid = 2; tid <= 500; tid++)
        leave(&script, 1, tid, THREAD_SLEEPING, IDLE, LOCK);
    for (uint32_t tid = 2; tid <= 500; tid++)
        wake(&script, 201 + (tid - 2) / 64.0, tid, tid - 1);
    const Chain *chain = worst(&script);
    g_assert_cmpuint(chain->stall.interval.thread->tid, ==, 500);
    assert_cause(chain, PART_RUNNING, 1, 200, ENDS_AT_RUNNING);
    g_assert_cmpuint(chain->parts->len, <, 100);
}

static void test_a_waker_may_be_gone_when_its_wakeup_arrives(void)
{
    for (ThreadState state = THREAD_SLEEPING; state <= THREAD_EXITED; state++) {
        g_auto(Script) script = {simulation_new(START_NS)};
        arrive(&script, 0, 2, IDLE, 1);
        leave(&script, 0, 1, THREAD_SLEEPING, IDLE, LOCK);
        leave(&script, 99, 2, state, IDLE, NULL);
        wake(&script, 100, 1, 2);
        const Chain *chain = worst(&script);
        assert_cause(chain, PART_RUNNING, 2, 99, ENDS_AT_RUNNING);
        g_assert_cmpint(((ChainPart *)chain->parts->pdata[1])->kind, ==, PART_WAKING);
    }
}

static void test_only_a_timeout_joins_two_waits(void)
{
    static const struct {
        uint32_t first_waker;
        double retry_ms;
        uint64_t stall_ms;
    } cases[] = {{IDLE, 100.5, 130}, {2, 100.5, 100}, {IDLE, 110, 100}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(Script) script = {simulation_new(START_NS)};
        arrive(&script, 0, 2, IDLE, 1);
        leave(&script, 0, 1, THREAD_SLEEPING, IDLE, LOCK);
        wake(&script, 100, 1, cases[i].first_waker);
        leave(&script, cases[i].retry_ms, 1, THREAD_SLEEPING, IDLE, LOCK);
        wake(&script, 130, 1, 2);
        g_assert_cmpuint(chain_duration_ns(worst(&script)), ==, cases[i].stall_ms * NS_PER_MS);
    }
}

static void test_a_read_ranks_below_a_lock_and_a_pool_not_at_all(void)
{
    g_auto(Script) script = {simulation_new(START_NS)};
    leave(&script, 0, 1, THREAD_SLEEPING, IDLE, "k:vfs_read read");
    leave(&script, 0, 2, THREAD_SLEEPING, IDLE, "pthread_cond_wait");
    leave(&script, 0, 3, THREAD_SLEEPING, IDLE, LOCK);
    wake(&script, 60, 3, STRANGER);
    wake(&script, 900, 1, 3);
    wake(&script, 900, 2, 3);
    assert_cause(worst(&script), PART_WAIT, 3, 60, ENDS_AT_UNRECORDED);
    g_assert_cmpuint(script.chains->len, ==, 2);
    g_assert_cmpint(((Chain *)script.chains->pdata[1])->stall.certainty, ==, STALL_DOUBTFUL);
}

static void test_computing_is_the_cause_unless_queueing_is_far_more(void)
{
    for (unsigned queued_ms = 110; queued_ms < 300; queued_ms += 100) {
        g_auto(Script) script = {simulation_new(START_NS)};
        arrive(&script, 0, 2, IDLE, 1);
        leave(&script, 0, 1, THREAD_SLEEPING, IDLE, LOCK);
        leave(&script, 50, 2, THREAD_RUNNABLE, STRANGER, PREEMPTED);
        arrive(&script, 50 + queued_ms, 2, STRANGER, 1);
        wake(&script, 100 + queued_ms, 1, 2);
        g_assert_cmpint(worst(&script)->cause->kind, ==,
                        queued_ms < 200 ? PART_RUNNING : PART_QUEUED);
    }
}

static void test_the_victims_of_one_holder_are_folded(void)
{
    g_auto(Script) script = {simulation_new(START_NS)};
    arrive(&script, 0, 1, IDLE, 1);
    for (uint32_t tid = 2; tid <= 10; tid++)
        leave(&script, 1, tid, THREAD_SLEEPING, IDLE, LOCK);
    wake(&script, 100, 10, STRANGER);
    for (uint32_t tid = 2; tid < 5; tid++)
        wake(&script, 200 + tid, tid, tid - 1);
    for (uint32_t tid = 5; tid < 10; tid++)
        wake(&script, 205, tid, 4);
    choose(&script, 20);
    chains_explain_and_fold(script.selection.reader, script.chains, 3);
    g_assert_cmpuint(script.chains->len, ==, 2);
    g_assert_cmpuint(((Chain *)script.chains->pdata[0])->others->len, ==, 7);
    g_assert_cmpuint(((Chain *)script.chains->pdata[1])->stall.interval.thread->tid, ==, 10);
}

static void test_a_deadlock_ends_at_a_gap(void)
{
    g_auto(Script) script = {simulation_new(START_NS)};
    leave(&script, 0, 1, THREAD_SLEEPING, IDLE, LOCK);
    arrive(&script, 500, 2, IDLE, 0);
    const Chain *chain = worst(&script);
    assert_cause(chain, PART_WAIT, 1, 500, ENDS_AT_GAP);
    g_assert_true(chain->cause->is_unfinished);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/stalls/throttling-on-each-kernel", test_throttling_on_each_kernel);
    g_test_add_func("/stalls/the-longest-holder-of-a-cpu-is-named",
                    test_the_longest_holder_of_a_cpu_is_named);
    g_test_add_func("/stalls/a-queue-of-500-leads-to-the-holder",
                    test_a_queue_of_500_leads_to_the_holder);
    g_test_add_func("/stalls/a-waker-may-be-gone-when-its-wakeup-arrives",
                    test_a_waker_may_be_gone_when_its_wakeup_arrives);
    g_test_add_func("/stalls/only-a-timeout-joins-two-waits", test_only_a_timeout_joins_two_waits);
    g_test_add_func("/stalls/a-read-ranks-below-a-lock-and-a-pool-not-at-all",
                    test_a_read_ranks_below_a_lock_and_a_pool_not_at_all);
    g_test_add_func("/stalls/a-deadlock-ends-at-a-gap", test_a_deadlock_ends_at_a_gap);
    g_test_add_func("/stalls/computing-is-the-cause-unless-queueing-is-far-more",
                    test_computing_is_the_cause_unless_queueing_is_far_more);
    g_test_add_func("/stalls/the-victims-of-one-holder-are-folded",
                    test_the_victims_of_one_holder_are_folded);
    return g_test_run();
}
