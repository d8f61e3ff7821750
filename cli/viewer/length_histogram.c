#include "cli/viewer/length_histogram.h"

#define LEAST_CELLS 20000

#define DECADE(ns) UINT64_C(ns), 2 * UINT64_C(ns), 5 * UINT64_C(ns)

/* The least length of each class. The lengths are round, because the page names them. */
static const uint64_t lengths_ns[] = {
    0,
    DECADE(1000),
    DECADE(10000),
    DECADE(100000),
    DECADE(1000000),
    DECADE(10000000),
    DECADE(100000000),
    DECADE(1000000000),
    DECADE(10000000000),
    DECADE(100000000000),
    DECADE(1000000000000),
    UINT64_MAX,
};

G_STATIC_ASSERT(G_N_ELEMENTS(lengths_ns) == LENGTH_BUCKETS);

void length_histogram_add(LengthHistogram *histogram, DisplayState display, uint64_t length_ns)
{
    size_t class = 0;
    while (class + 1 < LENGTH_BUCKETS && length_ns >= lengths_ns[class + 1])
        class += 1;
    (display_state_is_lost_time(display) ? histogram->stalls : histogram->others)[class]++;
}

/* Takes whole classes, the longest first, out of the room. Returns the least length taken. */
static uint64_t take(const uint64_t *counts, uint64_t *room)
{
    size_t taken = LENGTH_BUCKETS - 1;
    while (taken > 0 && counts[taken - 1] <= *room)
        *room -= counts[--taken];
    return lengths_ns[taken];
}

static uint64_t sum(const uint64_t *counts)
{
    uint64_t total = 0;
    for (size_t i = 0; i < LENGTH_BUCKETS; i++)
        total += counts[i];
    return total;
}

Exactness length_histogram_exactness(const LengthHistogram *histogram, uint64_t max_intervals)
{
    uint64_t reserved = MIN(sum(histogram->others), max_intervals / 2);
    uint64_t room = max_intervals - reserved;
    Exactness exactness = {.samples = histogram->samples <= max_intervals / 2,
                           .max_cells = MAX(max_intervals / 2, LEAST_CELLS)};
    exactness.stall_ns = take(histogram->stalls, &room);
    room += reserved;
    exactness.other_ns = take(histogram->others, &room);
    return exactness;
}
