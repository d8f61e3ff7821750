/* Adds up turns by role: a server's request times, as its threads' waits show them. */
#pragma once

#include "lib/base/histogram.h"
#include "lib/digest/digest.h"
#include "lib/events/object_cache.h"
#include "lib/stalls/detector.h"

/* The last of them is OTHER_NAME, which takes the turns of all further roles. */
#define MAX_TOTALLED_ROLES 512

/* The roles in which one thread has been counted. It starts as zeros. */
typedef struct RoleSet {
    uint64_t words[MAX_TOTALLED_ROLES / 64];
} RoleSet;

typedef struct TurnTotal {
    char *role;
    unsigned number; /* in a RoleSet */
    uint64_t threads;
    uint64_t total_ns;
    Histogram lengths;
} TurnTotal;

typedef struct TurnTotals TurnTotals;

TurnTotals *turn_totals_new(void);
void turn_totals_free(TurnTotals *totals);

/* `counted` is the set of the turns' thread. Ticks are left out. */
void turn_totals_add(TurnTotals *totals, RoleSet *counted, const FinishedTurn *turn);
void turn_totals_add_digested(TurnTotals *totals, RoleSet *counted, const DigestTurns *turns);

/* Of TurnTotal, the role that took the most time first. */
const GPtrArray *turn_totals_sorted(TurnTotals *totals);

/* NULL if the role had no turns. */
const TurnTotal *turn_totals_find(const TurnTotals *totals, const char *role);
