#include "daemon/store/history_view.h"

int64_t history_end_ns(const History *history)
{
    int64_t end_ns = history_is_empty(history) ? 0 : INT64_MIN;
    for (Tier tier = 0; tier < TIER_COUNT; tier++) {
        const GList *last = history->files[tier].tail;
        if (last)
            end_ns = MAX(end_ns, history_date(history, tier, last->data)->end_ns);
    }
    return end_ns;
}

static uint64_t tier_reach_ns(const History *history, Tier tier, int64_t end_ns)
{
    const GList *first = history->files[tier].head;
    return first ? MAX(end_ns - history_date(history, tier, first->data)->start_ns, 0) : 0;
}

HistoryReach history_reach(const History *history)
{
    int64_t end_ns = history_end_ns(history);
    uint64_t reach_ns[TIER_COUNT];
    for (Tier tier = 0; tier < TIER_COUNT; tier++)
        reach_ns[tier] = tier_reach_ns(history, tier, end_ns);
    uint64_t detail_ns = MAX(reach_ns[TIER_DETAIL], reach_ns[TIER_MEMORY]);
    return (HistoryReach){detail_ns, MAX(detail_ns, reach_ns[TIER_DIGEST]),
                          history->tier_bytes[TIER_MEMORY]};
}

/* Searches from the end, so that the cost follows the window and not the history. */
static const GList *first_since(const History *history, Tier tier, int64_t since_ns)
{
    if (since_ns == INT64_MIN)
        return history->files[tier].head;
    const GList *first = NULL;
    for (const GList *link = history->files[tier].tail;
         link && history_date(history, tier, link->data)->end_ns >= since_ns; link = link->prev)
        first = link;
    return first;
}

static bool add_chunk(GPtrArray *chunks, const History *history, Tier tier, const SegmentFile *file)
{
    if (!file->size || !history_still_has(history, tier, file))
        return false;
    if (tier != TIER_MEMORY) {
        g_autofree char *path = history_path(history, tier, file->number);
        trace_chunks_add_file(chunks, path, file->size);
        return true;
    }
    g_autoptr(GBytes) bytes =
        file->bytes ? g_bytes_ref(file->bytes) : g_bytes_new(history->buffer->data, file->size);
    trace_chunks_add_bytes(chunks, bytes);
    return true;
}

static uint64_t number_at(const GList *link)
{
    return link ? ((const SegmentFile *)link->data)->number : UINT64_MAX;
}

GPtrArray *history_chunks(const History *history, int64_t since_ns, bool digests)
{
    const GList *next[TIER_COUNT] = {
        [TIER_DETAIL] = first_since(history, TIER_DETAIL, since_ns),
        [TIER_DIGEST] = digests ? first_since(history, TIER_DIGEST, since_ns) : NULL,
        [TIER_MEMORY] = first_since(history, TIER_MEMORY, since_ns),
    };
    GPtrArray *chunks = trace_chunks_new();
    for (uint64_t added_number = 0;;) {
        Tier earliest = 0;
        for (Tier tier = 1; tier < TIER_COUNT; tier++) {
            if (number_at(next[tier]) < number_at(next[earliest]))
                earliest = tier;
        }
        if (!next[earliest])
            return chunks;
        const SegmentFile *file = next[earliest]->data;
        next[earliest] = next[earliest]->next;
        if (file->number != added_number && add_chunk(chunks, history, earliest, file))
            added_number = file->number;
    }
}
