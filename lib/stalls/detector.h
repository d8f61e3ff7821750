/*
 * The one judge of what is a stall. It watches a timeline, classifies each wait, learns the
 * threads' roles, and reports their turns and stalls. The daemon runs one as it writes a trace and
 * each reader runs one again, from what the first had learnt, so that they come to one verdict.
 */
#pragma once

#include "lib/stalls/turn.h"

/* One turn that was seen from end to end. It borrows its objects. */
typedef struct FinishedTurn {
    const TraceThread *thread;
    const TraceTopic *role;
    uint64_t start_ns;
    uint64_t end_ns;
    bool is_tick; /* a timeout woke a thread that otherwise waits for work, so it is no request */
} FinishedTurn;

typedef void (*TurnSink)(void *context, const FinishedTurn *turn);

#define SHORTEST_STALL_NS NS_PER_MS

/* Any sink may be NULL. A long turn comes after the stalls that lie within it. */
typedef struct StallSinks {
    void *context;
    StallSink stall;
    TurnSink turn;
    uint64_t shortest_ns;      /* of a wait or a delay that is reported; 0 for SHORTEST_STALL_NS */
    bool wants_idle;           /* else of the idle waits only the uninterruptible are reported */
    IntervalSink stalled_wait; /* each wait that is a stall by its stack, however short */
} StallSinks;

typedef struct StallDetector StallDetector;

/*
 * It becomes the observer of a timeline that has no threads yet, and so fills in the verdict of
 * each interval before the timeline's sink gets it. It borrows both arguments.
 */
StallDetector *stall_detector_new(Timeline *timeline, WaitClassifier *classifier);
void stall_detector_free(StallDetector *detector);
void stall_detector_set_sinks(StallDetector *detector, StallSinks sinks);

void stall_detector_set_patterns(StallDetector *detector, WaitPatterns patterns);

/* Shows the stalls that are under way, or that have ended and may yet resume. It changes nothing.
 */
void stall_detector_show_open(const StallDetector *detector, uint64_t time_ns, StallSink sink,
                              void *context);

/* The rest is for storing what it has learnt, and for taking that up again. */

Roles *stall_detector_roles(const StallDetector *detector);

typedef void (*TurnVisitor)(void *context, const TraceThread *thread, const Turn *turn);
void stall_detector_visit_turns(const StallDetector *detector, TurnVisitor visit, void *context);

/* Forgets all roles and turns. */
void stall_detector_reset(StallDetector *detector);

/* A live thread's turn, to be filled in, and the pool of which its home must be. Or NULL. */
Turn *stall_detector_turn(StallDetector *detector, const TraceThread *thread, Pool **pool);

/* Call when all turns have been filled in. */
void stall_detector_resume(StallDetector *detector);
