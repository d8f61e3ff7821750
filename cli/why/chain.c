#include "cli/why/chain.h"

Chain *chain_new(const Interval *stall)
{
    Chain *chain = g_new(Chain, 1);
    *chain = (Chain){.stall = interval_keep(stall), .end_ns = stall->end_ns};
    chain->stall.start_ns = stall->entered_ns;
    return chain;
}

void chain_free(Chain *chain)
{
    if (!chain)
        return;
    interval_release(&chain->stall);
    trace_unref(chain->span);
    g_clear_pointer(&chain->parts, g_ptr_array_unref);
    g_clear_pointer(&chain->activities, g_array_unref);
    g_free(chain);
}

bool chain_extend(Chain *chain, const Interval *next)
{
    if (!thread_state_is_wait(chain->stall.state) || !chain->stall.finished ||
        next->state != THREAD_RUNNABLE || next->entered_ns != chain->stall.end_ns)
        return false;
    chain->end_ns = next->end_ns;
    return true;
}

Certainty stall_certainty(WaitClassifier *rules, const Interval *interval)
{
    if (interval->state == THREAD_RUNNABLE || interval_is_stall(rules, interval))
        return STALL_CERTAIN;
    if (!thread_is_recorded(interval->waker) || trace_stack_is_missing(interval->stack))
        return STALL_IDLE;
    WaitKind kind = interval_wait_kind(rules, interval);
    if (wait_was_cut_short(interval, kind))
        return STALL_IDLE;
    return kind == WAIT_INPUT || kind == WAIT_UNKNOWN ? STALL_DOUBTFUL : STALL_IDLE;
}

static bool has_kernel_function(const TraceStack *stack, const char *const *functions)
{
    for (uint32_t i = 0; stack && i < stack->depth && !stack->frames[i]->module; i++) {
        const char *function = stack->frames[i]->function;
        if (function && g_strv_contains(functions, function))
            return true;
    }
    return false;
}

/* A short wait has no waker's stack, but only a timer interrupts a sleep. */
static bool was_ended_by_timer(const Interval *wait, WaitKind kind)
{
    static const char *const timers[] = {"hrtimer_wakeup",
                                         "process_timeout",
                                         "timerfd_tmrproc",
                                         "it_real_fn",
                                         "posix_timer_fn",
                                         "io_timeout_fn",
                                         NULL};
    return kind == WAIT_SLEEP || has_kernel_function(wait->waker_stack, timers);
}

bool wait_was_cut_short(const Interval *wait, WaitKind kind)
{
    static const char *const exits[] = {"zap_other_threads", "do_group_exit", "do_coredump",
                                        "vfs_coredump", NULL};
    static const char *const signals[] = {"complete_signal", "__send_signal_locked",
                                          "send_signal_locked", NULL};
    static const char *const polls[] = {"ep_poll", "do_epoll_wait", "do_sys_poll", NULL};
    static const char *const tidying[] = {"do_exit", NULL};
    if (!wait->waker_stack)
        return false;
    /* What an exit goes on to release, such as a pipe or a file lock, was truly waited for. */
    if (has_kernel_function(wait->waker_stack, exits) &&
        !has_kernel_function(wait->waker_stack, tidying))
        return true;
    /* A signal is how PostgreSQL hands over a lock, to a process that polls for it. */
    return wait_kind_is_stall(kind) && kind != WAIT_STOPPED &&
           has_kernel_function(wait->waker_stack, signals) &&
           !has_kernel_function(wait->stack, polls);
}

bool wait_may_be_retried(WaitClassifier *rules, const Interval *wait)
{
    return wait->finished && interval_wait_kind(rules, wait) == WAIT_LOCK &&
           (wait_end(wait, WAIT_LOCK) == ENDS_AT_TIMER || wait_was_cut_short(wait, WAIT_LOCK));
}

ChainEnd wait_end(const Interval *wait, WaitKind kind)
{
    if (wait_was_cut_short(wait, kind))
        return ENDS_AT_GAP;
    if (wait->waker || wait->waker_context == WAKER_TASK)
        return wait->waker && !thread_is_recorded(wait->waker) ? ENDS_AT_UNRECORDED : ENDS_AT_GAP;
    if (wait->waker_context == WAKER_UNKNOWN)
        return ENDS_AT_GAP;
    return was_ended_by_timer(wait, kind) ? ENDS_AT_TIMER : ENDS_AT_INTERRUPT;
}

ChainEnd chain_end(const Chain *chain)
{
    return chain->cause ? chain->cause->end : ENDS_AT_GAP;
}

const char *chain_end_name(ChainEnd end)
{
    static const char *const names[] = {
        [ENDS_AT_GAP] = "gap",
        [ENDS_AT_INTERRUPT] = "interrupt",
        [ENDS_AT_TIMER] = "timer",
        [ENDS_AT_RUNNING] = "running",
        [ENDS_AT_UNRECORDED] = "unrecorded",
    };
    return names[end];
}
