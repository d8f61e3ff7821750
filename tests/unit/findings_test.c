#include "cli/findings/findings.h"
#include "lib/base/clock.h"
#include "tests/unit/playback.h"

#define START_NS (10 * NS_PER_S)
#define RUN_TASK " tokio::runtime::scheduler::multi_thread::worker::Context::run_task start_thread"

/* One thread leaves the CPU in the same way, so many times. */
typedef struct Case {
    const char *stack;
    ThreadState state;
    unsigned length_us, count, period_ms;
    const char *wanted;
    bool is_timed; /* it has EVENT_CPU_HELD, so an unrecorded holder gets a figure */
} Case;

static void add_wait(Simulation *simulation, const Case *script, uint64_t start_ns)
{
    const TraceThread *thread = simulation_thread(simulation, 101, 1, "worker-1");
    const TraceThread *other = simulation_thread(simulation, 102, 1, "rival");
    const TraceStack *stack = simulation_stack(simulation, script->stack, STACK_WHOLE);
    uint64_t end_ns = start_ns + script->length_us * NS_PER_US;
    simulation_add(simulation, (TraceEvent){start_ns, thread, other, stack,
                                            .type = EVENT_SWITCH_OUT, .detail = script->state});
    if (script->state != THREAD_RUNNABLE)
        simulation_add(simulation, (TraceEvent){end_ns, thread, other, .type = EVENT_WAKEUP});
    simulation_add(simulation, (TraceEvent){end_ns, thread, other, .type = EVENT_SWITCH_IN});
}

static void check_simulation(Simulation *simulation, const Case *script)
{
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
        g_string_append_printf(got, "%s%s %s %s %s", i ? ", " : "",
                               severity_name(finding->severity), finding->kind,
                               finding->function ? finding->function : "-",
                               finding->culprit ? finding->culprit->name : "-");
        g_assert_cmpuint(finding->lost_ns, ==, NS_PER_US * script->length_us * script->count);
        g_assert_cmpuint(finding->count, ==, script->count);
        if (finding->culprit && !finding->culprit->born_ns)
            g_assert_true(g_str_has_suffix(finding->message, script->is_timed
                                                                 ? "for about 199 ms of that"
                                                                 : "at least in part"));
    }
    g_assert_cmpstr(got->str, ==, script->wanted);
}

static void check(const Case *script)
{
    g_autoptr(Simulation) simulation = simulation_new(START_NS);
    for (unsigned i = 0; i < script->count; i++)
        add_wait(simulation, script, START_NS + NS_PER_MS * i * script->period_ms);
    check_simulation(simulation, script);
}

static void test_the_hog_is_blamed_and_not_who_ran_last(void)
{
    g_autoptr(Simulation) simulation = simulation_new(START_NS);
    const TraceThread *victim = simulation_thread(simulation, 101, 1, "victim");
    const TraceThread *ticker = simulation_thread(simulation, 102, 1, "ticker");
    const TraceThread *hog = simulation_thread(simulation, 103, 0, "hog");
    uint64_t end_ns = START_NS + 60 * NS_PER_MS;
    simulation_add(simulation, (TraceEvent){START_NS, victim, .type = EVENT_WAKEUP});
    simulation_add(simulation, (TraceEvent){end_ns - 2000, ticker, .type = EVENT_WAKEUP});
    simulation_add(simulation, (TraceEvent){end_ns - 1000, ticker, hog, .type = EVENT_SWITCH_IN});
    simulation_add(simulation, (TraceEvent){end_ns, victim, ticker, .type = EVENT_SWITCH_IN});
    check_simulation(
        simulation,
        &(Case){.length_us = 60000, .count = 1, .wanted = "warning run_queue_delay - hog"});
}

static void test_a_timed_holder_is_blamed_for_what_it_held(void)
{
    g_autoptr(Simulation) simulation = simulation_new(START_NS);
    const TraceThread *victim = simulation_thread(simulation, 101, 1, "victim");
    const TraceThread *last = simulation_thread(simulation, 102, 0, "last");
    const TraceThread *hog = simulation_thread(simulation, 103, 0, "hog");
    uint64_t end_ns = START_NS + 200 * NS_PER_MS;
    simulation_add(simulation, (TraceEvent){START_NS, victim, .type = EVENT_WAKEUP});
    simulation_add(simulation, (TraceEvent){end_ns, victim, hog, .duration_ns = 199 * NS_PER_MS,
                                            .type = EVENT_CPU_HELD});
    simulation_add(simulation, (TraceEvent){end_ns, victim, last, .duration_ns = NS_PER_MS,
                                            .type = EVENT_CPU_HELD});
    simulation_add(simulation, (TraceEvent){end_ns, victim, last, .type = EVENT_SWITCH_IN});
    check_simulation(
        simulation,
        &(Case){.length_us = 200000,
                .count = 1,
                .is_timed = true,
                .wanted = "warning noisy_neighbour - hog, warning run_queue_delay - hog"});
}

