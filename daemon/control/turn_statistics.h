/* A session's running histograms of turns by role, for `dial9ctl metrics`. */
#pragma once

#include "lib/stalls/detector.h"

#include <jansson.h>

/* Their bounds are 32 us, 64 us and so on, up to 16.8 s. */
#define TURN_BUCKETS 20

/* Each is a label's value. The turns of all further roles are counted together. */
#define MAX_LABELLED_ROLES 32

typedef struct TurnCounts {
    uint64_t sum_ns;
    uint64_t buckets[TURN_BUCKETS + 1];
} TurnCounts;

/* It starts as zeros. */
typedef struct TurnStatistics {
    unsigned role_count;
    const TraceTopic *roles[MAX_LABELLED_ROLES]; /* references */
    TurnCounts counts[MAX_LABELLED_ROLES + 1];
} TurnStatistics;

void turn_statistics_clear(TurnStatistics *statistics);

/* Ticks are left out. */
void turn_statistics_add(TurnStatistics *statistics, const FinishedTurn *turn);

/* An object with a member for each role. */
json_t *turn_statistics_json(const TurnStatistics *statistics);
