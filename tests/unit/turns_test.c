/* Homes, turns and their verdicts, in scripts of how servers wait. */
#include "lib/base/clock.h"
#include "lib/stalls/stall_words.h"
#include "lib/trace/extract.h"
#include "tests/unit/playback.h"

#define START_NS NS_PER_S
#define SAMPLE_MS 10

#define EPOLL "k:ep_poll ? event_loop main"
#define ACCEPT "k:__x64_sys_accept4 ? serve main"
#define QUEUE "k:futex_wait pthread_cond_wait next_job work"
#define BACKEND "k:vfs_read ? read_reply query handle serve main"
#define NEXT_REQUEST "k:vfs_read ? read_line read_request serve main"
#define NAP "k:do_nanosleep ? nap handle event_loop main"
#define LOCK "k:futex_wait pthread_mutex_lock look_up handle event_loop main"
#define COMPUTE "memcpy sort_keys handle event_loop main"
#define REPLY "k:sock_write_iter ? reply handle event_loop main"

static GRand *chances;

/* It plays one thread at a time. */
typedef struct Script {
    Simulation *simulation;
    uint64_t now_ns;
    uint64_t sample_ns;
    const TraceThread *thread;
} Script;

static void script_clear(Script *script)
{
    simulation_free(script->simulation);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Script, script_clear)

static void add(Script *script, TraceEventType type, uint8_t detail, const char *stack)
{
    simulation_add(
        script->simulation,
        (TraceEvent){script->now_ns, script->thread,
                     .value = type == EVENT_SAMPLE ? SAMPLE_MS * NS_PER_MS : 0, .type = type,
                     .detail = detail,
                     .stack =
                         stack ? simulation_stack(script->simulation, stack, STACK_WHOLE) : NULL});
}

static Script script_make(void)
{
    Script script = {simulation_new(START_NS), START_NS, START_NS};
    script.thread = simulation_thread(script.simulation, 1, 1, "server");
    add(&script, EVENT_SWITCH_IN, 0, NULL);
    return script;
}

/* Each sample takes its stack from `other` with the given chance. */
static void run_mixed(Script *script, double ms, const char *stack, const char *other,
                      double chance)
{
    uint64_t end_ns = script->now_ns + (uint64_t)(ms * NS_PER_MS);
    for (; script->sample_ns < end_ns; script->sample_ns += SAMPLE_MS * NS_PER_MS) {
        if (script->sample_ns < script->now_ns)
            continue;
        script->now_ns = script->sample_ns;
        add(script, EVENT_SAMPLE, 0, g_rand_double(chances) < chance ? other : stack);
    }
    script->now_ns = end_ns;
}

static void run(Script *script, double ms, const char *stack)
{
    run_mixed(script, ms, stack, NULL, 0);
}

static void wait_for(Script *script, double ms, const char *stack, WakerContext context)
{
    add(script, EVENT_SWITCH_OUT, THREAD_SLEEPING, stack);
    script->now_ns += (uint64_t)(ms * NS_PER_MS);
    add(script, EVENT_WAKEUP, context, NULL);
    add(script, EVENT_SWITCH_IN, 0, NULL);
}

static void wait_in(Script *script, double ms, const char *stack)
{
    wait_for(script, ms, stack, WAKER_SOFTIRQ);
}

/* Requests of about 1 ms, which may ask a backend, and then a rest at home. */
static void serve(Script *script, unsigned requests, const char *home, const char *backend)
{
    for (unsigned i = 0; i < requests; i++) {
        wait_in(script, 20, home);
        run(script, 0.5, COMPUTE);
        if (backend)
            wait_in(script, 0.5, backend);
        else
            run(script, 0.5, COMPUTE);
    }
    wait_in(script, 20, home);
}

static void describe(void *text, const Stall *stall)
{
    g_autofree char *predicate = stall_predicate(stall);
    g_string_append_printf(text, "%s%s%s", ((GString *)text)->len ? "; " : "",
                           stall->certainty == STALL_CERTAIN ? "" : "maybe ", predicate);
}

static char *verdicts_in(TraceReader *reader, TraceWindow window)
{
    GString *text = g_string_new(NULL);
    trace_replay(reader, window, &(TraceConsumer){text, .stall = describe});
    return g_string_free(text, false);
}

