/* Says what a wait is for, and whether that alone makes it a stall, by its whole stack. */
#pragma once

#include "lib/events/event.h"
#include "lib/stalls/traits.h"

/* The operator's globs for functions, one to a line. They go before the built-in rules. */
typedef struct WaitPatterns {
    const char *idle;
    const char *stall;
} WaitPatterns;

typedef struct WaitClass {
    WaitKind kind; /* the operator's patterns have no say in this */
    bool is_stall;
    bool is_declared; /* a pattern has decided `is_stall` */
    Traits traits;
} WaitClass;

typedef struct WaitClassifier WaitClassifier;

/* It starts with no patterns. */
WaitClassifier *wait_classifier_new(void);
void wait_classifier_free(WaitClassifier *classifier);

/* It copies them. NULL is the same as empty. Returns whether they differ from the last. */
bool wait_classifier_set_patterns(WaitClassifier *classifier, WaitPatterns patterns);
WaitPatterns wait_classifier_patterns(const WaitClassifier *classifier);

/* A state that is no wait is of WAIT_UNKNOWN, and no stall. */
WaitClass wait_classify(WaitClassifier *classifier, ThreadState state, const TraceStack *stack);

WaitKind wait_kind_of(ThreadState state, Traits traits);

/*
 * Whether a stack is inside the poll of an async task, whatever it waits for there. A parked worker
 * is not, nor is a job or a task that has declared that it will block.
 */
static inline bool is_in_async_task(Traits traits)
{
    return has_trait(traits, WAIT_IN_ASYNC_TASK) && !has_trait(traits, TRAIT_LEAVES_TASK);
}

/* Whether it is of a job that an async runtime runs on a thread of its own. */
bool is_blocking_job(const TraceStack *stack);

/* Whether it is of such a job or of housekeeping, which may take as long as they like. */
bool stack_is_background(const TraceStack *stack);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(WaitClassifier, wait_classifier_free)
