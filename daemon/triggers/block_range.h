/*
 * A stretch of a session as a trace that stands alone. It is made of the session's own blocks,
 * none of which is decoded, so it starts at a checkpoint and ends with a block. Its functions
 * block.
 */
#pragma once

#include "daemon/store/trace_chunk.h"
#include "lib/trace/writer.h"

typedef struct BlockRange BlockRange;

BlockRange *block_range_new(uint64_t since_ns, uint64_t until_ns);
void block_range_free(BlockRange *range);

/*
 * Adds what is new in these TraceChunks, each of which is a segment, and keeps hold of them. It
 * lets go of the oldest for as long as the others exceed `max_bytes`.
 */
void block_range_extend(BlockRange *range, const GPtrArray *chunks, uint64_t max_bytes);

/* The latest time that the blocks it was given have reached. */
uint64_t block_range_end_ns(const BlockRange *range);

/* Settles what is to be written: of more than `max_bytes`, the newest part. */
bool block_range_settle(BlockRange *range, uint64_t max_bytes, GError **error);

uint64_t block_range_bytes(const BlockRange *range);

/* Whether some of the stretch had to be left out for its size. */
bool block_range_is_cut(const BlockRange *range);

/* Fails with ERROR_CORRUPT if a segment cannot be read. It may be called again. */
bool block_range_write(const BlockRange *range, TraceSink sink, void *context, GError **error);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(BlockRange, block_range_free)
