/*
 * Why a thread was held up: its stall's time, split along the wakeups that led to its end.
 *
 * Start chains with chain_new() or chains_choose(), give them all to one chains_explain(), and then
 * read their parts, or chain_json().
 */
#pragma once

#include "cli/selection/selection.h"
#include "lib/stalls/sample_set.h"

#include <jansson.h>

typedef enum ChainEnd {
    ENDS_AT_GAP, /* anything that the trace does not show */
    ENDS_AT_INTERRUPT,
    ENDS_AT_TIMER,
    ENDS_AT_RUNNING,
    ENDS_AT_UNRECORDED,
} ChainEnd;

typedef enum PartKind {
    PART_WAIT,
    PART_RUNNING,
    PART_QUEUED, /* for a CPU */
    PART_THROTTLED,
    PART_WAKING,    /* the wakeup had left the waker, but not yet reached this thread */
    PART_INTERRUPT, /* that woke the thread; or that raised the softirq, until that began */
    PART_SOFTIRQ,
    PART_UNKNOWN,
    PART_OTHER, /* all that was too small to list; it has no thread */
} PartKind;

/* A stack and its samples; or a thread, NULL for those not named, and how long it held a CPU. */
typedef struct Share {
    const void *object;
    uint64_t amount;
} Share;

int larger_share_first(const void *a, const void *b);

/* All the time that one thread spent in one way on the stall's critical path. */
typedef struct ChainPart {
    PartKind kind;
    ChainEnd end; /* unless is_followed */
    const TraceThread *thread;
    const TraceStack *stack; /* of its longest interval; of PART_RUNNING, what most samples share */
    uint64_t duration_ns;    /* its own, so that those of a chain add up to the stall's */
    uint64_t total_ns;       /* with the parts below it */
    uint64_t count;          /* of intervals */
    unsigned depth;          /* how many listed waits lie between it and the stall */
    struct ChainPart *above; /* the wait that it explains; NULL for the stall itself */

    /* Of PART_WAIT. */
    ThreadState state;
    WaitKind wait_kind;
    WakerContext waker_context;
    const TraceThread *waker; /* of its longest interval */
    const TraceStack *waker_stack;
    uint64_t packets; /* the intervals that TCP's input ended; a loop's timeouts split them */
    bool is_stall;
    bool is_followed; /* its time went to the parts below it */
    bool is_unfinished;
    bool was_cut_short;

    const TraceTopic *handler; /* of PART_INTERRUPT, PART_SOFTIRQ, and the PART_WAKING after them */

    uint16_t cpu;      /* of PART_QUEUED and PART_THROTTLED: that of the longest interval */
    uint64_t timed_ns; /* of PART_QUEUED: how much the recorder has split among the holders */
    uint64_t longest_ns;
    SampleSet *sample_set; /* of PART_RUNNING, or NULL */
    uint64_t sharing;      /* how many of its samples have `stack` */
    GArray *shares; /* largest first: samples of PART_RUNNING, holders of PART_QUEUED; or NULL */
} ChainPart;

/* The thread that had the CPU for most of a PART_QUEUED, or NULL. */
static inline const TraceThread *part_cpu_holder(const ChainPart *part)
{
    bool has_holder = part->kind == PART_QUEUED && part->shares;
    return has_holder ? g_array_index(part->shares, Share, 0).object : NULL;
}

/* Whether the holders' amounts are times, rather than only a ranking. */
static inline bool part_has_timed_holders(const ChainPart *part)
{
    return part->timed_ns > part->duration_ns / 2;
}

/* All the time that any threads spent in one way on the path, whether or not a part lists it. */
typedef struct Activity {
    PartKind kind;
    WaitKind wait_kind;
    uint64_t duration_ns;
} Activity;

/* It holds references to all its objects. */
typedef struct Chain {
    Stall stall;
    bool is_digested;       /* so it has no parts */
    const TraceTopic *span; /* if set, the stall is a whole call or poll of this */
    bool is_poll;

    /* Set by chains_explain(), which takes a chain once. */
    GPtrArray *parts;       /* each wait is followed by what explains it, the longest first */
    GArray *activities;     /* the longest first; they too add up to the stall */
    const ChainPart *cause; /* the longest part of the main activity; NULL only if is_digested */

    GPtrArray *others; /* the Chains that have been folded into it, which it owns */
} Chain;

Chain *chain_new(const Stall *stall);
void chain_free(Chain *chain);

static inline uint64_t chain_duration_ns(const Chain *chain)
{
    return stall_length_ns(&chain->stall);
}

/*
 * Reading starts and ends outside the asked time: a stall that touches it is shown whole, and that
 * the kernel skipped a hook shows only at the thread's next event.
 */
#define READING_MARGIN_NS (2 * NS_PER_S)
#define READING_MARGIN_GROWTH 30

typedef struct StallQuery {
    TraceWindow during; /* a stall need only touch it */
    unsigned limit;
    uint64_t shortest_ns;
    bool wants_idle;    /* too, after all that are not */
    bool wants_parts;   /* the stalls within a long turn too */
    unsigned *runtimes; /* if not NULL, gets the stack_runtimes() bits of all waits, idle too */
    const char *span;   /* a glob: choose among the spans and polls that it names instead */
    bool *has_spans;    /* if not NULL, is set on meeting any span or poll */
} StallQuery;

/* The worst stalls of the selection's threads, worst first, as an array that owns its Chains. */
GPtrArray *chains_choose(Selection *selection, StallQuery query);
GPtrArray *chains_choose_spans(Selection *selection, StallQuery query);

/*
 * Explains any number of chains, reading the time that they cover at most twice and holding a
 * bounded part of it. It sees every thread, whatever chose the stalls.
 */
void chains_explain(TraceReader *reader, GPtrArray *chains);

/* The same, holding about this many events at a time. */
void chains_explain_in_slices(TraceReader *reader, GPtrArray *chains, unsigned slice_events);

/* What ended a wait, if no recorded thread did. */
ChainEnd wait_end(const Interval *wait);
ChainEnd chain_end(const Chain *chain);
const char *chain_end_name(ChainEnd end);

/* An element of `stalls` in `why --json`. docs/why.md lists the fields. */
json_t *chain_json(const Chain *chain, const ReaderClock *clock);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Chain, chain_free)
