/*
 * Publishes signatures, by which BPF recognises stacks.
 *
 * The signatures with one root share their nodes up to the first word in which they differ, so a
 * hit takes a step for each such word, however many other stacks wait at the same place.
 */
#pragma once

#include "bpf/shared.h"
#include "daemon/stacks/stack_ids.h"
#include "daemon/stacks/unwind.h"

typedef struct Signatures Signatures;

/* The table that BPF reads. */
typedef struct NodeTable {
    /* Returns the cell, which stays its key's until that is removed, or 0 if there is no room. */
    uint32_t (*put)(void *context, const struct signature_node *node);
    void (*remove)(void *context, const struct node_key *keys, size_t count);
    void *context;
    size_t capacity;
} NodeTable;

Signatures *signatures_new(NodeTable table);
void signatures_free(Signatures *signatures);

/* `unwound` is repeatable and came from `copy`. Does nothing if it is known or does not fit. */
void signatures_publish(Signatures *signatures, struct node_key root, const Unwound *unwound,
                        const StackCopy *copy);

/* The ids of the published stacks. One is void once its code has been replaced. */
StackIds *signatures_stack_ids(Signatures *signatures);

/*
 * Withdraws every signature of an address space. Hits that are on their way stay good, unless their
 * stack has code in [start, end).
 */
void signatures_retire(Signatures *signatures, uint64_t space, uint64_t start, uint64_t end);

/*
 * Call about once a second, with the time of the last hit that was looked up. It forgets the ids
 * that no later hit can bear, and empties a full table so that it refills with what is in use.
 */
void signatures_tidy(Signatures *signatures, uint64_t reached_ns);

size_t signatures_count(const Signatures *signatures, enum stack_side side);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Signatures, signatures_free)
