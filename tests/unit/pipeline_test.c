/* Ring records go in at one end of the daemon's capture, and events come out at the other. */
#include "tests/unit/pipeline.h"
#include "tests/unit/unwinding.h"

static const TraceEvent *event_at(const Pipeline *pipeline, guint index)
{
    g_assert_cmpuint(index, <, pipeline->events->len);
    return &g_array_index(pipeline->events, TraceEvent, index);
}

static unsigned count_events(const Pipeline *pipeline, TraceEventType type, uint32_t tid)
{
    unsigned count = 0;
    for (guint i = 0; i < pipeline->events->len; i++) {
        const TraceEvent *event = event_at(pipeline, i);
        count += event->type == type && (event->thread ? event->thread->tid : 0) == tid;
    }
    return count;
}

static void test_a_thread_is_followed_from_birth_to_exit(void)
{
    g_autoptr(Pipeline) pipeline = pipeline_new(2);
    SimulatedKernel *kernel = pipeline->kernel;
    pipeline_attach(pipeline, ID(1), "main");
    simulated_clone(kernel, 0, ID(9), ID(9), "outsider");
    simulated_clone(kernel, ID(1), ID(1), ID(2), "helper");
    simulated_wakeup(kernel, 1, ID(9), ID(2));
    simulated_switch(kernel, 1, ID(9), STATE_SLEEPING, ID(2));
    simulated_switch(kernel, 1, ID(2), STATE_EXITED, 0);
    ASSERT_EVENTS(pipeline, "born helper[2] / main[1]\n"
                            "wakeup helper[2] / outsider[9]?\n"
                            "switch_in helper[2] / outsider[9]?\n"
                            "switch_out helper[2] / idle[0]\n");
    g_assert_cmpuint(pipeline->subscription.thread_count, ==, 1);
}

static void test_a_waker_is_known_though_it_exits_before_its_wakeup_lands(void)
{
    g_autoptr(Pipeline) pipeline = pipeline_new(2);
    pipeline_attach(pipeline, ID(1), "sleeper");
    pipeline_attach(pipeline, ID(2), "waker");
    simulated_switch(pipeline->kernel, 0, ID(2), STATE_EXITED, 0);
    simulated_wakeup(pipeline->kernel, 1, ID(2), ID(1));
    ASSERT_EVENTS(pipeline, "switch_out waker[2] / idle[0]\n"
                            "wakeup sleeper[1] / waker[2]\n");
}

static void test_an_exec_by_the_leader_keeps_its_identity(void)
{
    g_autoptr(Pipeline) pipeline = pipeline_new(2);
    pipeline_attach(pipeline, ID(1), "sh");
    simulated_switch(pipeline->kernel, 0, 0, STATE_RUNNABLE, ID(1));
    simulated_exec(pipeline->kernel, ID(1), "server");
    pipeline_settle(pipeline);
    g_assert_true(
        trace_thread_identity_equal(event_at(pipeline, 0)->thread, event_at(pipeline, 1)->thread));
    g_assert_cmpstr(event_at(pipeline, 1)->thread->process->name, ==, "server");
    ASSERT_EVENTS(pipeline, "switch_in sh[1] / idle[0]\n"
                            "rename server[1]\n");
}

static void test_an_exec_by_another_thread_replaces_the_leader(void)
{
    g_autoptr(Pipeline) pipeline = pipeline_new(2);
    pipeline_attach(pipeline, ID(1), "main");
    simulated_clone(pipeline->kernel, ID(1), ID(1), ID(2), "helper");
    simulated_exec(pipeline->kernel, ID(2), "next");
    simulated_switch(pipeline->kernel, 0, ID(1), STATE_SLEEPING, 0);
    pipeline_settle(pipeline);
    g_assert_false(
        trace_thread_identity_equal(event_at(pipeline, 2)->thread, event_at(pipeline, 3)->thread));
    ASSERT_EVENTS(pipeline, "born helper[2] / main[1]\n"
                            "left helper[2]\n"
                            "left main[1]\n"
                            "found next[1]\n"
                            "switch_out next[1] / idle[0]\n");
    g_assert_cmpuint(pipeline->subscription.thread_count, ==, 1);
}

