#include "lib/stalls/wait_end.h"

/* Linux delays an ACK by 40 ms, which its timer wheel rounds up by at most a tenth and a tick. */
#define LEAST_ACK_DELAY_NS (38 * NS_PER_MS)
#define MOST_ACK_DELAY_NS (50 * NS_PER_MS)
#define TELLING_ACK_DELAYS 3

/* A short wait has no waker's stack, but no other interrupt than a timer's ends a sleep. */
bool wait_was_ended_by_timer(const Interval *wait)
{
    if (wait->waker || wait->waker_context == WAKER_TASK || wait->waker_context == WAKER_UNKNOWN)
        return false;
    return wait->wait_kind == WAIT_SLEEP || stack_has_trait(wait->waker_stack, TRAIT_TIMER) ||
           stack_has_trait(wait->stack, WAIT_SLEEP);
}

bool wait_was_ended_by_unlock(const Interval *wait)
{
    return wait->waker_stack && stack_has_trait(wait->waker_stack, TRAIT_UNLOCKS);
}

bool wait_was_cut_short(const Interval *wait)
{
    Traits waker = stack_traits(wait->waker_stack);
    /* What an exit goes on to release, such as a pipe or a file lock, was truly waited for. */
    if (has_trait(waker, TRAIT_KILLING) && !has_trait(waker, TRAIT_EXIT))
        return true;
    /* A signal is how PostgreSQL hands over a lock, to a process that polls for it. */
    return has_trait(waker, TRAIT_SIGNAL) && wait_kind_is_stall(wait->wait_kind) &&
           wait->wait_kind != WAIT_STOPPED && !stack_has_trait(wait->stack, TRAIT_POLLING);
}

bool wait_may_be_retried(const Interval *wait)
{
    return wait->finished && wait->wait_kind == WAIT_LOCK &&
           (wait_was_ended_by_timer(wait) || wait_was_cut_short(wait));
}

bool wait_may_resume(const Interval *wait)
{
    return wait_may_be_retried(wait) ||
           (wait->finished && wait->wait_kind != WAIT_SLEEP && wait_was_ended_by_timer(wait));
}

/* The timer sends only the ACK. What wakes the thread is the packet that the ACK lets go. */
const Reason *wakeup_reason(const TraceThread *waker, const TraceStack *waker_stack, uint64_t count,
                            uint64_t total_ns)
{
    static const Reason delayed_ack = {
        "A packet came after about 40 ms each time, the mark of a delayed ACK: Nagle's algorithm "
        "holds a small write back until then. Set TCP_NODELAY on the sender, or write at once."};
    static const Reason likely_delayed_ack = {"A local packet came after about 40 ms, and no task "
                                              "was sending it. That suggests a delayed "
                                              "ACK, until which Nagle's algorithm holds a small "
                                              "write back. Check TCP_NODELAY on the sender."};
    Traits traits = stack_traits(waker_stack);
    bool fits = !waker && count && has_trait(traits, TRAIT_TCP_INPUT) &&
                total_ns / count >= LEAST_ACK_DELAY_NS && total_ns / count <= MOST_ACK_DELAY_NS;
    if (fits && count >= TELLING_ACK_DELAYS)
        return &delayed_ack;
    return fits && has_trait(traits, TRAIT_LOCAL_PACKET) ? &likely_delayed_ack
                                                         : stack_reason(waker_stack);
}