static void test_the_holder_is_blamed_and_not_who_passed_the_lock_on(void)
{
    g_autoptr(Simulation) simulation = simulation_new(START_NS);
    const TraceStack *lock =
        simulation_stack(simulation, "pthread_mutex_lock cache_get", STACK_WHOLE);
    const TraceThread *threads[6] = {simulation_thread(simulation, 101, 1, "holder")};
    for (uint32_t i = 1; i < G_N_ELEMENTS(threads); i++) {
        threads[i] = simulation_thread(simulation, 101 + i, 1, "waiter");
        simulation_add(simulation,
                       (TraceEvent){START_NS + i, threads[i], .stack = lock,
                                    .type = EVENT_SWITCH_OUT, .detail = THREAD_SLEEPING});
    }
    for (uint32_t i = 1; i < G_N_ELEMENTS(threads); i++) {
        uint64_t time_ns = START_NS + 200 * NS_PER_MS + i;
        simulation_add(simulation,
                       (TraceEvent){time_ns, threads[i], threads[i - 1], .type = EVENT_WAKEUP});
        simulation_add(simulation, (TraceEvent){time_ns, threads[i], .type = EVENT_SWITCH_IN});
    }
    check_simulation(simulation, &(Case){.length_us = 200000,
                                         .count = 5,
                                         .wanted = "warning lock_contention cache_get holder"});
}

static void test_severity_goes_by_the_worst_wait_or_second(void)
{
    static const char lock[] = "k:futex_wait pthread_mutex_lock cache_get main";
    static const Case cases[] = {
        {lock, THREAD_SLEEPING, 900, 1, 0, ""},
        {lock, THREAD_SLEEPING, 20000, 50, 1000, "info lock_contention cache_get rival"},
        {lock, THREAD_SLEEPING, 60000, 1, 0, "warning lock_contention cache_get rival"},
        {lock, THREAD_SLEEPING, 300, 1000, 1, "warning lock_contention cache_get rival"},
        {lock, THREAD_SLEEPING, 2000000, 1, 0, "critical lock_contention cache_get rival"},
        {"compute", THREAD_RUNNABLE, 500, 1000, 1, ""},
        {"compute", THREAD_RUNNABLE, 12000, 500, 100, "info run_queue_delay - rival"},
        {"compute", THREAD_RUNNABLE, 4000, 100, 8, "warning run_queue_delay - rival"},
        {"k:throttle_cfs_rq_work compute", THREAD_RUNNABLE, 90000, 3, 100,
         "warning cpu_throttled - -"},
        {"k:io_schedule fsync write_log", THREAD_BLOCKED, 60000, 1, 0,
         "warning disk_wait write_log -"},
        {"k:io_schedule fsync WalWriterMain", THREAD_BLOCKED, 60000, 1, 0,
         "info disk_wait WalWriterMain -"},
        {"k:__x64_sys_connect connect resolve", THREAD_SLEEPING, 60000, 1, 0,
         "warning other_stall resolve rival"},
        {"k:futex_wait SafepointSynchronize::block", THREAD_SLEEPING, 150000, 1, 0,
         "warning gc_pause - -"},
        {"k:reclaim_throttle k:try_to_free_pages grow", THREAD_BLOCKED, 60000, 1, 0,
         "warning memory_reclaim - -, warning uninterruptible_wait grow -"},
        {"k:kernel_clone spawn", THREAD_BLOCKED, 60000, 1, 0,
         "warning uninterruptible_wait spawn -"},
        {"k:ep_poll epoll_wait main", THREAD_SLEEPING, 9000000, 3, 10000, ""},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        check(&cases[i]);
}

static void test_only_a_task_that_blocks_is_blocking_in_async(void)
{
    static const Case cases[] = {
        {"k:do_nanosleep std::thread::sleep app::load app::serve::{{closure}}" RUN_TASK,
         THREAD_SLEEPING, 20000, 1, 0, "warning blocking_in_async app::serve -"},
        {"std::Mutex::lock_contended app::serve::{{closure}}" RUN_TASK, THREAD_SLEEPING, 60000, 1,
         0,
         "critical blocking_in_async app::serve -, warning lock_contention app::serve::{{closure}} "
         "rival"},
        {"std::Mutex::lock_contended tokio::sync::notify app::f::{{closure}}" RUN_TASK,
         THREAD_SLEEPING, 20000, 1, 0, "info lock_contention app::f::{{closure}} rival"},
        {"k:do_nanosleep app::job::{{closure}} tokio::runtime::task::harness::Harness<T,S>::poll "
         "tokio::runtime::blocking::pool::Inner::run",
         THREAD_SLEEPING, 900000, 1, 0, ""},
        {"k:io_schedule fsync app::save tokio::runtime::blocking::pool::Inner::run", THREAD_BLOCKED,
         900000, 1, 0, "info disk_wait app::save -"},
        {"k:futex_wait tokio::runtime::scheduler::multi_thread::park::Parker::park",
         THREAD_SLEEPING, 900000, 1, 0, ""},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        check(&cases[i]);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/findings/severity-goes-by-the-worst-wait-or-second",
                    test_severity_goes_by_the_worst_wait_or_second);
    g_test_add_func("/findings/only-a-task-that-blocks-is-blocking-in-async",
                    test_only_a_task_that_blocks_is_blocking_in_async);
    g_test_add_func("/findings/the-hog-is-blamed-and-not-who-ran-last",
                    test_the_hog_is_blamed_and_not_who_ran_last);
    g_test_add_func("/findings/a-timed-holder-is-blamed-for-what-it-held",
                    test_a_timed_holder_is_blamed_for_what_it_held);
    g_test_add_func("/findings/the-holder-is-blamed-and-not-who-passed-the-lock-on",
                    test_the_holder_is_blamed_and_not_who_passed_the_lock_on);
    return g_test_run();
}
