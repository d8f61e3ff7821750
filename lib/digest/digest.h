/*
 * The sums of a stretch of a recording, which are kept when its events are not. A digest is
 * bounded: threads, stacks and roles for which it has no room are added up under OTHER_NAME.
 */
#pragma once

#include "lib/digest/digest_turns.h"
#include "lib/digest/incidents.h"
#include "lib/stalls/longest.h"

#define OTHER_NAME "[other]"

/* Each power of two is split into four buckets. The last also takes all that is longer. */
#define DIGEST_DELAY_STEP_BITS 2
#define DIGEST_DELAY_BUCKETS 160

/* Stored in digests, so it only grows. */
typedef enum Tally {
    TALLY_EVENTS,
    TALLY_SWITCHES,
    TALLY_PREEMPTIONS,
    TALLY_SAMPLES,
    TALLY_COUNT,
} Tally;

/* Stacks are counted at 0 if there is none, and otherwise at their TraceStackEnd plus 1. */
#define STACK_SLOT_COUNT (STACK_END_COUNT + 1)

static inline unsigned stack_slot(const TraceStack *stack)
{
    return stack ? stack->end + 1 : 0;
}

/* What one thread did in one state at one stack. For THREAD_RUNNING, these are its CPU samples. */
typedef struct DigestTotal {
    const TraceThread *thread;
    const TraceStack *stack; /* names only, or NULL */
    ThreadState state;
    uint64_t amount_ns; /* of samples, the sum of their periods */
    uint64_t count;     /* of samples, or of the intervals that began in this digest */
    uint64_t carried;   /* intervals that began before it */
    uint64_t longest_ns;
} DigestTotal;

typedef struct DigestThread {
    const TraceThread *thread;
    DigestTotal
        *recent[THREAD_EXITED]; /* by state: saves a search, since threads repeat themselves */
    DigestTurns *turns;
    uint64_t longest_delay_ns;
    uint64_t tallies[TALLY_COUNT];
    uint64_t state_ns[THREAD_EXITED];
    uint64_t wait_stacks[STACK_SLOT_COUNT];
    uint64_t sample_stacks[STACK_SLOT_COUNT];
    uint64_t delays[DIGEST_DELAY_BUCKETS];
} DigestThread;

/* The arrays of a DigestThread, in the order in which they are stored. */
typedef struct DigestArray {
    size_t offset;
    size_t length;
} DigestArray;

#define DIGEST_ARRAY_COUNT 5

extern const DigestArray digest_arrays[DIGEST_ARRAY_COUNT];

static inline uint64_t *digest_array(const DigestThread *row, const DigestArray *array)
{
    return (uint64_t *)((const char *)row + array->offset);
}

/* Adds all but its turns. */
void digest_thread_add(DigestThread *sum, const DigestThread *row);

/* It holds references to all its objects. */
typedef struct Digest {
    uint64_t start_ns;
    uint64_t end_ns;
    uint64_t threadless_events;
    GPtrArray *threads; /* of DigestThread, one for each name of a thread */
    GPtrArray *totals;  /* of DigestTotal */
    Incidents incidents;

    /* Apart, so that threads that wait for ever do not crowd out the stalls that came and went. */
    StallList finished_stalls;
    StallList unfinished_stalls;

    unsigned max_threads;
    unsigned max_totals;
    unsigned histograms_left;    /* for turns under their own roles */
    unsigned extra_stack_weight; /* what deep stacks among the totals weigh beyond ordinary ones */
    GHashTable *threads_by_object;
    GHashTable *totals_by_key;
    const TraceStack *other_stack;
} Digest;

Digest *digest_new(uint64_t start_ns);
void digest_free(Digest *digest);

/* These find or add an entry. A full digest gives one of OTHER_NAME instead. */
DigestThread *digest_thread(Digest *digest, const TraceThread *thread);
DigestTotal *digest_total(Digest *digest, const DigestThread *row, ThreadState state,
                          const TraceStack *names_only);
DigestTurns *digest_turns(Digest *digest, DigestThread *row, const TraceTopic *role);

void digest_add_stall(Digest *digest, const Stall *stall);

/* Leaves only the threads that pass, and the incidents that have none. Add nothing afterwards. */
void digest_filter(Digest *digest, bool (*passes)(void *context, const TraceThread *thread),
                   void *context);

/* A copy that is small enough to keep for weeks. Its sums by state are the same. */
Digest *digest_condense(const Digest *digest);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Digest, digest_free)