static void test_a_reused_pid_is_another_process(void)
{
    g_autoptr(Pipeline) pipeline = pipeline_new(2);
    SimulatedKernel *kernel = pipeline->kernel;
    pipeline_attach(pipeline, ID(1), "sh");
    simulated_clone(kernel, ID(1), ID(2), ID(2), "first");
    simulated_switch(kernel, 0, ID(2), STATE_EXITED, 0);
    simulated_clone(kernel, ID(1), ID(2), ID(2), "second");
    simulated_switch(kernel, 0, ID(2), STATE_EXITED, 0);
    simulated_clone(kernel, 0, ID(2), ID(2), "outsider");
    simulated_switch(kernel, 0, ID(2), STATE_SLEEPING, ID(1));
    pipeline_settle(pipeline);
    g_assert_cmpuint(event_at(pipeline, 0)->thread->process->born_ns, <,
                     event_at(pipeline, 2)->thread->process->born_ns);
    ASSERT_EVENTS(pipeline, "born first[2] / sh[1]\n"
                            "switch_out first[2] / idle[0]\n"
                            "born second[2] / sh[1]\n"
                            "switch_out second[2] / idle[0]\n"
                            "switch_in sh[1] / outsider[2]?\n");
}

static void test_a_pid_reused_after_a_lost_exit_is_not_recorded(void)
{
    g_autoptr(Pipeline) pipeline = pipeline_new(2);
    pipeline_attach(pipeline, ID(1), "target");
    simulated_set_full(pipeline->kernel, true);
    simulated_switch(pipeline->kernel, 0, ID(1), STATE_EXITED, 0);
    simulated_set_full(pipeline->kernel, false);
    simulated_clone(pipeline->kernel, 0, ID(1), ID(1), "outsider");
    ASSERT_EVENTS(pipeline, "lost 1\n"
                            "left target[1]\n");
    g_assert_false(simulated_is_target(pipeline->kernel, ID(1)));
    g_assert_cmpuint(pipeline->subscription.process_count, ==, 0);
}

static void test_a_loss_is_counted_and_what_it_hid_is_found(void)
{
    g_autoptr(Pipeline) pipeline = pipeline_new(2);
    SimulatedKernel *kernel = pipeline->kernel;
    pipeline_attach(pipeline, ID(1), "main");
    simulated_set_full(kernel, true);
    uint64_t first_ns = simulated_switch(kernel, 0, 0, STATE_RUNNABLE, ID(1));
    simulated_clone(kernel, ID(1), ID(1), ID(2), "thread");
    simulated_clone(kernel, ID(1), ID(3), ID(3), "child");
    uint64_t last_ns = simulated_switch(kernel, 0, ID(1), STATE_SLEEPING, ID(2));
    simulated_set_full(kernel, false);
    pipeline_settle(pipeline);

    const TraceEvent *loss = event_at(pipeline, 0);
    g_assert_cmpuint(loss->type, ==, EVENT_LOST);
    g_assert_cmpuint(loss->value, ==, 5);
    g_assert_cmpuint(loss->time_ns, ==, first_ns);
    g_assert_cmpuint(loss->duration_ns, ==, last_ns - first_ns);
    g_assert_cmpuint(pipeline->totals.records.lost_ring_full, ==, 5);
    for (uint32_t tid = ID(1); tid <= ID(3); tid++)
        g_assert_cmpuint(count_events(pipeline, EVENT_FOUND, tid), >=, 1);
    g_assert_cmpuint(pipeline->subscription.process_count, ==, 2);
}

