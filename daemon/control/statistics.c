#include "daemon/control/statistics.h"

#include "lib/base/clock.h"

static uint64_t bucket_bound_ns(unsigned bucket)
{
    return NS_PER_US << 2 * bucket;
}

json_t *buckets_json(BucketBounds bounds, const uint64_t *counts, uint64_t sum_ns)
{
    json_t *buckets = json_array();
    uint64_t count = 0, bound_ns = bounds.first_ns;
    for (unsigned bucket = 0; bucket < bounds.count; bucket++, bound_ns *= bounds.factor) {
        count += counts[bucket];
        json_array_append_new(buckets, json_pack("{s:I, s:I}", "le_ns", bound_ns, "count", count));
    }
    return json_pack("{s:I, s:I, s:o}", "count", count + counts[bounds.count], "sum_ns", sum_ns,
                     "buckets", buckets);
}

void statistics_add(Statistics *statistics, const Interval *interval)
{
    statistics->state_ns[interval->state] += interval->end_ns - interval->start_ns;
    if (interval->state != THREAD_RUNNABLE || !interval->entry_seen || !interval->finished)
        return;
    uint64_t delay_ns = interval->end_ns - interval->entered_ns;
    unsigned bucket = 0;
    while (bucket < DELAY_BUCKETS && delay_ns > bucket_bound_ns(bucket))
        bucket++;
    statistics->delays[bucket]++;
    statistics->delay_sum_ns += delay_ns;
}

json_t *statistics_json(const Statistics *statistics, const Timeline *timeline, uint64_t time_ns)
{
    Statistics total = *statistics;
    g_auto(Checkpoint) now = timeline ? timeline_checkpoint(timeline, time_ns) : (Checkpoint){0};
    for (guint i = 0; now.open && i < now.open->len; i++)
        statistics_add(&total, &g_array_index(now.open, Interval, i));

    json_t *states = json_object();
    for (ThreadState state = 0; state < THREAD_EXITED; state++)
        json_object_set_new(states, thread_state_name(state),
                            json_integer((json_int_t)total.state_ns[state]));
    BucketBounds bounds = {bucket_bound_ns(0), 4, DELAY_BUCKETS};
    return json_pack("{s:o, s:o}", "state_ns", states, "run_queue_delay",
                     buckets_json(bounds, total.delays, total.delay_sum_ns));
}