static TraceReader *write_script(Script *script, WritingPlan plan)
{
    g_autoptr(GString) bytes = simulation_write(script->simulation, plan);
    return source_from_bytes(bytes->str, bytes->len, NULL);
}

static void assert_verdicts(Script *script, const char *glob)
{
    g_autoptr(TraceReader) reader = write_script(script, (WritingPlan){0});
    g_autofree char *text = verdicts_in(reader, (TraceWindow){reader->start_ns, reader->end_ns});
    if (!g_pattern_match_simple(glob, text))
        g_assert_cmpstr(text, ==, glob);
}

static void test_a_busy_turn_is_named_by_the_frames_that_its_samples_share(void)
{
    g_auto(Script) script = script_make();
    serve(&script, 20, EPOLL, NULL);
    run_mixed(&script, 800, COMPUTE, "strcmp compare sort_keys handle event_loop main", 0.4);
    serve(&script, 1, EPOLL, NULL);
    assert_verdicts(&script,
                    "took 800 ms over one turn (usually 1.0? ms), mostly running in sort_keys");
}

static void test_a_wait_is_idle_at_home_and_part_of_a_turn_elsewhere(void)
{
    static const char *const homes[] = {EPOLL, ACCEPT, QUEUE};
    for (size_t i = 0; i < G_N_ELEMENTS(homes); i++) {
        g_auto(Script) script = script_make();
        wait_in(&script, 1, BACKEND); /* where the recording happened to begin */
        serve(&script, 20, homes[i], BACKEND);
        wait_in(&script, 5000, homes[i]);
        wait_in(&script, 300, BACKEND);
        serve(&script, 1, homes[i], BACKEND);
        assert_verdicts(&script,
                        "took 300 ms over one turn *, mostly waiting for input in read_reply");
    }
}

static void test_many_short_waits_make_one_turn(void)
{
    static const struct {
        const char *stack;
        WakerContext context;
    } cases[] = {{NAP, WAKER_IRQ}, {BACKEND, WAKER_SOFTIRQ}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(Script) script = script_make();
        serve(&script, 200, EPOLL, NULL);
        for (int attempt = 0; attempt < 100; attempt++)
            wait_for(&script, 4, cases[i].stack, cases[i].context);
        serve(&script, 1, EPOLL, NULL);
        assert_verdicts(&script, "took 400 ms over one turn (usually 1.0? ms), mostly *");
    }
}

static void test_a_turn_that_is_one_lock_is_reported_as_that_lock(void)
{
    g_auto(Script) script = script_make();
    serve(&script, 20, EPOLL, NULL);
    wait_in(&script, 300, LOCK);
    serve(&script, 1, EPOLL, NULL);
    assert_verdicts(&script, "waited 300 ms for a lock in look_up");
}

static void test_what_is_usual_for_a_role_is_no_stall(void)
{
    g_auto(Script) script = script_make();
    for (int job = 0; job < 30; job++) {
        wait_in(&script, 100, QUEUE);
        run(&script, 300 + job % 4 * 200, COMPUTE);
    }
    wait_in(&script, 100, QUEUE);
    assert_verdicts(&script, "");
}

static void test_a_periodic_job_is_no_stall(void)
{
    g_auto(Script) script = script_make();
    for (int round = 0; round < 30; round++) {
        wait_for(&script, 1000, QUEUE, WAKER_IRQ);
        run(&script, round == 25 ? 700 : 0.1, COMPUTE);
    }
    assert_verdicts(&script, "");
}

static void test_a_connection_that_is_kept_open_is_a_home_too(void)
{
    g_auto(Script) script = script_make();
    for (int connection = 0; connection < 3; connection++) {
        wait_in(&script, 50, ACCEPT);
        for (int request = 0; request < 60; request++) {
            wait_in(&script, 0.1, NEXT_REQUEST);
            run(&script, 0.1, COMPUTE);
        }
    }
    wait_in(&script, 5000, NEXT_REQUEST);
    wait_in(&script, 300, BACKEND);
    wait_in(&script, 1, NEXT_REQUEST);
    assert_verdicts(&script, "took 300 ms over one turn *, mostly waiting for input in read_reply");
}