static void test_every_skipped_switch_and_wakeup_is_counted(void)
{
    enum {
        SLEEP = 1,
        WAKE = 2,
        RUN = 4
    };
    static const unsigned cases[] = {0, SLEEP, WAKE, RUN, WAKE | RUN};
    g_autoptr(Pipeline) pipeline = pipeline_new(2);
    SimulatedKernel *kernel = pipeline->kernel;
    pipeline_attach(pipeline, ID(1), "main");
    simulated_switch(kernel, 0, 0, STATE_RUNNABLE, ID(1));
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(cases); i++) {
        unsigned skipped = i % 2 ? 0 : cases[i / 2];
        simulated_skip_hooks(kernel, skipped & SLEEP);
        simulated_switch(kernel, 0, ID(1), STATE_SLEEPING, 0);
        simulated_skip_hooks(kernel, skipped & WAKE);
        simulated_wakeup(kernel, 0, 0, ID(1));
        simulated_skip_hooks(kernel, skipped & RUN);
        simulated_switch(kernel, 0, 0, STATE_RUNNABLE, ID(1));
    }
    pipeline_settle(pipeline);
    g_assert_cmpuint(pipeline->totals.records.lost_unreported, ==, 5);
}

static void test_a_thread_whose_fork_was_skipped_is_found(void)
{
    g_autoptr(Pipeline) pipeline = pipeline_new(2);
    pipeline_attach(pipeline, ID(1), "main");
    simulated_skip_hooks(pipeline->kernel, true);
    simulated_clone(pipeline->kernel, ID(1), ID(1), ID(2), "unseen");
    simulated_skip_hooks(pipeline->kernel, false);
    g_assert_false(simulated_is_target(pipeline->kernel, ID(2)));
    while (!pipeline->totals.records.skipped_hooks)
        g_main_context_iteration(NULL, true);
    pipeline_settle(pipeline);
    g_assert_cmpuint(pipeline->totals.records.skipped_hooks, ==, 1);
    g_assert_cmpuint(count_events(pipeline, EVENT_FOUND, ID(2)), >=, 1);
}

static void test_a_malformed_record_is_refused_and_counted(void)
{
    static const struct {
        uint8_t kind;
        size_t size;
    } cases[] = {
        {RECORD_SWITCH, 4096},
        {RECORD_SWITCH, sizeof(struct switch_record) + 1},
        {RECORD_WAKEUP, sizeof(struct record_header)},
        {RECORD_BIRTH, sizeof(struct change_record) - 1},
        {RECORD_USER_COPY, sizeof(struct user_copy) - 1},
        {RECORD_SAMPLE, 4},
        {RECORD_MAPPING, 4096},
        {RECORD_READING, 32},
        {RECORD_KIND_COUNT, sizeof(struct record_header)},
        {UINT8_MAX, 64},
    };
    g_autoptr(Pipeline) pipeline = pipeline_new(2);
    pipeline_attach(pipeline, ID(1), "main");
    g_test_expect_message(NULL, G_LOG_LEVEL_WARNING, "dropped a record of kind 0 and 4096 bytes*");
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct record_header record[4096 / sizeof(struct record_header)];
        memset(record, 0xff, sizeof record);
        record[0] =
            (struct record_header){simulated_now_ns(pipeline->kernel), cases[i].kind, .tid = ID(1)};
        simulated_send(pipeline->kernel, 0, record, cases[i].size);
        simulated_wakeup(pipeline->kernel, 0, 0, ID(1));
    }
    pipeline_settle(pipeline);
    g_test_assert_expected_messages();
    g_assert_cmpuint(pipeline->totals.records.lost_malformed, ==, G_N_ELEMENTS(cases));
    g_assert_cmpuint(pipeline->totals.records.lost_ring_full, ==, 0);
    g_assert_cmpuint(count_events(pipeline, EVENT_LOST, 0), ==, G_N_ELEMENTS(cases));
    g_assert_cmpuint(count_events(pipeline, EVENT_WAKEUP, ID(1)), ==, G_N_ELEMENTS(cases));
    g_assert_cmpuint(count_events(pipeline, EVENT_SWITCH_OUT, ID(1)), ==, 0);
}

