/* Follows one turn of a thread, from its wakeup at a home to its next wait at one, and judges it.
 */
#pragma once

#include "lib/base/clock.h"
#include "lib/stalls/roles.h"
#include "lib/stalls/sample_set.h"
#include "lib/stalls/stall.h"

/* No shorter turn is a stall. */
#define SHORTEST_LONG_TURN_NS (5 * NS_PER_MS)

/* A shorter time without a wait at home is no saturation by itself. */
#define SHORTEST_SATURATION_NS (100 * NS_PER_MS)

/* A thread is under heavy load once so many waits at home in a row have been this short. */
#define CROWDED_RESTS 16
#define SHORT_REST_NS (2 * NS_PER_MS)

/* What a thread did in some part of a turn. It holds references to its stacks. */
typedef struct Work {
    uint64_t start_ns;
    uint64_t summed_ns; /* up to when the next two count */
    uint64_t waited_ns;
    uint64_t queued_ns;
    uint64_t longest_stall_ns; /* of those that are reported by themselves */

    /* The wait that took most of `waited_ns`, if one did. */
    const TraceStack *wait_stack;
    uint64_t wait_lead_ns;
    uint8_t wait_state;
    uint8_t wait_kind;

    SampleSet *samples; /* or NULL */
} Work;

/* The rounds of a turn: samples that show the thread going round its loop without a wait. */
typedef struct Loop {
    uint64_t rounds;
    double passes;      /* the same, but a visit to another callee, there and back, counts as one */
    uint64_t period_ns; /* of the samples */
    Work whole;         /* from the turn's start to the last round, less what has been reported */
    Work longest;       /* the longest time between two rounds that has not been reported */
    uint64_t longest_ns;
    uint64_t reported_ns;
} Loop;

typedef struct Turn {
    uint64_t start_ns;        /* 0 if the thread is in none */
    Site *home;               /* the thread's last, or NULL; it outlasts the turn */
    uint64_t sites;           /* the set for site_admit() */
    uint64_t idled_ns;        /* at the home, just before */
    uint8_t short_rests;      /* in a row, up to CROWDED_RESTS; it outlasts the turn */
    bool is_whole;            /* its start was seen */
    bool by_timer;            /* the wait at the home timed out */
    Work work;                /* all of it, or since the loop last went round */
    const TraceFrame *callee; /* a reference: under which the loop was last sampled, or NULL */
    Loop *loop;               /* NULL before the first round */

    /* These two outlast the turn as well. */
    uint64_t born_ns;   /* of the thread, if it may have been started for one request; else 0 */
    uint8_t home_waits; /* that such a thread has made */
} Turn;

/* Ends the turn without a verdict. */
void turn_clear(Turn *turn);

static inline void turn_begin(Turn *turn, uint64_t time_ns, bool is_whole)
{
    turn->start_ns = turn->work.start_ns = turn->work.summed_ns = time_ns;
    turn->is_whole = is_whole;
}

/*
 * Returns how much of an interval the sums still lack. It goes by `entered_ns`, because an interval
 * that was open at a checkpoint starts there for a reader, and stored sums leave all of it out.
 */
static inline uint64_t work_advance(Work *work, const Interval *interval)
{
    uint64_t from_ns = MAX(interval->entered_ns, work->summed_ns);
    work->summed_ns = interval->end_ns;
    return interval->end_ns - from_ns;
}

void turn_add_wait(Turn *turn, const Interval *wait);

/* Whether so much time alone would make a stall of the turn. */
bool turn_finds_long(const Turn *turn, uint64_t length_ns);

/* Gives the sink the stall that the sample brings to an end, if there is one. */
void turn_add_sample(Turn *turn, const TraceEvent *sample, StallSink sink, void *context);

/*
 * Gives the sink the stalls that the turn makes if it ends with this interval, which may be open
 * and has not been added, or at its end if it has no length. Returns false if the turn was many
 * iterations of a saturated loop.
 */
bool turn_judge(const Turn *turn, const Interval *last, StallSink sink, void *context);
