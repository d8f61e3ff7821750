/* What a history has to offer to a reader. */
#pragma once

#include "daemon/store/history.h"

/* Where a history ends, on the monotonic clock. */
int64_t history_end_ns(const History *history);

/*
 * As TraceChunk, the segments that reach into [since_ns, the end]. With `digests`, a segment that
 * has gone is replaced by its digest.
 */
GPtrArray *history_chunks(const History *history, int64_t since_ns, bool digests);

/* How far back from a history's end its full detail goes, and its digests and detail together. */
typedef struct HistoryReach {
    uint64_t detail_ns;
    uint64_t digest_ns;
    uint64_t memory_bytes; /* of the segments that are held in memory */
} HistoryReach;

HistoryReach history_reach(const History *history);
