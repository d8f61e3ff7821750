/* The kernel's functions. */
#include "lib/stalls/runtimes/table.h"

static const FrameRule rules[] = {
    {WAIT_STOPPED, IN_KERNEL, "do_freezer_trap __refrigerator"},
    {WAIT_STOPPED, IN_KERNEL, "schedule", "get_signal"}, /* where do_freezer_trap is inlined */
    {WAIT_PAGE_FAULT, IN_KERNEL, "*exc_page_fault handle_mm_fault"},
    {WAIT_DISK, IN_KERNEL,
     "io_schedule* folio_wait_* *_sys_fsync *_sys_fdatasync vfs_fsync* balance_dirty_pages* "
     "jbd2_* request_wait_answer* rpc_wait_bit_killable"},
    {WAIT_CONNECT, IN_KERNEL, "*_sys_connect"},
    {WAIT_FULL_BUFFER, IN_KERNEL,
     "*pipe_write pipe_wait_writable wait_for_space sk_stream_wait_memory sock_alloc_send_pskb "
     "unix_wait_for_peer n_tty_write"},
    {WAIT_LOCK, IN_KERNEL,
     "*_sys_flock fcntl_setlk *do_semtimedop futex_lock_pi rwsem_down_* __mutex_lock*"},
    {WAIT_EVENT_LOOP, IN_KERNEL,
     "ep_poll do_epoll_wait *_sys_epoll_*wait* *_sys_poll *_sys_ppoll *_sys_*select* "
     "*_sys_io_uring_enter *_sys_io_*getevents"},
    {WAIT_ACCEPT, IN_KERNEL, "*_sys_accept*"},
    {WAIT_SLEEP, IN_KERNEL, "*nanosleep*"},
    {WAIT_CHILD, IN_KERNEL, "do_wait kernel_wait*"},
    {WAIT_SIGNAL, IN_KERNEL, "*_sys_pause *sigsuspend *sigtimedwait* signalfd_*"},
    {WAIT_INPUT, IN_KERNEL,
     "vfs_read vfs_readv *_sys_recv* *_sys_splice do_msgrcv do_mq_timedreceive"},

    {TRAIT_EPOLL, IN_KERNEL, "ep_poll do_epoll_wait *_sys_epoll_*wait* *_sys_io_uring_enter"},
    {TRAIT_POLLING, IN_KERNEL, "ep_poll do_epoll_wait do_sys_poll"},
    {TRAIT_SOCKET_IO, IN_KERNEL,
     "*_sys_send* *_sys_recv* sock_write_iter sock_read_iter *_sys_accept* *_sys_epoll_*"},
    {TRAIT_TIMER, IN_KERNEL,
     "hrtimer_wakeup process_timeout timerfd_tmrproc it_real_fn posix_timer_fn io_timeout_fn"},
    {TRAIT_SIGNAL, IN_KERNEL, "complete_signal __send_signal_locked send_signal_locked"},
    {TRAIT_KILLING, IN_KERNEL, "zap_other_threads do_group_exit do_coredump vfs_coredump"},
    {TRAIT_TCP_INPUT, IN_KERNEL, "tcp_rcv_established"},
    {TRAIT_LOCAL_PACKET, IN_KERNEL, "process_backlog"},
    {TRAIT_FUTEX, IN_KERNEL, "*_sys_futex"},
    {TRAIT_PROACTIVE_RECLAIM, IN_KERNEL, "memory_reclaim user_proactive_reclaim compact_node"},
    {TRAIT_EXIT, IN_KERNEL, "do_exit"},
    {TRAIT_RUNTIME_LOCK, IN_KERNEL, "*_sys_m*map* *_sys_mprotect"},

    {TRAIT_NONE, IN_KERNEL,
     "try_to_free_mem_cgroup_pages *mem_cgroup_handle_over_high reclaim_high mem_cgroup_oom* "
     "mem_cgroup_out_of_memory",
     .reason = {"Its cgroup was at its memory limit, so the kernel made it reclaim memory.",
                REASON_MEMORY},
     .unless = TRAIT_PROACTIVE_RECLAIM},
    {TRAIT_NONE, IN_KERNEL, "try_to_compact_pages __alloc_pages_direct_compact compact_zone*",
     .reason = {"The kernel was compacting memory, to make room for a large page.", REASON_MEMORY},
     .unless = TRAIT_PROACTIVE_RECLAIM},
    {TRAIT_NONE, IN_KERNEL,
     "try_to_free_pages do_try_to_free_pages throttle_direct_reclaim reclaim_throttle shrink_node",
     .reason = {"The host was short of memory, so the kernel made it reclaim some.", REASON_MEMORY},
     .unless = TRAIT_PROACTIVE_RECLAIM},
    {TRAIT_NONE, IN_KERNEL, "balance_dirty_pages",
     .reason = {"The kernel throttled its writes, because there were too many dirty pages."}},
    {TRAIT_NONE, IN_KERNEL, "expand_fdtable expand_files",
     .reason = {"The kernel was growing the process's descriptor table, which waits for an RCU "
                "grace period."}},
    {TRAIT_NONE, IN_KERNEL,
     "synchronize_rcu* synchronize_srcu* __synchronize_srcu __wait_rcu_gp rcu_barrier",
     .reason = {"The kernel was waiting for an RCU grace period."}},
    {TRAIT_NONE, IN_KERNEL, "tcp_delack_timer*",
     .reason = {"A delayed ACK's timer ended the wait: Nagle's algorithm held a small write back. "
                "Set TCP_NODELAY."}},
    {TRAIT_NONE, IN_KERNEL, "dup_mm dup_mmap copy_page_range",
     .reason = {"The kernel was copying the process's page tables for a fork."}},
    {0},
};

const RuntimeTable linux_functions = {
    .rules = rules,
};
