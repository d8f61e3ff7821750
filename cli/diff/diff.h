/* The two forms of a comparison. */
#pragma once

#include "cli/diff/comparison.h"

typedef struct Diff {
    const Comparison *comparison;
    TraceReader *const *sources; /* by Side */
    unsigned top;
} Diff;

void diff_print(const Diff *diff);
json_t *diff_json(const Diff *diff);
