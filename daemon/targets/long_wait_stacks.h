/* Fetches the stack of a wait that was shed as short, once it turns out to be long. */
#pragma once

#include "daemon/targets/task_scan.h"
#include "daemon/targets/thread_table.h"

/* Twice this, plus the daemon's own delay, has to stay under LONG_WAIT_NS. */
#define LONG_WAIT_CHECK_PERIOD_NS (LONG_WAIT_NS * 2 / 5)

typedef struct LongWaitStacks LongWaitStacks;

/* It borrows both. */
LongWaitStacks *long_wait_stacks_new(const ThreadTable *threads, TaskScan *scan);
void long_wait_stacks_free(LongWaitStacks *waits);

/* The thread begins a wait without a stack. */
void long_wait_stacks_note(LongWaitStacks *waits, Thread *thread, uint64_t time_ns);

/* Has those threads scanned that have been in such a wait for a whole period. */
void long_wait_stacks_check(LongWaitStacks *waits, uint64_t time_ns);
