/* Works out from a replay what cost the threads time. docs/findings.md has the kinds and rules. */
#pragma once

#include "cli/analysis/summary.h"

#include <jansson.h>

typedef enum Severity {
    SEVERITY_INFO,
    SEVERITY_WARNING,
    SEVERITY_CRITICAL,
} Severity;

/* Its strings are raw bytes, and its times are source time. Any pointer may be NULL but these. */
typedef struct Finding {
    const char *kind;
    char *message; /* one sentence, with the evidence */
    char *command; /* digs further; quoted for a shell */
    Severity severity;

    /* With `kind`, these tell it from the others, in any trace of the same program. */
    const char *process;
    const char *pool;     /* the threads' name less its digits, for kinds that go by thread */
    const char *function; /* of the program, in which the time was lost */

    uint64_t lost_ns; /* within the window, summed over threads */
    uint64_t count;   /* of waits */

    /* The worst occurrence, which is the moment to show. */
    const TraceThread *thread;
    const TraceStack *stack;
    uint64_t time_ns;
    uint64_t longest_ns;

    /* Who released the lock, and where; or who held the CPU. */
    const TraceThread *culprit;
    const TraceStack *culprit_stack;

    bool from_digests; /* in part at least */
} Finding;

typedef struct Findings Findings;

/* It borrows the reader. */
Findings *findings_new(TraceReader *reader, TraceWindow window);
void findings_free(Findings *findings);

/* For the commands, if the source was read through a socket that is not the default. Borrowed. */
void findings_set_socket(Findings *findings, const char *socket_path);

/* Its `next` is the summary's. */
TraceConsumer findings_consumer(Findings *findings);

/* Call once, after the replay. Yields Findings, most time lost first, which belong to `findings`.
 */
const GPtrArray *findings_finish(Findings *findings);

/* The same list, once it is finished. */
const GPtrArray *findings_list(const Findings *findings);

/* The same replay makes a summary, which findings_finish() finishes. */
Summary *findings_summary(const Findings *findings);

TraceReader *findings_reader(const Findings *findings);

/* The array that a report has as "findings". */
json_t *findings_json(const Findings *findings);
json_t *finding_json(const Finding *finding, const ReaderClock *clock);

const char *severity_name(Severity severity);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Findings, findings_free)
