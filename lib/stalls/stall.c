#include "lib/stalls/stall.h"

Stall stall_of_interval(const Interval *interval)
{
    Stall stall = {
        .interval = *interval,
        .end_ns = interval->end_ns,
        .lost_ns = interval_length_ns(interval),
        .kind = thread_state_is_wait(interval->state) ? STALL_WAIT : STALL_DELAY,
    };
    stall.interval.start_ns = interval->entered_ns;
    return stall;
}

Stall stall_of_stretch(StallKind kind, const TraceThread *thread, uint64_t start_ns,
                       uint64_t end_ns)
{
    Interval whole = {thread,
                      start_ns,
                      end_ns,
                      start_ns,
                      .state = THREAD_RUNNING,
                      .waker_context = WAKER_UNKNOWN,
                      .entry_seen = true,
                      .finished = true};
    return (Stall){whole, end_ns, .lost_ns = end_ns - start_ns, .kind = kind};
}

Stall stall_keep(const Stall *stall)
{
    interval_keep(&stall->interval);
    return *stall;
}

void stall_release(void *stall)
{
    interval_release(&((Stall *)stall)->interval);
}

bool stalls_are_same(const Stall *a, const Stall *b)
{
    return stall_start_ns(a) == stall_start_ns(b) && stall_is_stretch(a) == stall_is_stretch(b) &&
           trace_thread_identity_equal(a->interval.thread, b->interval.thread);
}

const char *stall_state_name(const Stall *stall)
{
    if (stall_is_stretch(stall))
        return stall->kind == STALL_TURN ? "turn" : "saturated";
    return thread_state_name(stall->interval.state);
}
