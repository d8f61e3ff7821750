/* The states as the page tells them apart: it also splits sleep into stalled and idle. */
#pragma once

#include "lib/timeline/timeline.h"

/* The same as DisplayState in cli/page/web/trace.js. */
typedef enum DisplayState {
    DISPLAY_RUNNING,
    DISPLAY_RUNNABLE,
    DISPLAY_STALLED,
    DISPLAY_BLOCKED,
    DISPLAY_IDLE,
    DISPLAY_UNKNOWN,
    DISPLAY_SAMPLE, /* no state: it marks a count of samples among sums of time */
    DISPLAY_TURN,   /* no state: a long turn or a saturated stretch, which spans many */
} DisplayState;

#define DISPLAY_STATE_COUNT DISPLAY_SAMPLE

static inline DisplayState interval_display_state(const Interval *interval)
{
    switch (interval->state) {
    case THREAD_RUNNING:
        return DISPLAY_RUNNING;
    case THREAD_RUNNABLE:
        return DISPLAY_RUNNABLE;
    case THREAD_BLOCKED:
        return DISPLAY_BLOCKED;
    case THREAD_UNKNOWN:
        return DISPLAY_UNKNOWN;
    default:
        return interval->is_stall ? DISPLAY_STALLED : DISPLAY_IDLE;
    }
}

static inline bool display_state_is_lost_time(DisplayState display)
{
    return display == DISPLAY_RUNNABLE || display == DISPLAY_STALLED || display == DISPLAY_BLOCKED;
}
