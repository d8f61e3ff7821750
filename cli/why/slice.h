/* A stretch of a trace, held in memory so that it can be read backwards. */
#pragma once

#include "lib/trace/replay.h"

typedef struct Slice Slice;

/* The times that cut a window into stretches of about so many events, its two ends included. */
GArray *slice_boundaries(TraceReader *reader, TraceWindow window, unsigned events);

Slice *slice_load(TraceReader *reader, TraceWindow window);
void slice_free(Slice *slice);

/*
 * The thread's last interval to start before a time, or NULL. Of a runnable thread, `cpu` is the
 * one on whose queue it began to wait.
 */
const Interval *slice_interval_before(const Slice *slice, const TraceThread *thread,
                                      uint64_t time_ns);

/* Who started the thread, if that was at this time; else NULL. */
const TraceThread *slice_creator(const Slice *slice, const TraceThread *thread, uint64_t time_ns);

/* The handlers that ended a wait, as far as --interrupts has timed them. */
typedef struct WakingHandlers {
    uint64_t woke_ns; /* when the last of them began to wake the thread; 0 if there are none */
    struct {
        const TraceTopic *name; /* NULL if there was none */
        uint64_t start_ns;
    } softirq, interrupt;
} WakingHandlers;

WakingHandlers slice_waking_handlers(const Slice *slice, const Interval *wait);

/* These two return how many visits they made. The span excludes its start. */
typedef void (*SliceVisitor)(void *context, const void *object, uint64_t amount);

/* Visits the stack of each of the thread's samples, with the amount 1. */
size_t slice_visit_samples(const Slice *slice, const TraceThread *thread, TraceWindow span,
                           SliceVisitor visit, void *context);

/*
 * Visits who had the CPU in a finished wait for one, as the recorder timed it, with NULL for the
 * time that it did not put down to anybody. The amounts are scaled to add up to `amount_ns`.
 * Returns false, with no visit, if it was not timed.
 */
bool slice_visit_timed_holders(const Slice *slice, const Interval *queued, uint64_t amount_ns,
                               SliceVisitor visit, void *context);

/*
 * Failing that, visits the threads that had the CPU for which one waited, with how long. Switches
 * between unrecorded threads leave no event, so their amounts serve only to rank them.
 */
size_t slice_visit_cpu_holders(const Slice *slice, const Interval *queued, TraceWindow span,
                               SliceVisitor visit, void *context);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Slice, slice_free)
