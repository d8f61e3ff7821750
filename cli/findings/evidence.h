/* Adds up the waits that make one finding, in a fixed amount of memory. */
#pragma once

#include "cli/findings/findings.h"

/* Other threads that had a part in the waits. */
typedef struct Suspect {
    const void *group;         /* what they have in common */
    const TraceThread *thread; /* that of the longest wait */
    const TraceStack *stack;
    uint64_t share_ns; /* at least: a rare suspect may have lost its place for a while */
    uint64_t longest_ns;
    bool has_other_threads;
} Suspect;

#define MAX_SUSPECTS 16

/* Its strings are interned. */
typedef struct EvidenceKey {
    const struct FindingKind *kind;
    const char *process;
    const char *pool;
    const char *function;
} EvidenceKey;

guint evidence_key_hash(const void *data);
gboolean evidence_key_equal(const void *a, const void *b);

typedef struct Evidence {
    EvidenceKey key;
    Finding finding;   /* holds references */
    Stall worst_stall; /* it borrows the finding's objects, and has no others */
    bool has_other_threads;
    bool worst_is_partial; /* the trace or the window lacks its start or its end */
    bool worst_is_digested;

    uint64_t worst_second_ns; /* the most that one thread lost within a second */
    uint64_t second;
    GHashTable *lost_this_second; /* by thread */

    uint64_t timed_ns; /* of waits for a CPU whose holders the recorder has timed */
    Suspect suspects[MAX_SUSPECTS];
} Evidence;

Evidence *evidence_new(const EvidenceKey *key);
void evidence_free(void *data);

/* Takes a wait as the worst if it is. Adds nothing to the sums. */
void evidence_note(Evidence *evidence, const Stall *stall, uint64_t since_ns, bool is_digested);

void evidence_add_wait(Evidence *evidence, const Interval *wait);
void evidence_add_digested(Evidence *evidence, uint64_t lost_ns, uint64_t count,
                           uint64_t digest_length_ns);

/* Takes the suspect of one wait. */
void evidence_blame(Evidence *evidence, const Suspect *suspect);

/* The one with the largest share, or NULL. */
const Suspect *evidence_culprit(const Evidence *evidence);
