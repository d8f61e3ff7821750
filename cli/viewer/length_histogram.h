/* Counts intervals by length, to decide how much of a trace a page can hold exactly. */
#pragma once

#include "cli/viewer/display_state.h"

/* From what length on intervals are kept one by one, and whether samples are. */
typedef struct Exactness {
    uint64_t stall_ns; /* of lost time */
    uint64_t other_ns;
    bool samples;
    unsigned max_cells; /* in each table of the sums that stand for the rest */
} Exactness;

#define LENGTH_BUCKETS 32

/* It starts zeroed. */
typedef struct LengthHistogram {
    uint64_t stalls[LENGTH_BUCKETS];
    uint64_t others[LENGTH_BUCKETS];
    uint64_t samples;
} LengthHistogram;

void length_histogram_add(LengthHistogram *histogram, DisplayState display, uint64_t length_ns);

/* Keeps at most so many intervals, and half as many samples. */
Exactness length_histogram_exactness(const LengthHistogram *histogram, uint64_t max_intervals);

static inline bool exactness_keeps(const Exactness *exactness, DisplayState display,
                                   uint64_t length_ns)
{
    return length_ns >=
           (display_state_is_lost_time(display) ? exactness->stall_ns : exactness->other_ns);
}
