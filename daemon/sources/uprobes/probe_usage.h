/* What one session's uprobes have done so far. */
#pragma once

#include <stdint.h>

typedef struct ProbeUsage {
    unsigned count; /* of the probes that are in place */
    uint64_t hits;
    uint64_t work; /* the part of Subscription.work that the hits made */
    uint64_t unpaired_calls;
} ProbeUsage;
