/* The states as the page tells them apart: it also splits sleep into stalled and idle. */
#pragma once

#include "lib/stalls/wait_classifier.h"

/* The same as Look in page/trace.js. */
typedef enum Look {
    LOOK_RUNNING,
    LOOK_RUNNABLE,
    LOOK_STALLED,
    LOOK_BLOCKED,
    LOOK_IDLE,
    LOOK_UNKNOWN,
    LOOK_SAMPLE, /* no state: it marks a count of samples among sums of time */
} Look;

#define LOOK_STATE_COUNT LOOK_SAMPLE

static inline Look interval_look(WaitClassifier *rules, const Interval *interval)
{
    switch (interval->state) {
    case THREAD_RUNNING:
        return LOOK_RUNNING;
    case THREAD_RUNNABLE:
        return LOOK_RUNNABLE;
    case THREAD_BLOCKED:
        return LOOK_BLOCKED;
    case THREAD_UNKNOWN:
        return LOOK_UNKNOWN;
    default:
        return interval_is_stall(rules, interval) ? LOOK_STALLED : LOOK_IDLE;
    }
}

static inline bool look_is_lost_time(Look look)
{
    return look == LOOK_RUNNABLE || look == LOOK_STALLED || look == LOOK_BLOCKED;
}
