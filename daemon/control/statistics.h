/* A session's running totals of thread states and run-queue delay, for `dial9ctl metrics`. */
#pragma once

#include "lib/timeline/timeline.h"

#include <jansson.h>

/* Their bounds are 1 us, 4 us, 16 us and so on, up to 4.2 s. */
#define DELAY_BUCKETS 12

typedef struct Statistics {
    uint64_t state_ns[THREAD_STATE_COUNT];
    uint64_t delay_sum_ns;
    uint64_t delays[DELAY_BUCKETS + 1];
} Statistics;

typedef struct BucketBounds {
    uint64_t first_ns;
    unsigned factor; /* from each to the next */
    unsigned count;
} BucketBounds;

/* A cumulative histogram. `counts` has one more than there are bounds, for what exceeds them all.
 */
json_t *buckets_json(BucketBounds bounds, const uint64_t *counts, uint64_t sum_ns);

void statistics_add(Statistics *statistics, const Interval *interval);

/* The fields `state_ns` and `run_queue_delay`. `timeline` has the open intervals, or is NULL. */
json_t *statistics_json(const Statistics *statistics, const Timeline *timeline, uint64_t time_ns);
