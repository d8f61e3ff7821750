/* What a history has to offer to a reader. */
#pragma once

#include "daemon/store/history.h"
#include "daemon/store/trace_chunk.h"

/* Where a history ends, on the monotonic clock. */
int64_t history_end_ns(const History *history);

/* How far back from a history's end its full detail goes, and its digests and detail together. */
typedef struct HistoryReach {
    uint64_t detail_ns;
    uint64_t digest_ns;
    uint64_t memory_bytes; /* of the segments that are held in memory */
} HistoryReach;

HistoryReach history_reach(const History *history);

/* A copy of the files that may reach into [since_ns, the end], for another thread to read. */
typedef struct HistoryQuery HistoryQuery;

/* With `digests`, a segment that has gone is replaced by its digest. */
HistoryQuery *history_query_new(const History *history, int64_t since_ns, bool digests);
void history_query_free(HistoryQuery *query);

/* Whether history_query_run() will look at any file, and so may block. */
bool history_query_needs_disk(const HistoryQuery *query);

/* Returns a TraceChunk for each segment or digest, in order. */
GPtrArray *history_query_run(HistoryQuery *query);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(HistoryQuery, history_query_free)
