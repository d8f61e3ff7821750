/* How a wait ended. These take intervals that the detector has classified. */
#pragma once

#include "lib/base/clock.h"
#include "lib/stalls/traits.h"
#include "lib/timeline/timeline.h"

/* The most that a thread runs between two attempts at one lock. */
#define MAX_RETRY_NS (2 * NS_PER_MS)

bool wait_was_ended_by_timer(const Interval *wait);

/* Whether its waker shows that it was for a lock, where its own stack may not. */
bool wait_was_ended_by_unlock(const Interval *wait);

/* Whether a signal or its process's exit ended it, so that its waker is not whom it waited for. */
bool wait_was_cut_short(const Interval *wait);

/*
 * Whether it is an attempt at a lock that ended without the lock. PostgreSQL wakes after a second
 * to look for deadlocks, and CPython every 5 ms to ask for its GIL.
 */
bool wait_may_be_retried(const Interval *wait);

/* Whether it timed out, so that a wait at the same stack just afterwards is more of the same. */
bool wait_may_resume(const Interval *wait);

/*
 * What ended waits that took so long in all, where their waker's stack and their length tell. Or
 * NULL. `count` is of those that a packet ended.
 */
const Reason *wakeup_reason(const TraceThread *waker, const TraceStack *waker_stack, uint64_t count,
                            uint64_t total_ns);
