/* Adds up a replay: everything that a report says. */
#pragma once

#include "cli/analysis/coverage.h"
#include "cli/analysis/ended_threads.h"
#include "cli/analysis/memory.h"
#include "cli/analysis/resources.h"
#include "cli/analysis/spans.h"
#include "cli/analysis/stack_problems.h"
#include "cli/analysis/stack_totals.h"
#include "cli/analysis/steal.h"
#include "cli/analysis/turn_totals.h"
#include "lib/base/histogram.h"
#include "lib/events/object_cache.h"
#include "lib/trace/replay.h"

typedef struct ThreadSummary {
    const TraceThread *thread; /* under its last name */
    uint64_t state_ns[THREAD_STATE_COUNT];
    uint64_t switches;
    uint64_t preemptions;
    uint64_t samples;
    uint64_t longest_delay_ns;
    GArray *cpus; /* of uint16_t, ascending: those on which it ran */
    int last_cpu;
    uint64_t summed_threads; /* how many ended threads a stand-in's row holds; 0 in other rows */
    bool has_ended;
    bool has_polls; /* spans_finish() looks for the thread, so its row is never summed */
    RoleSet roles;
} ThreadSummary;

typedef struct StackCounts {
    uint64_t whole;
    uint64_t cut;
    uint64_t missing;
    uint64_t shed;
} StackCounts;

#define MAX_LISTED_INCIDENTS 1000
#define MAX_LISTED_STALLS 100

typedef struct Summary {
    TraceWindow window;
    uint64_t events;
    GPtrArray *threads;     /* of ThreadSummary; by PID and thread id once it is finished */
    uint64_t thread_count;  /* includes the threads that have been summed */
    GArray *cpu_running_ns; /* by CPU; digests add nothing to it */
    Histogram run_queue_delays;

    StackCounts wait_stacks;
    StackCounts sample_stacks;
    uint64_t stack_ends[STACK_END_COUNT];
    StackProblems *stack_problems;
    StackTotals *cpu_totals;      /* in samples */
    StackTotals *wait_totals;     /* in ns */
    const TraceTopic *perf_event; /* the first that was sampled in place of the clock, or NULL */
    StackTotals *perf_totals;     /* in occurrences of that */
    MemoryUse *memory;
    Spans *spans;
    TurnTotals *turns;

    Incidents incidents;
    Coverage coverage;

    Resources resources;
    Steal steal;
    GArray *marks; /* of TraceEvent: the first MAX_LISTED_INCIDENTS */
    uint64_t mark_count;

    StallList digested_stalls;

    GHashTable *threads_by_identity;
    ObjectCache threads_by_object;
    StandIns *stand_ins; /* NULL if every thread must keep its row */
    unsigned ended_rows;
} Summary;

Summary *summary_new(TraceWindow window);
void summary_free(Summary *summary);

/* Bounds the rows, as ended_threads.h describes. Call it before the replay. */
void summary_sum_ended_threads(Summary *summary);

TraceConsumer summary_consumer(Summary *summary);
void summary_finish(Summary *summary);

StackCounts summary_all_stacks(const Summary *summary);

/* A sentence about the events and stacks that were lost, or NULL if there are none. */
char *summary_loss_message(const Summary *summary);

/* Output counts the time for which a thread was stopped as sleep. */
static inline uint64_t thread_summary_sleeping_ns(const ThreadSummary *row)
{
    return row->state_ns[THREAD_SLEEPING] + row->state_ns[THREAD_STOPPED];
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Summary, summary_free)
