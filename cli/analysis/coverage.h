/* Works out what a trace cannot say of some time, so that its silence is not taken for health. */
#pragma once

#include "cli/selection/wall_time.h"
#include "lib/digest/incidents.h"
#include "lib/trace/reader.h"

#include <jansson.h>

/* Follows the intervals of a replay. Its gaps are in Incidents. */
typedef struct Coverage {
    TraceWindow window;   /* the replay may reach beyond it */
    uint64_t shortest_ns; /* a thread's state may be unknown for less than this without mention */
    GArray *unknown;      /* of TraceWindow, in order and apart: some thread's state is unknown */
    uint64_t unlisted;

    /* The waits in the window that pass for idle only because they have no stack. */
    uint64_t stackless_count;
    uint64_t longest_stackless_ns;
} Coverage;

Coverage coverage_make(TraceWindow window, uint64_t shortest_ns);
void coverage_clear(Coverage *coverage);

void coverage_add_doubtful(Coverage *coverage, const Interval *interval);

static inline void coverage_add(Coverage *coverage, const Interval *interval)
{
    if (G_UNLIKELY(interval->state == THREAD_UNKNOWN ||
                   (thread_state_is_wait(interval->state) && !interval->is_stall &&
                    trace_stack_is_missing(interval->stack))))
        coverage_add_doubtful(coverage, interval);
}

/* Says how many waits have no stack, or returns NULL if none has. */
char *coverage_stackless_sentence(const Coverage *coverage);

typedef struct UnrecordedStretch {
    uint64_t start_ns;
    uint64_t end_ns;
    const char *reason; /* as JSON has it */
} UnrecordedStretch;

typedef struct Unrecorded {
    GArray *stretches; /* in order and apart */
    uint64_t unlisted; /* further ones, past the limits of the lists */
    bool is_all;       /* nothing at all was recorded of the window */
} Unrecorded;

/* What is missing from a window. The incidents must have been ended. */
Unrecorded unrecorded_find(const Coverage *coverage, const Incidents *incidents,
                           TraceWindow window);
void unrecorded_clear(Unrecorded *unrecorded);

/*
 * Adds what was asked for beyond the window, to which a source has narrowed it. An end that was
 * left open is INT64_MIN or INT64_MAX.
 */
void unrecorded_add_outside(Unrecorded *unrecorded, TraceWindow window, TimeSpan asked);

static inline bool unrecorded_is_empty(const Unrecorded *unrecorded)
{
    return !unrecorded->stretches->len && !unrecorded->unlisted;
}

/* Appends a sentence for each reason. Each starts with the label. */
void unrecorded_describe(const Unrecorded *unrecorded, const ReaderClock *clock, const char *label,
                         GPtrArray *sentences);

/* An object with the members "unrecorded", "unrecorded_count" and "stackless_waits". */
json_t *unrecorded_json(const Unrecorded *unrecorded, const Coverage *coverage,
                        const ReaderClock *clock);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Unrecorded, unrecorded_clear)
