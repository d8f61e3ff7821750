/*
 * A Kernel without BPF. It keeps tasks of its own, and sends the records that the BPF programs
 * would send for them. No record has a stack.
 */
#pragma once

#include "daemon/kernel/kernel.h"

/* Ids from here up are beyond any real process's, so /proc knows nothing of them. */
#define SIMULATED_PID 5000000

typedef struct SimulatedKernel SimulatedKernel;

SimulatedKernel *simulated_kernel_new(unsigned cpu_count);

/* Freeing this frees the simulation. */
Kernel *simulated_kernel_interface(SimulatedKernel *kernel);

/* A time that is later than any before it, and no later than the monotonic clock. */
uint64_t simulated_now_ns(SimulatedKernel *kernel);

/* Makes a task. It is a new process if `tid` is `pid`. A `creator` of 0 is no target. */
void simulated_clone(SimulatedKernel *kernel, uint32_t creator, uint32_t pid, uint32_t tid,
                     const char *name);

/* A thread that is not its process's leader takes over the leader's id, as in Linux. */
void simulated_exec(SimulatedKernel *kernel, uint32_t tid, const char *name);

/* Each returns its record's time. Task 0 is the idle one. STATE_EXITED ends `prev`. */
uint64_t simulated_switch(SimulatedKernel *kernel, unsigned cpu, uint32_t prev, uint8_t state,
                          uint32_t next);
uint64_t simulated_wakeup(SimulatedKernel *kernel, unsigned cpu, uint32_t waker, uint32_t tid);

/* While the rings are full, records are only counted. */
void simulated_set_full(SimulatedKernel *kernel, bool is_full);

/* While it does, the kernel runs no hook: tasks change unseen, and new ones are no targets. */
void simulated_skip_hooks(SimulatedKernel *kernel, bool skips);

/* Puts any bytes in a CPU's ring. */
void simulated_send(SimulatedKernel *kernel, unsigned cpu, const void *record, size_t size);

bool simulated_is_target(const SimulatedKernel *kernel, uint32_t tid);
bool simulated_is_loaded(const SimulatedKernel *kernel, const char *prefix);
