#include "daemon/control/turn_statistics.h"

#include "daemon/control/statistics.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/digest/digest.h"

#define FIRST_BOUND_NS (32 * NS_PER_US)

void turn_statistics_clear(TurnStatistics *statistics)
{
    for (unsigned i = 0; i < statistics->role_count; i++)
        trace_unref(statistics->roles[i]);
    *statistics = (TurnStatistics){0};
}

static TurnCounts *counts_of(TurnStatistics *statistics, const TraceTopic *role)
{
    unsigned index = 0;
    while (index < statistics->role_count && statistics->roles[index] != role)
        index++;
    if (index == statistics->role_count && index < MAX_LABELLED_ROLES)
        statistics->roles[statistics->role_count++] = trace_ref(role);
    return &statistics->counts[index];
}

void turn_statistics_add(TurnStatistics *statistics, const FinishedTurn *turn)
{
    if (turn->is_tick)
        return;
    uint64_t length_ns = turn->end_ns - turn->start_ns;
    unsigned bucket =
        length_ns > FIRST_BOUND_NS ? g_bit_storage((length_ns - 1) / FIRST_BOUND_NS) : 0;
    TurnCounts *counts = counts_of(statistics, turn->role);
    counts->buckets[MIN(bucket, TURN_BUCKETS)]++;
    counts->sum_ns += length_ns;
}

json_t *turn_statistics_json(const TurnStatistics *statistics)
{
    /* Two names may print alike, and a label's value must not appear twice. */
    g_autoptr(GHashTable) sums = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    json_t *object = json_object();
    for (unsigned i = 0; i <= statistics->role_count; i++) {
        const TurnCounts *counts = &statistics->counts[i];
        bool is_rest = i == statistics->role_count;
        if (is_rest && !counts->sum_ns)
            break;
        g_autofree char *label = text_printable(is_rest ? OTHER_NAME : statistics->roles[i]->name);
        TurnCounts *sum = g_hash_table_lookup(sums, label);
        if (!sum)
            g_hash_table_insert(sums, g_strdup(label), sum = g_new0(TurnCounts, 1));
        sum->sum_ns += counts->sum_ns;
        for (unsigned bucket = 0; bucket <= TURN_BUCKETS; bucket++)
            sum->buckets[bucket] += counts->buckets[bucket];
        json_object_set_new(object, label,
                            buckets_json((BucketBounds){FIRST_BOUND_NS, 2, TURN_BUCKETS},
                                         sum->buckets, sum->sum_ns));
    }
    return object;
}
