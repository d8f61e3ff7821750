/* What capture has seen and lost since the daemon started. docs/protocol.md explains each. */
#pragma once

#include <stdint.h>

typedef struct Counters {
    uint64_t events;
    uint64_t switches;
    uint64_t wakeups;
    uint64_t samples;
    uint64_t hook_ns; /* spent in the BPF programs */
    uint64_t hits[2]; /* by enum stack_side */
    uint64_t misses[2];
    uint64_t lost_ring_full;
    uint64_t lost_malformed;
    uint64_t lost_mappings;
    uint64_t lost_unreported;
    uint64_t skipped_hooks;
    uint64_t late;
} Counters;

/* A sample is copied and unwound, so it costs about as much as this many other events. */
#define SAMPLE_WORK 20

static inline uint64_t counters_work(const Counters *counters)
{
    return counters->events + counters->samples * (SAMPLE_WORK - 1);
}
