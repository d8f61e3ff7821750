#include "daemon/store/history_view.h"

struct HistoryQuery {
    char *directory;
    const Boot *boot;
    int64_t since_ns;
    bool needs_disk;
    GArray *files[TIER_COUNT]; /* newest first */
};

int64_t history_end_ns(const History *history)
{
    int64_t end_ns = history_is_empty(history) ? 0 : INT64_MIN;
    for (Tier tier = 0; tier < TIER_COUNT; tier++) {
        const GList *last = history->files[tier].tail;
        if (last)
            end_ns = MAX(end_ns, ((const SegmentFile *)last->data)->end_ns);
    }
    return end_ns;
}

HistoryReach history_reach(const History *history)
{
    int64_t end_ns = history_end_ns(history);
    uint64_t reach_ns[TIER_COUNT];
    for (Tier tier = 0; tier < TIER_COUNT; tier++) {
        const GList *first = history->files[tier].head;
        reach_ns[tier] = first ? MAX(end_ns - ((const SegmentFile *)first->data)->start_ns, 0) : 0;
    }
    uint64_t detail_ns = MAX(reach_ns[TIER_DETAIL], reach_ns[TIER_MEMORY]);
    return (HistoryReach){detail_ns, MAX(detail_ns, reach_ns[TIER_DIGEST]),
                          history->tier_bytes[TIER_MEMORY]};
}

/* Copies from the end, so that the cost follows the window and not the history. */
static void copy_tier(HistoryQuery *query, const History *history, Tier tier)
{
    GArray *copies = query->files[tier];
    for (const GList *link = history->files[tier].tail; link; link = link->prev) {
        const SegmentFile *file = link->data;
        if (file->is_dated && file->end_ns < query->since_ns)
            return;
        if (!file->size || (file == history->open && history->open_is_lost))
            continue;
        segment_files_add_copy(copies, file, G_MAXUINT);
        if (file == history->open && history->buffer)
            segment_file_add_buffer(&g_array_index(copies, SegmentFile, copies->len - 1),
                                    g_bytes_new(history->buffer->data, file->size));
        query->needs_disk |= file->written_size > 0;
    }
}

HistoryQuery *history_query_new(const History *history, int64_t since_ns, bool digests)
{
    HistoryQuery *query = g_new(HistoryQuery, 1);
    *query = (HistoryQuery){g_strdup(history->directory), &history->volume->boot, since_ns};
    for (Tier tier = 0; tier < TIER_COUNT; tier++) {
        query->files[tier] = segment_files_new();
        if (digests || tier != TIER_DIGEST)
            copy_tier(query, history, tier);
    }
    return query;
}

void history_query_free(HistoryQuery *query)
{
    if (!query)
        return;
    for (Tier tier = 0; tier < TIER_COUNT; tier++)
        g_array_unref(query->files[tier]);
    g_free(query->directory);
    g_free(query);
}

bool history_query_needs_disk(const HistoryQuery *query)
{
    return query->needs_disk;
}

/* How many of a tier's newest files reach into the window. */
static guint count_in_window(const HistoryQuery *query, GArray *files)
{
    for (guint i = 0; query->since_ns != INT64_MIN && i < files->len; i++) {
        SegmentFile *file = &g_array_index(files, SegmentFile, i);
        if (file->written_size)
            segment_file_date(query->directory, file, query->boot);
        if (file->is_dated && file->end_ns < query->since_ns)
            return i;
    }
    return files->len;
}

/* Takes the file with the lowest number from those that are left; of equals, the segment. */
static const SegmentFile *take_oldest(const HistoryQuery *query, guint left[TIER_COUNT])
{
    const SegmentFile *oldest = NULL;
    for (Tier tier = 0; tier < TIER_COUNT; tier++) {
        const SegmentFile *file =
            left[tier] ? &g_array_index(query->files[tier], SegmentFile, left[tier] - 1) : NULL;
        if (file && (!oldest || file->number < oldest->number))
            oldest = file;
    }
    if (oldest)
        left[oldest->tier]--;
    return oldest;
}

GPtrArray *history_query_run(HistoryQuery *query)
{
    guint left[TIER_COUNT];
    for (Tier tier = 0; tier < TIER_COUNT; tier++)
        left[tier] = count_in_window(query, query->files[tier]);
    GPtrArray *chunks = trace_chunks_new();
    uint64_t added_number = 0;
    for (const SegmentFile *file; (file = take_oldest(query, left));) {
        if (file->number == added_number || !segment_file_is_whole(query->directory, file))
            continue;
        g_autofree char *path = segment_file_path(query->directory, file);
        trace_chunks_add(chunks, path, file->written_size, file->buffers);
        added_number = file->number;
    }
    return chunks;
}
