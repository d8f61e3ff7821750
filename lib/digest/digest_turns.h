/* What a digest keeps of one thread's turns: a histogram of their lengths for each of its roles. */
#pragma once

#include "lib/base/histogram.h"
#include "lib/events/model.h"

/* Each power of two is split into eight buckets. The last also takes all that is longer. */
#define DIGEST_TURN_STEP_BITS 3
#define DIGEST_TURN_BUCKETS 320

typedef struct DigestTurns {
    struct DigestTurns *next; /* of the same thread */
    const TraceTopic *role;   /* a reference */
    uint64_t total_ns;
    uint64_t longest_ns;
    uint64_t buckets[DIGEST_TURN_BUCKETS];
} DigestTurns;

/* NULL if the list lacks the role. */
static inline DigestTurns *digest_turns_find(DigestTurns *list, const TraceTopic *role)
{
    while (list && list->role != role)
        list = list->next;
    return list;
}

DigestTurns *digest_turns_prepend(DigestTurns **list, const TraceTopic *role);
void digest_turns_free(DigestTurns *list);

static inline void digest_turns_count(DigestTurns *turns, uint64_t length_ns)
{
    unsigned bucket = histogram_bucket(length_ns, DIGEST_TURN_STEP_BITS);
    turns->buckets[MIN(bucket, DIGEST_TURN_BUCKETS - 1)]++;
    turns->total_ns += length_ns;
    turns->longest_ns = MAX(turns->longest_ns, length_ns);
}

void digest_turns_add(DigestTurns *sum, const DigestTurns *turns);
