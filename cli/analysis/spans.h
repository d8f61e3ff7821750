/* Adds up what uprobes saw: spans and polls by name, with their slowest, and USDT probes. */
#pragma once

#include "lib/base/clock.h"
#include "lib/base/histogram.h"
#include "lib/trace/replay.h"

#define SLOWEST_CALLS 5

/* A poll this long holds up the other tasks of its worker. */
#define LONG_POLL_NS (10 * NS_PER_MS)

typedef struct SlowCall {
    const TraceThread *thread;
    uint64_t start_ns;
    uint64_t duration_ns;
    uint64_t task;

    /* Set by spans_finish(). */
    uint64_t state_ns[THREAD_STATE_COUNT]; /* they add up to the duration */
    const TraceStack *sampled;             /* the sample nearest to its middle, or NULL */
    uint64_t sampled_ns;
    const TraceStack *waited; /* that of its longest wait, or NULL */
    uint64_t waited_ns;
} SlowCall;

uint64_t slow_call_waiting_ns(const SlowCall *call);

/* Where it ran or where it waited, whichever took longer; or NULL. */
const TraceStack *slow_call_stack(const SlowCall *call);

typedef struct SpanTotal {
    char *name;
    TraceEventType type; /* EVENT_SPAN, EVENT_POLL or EVENT_PROBE, which has only a count */
    uint64_t count;
    uint64_t total_ns;
    uint64_t tail_calls; /* spans that end early, at a jump which could not be followed */
    uint64_t long_count; /* of LONG_POLL_NS or more */
    uint64_t long_ns;
    Histogram *durations;
    unsigned slowest_count;
    SlowCall slowest[SLOWEST_CALLS]; /* the slowest first */
} SpanTotal;

/* From the wake of an idle task to the start of its poll. */
typedef struct WakeDelays {
    Histogram all;
    uint64_t long_count; /* of LONG_POLL_NS or more */
    uint64_t long_ns;
    TraceEvent worst; /* its poll, with the delay as its duration. It holds references. */
} WakeDelays;

typedef struct Spans {
    GPtrArray *totals;  /* of SpanTotal; once finished, the most time first */
    WakeDelays *wakes;  /* NULL without polls */
    uint64_t times_off; /* for the cost budget, or by the config */
    GHashTable *by_name;
} Spans;

Spans *spans_new(void);
void spans_free(Spans *spans);

/* Takes any event. */
void spans_add(Spans *spans, const TraceEvent *event);

/*
 * If there are spans or polls, reads their time again to see what the slowest were spent on. A
 * wake counts whichever thread made it, if one in `threads`, a table by identity, made the poll.
 */
void spans_finish(Spans *spans, TraceReader *reader, TraceWindow window, GHashTable *threads);
