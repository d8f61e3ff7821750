/*
 * A stretch of a session as a trace that stands alone. It is made of the session's own blocks,
 * none of which is decoded, so it starts at a checkpoint and ends with a block.
 */
#pragma once

#include "daemon/store/part.h"
#include "lib/base/error.h"

typedef struct Excerpt Excerpt;

Excerpt *excerpt_new(uint64_t since_ns, uint64_t until_ns);
void excerpt_free(Excerpt *excerpt);

/*
 * Adds what is new in these TraceParts, each of which is a segment, and keeps hold of them. It
 * lets go of the oldest for as long as the others exceed `max_bytes`.
 */
void excerpt_extend(Excerpt *excerpt, const GPtrArray *parts, uint64_t max_bytes);

/* Settles what is to be written: of more than `max_bytes`, the newest part. */
bool excerpt_settle(Excerpt *excerpt, uint64_t max_bytes, GError **error);

uint64_t excerpt_bytes(const Excerpt *excerpt);

/* Whether some of the stretch had to be left out for its size. */
bool excerpt_is_cut(const Excerpt *excerpt);

/* Appends the next blocks to `out`, until that has `enough` bytes or the excerpt is used up. */
bool excerpt_read(Excerpt *excerpt, GByteArray *out, size_t enough, GError **error);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Excerpt, excerpt_free)
