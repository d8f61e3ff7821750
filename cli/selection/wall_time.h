/* Reads a wall-clock time as people type it and as logs print it. */
#pragma once

#include "lib/base/error.h"

#include <stdint.h>

/* A stretch of time that includes both its ends. */
typedef struct TimeSpan {
    int64_t first_ns;
    int64_t last_ns;
} TimeSpan;

/* The time between two spans; 0 if they touch or overlap. */
__int128 time_span_distance(TimeSpan a, TimeSpan b);

/*
 * Yields all the time that the text stands for: `14:03` is a minute. If the text fits several
 * years, days or sides of a change of clocks, this takes the latest within `near`, or else the
 * nearest.
 */
bool wall_time_parse(const char *text, TimeSpan near, TimeSpan *span, GError **error);

/* Reads the digits after a decimal point as nanoseconds. `step_ns` gets the last digit's unit. */
int64_t fraction_parse(const char *digits, int64_t *step_ns);
