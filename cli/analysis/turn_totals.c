#include "cli/analysis/turn_totals.h"

struct TurnTotals {
    GPtrArray *all;
    GHashTable *by_name;
    ObjectCache by_topic;
};

static void free_total(void *total)
{
    g_free(((TurnTotal *)total)->role);
    g_free(total);
}

TurnTotals *turn_totals_new(void)
{
    TurnTotals *totals = g_new(TurnTotals, 1);
    *totals = (TurnTotals){g_ptr_array_new_with_free_func(free_total),
                           g_hash_table_new(g_str_hash, g_str_equal), object_cache_make(NULL)};
    return totals;
}

void turn_totals_free(TurnTotals *totals)
{
    if (!totals)
        return;
    object_cache_clear(&totals->by_topic);
    g_hash_table_unref(totals->by_name);
    g_ptr_array_unref(totals->all);
    g_free(totals);
}

static TurnTotal *find_or_add(TurnTotals *totals, const char *role)
{
    TurnTotal *total = g_hash_table_lookup(totals->by_name, role);
    if (!total && totals->all->len >= MAX_TOTALLED_ROLES - 1) {
        role = OTHER_NAME;
        total = g_hash_table_lookup(totals->by_name, role);
    }
    if (total)
        return total;
    total = g_new0(TurnTotal, 1);
    total->role = g_strdup(role);
    total->number = totals->all->len;
    g_ptr_array_add(totals->all, total);
    g_hash_table_insert(totals->by_name, total->role, total);
    return total;
}

static inline TurnTotal *count_thread(TurnTotals *totals, RoleSet *counted, const TraceTopic *role)
{
    TurnTotal *total = object_cache_get(&totals->by_topic, role);
    if (G_UNLIKELY(!total))
        total = object_cache_put(&totals->by_topic, role, find_or_add(totals, role->name ?: ""));
    uint64_t *word = &counted->words[total->number / 64], bit = 1ULL << total->number % 64;
    total->threads += !(*word & bit);
    *word |= bit;
    return total;
}

void turn_totals_add(TurnTotals *totals, RoleSet *counted, const FinishedTurn *turn)
{
    if (turn->is_tick)
        return;
    TurnTotal *total = count_thread(totals, counted, turn->role);
    total->total_ns += turn->end_ns - turn->start_ns;
    histogram_add(&total->lengths, turn->end_ns - turn->start_ns);
}

void turn_totals_add_digested(TurnTotals *totals, RoleSet *counted, const DigestTurns *turns)
{
    TurnTotal *total = count_thread(totals, counted, turns->role);
    total->total_ns += turns->total_ns;
    bool has_longest = false;
    for (unsigned bucket = DIGEST_TURN_BUCKETS; bucket-- > 0;) {
        uint64_t count = turns->buckets[bucket];
        if (count && !has_longest) {
            histogram_add(&total->lengths, turns->longest_ns);
            has_longest = true;
            count--;
        }
        uint64_t middle_ns = histogram_bucket_middle(bucket, DIGEST_TURN_STEP_BITS);
        if (count)
            histogram_add_many(&total->lengths, MIN(middle_ns, turns->longest_ns), count);
    }
}

static int busier_first(const void *a, const void *b)
{
    const TurnTotal *first = *(void *const *)a, *second = *(void *const *)b;
    if (first->total_ns != second->total_ns)
        return first->total_ns > second->total_ns ? -1 : 1;
    return strcmp(first->role, second->role);
}

const GPtrArray *turn_totals_sorted(TurnTotals *totals)
{
    g_ptr_array_sort(totals->all, busier_first);
    return totals->all;
}

const TurnTotal *turn_totals_find(const TurnTotals *totals, const char *role)
{
    return g_hash_table_lookup(totals->by_name, role);
}
