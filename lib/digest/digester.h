/* Builds one digest after another from a recording's events and intervals, as they come. */
#pragma once

#include "lib/digest/digest.h"
#include "lib/stalls/wait_classifier.h"

typedef struct Digester Digester;

/* It borrows the rules. */
Digester *digester_new(WaitClassifier *idle_rules, uint64_t start_ns);
void digester_free(Digester *digester);

void digester_add_event(Digester *digester, const TraceEvent *event);
void digester_add_interval(Digester *digester, const Interval *interval);

/*
 * A condensed digest of all up to `time_ns`, for the caller to free. The intervals that are open in
 * `timeline`, which may be NULL, count up to there; the rest of each counts when it ends.
 */
Digest *digester_sum_up(Digester *digester, const Timeline *timeline, uint64_t time_ns);

/* Starts the next digest where the last digester_sum_up() ended. */
void digester_restart(Digester *digester);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Digester, digester_free)
