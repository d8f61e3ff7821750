/* What makes a kind of finding. Each is a file here, and a row in the table in findings.c. */
#pragma once

#include "cli/findings/cpu_holders.h"
#include "cli/findings/evidence.h"
#include "lib/base/clock.h"
#include "lib/stalls/wait_classifier.h"

/* What a kind that goes by the sums gets after the replay. */
typedef struct FindingContext {
    TraceReader *reader;
    const Summary *summary;
    const char *socket_path; /* or NULL */
    GStringChunk *strings;
    GPtrArray *findings;
} FindingContext;

/*
 * A wait for a CPU of SHORTEST_DELAY_NS or more, or a stall. A claim to a stall is remembered, so
 * it may depend only on the stack and the state.
 */
typedef struct Wait {
    const Interval *interval;
    WaitKind kind;
    Traits traits;
    const CpuShares *holders; /* of a wait for a CPU */
} Wait;

#define SHORTEST_DELAY_NS NS_PER_MS

/* How a kind divides a process's waits among findings. */
typedef enum Grouping {
    BY_PROCESS,
    BY_POOL,
    BY_FUNCTION,
    BY_ASYNC_FUNCTION,
} Grouping;

typedef enum CulpritSource {
    CULPRIT_NONE,
    CULPRIT_WAKER,
    CULPRIT_CPU_HOLDER,
} CulpritSource;

typedef struct Thresholds {
    uint64_t listed_ns;         /* lost in all */
    uint64_t warning_ns;        /* lost in one wait */
    uint64_t warning_second_ns; /* or by one thread within one second */
    uint64_t critical_ns;       /* lost in one wait */
} Thresholds;

#define USUAL_THRESHOLDS                                                                           \
    {                                                                                              \
        NS_PER_MS, 50 * NS_PER_MS, 200 * NS_PER_MS, NS_PER_S                                       \
    }

typedef struct FindingKind {
    const char *name;

    /* A kind has either this, */
    void (*examine)(const struct FindingKind *kind, const FindingContext *context);

    /* or these. Several kinds may claim one wait. */
    bool (*claims)(const Wait *wait);
    bool (*claims_turn)(const Stall *stall); /* a long one, or a saturated loop */
    Grouping grouping;
    CulpritSource culprit;
    Thresholds thresholds;
    const char *predicate; /* "waited for a lock"; if NULL, it comes from the kind of wait */
    const char *noun;      /* for its occurrences, if they are not waits */
    /* Optional: appends to the message, and may change the severity. */
    void (*elaborate)(Evidence *evidence, GString *message);
} FindingKind;

extern const FindingKind lock_contention_kind;
extern const FindingKind blocking_in_async_kind;
extern const FindingKind run_queue_delay_kind;
extern const FindingKind noisy_neighbour_kind;
extern const FindingKind cpu_throttled_kind;
extern const FindingKind disk_wait_kind;
extern const FindingKind page_fault_wait_kind;
extern const FindingKind full_buffer_kind;
extern const FindingKind uninterruptible_wait_kind;
extern const FindingKind uneven_workers_kind;
extern const FindingKind accept_queue_full_kind;
extern const FindingKind long_poll_kind;
extern const FindingKind wake_to_poll_delay_kind;
extern const FindingKind data_quality_kind;
extern const FindingKind long_turn_kind;
extern const FindingKind saturated_kind;
extern const FindingKind gc_pause_kind;
extern const FindingKind memory_reclaim_kind;
extern const FindingKind other_stall_kind;

/* Lists a copy, which takes over the message and the command, and takes its own references. */
void finding_add(const FindingContext *context, const Finding *finding);

/* "dial9ctl VERB SOURCE", to which the caller appends options. */
GString *finding_command(const FindingContext *context, const char *verb);
void finding_append_time(const FindingContext *context, GString *command, const char *option,
                         uint64_t time_ns);

/* Turns evidence into a finding, unless it is too slight to list. */
void finding_from_evidence(const FindingContext *context, Evidence *evidence);
