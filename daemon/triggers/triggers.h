/* Watches one session for its trigger rules, and has a snapshot saved when one fires. */
#pragma once

#include "daemon/triggers/snapshots.h"
#include "lib/stalls/detector.h"

typedef struct Triggers Triggers;

typedef struct TriggerOptions {
    const char *session;
    uid_t owner;
    char *const *rules; /* valid, and ending in NULL */
    uint64_t look_back_ns;
    uint64_t look_forward_ns;
    uint64_t debounce_ns;
} TriggerOptions;

/* It copies the options, and borrows the rest. */
Triggers *triggers_new(const TriggerOptions *options, Snapshots *snapshots);

/* Call once the recording is closed. What has fired is saved with the look-forward that there is.
 */
void triggers_free(Triggers *triggers);

void triggers_on_event(Triggers *triggers, const TraceEvent *event);
void triggers_on_stall(Triggers *triggers, const Stall *stall);

/* The shortest stall that these rules, which may be NULL, need to be told of. */
uint64_t triggers_shortest_ns(char *const *rules);

/* Call after each flush up to `time_ns`. It finds the stalls that are still going on. */
void triggers_advance(Triggers *triggers, const StallDetector *detector, uint64_t time_ns);

typedef struct TriggerCounts {
    uint64_t fired;
    uint64_t debounced;
} TriggerCounts;

TriggerCounts triggers_counts(const Triggers *triggers);
