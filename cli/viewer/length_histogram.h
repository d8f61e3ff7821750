/* Counts intervals by length, to decide how much of a trace a page can hold exactly. */
#pragma once

#include "cli/viewer/display_state.h"

/* The shortest intervals that a page keeps one by one, and whether it keeps each sample. */
typedef struct Exactness {
    uint64_t stall_ns; /* for intervals of lost time */
    uint64_t other_ns;
    bool samples;
    unsigned max_cells; /* the size of each table of sums, which stand for the rest */
} Exactness;

#define LENGTH_BUCKETS 32

/* A zeroed histogram is empty. */
typedef struct LengthHistogram {
    uint64_t stalls[LENGTH_BUCKETS];
    uint64_t others[LENGTH_BUCKETS];
    uint64_t samples;
} LengthHistogram;

void length_histogram_add(LengthHistogram *histogram, DisplayState display, uint64_t length_ns);

/* Chooses so that a page has at most `max_intervals`, and half as many samples. */
Exactness length_histogram_exactness(const LengthHistogram *histogram, uint64_t max_intervals);

static inline bool exactness_keeps(const Exactness *exactness, DisplayState display,
                                   uint64_t length_ns)
{
    return length_ns >=
           (display_state_is_lost_time(display) ? exactness->stall_ns : exactness->other_ns);
}
