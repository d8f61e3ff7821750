/*
 * Turns the stack references in ring records into stacks. It unwinds each copy, publishes what BPF
 * can recognise next time, and follows the address spaces. Everything must reach it in time order.
 */
#pragma once

#include "daemon/stacks/address_space.h"
#include "daemon/stacks/kernel_stacks.h"
#include "daemon/stacks/signatures.h"

typedef struct Resolver Resolver;

typedef struct StackCounters {
    uint64_t ends[STACK_END_COUNT]; /* of the stacks that were handed out */
    uint64_t checked[2];            /* by enum stack_side */
    uint64_t disagreements;
} StackCounters;

Resolver *resolver_new(NodeTable table, KernelNamer namer, void *namer_context,
                       StackCounters *counters);
void resolver_free(Resolver *resolver);

/* Takes `space`, in place of any that has this id. */
void resolver_set_space(Resolver *resolver, uint64_t id, AddressSpace *space);
const AddressSpace *resolver_space(const Resolver *resolver, uint64_t id);
void resolver_end_space(Resolver *resolver, uint64_t id);
void resolver_map(Resolver *resolver, uint64_t id, const MappingInfo *mapping, Module *module);
void resolver_unmap(Resolver *resolver, uint64_t id, const struct unmapping_record *record);

/* Returns false if the copy has to wait, and `may_wait` lets it: offer it again. */
bool resolver_add_user_copy(Resolver *resolver, const struct user_copy *copy, bool may_wait);
void resolver_add_kernel_copy(Resolver *resolver, const struct kernel_copy *copy);

/* Whether the last copy waits for a perf map, rather than the worker. Each offer reads further. */
bool resolver_is_reading(const Resolver *resolver);

typedef struct ResolvedStack {
    const TraceStack *kernel_part; /* NULL if there is none */
    const TraceStack *whole;       /* NULL if no stack was taken */
} ResolvedStack;

/* Both stacks are borrowed until the resolver or its signatures are next called. */
ResolvedStack resolver_resolve(Resolver *resolver, struct stack_pair references, uint64_t time_ns);

Signatures *resolver_signatures(Resolver *resolver);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Resolver, resolver_free)