static void test_a_wait_at_the_start_is_no_home_for_good(void)
{
    g_auto(Script) script = script_make();
    wait_in(&script, 10, "k:futex_wait pthread_cond_wait main");
    serve(&script, 20, "k:vfs_read ? read_line read_request serve listen main", NULL);
    run(&script, 300, COMPUTE);
    serve(&script, 1, "k:vfs_read ? read_line read_request serve listen main", NULL);
    assert_verdicts(&script, "took 300 ms over one turn *");
}

static void test_a_first_turn_of_an_event_loop_is_in_doubt(void)
{
    g_auto(Script) script = script_make();
    wait_in(&script, 10, EPOLL);
    wait_for(&script, 300, NAP, WAKER_IRQ);
    wait_in(&script, 10, EPOLL);
    assert_verdicts(&script, "maybe took 300 ms over one turn, mostly asleep in nap");
}

static void test_a_pause_on_a_first_connection_is_no_stall(void)
{
    g_auto(Script) script = script_make();
    wait_in(&script, 10, ACCEPT);
    wait_in(&script, 3000, NEXT_REQUEST);
    wait_in(&script, 10, ACCEPT);
    assert_verdicts(&script, "");
}

static void test_a_loop_that_never_sleeps_is_saturated(void)
{
    static const char *const signs[] = {REPLY, "flush_replies event_loop main"};
    for (int round = 0; round < 200; round++) {
        g_auto(Script) script = script_make();
        serve(&script, 20, EPOLL, NULL);
        run_mixed(&script, 3000, COMPUTE, signs[round % 2], 0.3);
        serve(&script, 1, EPOLL, NULL);
        assert_verdicts(&script, "was saturated: its loop had next to no rest for 3.00 s");
    }
}

static void test_a_loop_that_barely_sleeps_is_saturated(void)
{
    g_auto(Script) script = script_make();
    for (int request = 0; request < 3000; request++) {
        wait_in(&script, 0.05, EPOLL);
        run(&script, 0.95, COMPUTE);
    }
    serve(&script, 50, EPOLL, NULL);
    assert_verdicts(&script, "was saturated: its loop had next to no rest for 3.0? s");
}

