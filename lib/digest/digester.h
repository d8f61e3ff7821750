/* Builds one digest after another from a recording's events and intervals, as they come. */
#pragma once

#include "lib/digest/digest.h"
#include "lib/stalls/detector.h"

typedef struct Digester Digester;

Digester *digester_new(uint64_t start_ns);
void digester_free(Digester *digester);

void digester_add_event(Digester *digester, const TraceEvent *event);
void digester_add_interval(Digester *digester, const Interval *interval);
void digester_add_stall(Digester *digester, const Stall *stall);
void digester_add_turn(Digester *digester, const FinishedTurn *turn);

/*
 * A condensed digest of all up to `time_ns`, for the caller to free. The intervals that are open in
 * `timeline` and the stalls that are open in `detector`, either of which may be NULL, count up to
 * there. The rest of each counts when it ends.
 */
Digest *digester_sum_up(Digester *digester, const Timeline *timeline, const StallDetector *detector,
                        uint64_t time_ns);

/* Starts the next digest where the last digester_sum_up() ended. */
void digester_restart(Digester *digester);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Digester, digester_free)
