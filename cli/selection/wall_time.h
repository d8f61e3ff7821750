/* Reads a wall-clock time as people type it and as logs print it. */
#pragma once

#include "lib/base/error.h"

#include <stdint.h>

/* Both ends belong to it. */
typedef struct TimeSpan {
    int64_t first_ns;
    int64_t last_ns;
} TimeSpan;

/* 0 if they touch. */
__int128 time_span_distance(TimeSpan a, TimeSpan b);

/*
 * Yields all the time that the text stands for: `14:03` is a minute. Where it leaves the year, the
 * day or the side of a change of clocks open, that is chosen to fall within `near`: the latest that
 * does, or else the nearest.
 */
bool wall_time_parse(const char *text, TimeSpan near, TimeSpan *span, GError **error);

/* The digits after a decimal point, and how long the last of them lasts. */
int64_t fraction_parse(const char *digits, int64_t *step_ns);
