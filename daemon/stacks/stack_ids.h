/* Gives out the ids that BPF reports for recognised stacks, and says what they stand for. */
#pragma once

#include "lib/events/model.h"

/* What an id stands for. An entry holds a reference to each of its stacks. */
typedef struct StackIdEntry {
    const TraceStack *stack;
    uint64_t space;
    /* The resolver's cache: the kernel stack of the last hit, and that joined with `stack`. */
    const TraceStack *last_kernel;
    const TraceStack *last_whole;
} StackIdEntry;

typedef struct StackIds StackIds;

/* `capacity` counts retired ids too. */
StackIds *stack_ids_new(uint32_t capacity);
void stack_ids_free(StackIds *ids);

uint32_t stack_ids_count(const StackIds *ids);
bool stack_ids_are_full(const StackIds *ids);

/* Returns the id. There must be room. */
uint32_t stack_ids_add(StackIds *ids, uint64_t space, const TraceStack *stack);

/* NULL if the id is void or forgotten. The result lasts until `ids` next changes. */
StackIdEntry *stack_ids_find(StackIds *ids, uint32_t id);

/* BPF can no longer find the id, but hits that are on their way stay good until it is voided. */
void stack_ids_retire(StackIds *ids, uint32_t id, uint64_t now_ns);
void stack_ids_void(StackIds *ids, uint32_t id);
void stack_ids_void_retired(StackIds *ids, uint64_t space);

/* Forgets the retired ids that no hit after `reached_ns` can bear. */
void stack_ids_forget(StackIds *ids, uint64_t reached_ns);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(StackIds, stack_ids_free)
