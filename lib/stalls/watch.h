/* What the detector knows of each thread. Only the detector's own files include this. */
#pragma once

#include "lib/stalls/detector.h"
#include "lib/stalls/load.h"

/* What a thread's present wait is to its turns. */
typedef enum Stance {
    STANCE_UNDECIDED, /* it has no stack yet, or was not seen to begin */
    STANCE_AT_HOME,
    STANCE_IN_TURN,
} Stance;

/* The note that the timeline keeps for each live thread. */
typedef struct Watch {
    const TraceThread *thread; /* a reference; the name under which it joined its pool */
    Pool *pool;
    struct OpenStall *open; /* its latest wait that was a stall, if that may yet go on */

    uint64_t wait_ns; /* when the wait that the next four describe began */
    Site *site;
    uint8_t stance;
    uint8_t wait_kind;
    bool is_stall;

    Turn turn;
    Load load;
} Watch;

struct StallDetector {
    Timeline *timeline;
    WaitClassifier *classifier;
    Roles *roles;
    StallSinks sinks;
};

/* A StallSink that passes a stall on to the detector's. */
void detector_emit(void *context, const Stall *stall);

static inline const Role *role_of(const Watch *watch)
{
    return watch->turn.home ? watch->turn.home->role : NULL;
}

/* These are in wait_stalls.c. The intervals that they take have been classified. */

/* Needs each interval that is long enough to report, and all while `watch->open` is set. */
void wait_stalls_add(StallDetector *detector, Watch *watch, const Interval *interval);

/* Reports `watch->open`, if that is set. */
void wait_stalls_close(StallDetector *detector, Watch *watch);

/* The turn's `longest_stall_ns`, as it would be after wait_stalls_close(). */
uint64_t wait_stalls_longest_ns(const Watch *watch);

/* Shows what would be reported if the open interval ended now. `watch` is a copy. */
void wait_stalls_show(const StallDetector *detector, Watch *watch, const Interval *open,
                      StallSink sink, void *context);
