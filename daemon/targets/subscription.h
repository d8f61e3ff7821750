/* One session's interest in some processes, and where their events go. */
#pragma once

#include "bpf/shared.h"
#include "daemon/base/procfs.h"
#include "daemon/targets/exited_threads.h"
#include "lib/config/session_options.h"
#include "lib/events/event.h"

typedef struct Subscription {
    void (*deliver)(void *context, const TraceEvent *event);
    void *context;
    const SessionOptions *options;
    User owner; /* anyone but root gets only the processes that they could ptrace */

    /* After changing these, or the options' freq, call capture_update(). */
    bool paused; /* only births, renames and exits are delivered */
    Shedding shedding;
    bool sheds_probes;

    bool has_all_samples; /* it has reached --max-samples; capture notices by its next tick */

    /* Kept by capture. */
    unsigned source_flags; /* the target flags of the optional sources that it wants now */
    uint64_t end_ns;       /* see capture_set_end(); 0 if there is none */
    bool has_ended;
    unsigned process_count;
    unsigned thread_count;
    uint64_t process_changes;
    uint64_t switches; /* delivered or not */
    uint64_t work;     /* its part of counters_work() */
    ExitedThreads exited;
} Subscription;

static inline bool subscription_wants_timeline(const Subscription *subscription)
{
    return !subscription->paused && subscription->shedding < SHED_TIMELINE;
}