static void test_a_late_record_takes_the_time_of_the_stream(void)
{
    g_autoptr(Pipeline) pipeline = pipeline_new(2);
    pipeline_attach(pipeline, ID(1), "main");
    uint64_t reached_ns = capture_time_ns(pipeline->capture);
    struct wakeup_record record = {{reached_ns - 1000, RECORD_WAKEUP, CONTEXT_IRQ, .tid = ID(1)}};
    simulated_send(pipeline->kernel, 0, &record, sizeof record);
    pipeline_settle(pipeline);
    g_assert_cmpuint(event_at(pipeline, 0)->time_ns, ==, reached_ns);
    g_assert_cmpuint(pipeline->totals.records.late, ==, 1);
}

static void test_a_source_is_loaded_only_while_it_is_wanted(void)
{
    g_autoptr(Pipeline) pipeline = pipeline_new(2);
    pipeline_attach(pipeline, ID(1), "main");
    g_assert_false(simulated_is_loaded(pipeline->kernel, "fault_"));
    pipeline->options.memory = MEMORY_FAULTS;
    g_assert_true(capture_update(pipeline->capture, &pipeline->subscription, NULL));
    g_assert_true(simulated_is_loaded(pipeline->kernel, "fault_"));
    g_assert_false(simulated_is_loaded(pipeline->kernel, "heap_"));
    pipeline->subscription.paused = true;
    g_assert_true(capture_update(pipeline->capture, &pipeline->subscription, NULL));
    g_assert_false(simulated_is_loaded(pipeline->kernel, "fault_"));
}

enum {
    HOST_CPUS = 192,
    HOST_PROCESSES = 50,
    THREADS_PER_PROCESS = 100,
    HOST_THREADS = HOST_PROCESSES * THREADS_PER_PROCESS,
    HOST_SWITCHES = 200000,
};

/* Schedules at random, and adds up in `ran_ns` how long each thread has a CPU. */
static void run_large_host(SimulatedKernel *kernel, uint64_t ran_ns[HOST_THREADS])
{
    g_autoptr(GRand) random = g_rand_new_with_seed(192);
    uint32_t order[HOST_THREADS]; /* the first HOST_CPUS of these are on those CPUs */
    for (uint32_t i = 0; i < HOST_THREADS; i++)
        order[i] = i;
    for (unsigned cpu = 0; cpu < HOST_CPUS; cpu++)
        ran_ns[cpu] -= simulated_switch(kernel, cpu, 0, STATE_RUNNABLE, ID(cpu));
    for (unsigned i = 0; i < HOST_SWITCHES; i++) {
        unsigned cpu = g_rand_int_range(random, 0, HOST_CPUS);
        unsigned sleeper = g_rand_int_range(random, HOST_CPUS, HOST_THREADS);
        uint32_t prev = order[cpu], next = order[sleeper];
        simulated_wakeup(kernel, cpu, ID(order[g_rand_int_range(random, 0, HOST_CPUS)]), ID(next));
        uint64_t time_ns = simulated_switch(kernel, cpu, ID(prev), STATE_SLEEPING, ID(next));
        ran_ns[prev] += time_ns;
        ran_ns[next] -= time_ns;
        order[cpu] = next;
        order[sleeper] = prev;
    }
    for (unsigned cpu = 0; cpu < HOST_CPUS; cpu++)
        ran_ns[order[cpu]] += simulated_switch(kernel, cpu, ID(order[cpu]), STATE_SLEEPING, 0);
}

