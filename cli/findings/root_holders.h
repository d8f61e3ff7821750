/*
 * Finds who was at the root of a wait for a lock. In a queue each thread is woken by the one before
 * it, which was only another victim.
 */
#pragma once

#include "lib/events/object_cache.h"
#include "lib/stalls/stall.h"

typedef struct Holder {
    const TraceThread *thread; /* or NULL */
    const TraceStack *stack;   /* from which it released the lock */
} Holder;

/* By thread: the holder behind its latest long wait. */
ObjectCache root_holders_make(void);

/* Takes waits as they end. The result is borrowed until the next call. */
Holder root_holder_of(ObjectCache *holders, const Interval *wait);
