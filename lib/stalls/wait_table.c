#include "lib/stalls/wait_table.h"

#include <glib.h>

static const struct {
    const char *name;
    bool is_stall;
} kinds[WAIT_KIND_COUNT] = {
    [WAIT_UNKNOWN] = {"unknown", false},
    [WAIT_LOCK] = {"lock", true},
    [WAIT_DISK] = {"disk", true},
    [WAIT_PAGE_FAULT] = {"page_fault", true},
    [WAIT_UNINTERRUPTIBLE] = {"uninterruptible", true},
    [WAIT_FULL_BUFFER] = {"full_buffer", true},
    [WAIT_CONNECT] = {"connect", true},
    [WAIT_STOPPED] = {"stopped", true},
    [WAIT_IN_ASYNC_TASK] = {"in_async_task", true},
    [WAIT_EVENT_LOOP] = {"event_loop", false},
    [WAIT_ACCEPT] = {"accept", false},
    [WAIT_WORK] = {"work", false},
    [WAIT_INPUT] = {"input", false},
    [WAIT_SLEEP] = {"sleep", false},
    [WAIT_CHILD] = {"child", false},
    [WAIT_SIGNAL] = {"signal", false},
};

const char *wait_kind_name(WaitKind kind)
{
    return kinds[kind].name;
}

bool wait_kind_is_stall(WaitKind kind)
{
    return kinds[kind].is_stall;
}

/*
 * Runtimes build their locks from what is otherwise idle, so the stalls come first. A function
 * belongs here only if it never calls back into the program, or if all that it calls is meant.
 */
const WaitRule wait_rules[] = {
    {WAIT_STOPPED, IN_KERNEL, "do_freezer_trap __refrigerator"},
    {WAIT_STOPPED, IN_USER, "SafepointSynchronize::block"},
    {WAIT_PAGE_FAULT, IN_KERNEL, "*exc_page_fault handle_mm_fault"},
    {WAIT_DISK, IN_KERNEL,
     "io_schedule* folio_wait_* *_sys_fsync *_sys_fdatasync vfs_fsync* balance_dirty_pages* "
     "jbd2_* request_wait_answer* rpc_wait_bit_killable"},
    {WAIT_CONNECT, IN_KERNEL, "*_sys_connect"},
    {WAIT_CONNECT, IN_USER, "getaddrinfo getnameinfo gethostby*"},
    {WAIT_FULL_BUFFER, IN_KERNEL,
     "*pipe_write pipe_wait_writable wait_for_space sk_stream_wait_memory sock_alloc_send_pskb "
     "unix_wait_for_peer n_tty_write"},
    {WAIT_FULL_BUFFER, IN_USER, "*mpmc::*::send* *mpsc::*::send* crossbeam_channel::*::send*"},

    {WAIT_LOCK, IN_KERNEL,
     "*_sys_flock fcntl_setlk *do_semtimedop futex_lock_pi rwsem_down_* __mutex_lock*"},
    {WAIT_LOCK, IN_USER,
     "*pthread_mutex_*lock* *pthread_rwlock_*lock* __lll_lock_wait* __cxa_guard_acquire"},
    {WAIT_LOCK, IN_USER,
     "*Mutex*::lock_contended *RwLock*::read_contended *RwLock*::write_contended "
     "*parking_lot::raw_mutex::* *parking_lot::raw_rwlock::*"},
    {WAIT_LOCK, IN_USER, "runtime.lock2"},
    /* PostgreSQL waits for a row or a table in epoll_wait, just as it waits for a query. */
    {WAIT_LOCK, IN_USER,
     "ProcSleep LockAcquireExtended LockBufferForCleanup LWLockAcquire* LWLockWaitForVar"},
    {WAIT_LOCK, IN_USER,
     "ObjectMonitor::enter* ObjectMonitor::EnterI ObjectMonitor::ReenterI ObjectMonitor::reenter*"},
    {WAIT_LOCK, IN_USER,
     "take_gil PyEval_RestoreThread PyEval_AcquireThread rlock_acquire _enter_buffered_busy"},
    /* A stripped interpreter does not name take_gil where it has been made to yield. */
    {WAIT_LOCK, IN_USER, "pthread_cond_timedwait", "* _PyEval_EvalFrameDefault"},
    /*
     * CPython's queues and events wait by calling the acquire() of a lock. A `with` statement goes
     * through a bound method, which they do not. The two frames between are often unnamed.
     */
    {WAIT_LOCK, IN_USER, "PyThread_acquire_lock_timed", "* * _PyObject_MakeTpCall"},
    {WAIT_LOCK, IN_USER, "PyThread_acquire_lock_timed", "* * cfunction_call"},

    {WAIT_UNKNOWN, IN_USER, "*tokio::*::block_in_place*"},
    {WAIT_IN_ASYNC_TASK, IN_USER, "*tokio::*::worker::Context*::run_task*"},
    {WAIT_IN_ASYNC_TASK, IN_USER, "*tokio::*::Harness*::poll", "*tokio::*::current_thread::*"},

    {WAIT_EVENT_LOOP, IN_KERNEL,
     "ep_poll do_epoll_wait *_sys_epoll_*wait* *_sys_poll *_sys_ppoll *_sys_*select* "
     "*_sys_io_uring_enter *_sys_io_*getevents"},
    {WAIT_ACCEPT, IN_KERNEL, "*_sys_accept*"},
    {WAIT_SLEEP, IN_KERNEL, "*nanosleep*"},
    {WAIT_SLEEP, IN_USER, "JVM_Sleep*"},
    {WAIT_CHILD, IN_KERNEL, "do_wait kernel_wait*"},
    {WAIT_CHILD, IN_USER, "*pthread_*join* *std::*Thread*::join std::thread::join"},
    {WAIT_SIGNAL, IN_KERNEL, "*_sys_pause *sigsuspend *sigtimedwait* signalfd_*"},
    {WAIT_INPUT, IN_KERNEL,
     "vfs_read vfs_readv *_sys_recv* *_sys_splice do_msgrcv do_mq_timedreceive"},
    {WAIT_WORK, IN_USER,
     "*pthread_cond_*wait* sem_*wait __new_sem_wait* uv_sem_wait PosixSemaphore::*wait "
     "*Condvar*::wait* *std::*::park* *tokio::*::park* _queue_SimpleQueue_get* "
     "runtime.notesleep runtime.notetsleep*"},
};

const size_t wait_rule_count = G_N_ELEMENTS(wait_rules);
G_STATIC_ASSERT(G_N_ELEMENTS(wait_rules) <= 64);
