/* The tables of runtimes' functions, against stacks abridged from recordings of those runtimes. */
#include "lib/stalls/wait_classifier.h"
#include "lib/stalls/wait_end.h"
#include "tests/unit/simulation.h"

#define FUTEX "k:schedule k:futex_wait k:__x64_sys_futex "
#define SLEEP "k:do_nanosleep clock_nanosleep "
#define LATCH "k:do_epoll_wait epoll_wait WaitEventSetWait WaitLatch "
#define PY_PARK FUTEX "__new_sem_wait_slow64.constprop.0 i:_PySemaphore_Wait _PyParkingLot_Park "
#define PY_MUTEX PY_PARK "_PyMutex_LockTimed "
#define TOKIO "tokio::runtime::"
#define VM_EXECUTE                                                                                 \
    FUTEX "pthread_cond_wait Monitor::wait VMThread::wait_until_executed VMThread::execute "

static void test_kinds_of_wait(void)
{
    static const struct {
        WaitKind kind;
        const char *functions;
    } cases[] = {
        /* PostgreSQL 18, with I/O workers and with io_uring */
        {WAIT_DISK,
         LATCH "ConditionVariableTimedSleep pgaio_io_wait WaitReadBuffers ServerLoop.isra.0"},
        {WAIT_DISK,
         "k:io_cqring_wait k:__se_sys_io_uring_enter pgaio_uring_wait_one pgaio_io_wait"},
        {WAIT_EVENT_LOOP, LATCH "IoWorkerMain postmaster_child_launch"},

        /* CPython 3.13: `with lock`, named and stripped; Event.wait(); SimpleQueue.get() */
        {WAIT_LOCK, PY_MUTEX "lock_PyThread_acquire_lock cfunction_call _PyObject_MakeTpCall"},
        {WAIT_LOCK, PY_MUTEX "? ? _PyObject_MakeTpCall"},
        {WAIT_WORK, PY_MUTEX
         "lock_PyThread_acquire_lock method_vectorcall_VARARGS_KEYWORDS PyObject_Vectorcall"},
        {WAIT_WORK, PY_PARK "i:_queue_SimpleQueue_get_impl _queue_SimpleQueue_get PyObject_Call"},
        /* CPython 3.14: an RLock; Thread.join() */
        {WAIT_LOCK, PY_MUTEX "i:_PyRecursiveMutex_LockTimed rlock_acquire.lto_priv.0"},
        {WAIT_CHILD, PY_PARK "PyEvent_WaitTimed ThreadHandle_join.lto_priv.0"},

        /* Compilers' suffixes, on a function and on its caller */
        {WAIT_LOCK, LATCH "ProcSleep.isra.0"},
        {WAIT_LOCK, LATCH "ProcSleep.part.0.cold"},
        {WAIT_LOCK, LATCH "ProcSleep.llvm.1234567890"},
        {WAIT_LOCK, LATCH "ProcSleep.__uniq.123"},
        {WAIT_LOCK, FUTEX "? PyThread_acquire_lock_timed ? ? cfunction_call.lto_priv.0"},
        {WAIT_LOCK, FUTEX "runtime.futex.abi0 runtime.lock2.abi0"},
        {WAIT_UNKNOWN, FUTEX "runtime.lock2.particle"},

        /* Tokio 1.53 with LTO: a task, one of a LocalSet, a blocking job, and an idle runtime */
        {WAIT_IN_ASYNC_TASK, SLEEP "nap " TOKIO "task::raw::poll " TOKIO
                                   "scheduler::current_thread::Context::run_task"},
        {WAIT_IN_ASYNC_TASK,
         SLEEP "nap " TOKIO "task::raw::poll tokio::task::local::LocalSet::run_until::{{closure}}"},
        {WAIT_SLEEP,
         SLEEP "nap " TOKIO "task::raw::poll std::sys::backtrace::__rust_begin_short_backtrace"},
        {WAIT_WORK, FUTEX "syscall " TOKIO "park::Inner::park " TOKIO
                          "scheduler::current_thread::Context::park"},

        /* musl, linked in and stripped */
        {WAIT_LOCK, FUTEX "__lockfile locking_putc main"},
        {WAIT_LOCK, FUTEX "? vfprintf fprintf main"},
        {WAIT_INPUT, "k:vfs_read ? ? fgets main"},
        {WAIT_WORK, FUTEX "sccp __timedwait_cp pthread_cond_timedwait main"},

        /* SQLite as Debian builds it, and as one file */
        {WAIT_LOCK,
         SLEEP "usleep ? ? sqlite3InvokeBusyHandler sqlite3BtreeBeginTrans sqlite3VdbeExec"},
        {WAIT_LOCK, SLEEP "unixSleep btreeBeginTrans sqlite3VdbeExec sqlite3_step"},
        {WAIT_SLEEP, SLEEP "function_of_the_program sqlite3VdbeExec sqlite3_step"},

        /* HotSpot: a pause, a handshake, a flush of ZGC's, and the monitors of JDK 25 */
        {WAIT_STOPPED, VM_EXECUTE "ZGenerationYoung::pause_mark_start ZGenerationYoung::collect"},
        {WAIT_WORK, VM_EXECUTE "Handshake::execute XHeap::process_non_strong_references"},
        {WAIT_WORK, VM_EXECUTE "ZMark::try_terminate_flush ZRemembered::scan_and_follow"},
        {WAIT_LOCK, FUTEX "pthread_cond_wait PlatformEvent::park ObjectMonitor::enter_internal"},

        /* A frozen cgroup in Linux 6.1 and 6.12 */
        {WAIT_STOPPED,
         "k:__schedule k:schedule k:get_signal k:arch_do_signal_or_restart epoll_wait"},
    };
    g_autoptr(Simulation) simulation = simulation_new(0);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        const TraceStack *stack = simulation_stack(simulation, cases[i].functions, STACK_WHOLE);
        g_test_message("%s", cases[i].functions);
        g_assert_cmpstr(wait_kind_name(wait_kind_of(THREAD_SLEEPING, stack_traits(stack))), ==,
                        wait_kind_name(cases[i].kind));
    }
}

