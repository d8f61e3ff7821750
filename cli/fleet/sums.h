/* Has ClickHouse add up a scope's time: in all, by function, and by stack. */
#pragma once

#include "cli/analysis/profile.h"
#include "cli/fleet/scope.h"
#include "cli/net/clickhouse.h"

/* Which of the sums by stack count. */
typedef struct SumKind {
    const char *name;
    const char *noun;
    const char *condition;
    ProfileKind profile;
} SumKind;

#define KIND_OPTION(text)                                                                          \
    {                                                                                              \
        "kind", 0, 0, G_OPTION_ARG_STRING, text,                                                   \
            "What to add up: cpu (the default), offcpu, stalled or wall", "KIND"                   \
    }

/* NULL is the default. */
const SumKind *sum_kind_parse(const char *name, GError **error);

/*
 * An object with the window, `hosts`, `recorded_ns`, the time in each state, the run-queue delays
 * and `copied_ns`. A time that 63 bits do not hold is null. It warns if the scope has no data.
 */
json_t *fleet_totals(ClickHouse *clickhouse, const Scope *scope, GError **error);

/* A line about such an object: how many hosts, and when. */
char *fleet_totals_text(const json_t *totals, const Scope *scope);

/*
 * Objects with `name`, `self_ns` and `total_ns`, by `self_ns` from the largest. `all_ns` gets the
 * sum over all functions, also those past the limit.
 */
json_t *fleet_functions(ClickHouse *clickhouse, const Scope *scope, const SumKind *kind,
                        unsigned limit, uint64_t *all_ns, GError **error);

/* Rows with `thread`, `names` (leaf first), `amount_ns` and `occurrences`, largest first. */
json_t *fleet_stacks(ClickHouse *clickhouse, const Scope *scope, const SumKind *kind,
                     GError **error);

/* Stands for a stack whose row has expired or been deleted. */
#define UNSTORED_NAME "[not stored]"
