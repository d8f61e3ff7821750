/* Time for which a thread was held up, as the detector reports it. */
#pragma once

#include "lib/timeline/timeline.h"
#include "lib/timeline/wait_kind.h"

/* Stored in digests, so it only grows. */
typedef enum StallKind {
    STALL_WAIT,      /* one wait, or a run of attempts at one lock */
    STALL_DELAY,     /* one wait for a CPU */
    STALL_TURN,      /* a turn far beyond its role's usual ones, whatever the thread did in it */
    STALL_SATURATED, /* a loop that had too much work to wait at its home */
    STALL_KIND_COUNT,
} StallKind;

typedef enum Certainty {
    STALL_CERTAIN,
    STALL_DOUBTFUL, /* the thread may have had nothing to do, or may always take this long */
    STALL_IDLE,
} Certainty;

/* It borrows its objects, unless it comes from stall_keep(). */
typedef struct Stall {
    /*
     * From the stall's start. Of a turn, the state and the stack are those that took most of it,
     * and there is no waker. `finished` and `entry_seen` say whether both ends are known.
     */
    Interval interval;
    uint64_t end_ns;   /* after a wait, when the thread had a CPU again */
    uint64_t usual_ns; /* the median of its role's turns, or 0 if that is not known */
    uint64_t lost_ns;  /* how much of it was beyond the usual */
    StallKind kind;
    Certainty certainty;
    bool is_background; /* the thread does housekeeping, for which no request waits */
    bool follows_wait;  /* this delay is also the end of a stall that is a wait */
} Stall;

typedef void (*StallSink)(void *context, const Stall *stall);

/* For a wait or a wait for a CPU, with nothing known of the thread's turns. */
Stall stall_of_interval(const Interval *interval);

/* For a turn or a saturated loop that was seen from end to end, and spent running. */
Stall stall_of_stretch(StallKind kind, const TraceThread *thread, uint64_t start_ns,
                       uint64_t end_ns);

/* A copy that holds references to its objects, and a GDestroyNotify that gives them up. */
Stall stall_keep(const Stall *stall);
void stall_release(void *stall);

static inline uint64_t stall_start_ns(const Stall *stall)
{
    return stall->interval.entered_ns;
}

/* With the wait for a CPU that follows a wait. interval_length_ns() gives it without. */
static inline uint64_t stall_length_ns(const Stall *stall)
{
    return stall->end_ns - stall_start_ns(stall);
}

static inline bool stall_is_whole(const Stall *stall)
{
    return stall->interval.entry_seen && stall->interval.finished;
}

/* Whether it is made of many intervals. */
static inline bool stall_is_stretch(const Stall *stall)
{
    return stall->kind == STALL_TURN || stall->kind == STALL_SATURATED;
}

/* Whether the two are sightings of one stall. */
bool stalls_are_same(const Stall *a, const Stall *b);

/* What JSON calls its `state`. */
const char *stall_state_name(const Stall *stall);
