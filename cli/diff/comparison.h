/* Sets two finished replays side by side. All is matched by name, and counted by the second. */
#pragma once

#include "cli/findings/findings.h"

typedef enum Side {
    SIDE_BASE,
    SIDE_SOURCE,
    SIDE_COUNT,
} Side;

/* One thing as both sides have it. What it points to belongs to them. */
typedef struct Change {
    char *key;
    double rates[SIDE_COUNT]; /* in each recorded second: nanoseconds, or a count */
    const char *name;         /* of a state, or of a pool of threads */
    ThreadState state;
    const TraceStack *stack;
    bool is_idle;
    const Finding *findings[SIDE_COUNT]; /* NULL on a side that lacks it */
} Change;

typedef enum Aspect {
    ASPECT_STATES,
    ASPECT_THREADS,
    ASPECT_CPU_STACKS,
    ASPECT_WAIT_STACKS,
    ASPECT_FINDINGS,
    ASPECT_COUNT,
} Aspect;

/* The turns of one role. What it points to belongs to the sides. */
typedef struct RoleChange {
    const char *role;
    const Histogram *lengths[SIDE_COUNT]; /* NULL on a side that lacks it */
} RoleChange;

typedef struct Comparison {
    const Summary *summaries[SIDE_COUNT];
    uint64_t recorded_ns[SIDE_COUNT]; /* the window less its gaps */
    double switch_rates[SIDE_COUNT];
    GPtrArray *changes[ASPECT_COUNT]; /* the largest first, except that states keep their order */
    GArray *roles; /* of RoleChange: the source's, busiest first, and then those that it lacks */
} Comparison;

/* The window less its gaps, which must not be 0 for a comparison. */
uint64_t summary_recorded_ns(const Summary *summary);

Comparison comparison_make(const Findings *base, const Findings *source);
void comparison_clear(Comparison *comparison);

static inline double change_amount(const Change *change)
{
    return change->rates[SIDE_SOURCE] - change->rates[SIDE_BASE];
}

static inline const Finding *change_finding(const Change *change)
{
    return change->findings[change->findings[SIDE_SOURCE] ? SIDE_SOURCE : SIDE_BASE];
}

/* Whether it is at least a tenth of the larger side. */
bool change_is_notable(const Change *change);

/* Of a finding: new, gone, worse, better or same. */
const char *change_verdict(const Change *change);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Comparison, comparison_clear)