static void test_under_heavy_load_only_unusual_code_is_a_long_turn(void)
{
    static const char *const cases[][2] = {
        {COMPUTE, "was saturated: its loop had next to no rest for 600 ms"},
        {"scan_keys handle event_loop main",
         "took 600 ms over one turn *, mostly running in scan_keys"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(Script) script = script_make();
        for (int request = 0; request < 1000; request++) {
            wait_in(&script, 0.3, EPOLL);
            run(&script, 0.4, COMPUTE);
        }
        wait_in(&script, 0.3, EPOLL);
        run(&script, 600, cases[i][0]);
        serve(&script, 1, EPOLL, NULL);
        assert_verdicts(&script, cases[i][1]);
    }
}

static void test_a_burst_of_requests_does_not_excuse_a_long_turn(void)
{
    g_auto(Script) script = script_make();
    for (int request = 0; request < 200; request++) {
        wait_in(&script, 0.05, EPOLL);
        run(&script, 0.05, COMPUTE);
    }
    run(&script, 300, COMPUTE);
    serve(&script, 1, EPOLL, NULL);
    assert_verdicts(&script, "took 300 ms over one turn *");
}

static void test_a_long_piece_of_work_stands_out_in_a_saturated_loop(void)
{
    g_auto(Script) script = script_make();
    serve(&script, 20, EPOLL, NULL);
    run_mixed(&script, 2000, COMPUTE, REPLY, 0.9);
    wait_for(&script, 900, NAP, WAKER_IRQ);
    run_mixed(&script, 2000, COMPUTE, REPLY, 0.9);
    serve(&script, 1, EPOLL, NULL);
    assert_verdicts(&script, "took 9?? ms over one turn *, mostly asleep in nap; was saturated*");
}

/* The script's thread accepts a connection, and the thread that it starts for it runs for 1 ms. */
static void start_handler(Script *script, uint32_t tid)
{
    const TraceThread *listener = script->thread;
    wait_in(script, 20, ACCEPT);
    add(script, EVENT_SWITCH_OUT, THREAD_SLEEPING, ACCEPT);
    script->thread = simulation_thread(script->simulation, tid, script->now_ns, "handler");
    simulation_add(script->simulation,
                   (TraceEvent){script->now_ns, script->thread, listener, .type = EVENT_WAKEUP});
    add(script, EVENT_SWITCH_IN, 0, NULL);
    run(script, 1, COMPUTE);
}

static void serve_by_threads(Script *script, uint32_t slow_tid)
{
    const TraceThread *listener = script->thread;
    for (uint32_t tid = 2; tid < 20; tid++) {
        start_handler(script, tid);
        if (tid == slow_tid)
            wait_for(script, 299, NAP, WAKER_IRQ);
        add(script, EVENT_SWITCH_OUT, THREAD_EXITED, NULL);
        script->thread = listener;
        add(script, EVENT_WAKEUP, WAKER_SOFTIRQ, NULL);
        add(script, EVENT_SWITCH_IN, 0, NULL);
    }
}

static void test_a_thread_born_for_a_request_has_one_turn(void)
{
    g_auto(Script) script = script_make();
    serve_by_threads(&script, 15);
    assert_verdicts(&script, "took 300 ms over one turn (usually 1.0? ms), mostly asleep in nap");
}

static void test_a_born_thread_that_has_not_exited_is_in_doubt(void)
{
    g_auto(Script) script = script_make();
    serve_by_threads(&script, 0);
    start_handler(&script, 20);
    wait_for(&script, 5000, NAP, WAKER_IRQ);
    assert_verdicts(&script, "maybe *5.00 s*, mostly asleep in nap");
}

static void test_a_worker_that_hangs_until_it_is_killed_has_stalled(void)
{
    static const struct {
        double ms;
        const char *verdict;
    } cases[] = {{300, ""}, {30000, "took 30.0 s over one turn *, mostly asleep in nap"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(Script) script = script_make();
        serve(&script, 20, EPOLL, NULL);
        wait_in(&script, cases[i].ms, NAP);
        add(&script, EVENT_SWITCH_OUT, THREAD_EXITED, NULL);
        assert_verdicts(&script, cases[i].verdict);
    }
}

/* The samples come after the start of the interval that the second switch-in puts in doubt. */
static void test_a_missed_switch_in_a_saturated_loop_is_no_long_turn(void)
{
    g_auto(Script) script = script_make();
    serve(&script, 20, EPOLL, NULL);
    run(&script, 2000, REPLY);
    add(&script, EVENT_SWITCH_IN, 0, NULL);
    serve(&script, 1, EPOLL, NULL);
    assert_verdicts(&script, "was saturated: its loop had next to no rest for *?.?? s");
}

static void test_a_thread_that_takes_up_another_job_has_turns_there(void)
{
    g_auto(Script) script = script_make();
    serve(&script, 20, EPOLL, NULL);
    for (int round = 0; round < 50; round++) {
        wait_for(&script, 1000, BACKEND, WAKER_IRQ);
        run(&script, 1, COMPUTE);
    }
    wait_in(&script, 1000, BACKEND);
    run(&script, 300, COMPUTE);
    wait_in(&script, 1000, BACKEND);
    assert_verdicts(&script, "*; took 300 ms over one turn (usually 1.0? ms), mostly running*");
}

static void test_a_wait_without_a_stack_is_never_part_of_a_turn(void)
{
    g_auto(Script) script = script_make();
    serve(&script, 20, EPOLL, NULL);
    wait_in(&script, 5000, NULL);
    serve(&script, 1, EPOLL, NULL);
    assert_verdicts(&script, "");
}

/* Segments are short here, so a window begins where only the stored roles know what is usual. */
static void test_a_window_and_its_copy_have_the_verdict_of_the_whole(void)
{
    TraceOrigin origin = simulated_origin;
    origin.patterns.stall = "read_line";
    for (unsigned rotate_every = 1; rotate_every < 40; rotate_every += 3) {
        g_auto(Script) script = script_make();
        serve(&script, 30, ACCEPT, BACKEND);
        TraceWindow window = {script.now_ns + NS_PER_MS};
        wait_in(&script, 300, BACKEND);
        wait_in(&script, 1, ACCEPT);
        wait_in(&script, 200, NEXT_REQUEST);
        serve(&script, 1, ACCEPT, BACKEND);
        window.until_ns = script.now_ns;

        g_autoptr(TraceReader) reader =
            write_script(&script, (WritingPlan){.rotate_every = rotate_every, .origin = &origin});
        g_autofree char *whole =
            verdicts_in(reader, (TraceWindow){reader->start_ns, reader->end_ns});
        g_assert_true(
            g_pattern_match_simple("took 300 ms *; waited 200 ms for input in read_line", whole));
        g_autofree char *part = verdicts_in(reader, window);
        g_assert_cmpstr(part, ==, whole);

        g_autoptr(GString) bytes = g_string_new(NULL);
        g_assert_true(
            trace_extract(reader, window, trace_sink_string, bytes, &(uint64_t){0}, NULL));
        g_autoptr(TraceReader) copy = source_from_bytes(bytes->str, bytes->len, NULL);
        g_autofree char *copied = verdicts_in(copy, window);
        g_assert_cmpstr(copied, ==, whole);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    chances = g_rand_new_with_seed(1);
    g_test_add_func("/turns/a-busy-turn-is-named-by-the-frames-that-its-samples-share",
                    test_a_busy_turn_is_named_by_the_frames_that_its_samples_share);
    g_test_add_func("/turns/a-wait-is-idle-at-home-and-part-of-a-turn-elsewhere",
                    test_a_wait_is_idle_at_home_and_part_of_a_turn_elsewhere);
    g_test_add_func("/turns/many-short-waits-make-one-turn", test_many_short_waits_make_one_turn);
    g_test_add_func("/turns/a-turn-that-is-one-lock-is-reported-as-that-lock",
                    test_a_turn_that_is_one_lock_is_reported_as_that_lock);
    g_test_add_func("/turns/what-is-usual-for-a-role-is-no-stall",
                    test_what_is_usual_for_a_role_is_no_stall);
    g_test_add_func("/turns/a-periodic-job-is-no-stall", test_a_periodic_job_is_no_stall);
    g_test_add_func("/turns/a-connection-that-is-kept-open-is-a-home-too",
                    test_a_connection_that_is_kept_open_is_a_home_too);
    g_test_add_func("/turns/a-wait-at-the-start-is-no-home-for-good",
                    test_a_wait_at_the_start_is_no_home_for_good);
    g_test_add_func("/turns/a-first-turn-of-an-event-loop-is-in-doubt",
                    test_a_first_turn_of_an_event_loop_is_in_doubt);
    g_test_add_func("/turns/a-loop-that-never-sleeps-is-saturated",
                    test_a_loop_that_never_sleeps_is_saturated);
    g_test_add_func("/turns/a-loop-that-barely-sleeps-is-saturated",
                    test_a_loop_that_barely_sleeps_is_saturated);
    g_test_add_func("/turns/a-long-piece-of-work-stands-out-in-a-saturated-loop",
                    test_a_long_piece_of_work_stands_out_in_a_saturated_loop);
    g_test_add_func("/turns/a-thread-born-for-a-request-has-one-turn",
                    test_a_thread_born_for_a_request_has_one_turn);
    g_test_add_func("/turns/a-wait-without-a-stack-is-never-part-of-a-turn",
                    test_a_wait_without_a_stack_is_never_part_of_a_turn);
    g_test_add_func("/turns/a-window-and-its-copy-have-the-verdict-of-the-whole",
                    test_a_window_and_its_copy_have_the_verdict_of_the_whole);
    g_test_add_func("/turns/a-pause-on-a-first-connection-is-no-stall",
                    test_a_pause_on_a_first_connection_is_no_stall);
    g_test_add_func("/turns/a-born-thread-that-has-not-exited-is-in-doubt",
                    test_a_born_thread_that_has_not_exited_is_in_doubt);
    g_test_add_func("/turns/a-worker-that-hangs-until-it-is-killed-has-stalled",
                    test_a_worker_that_hangs_until_it_is_killed_has_stalled);
    g_test_add_func("/turns/a-missed-switch-in-a-saturated-loop-is-no-long-turn",
                    test_a_missed_switch_in_a_saturated_loop_is_no_long_turn);
    g_test_add_func("/turns/a-thread-that-takes-up-another-job-has-turns-there",
                    test_a_thread_that_takes_up_another_job_has_turns_there);
    g_test_add_func("/turns/under-heavy-load-only-unusual-code-is-a-long-turn",
                    test_under_heavy_load_only_unusual_code_is_a_long_turn);
    g_test_add_func("/turns/a-burst-of-requests-does-not-excuse-a-long-turn",
                    test_a_burst_of_requests_does_not_excuse_a_long_turn);
    return g_test_run();
}