static void test_a_large_host_comes_out_whole_and_in_order(void)
{
    g_autoptr(Pipeline) pipeline = pipeline_new(HOST_CPUS);
    pipeline_attach(pipeline, ID(0), "first");
    for (uint32_t i = 1; i < HOST_THREADS; i++) {
        uint32_t leader = i - i % THREADS_PER_PROCESS;
        simulated_clone(pipeline->kernel, ID(i == leader ? 0 : leader), ID(leader), ID(i),
                        "worker");
    }
    g_autofree uint64_t *ran_ns = g_new0(uint64_t, HOST_THREADS);
    g_autofree uint64_t *seen_ns = g_new0(uint64_t, HOST_THREADS);
    run_large_host(pipeline->kernel, ran_ns);
    pipeline_settle(pipeline);

    uint64_t last_ns = 0;
    for (guint i = 0; i < pipeline->events->len; i++) {
        const TraceEvent *event = event_at(pipeline, i);
        g_assert_cmpuint(event->time_ns, >=, last_ns);
        last_ns = event->time_ns;
        if (event->type == EVENT_SWITCH_IN)
            seen_ns[event->thread->tid - ID(0)] -= event->time_ns;
        else if (event->type == EVENT_SWITCH_OUT)
            seen_ns[event->thread->tid - ID(0)] += event->time_ns;
    }
    g_assert_cmpmem(seen_ns, HOST_THREADS * sizeof *seen_ns, ran_ns, HOST_THREADS * sizeof *ran_ns);
    const Counters *counters = &pipeline->totals.records;
    g_assert_cmpuint(counters->wakeups, ==, HOST_SWITCHES);
    g_assert_cmpuint(counters->late + counters->lost_unreported + counters->lost_ring_full, ==, 0);
    g_assert_cmpuint(pipeline->subscription.process_count, ==, HOST_PROCESSES);
    g_assert_cmpuint(pipeline->subscription.thread_count, ==, HOST_THREADS);
}

static void add_tests(void)
{
    g_test_add_func("/pipeline/a-thread-is-followed-from-birth-to-exit",
                    test_a_thread_is_followed_from_birth_to_exit);
    g_test_add_func("/pipeline/a-waker-is-known-though-it-exits-before-its-wakeup-lands",
                    test_a_waker_is_known_though_it_exits_before_its_wakeup_lands);
    g_test_add_func("/pipeline/an-exec-by-the-leader-keeps-its-identity",
                    test_an_exec_by_the_leader_keeps_its_identity);
    g_test_add_func("/pipeline/an-exec-by-another-thread-replaces-the-leader",
                    test_an_exec_by_another_thread_replaces_the_leader);
    g_test_add_func("/pipeline/a-reused-pid-is-another-process",
                    test_a_reused_pid_is_another_process);
    g_test_add_func("/pipeline/a-pid-reused-after-a-lost-exit-is-not-recorded",
                    test_a_pid_reused_after_a_lost_exit_is_not_recorded);
    g_test_add_func("/pipeline/a-loss-is-counted-and-what-it-hid-is-found",
                    test_a_loss_is_counted_and_what_it_hid_is_found);
    g_test_add_func("/pipeline/every-skipped-switch-and-wakeup-is-counted",
                    test_every_skipped_switch_and_wakeup_is_counted);
    g_test_add_func("/pipeline/a-thread-whose-fork-was-skipped-is-found",
                    test_a_thread_whose_fork_was_skipped_is_found);
    g_test_add_func("/pipeline/a-malformed-record-is-refused-and-counted",
                    test_a_malformed_record_is_refused_and_counted);
    g_test_add_func("/pipeline/a-late-record-takes-the-time-of-the-stream",
                    test_a_late_record_takes_the_time_of_the_stream);
    g_test_add_func("/pipeline/a-source-is-loaded-only-while-it-is-wanted",
                    test_a_source_is_loaded_only_while_it_is_wanted);
    g_test_add_func("/pipeline/a-large-host-comes-out-whole-and-in-order",
                    test_a_large_host_comes_out_whole_and_in_order);
}

int main(int argc, char **argv)
{
    return unwinding_main(argc, argv, add_tests);
}
