/*
 * Retells a selection as the kernel's own tracers would, in time order, so that a reader which
 * follows the switches and wakeups arrives at the timeline's intervals. On each CPU a switch's
 * `prev` is the `next` of the one before.
 */
#pragma once

#include "cli/export/corrections.h"
#include "cli/selection/selection.h"

/* A NULL thread stands for idleness and for all that are not selected, whose times are unknown. */
typedef struct Switch {
    uint64_t time_ns;
    const TraceThread *prev;
    const TraceThread *next;
    ThreadState prev_state; /* may be THREAD_UNKNOWN */
    uint16_t cpu;
    bool is_synthetic; /* it only conveys a Correction, and no time passes until the next */
} Switch;

typedef struct ScheduleSink {
    void *context;
    /* Precedes a thread's first event, and its first under a new name. */
    void (*thread)(void *context, uint64_t time_ns, uint16_t cpu, const TraceThread *thread,
                   bool reuses_tid);
    void (*switched)(void *context, const Switch *change);
    /* `cpu` is the waker's, if that is known, and otherwise the event's. */
    void (*woken)(void *context, const TraceEvent *wakeup, uint16_t cpu);
    void (*sampled)(void *context, const TraceEvent *sample);
    bool (*has_failed)(void *context);
    void (*annotated)(void *context, const TraceEvent *annotation);
} ScheduleSink;

/* First replay the same selection into `corrections`. This second replay prints no warnings. */
void schedule_replay(Selection *selection, Corrections *corrections, const ScheduleSink *sink);

/* The kernel's prev_state. It has none for unknown, which takes the state of a parked kthread. */
typedef struct KernelStates {
    int64_t exited;
    int64_t parked;
} KernelStates;

int64_t switch_kernel_state(const Switch *change, KernelStates states);