static void assert_reason(const Reason *reason, const char *words)
{
    if (!words || !reason || !strstr(reason->sentence, words))
        g_assert_cmpstr(reason ? reason->sentence : NULL, ==, words);
}

static void test_the_kernels_reasons(void)
{
    static const char *const cases[][2] = {
        {"cgroup",
         "k:shrink_node k:do_try_to_free_pages k:try_to_free_mem_cgroup_pages k:try_charge_memcg"},
        {NULL,
         "k:shrink_node k:do_try_to_free_pages k:try_to_free_mem_cgroup_pages k:memory_reclaim"},
        {"host", "k:shrink_node k:do_try_to_free_pages k:try_to_free_pages"},
        {"compacting", "k:compact_zone k:try_to_compact_pages k:__alloc_pages_direct_compact"},
        {"dirty",
         "k:io_schedule_timeout k:balance_dirty_pages k:balance_dirty_pages_ratelimited_flags"},
        {NULL, "k:balance_dirty_pages_ratelimited_flags k:generic_perform_write"},
        {"descriptor", "k:__wait_rcu_gp k:synchronize_rcu k:expand_files k:alloc_fd"},
        {"RCU", "k:__wait_rcu_gp k:synchronize_rcu_normal k:packet_release"},
    };
    g_autoptr(Simulation) simulation = simulation_new(0);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_reason(stack_reason(simulation_stack(simulation, cases[i][1], STACK_WHOLE)),
                      cases[i][0]);
}

static void test_only_a_packet_that_no_task_sent_suggests_a_delayed_ack(void)
{
    g_autoptr(Simulation) simulation = simulation_new(0);
    const TraceStack *local =
        simulation_stack(simulation, "k:tcp_rcv_established k:process_backlog", STACK_WHOLE);
    const TraceStack *remote =
        simulation_stack(simulation, "k:tcp_rcv_established k:virtnet_poll", STACK_WHOLE);
    const TraceThread *sender = simulation_thread(simulation, 7, 0, "sender");
    assert_reason(wakeup_reason(NULL, local, 1, 42 * NS_PER_MS), "suggests a delayed ACK");
    assert_reason(wakeup_reason(NULL, local, 1, 70 * NS_PER_MS), NULL);
    assert_reason(wakeup_reason(sender, local, 5, 210 * NS_PER_MS), NULL);
    assert_reason(wakeup_reason(NULL, remote, 1, 42 * NS_PER_MS), NULL);
    assert_reason(wakeup_reason(NULL, remote, 5, 210 * NS_PER_MS), "delayed ACK");
}

static void test_cpython_3_14_shows_a_lock_by_how_it_is_released(void)
{
    g_autoptr(Simulation) simulation = simulation_new(0);
    const char *const releases[] = {
        "sem_post lock_PyThread_release_lock.lto_priv.0 _PyEval_EvalFrameDefault", /* Event.set() */
        "sem_post lock_PyThread_release_lock.lto_priv.0 method_vectorcall_VARARGS.lto_priv.0",
    };
    for (int is_with = 0; is_with <= 1; is_with++) {
        Interval wait = {.waker_stack =
                             simulation_stack(simulation, releases[is_with], STACK_WHOLE)};
        g_assert_cmpint(wait_was_ended_by_unlock(&wait), ==, is_with);
    }
}

static void test_housekeeping_is_background(void)
{
    static const char *const stacks[] = {
        "pthread_cond_timedwait background_thread_entry start_thread",
        "sigwaitinfo timer_helper_thread start_thread",
        "Monitor::wait_without_safepoint_check NotificationThread::notification_thread_entry",
        "PosixSemaphore::wait os::signal_wait signal_thread_entry JavaThread::thread_main_inner",
        "epoll_pwait uv_run node::Watchdog::Run",
    };
    g_autoptr(Simulation) simulation = simulation_new(0);
    for (size_t i = 0; i < G_N_ELEMENTS(stacks); i++)
        g_assert_true(stack_is_background(simulation_stack(simulation, stacks[i], STACK_WHOLE)));
    g_assert_false(stack_is_background(simulation_stack(
        simulation, "nap " TOKIO "task::raw::poll tokio::task::local::LocalSet::tick",
        STACK_WHOLE)));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/runtime-tables/kinds-of-wait", test_kinds_of_wait);
    g_test_add_func("/runtime-tables/the-kernels-reasons", test_the_kernels_reasons);
    g_test_add_func("/runtime-tables/only-a-packet-that-no-task-sent-suggests-a-delayed-ack",
                    test_only_a_packet_that_no_task_sent_suggests_a_delayed_ack);
    g_test_add_func("/runtime-tables/cpython-3.14-shows-a-lock-by-how-it-is-released",
                    test_cpython_3_14_shows_a_lock_by_how_it_is_released);
    g_test_add_func("/runtime-tables/housekeeping-is-background", test_housekeeping_is_background);
    return g_test_run();
}
