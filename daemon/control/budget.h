/* Decides how much a session sheds, from what it has just cost. docs/overhead.md has the policy. */
#pragma once

#include "lib/events/event.h"

/* What a session did and cost since the last review. */
typedef struct Usage {
    uint64_t elapsed_ns;
    uint64_t cpu_ns;
    uint64_t switches;
    uint64_t probe_ns; /* the part of cpu_ns that is due to uprobes */
} Usage;

typedef struct Budget {
    double cores; /* how much CPU it may use; 0 for no limit */
    double credit_ns;
    Shedding level;
    uint64_t level_age_ns;
    uint64_t calm_ns; /* for how long the level before would have fitted */
    Usage when_left[SHEDDING_COUNT];
    bool has_gone_back; /* the last review lowered the level */
    bool sheds_probes;
    uint64_t probeless_ns;
} Budget;

Budget budget_make(double cores);

/* Returns whether the level has changed. `sheds_probes` may change instead. */
bool budget_review(Budget *budget, Usage usage);
