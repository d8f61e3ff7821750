/* One session's interest in some processes, and where their events go. */
#pragma once

#include "bpf/shared.h"
#include "daemon/procfs.h"
#include "lib/config/session_options.h"
#include "lib/events/event.h"

/* Where a process that is about to call exec has mapped the files that it will then run. */
typedef struct Preview {
    uint64_t space;
    uint64_t start;
    uint64_t size;
} Preview;

typedef struct Subscription {
    void (*deliver)(void *context, const TraceEvent *event);
    void *context;
    const SessionOptions *options;
    User owner; /* anyone but root gets only the processes that they could ptrace */

    /* After changing these, or the options' freq, call capture_update(). */
    bool paused; /* only births, renames and exits are delivered */
    Shedding shedding;
    bool sheds_probes;

    bool has_all_samples; /* that it may have; capture notices by its next tick */

    /* Kept by capture. */
    uint64_t end_ns; /* see capture_set_end(); 0 if there is none */
    bool has_ended;
    unsigned process_count;
    unsigned thread_count;
    uint64_t process_changes;
    uint64_t switches; /* delivered or not */
    uint64_t work;     /* its part of counters_work() */
    Preview preview;
    unsigned probe_count;
    uint64_t probe_hits;
    uint64_t probe_work; /* the part of `work` that they made */
    uint64_t unpaired_calls;
} Subscription;

static inline bool subscription_wants_timeline(const Subscription *subscription)
{
    return !subscription->paused && subscription->shedding < SHED_TIMELINE;
}

/* The rate at which it wants samples of the CPU clock. */
static inline uint64_t subscription_clock_freq(const Subscription *subscription)
{
    const SessionOptions *options = subscription->options;
    bool is_off = subscription->paused || subscription->has_all_samples || options->has_own_event;
    return is_off ? 0 : options->freq;
}

/* Those of TARGET_SOURCES that it wants now. */
static inline unsigned subscription_sources(const Subscription *subscription)
{
    const SessionOptions *options = subscription->options;
    unsigned flags = 0;
    if (options->has_own_event && !subscription->paused && !subscription->has_all_samples)
        flags |= TARGET_PERF_SAMPLES;
    if (options->memory == MEMORY_FAULTS && subscription_wants_timeline(subscription))
        flags |= TARGET_FAULTS;
    if (options->memory == MEMORY_HEAP) /* its uprobes come and go by themselves */
        flags |= TARGET_HEAP;
    if (options->spans || options->usdts || options->tokio_polls)
        flags |= TARGET_PROBES;
    if (options->interrupts && subscription_wants_timeline(subscription))
        flags |= TARGET_INTERRUPTS;
    return flags;
}
