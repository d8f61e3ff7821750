/*
 * Follows the time that a hypervisor took from the host's CPUs. The kernel sees no switch for it,
 * so in a trace it passes for running or for waiting.
 */
#pragma once

#include "lib/events/event.h"
#include "lib/trace/reader.h"

typedef struct Steal {
    GArray *readings;
    uint64_t last_value; /* of the counter, which a reboot resets */
    uint32_t cpu_count;
} Steal;

Steal steal_make(void);
void steal_clear(Steal *steal);

/* Takes an EVENT_COUNTER of any kind. */
void steal_add(Steal *steal, const TraceEvent *counter);

/* Between the two readings that enclose some time, as far as there are any. */
typedef struct Stolen {
    uint64_t stolen_ns; /* summed over the CPUs; 0 if it is too little to mention */
    TraceWindow between;
} Stolen;

/* It counts if it is a large share of all the CPUs' time. */
Stolen steal_during(const Steal *steal, TraceWindow window);

/* It also counts if it is enough beyond the usual to explain half of the stall. */
Stolen steal_around_stall(const Steal *steal, uint64_t start_ns, uint64_t length_ns);

/* NULL if there is nothing to mention. */
char *stolen_sentence(const Steal *steal, Stolen stolen, const ReaderClock *clock);
