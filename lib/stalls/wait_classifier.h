/* Tells a thread that waits for work from one that is held up, by its whole stack. */
#pragma once

#include "lib/stalls/wait_table.h"
#include "lib/timeline/timeline.h"

typedef struct WaitClassifier WaitClassifier;

/* The built-in rules alone. */
WaitClassifier *wait_classifier_new(void);
void wait_classifier_free(WaitClassifier *rules);

/*
 * Replaces the operator's patterns, which go before the built-in rules. Each list is NULL or ends
 * in NULL. A pattern is a glob for a function's name.
 */
void wait_classifier_set_patterns(WaitClassifier *rules, char *const *idle, char *const *stall);

/* Whether an interval is a wait that is not idle. Cheap enough to ask of every wait. */
bool interval_is_stall(WaitClassifier *rules, const Interval *interval);

/* What the thread waited for. The operator's patterns have no say in this. */
WaitKind interval_wait_kind(WaitClassifier *rules, const Interval *interval);

/*
 * Whether a stack is inside the poll of a Tokio task, whatever it waits for there. A parked worker,
 * a spawn_blocking job and the body of block_in_place are not.
 */
bool stack_is_in_async_task(WaitClassifier *rules, const TraceStack *stack);

/* Of such a stack: the program's innermost async function, or failing that NULL. */
const TraceFrame *stack_async_function(const TraceStack *stack);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(WaitClassifier, wait_classifier_free)
