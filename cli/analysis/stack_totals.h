/* Sums an amount by stack. Stacks that look alike count as one. */
#pragma once

#include "cli/analysis/packed_stack.h"
#include "lib/events/event.h"

typedef struct StackTotal {
    const TraceStack *stack;   /* names only, or NULL */
    const TraceThread *thread; /* the first that added to it */
    bool has_other_threads;
    uint8_t state;
    uint64_t amount;
    uint64_t count;
    uint64_t largest;
    PackedStack *packed; /* a deep stack waits here, and `stack` is NULL, until the sort */
} StackTotal;

/* The state of a total that is not kept apart by state. */
#define TOTAL_BY_STACK THREAD_STATE_COUNT

typedef struct StackTotals StackTotals;

/* Totals are kept apart by state and, if asked, by the name of the thread. */
StackTotals *stack_totals_new(bool by_thread_name);

/* Keeps each thread apart, and keeps the addresses and lines of each stack, not only its names. */
StackTotals *stack_totals_new_exact(void);
void stack_totals_free(StackTotals *totals);

/* Finds or starts the total to which a thread is about to add. */
StackTotal *stack_totals_entry(StackTotals *totals, const TraceThread *thread, ThreadState state,
                               const TraceStack *stack);

/* The StackTotals, largest amount first. They belong to `totals`. */
const GPtrArray *stack_totals_sorted(StackTotals *totals);

/* The same, but only the first `limit` are sure to have their `stack`, which saves memory. */
const GPtrArray *stack_totals_top(StackTotals *totals, unsigned limit);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(StackTotals, stack_totals_free)
