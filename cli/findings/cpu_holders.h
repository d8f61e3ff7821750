/* Works out who had the CPU in each wait for one, from the events just before its end. */
#pragma once

#include "lib/timeline/timeline.h"

#define CPU_HOLDER_EVENTS (UINT64_C(1) << EVENT_CPU_HELD | UINT64_C(1) << EVENT_SWITCH_IN)
#define MAX_HOLDERS 16

typedef struct CpuShares {
    bool is_timed; /* by the recorder; else they are guesses from the last two switches */
    unsigned count;
    struct {
        const TraceThread *thread; /* borrowed until the next event; may be NULL */
        uint64_t held_ns;
    } holders[MAX_HOLDERS];
} CpuShares;

typedef struct CpuHolders CpuHolders;

CpuHolders *cpu_holders_new(void);
void cpu_holders_free(CpuHolders *holders);

/* Takes the events of CPU_HOLDER_EVENTS. */
void cpu_holders_add(CpuHolders *holders, const TraceEvent *event);

/* Of a wait for a CPU that has just ended, from its start_ns. */
CpuShares cpu_holders_of(const CpuHolders *holders, const Interval *delay);
