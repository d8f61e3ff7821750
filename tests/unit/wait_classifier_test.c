/* The stacks are abridged from recordings of real programs. */
#include "lib/stalls/wait_classifier.h"
#include "lib/timeline/timeline.h"
#include "tests/unit/simulation.h"

#define FUTEX "k:schedule k:futex_wait k:__x64_sys_futex "
#define TOKIO "tokio::runtime::"
#define POLL TOKIO "task::harness::Harness<T,S>::poll "
#define WORKER TOKIO "scheduler::multi_thread::worker::Context::"

static Interval wait_in(Simulation *simulation, ThreadState state, const char *functions)
{
    return (Interval){.state = state,
                      .stack = simulation_stack(simulation, functions, STACK_WHOLE)};
}

static WaitClass classify(WaitClassifier *classifier, const Interval *wait)
{
    return wait_classify(classifier, wait->state, wait->stack);
}

static void test_the_whole_stack_decides(void)
{
    static const struct {
        const char *functions;
        WaitKind kind;
    } cases[] = {
        {FUTEX "? pthread_cond_wait bioProcessBackgroundJobs", WAIT_WORK},
        {FUTEX "__lll_lock_wait __pthread_mutex_cond_lock pthread_cond_wait", WAIT_LOCK},
        {FUTEX "? pthread_cond_timedwait ? PyEval_RestoreThread", WAIT_LOCK},
        {FUTEX "? pthread_cond_timedwait ? _PyEval_EvalFrameDefault", WAIT_LOCK},
        {FUTEX "? pthread_cond_timedwait ? ? _PyEval_EvalFrameDefault", WAIT_WORK},
        {FUTEX "? ? PyThread_acquire_lock_timed ? ? _PyObject_MakeTpCall", WAIT_LOCK},
        {FUTEX "? ? PyThread_acquire_lock_timed ? ? PyObject_Vectorcall _PyObject_MakeTpCall",
         WAIT_UNKNOWN},
        {FUTEX "? ? PyThread_acquire_lock_timed ?", WAIT_UNKNOWN},
        {FUTEX "? pthread_cond_wait os::PlatformEvent::park ObjectMonitor::EnterI", WAIT_LOCK},
        {FUTEX "? pthread_cond_wait os::PlatformEvent::park ObjectMonitor::wait", WAIT_WORK},
        {FUTEX "syscall <std::sys::sync::mutex::futex::Mutex>::lock_contended", WAIT_LOCK},
        {FUTEX "syscall <std::sys::sync::rwlock::futex::RwLock>::write_contended", WAIT_LOCK},
        {FUTEX "syscall parking_lot::raw_mutex::RawMutex::lock_slow", WAIT_LOCK},
        {FUTEX "syscall parking_lot::condvar::Condvar::wait_until_internal", WAIT_WORK},
        {FUTEX "<std::thread::thread::Thread>::park std::sync::mpmc::list::Channel<T>::recv",
         WAIT_WORK},
        {FUTEX "<std::thread::thread::Thread>::park std::sync::mpmc::array::Channel<T>::send",
         WAIT_FULL_BUFFER},
        {"k:do_epoll_wait epoll_wait " WORKER "park_timeout " WORKER "run " POLL, WAIT_EVENT_LOOP},
        {"k:do_nanosleep " POLL WORKER "run_task " WORKER "run", WAIT_IN_ASYNC_TASK},
        {"k:do_nanosleep " POLL TOKIO "blocking::pool::Inner::run", WAIT_SLEEP},
        {FUTEX "? pthread_cond_wait cut_short_\xc3", WAIT_WORK},
        {FUTEX "? PyThread_acquire_lock_timed ? ? latin_\xe9", WAIT_UNKNOWN},
        {"k:do_nanosleep i:getaddrinfo main", WAIT_SLEEP},
        {"k:do_nanosleep ? getaddrinfo main", WAIT_CONNECT},
        {FUTEX "syscall main", WAIT_UNKNOWN},
        {FUTEX "syscall pipe_write", WAIT_UNKNOWN},
    };
    g_autoptr(Simulation) simulation = simulation_new(0);
    g_autoptr(WaitClassifier) classifier = wait_classifier_new();
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(cases); i++) {
        size_t index = i % G_N_ELEMENTS(cases); /* the second time, from the cache */
        Interval wait = wait_in(simulation, THREAD_SLEEPING, cases[index].functions);
        g_test_message("case %zu", index);
        g_assert_cmpstr(wait_kind_name(classify(classifier, &wait).kind), ==,
                        wait_kind_name(cases[index].kind));
    }
}

static void test_without_a_stack_the_state_decides(void)
{
    g_autoptr(WaitClassifier) classifier = wait_classifier_new();
    for (ThreadState state = 0; state < THREAD_EXITED; state++)
        g_assert_cmpint(classify(classifier, &(Interval){.state = state}).is_stall, ==,
                        state == THREAD_BLOCKED || state == THREAD_STOPPED);
}

static void test_the_innermost_pattern_wins_until_it_is_replaced(void)
{
    g_autoptr(Simulation) simulation = simulation_new(0);
    g_autoptr(WaitClassifier) classifier = wait_classifier_new();
    Interval lock = wait_in(simulation, THREAD_SLEEPING, "pthread_mutex_lock next_job serve");
    Interval input = wait_in(simulation, THREAD_SLEEPING, "k:vfs_read read query serve");
    wait_classifier_set_patterns(classifier, (WaitPatterns){"next_*", "serve"});
    g_assert_false(classify(classifier, &lock).is_stall);
    g_assert_true(classify(classifier, &input).is_stall);

    wait_classifier_set_patterns(classifier, (WaitPatterns){"vfs_read_[k]", "serve"});
    g_assert_true(classify(classifier, &lock).is_stall);
    g_assert_false(classify(classifier, &input).is_stall);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/wait-classifier/the-whole-stack-decides", test_the_whole_stack_decides);
    g_test_add_func("/wait-classifier/without-a-stack-the-state-decides",
                    test_without_a_stack_the_state_decides);
    g_test_add_func("/wait-classifier/the-innermost-pattern-wins-until-it-is-replaced",
                    test_the_innermost_pattern_wins_until_it_is_replaced);
    return g_test_run();
}
