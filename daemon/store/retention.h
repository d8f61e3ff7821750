/* Decides whose data gives way when there is no room for more. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What one session holds of one kind of data. */
typedef struct Claim {
    uint64_t amount;
    int64_t last_used_ns;
    bool has_ended;
    void *owner;
} Claim;

/*
 * The claim that gives up its oldest file: the largest. Ended sessions whose amounts have the same
 * power of two count as one, so that a flood of small ones is taken for the large thing that it is;
 * of those, the one that ended first gives way. NULL if there are no claims.
 */
const Claim *retention_choose(const Claim *claims, size_t count);

/* Whether digests have more than their share of a full budget, and so give way before segments. */
bool retention_takes_digests(uint64_t digest_bytes, uint64_t max_bytes);

/* Retention takes whole segments, so the open ones have to be a small part of what they are in. */
uint64_t retention_segment_bytes(uint64_t max_bytes, unsigned open_segments);
