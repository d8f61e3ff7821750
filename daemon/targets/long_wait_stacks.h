/* Fetches the stack of a wait that was shed as short, once it turns out to be long. */
#pragma once

#include "daemon/targets/targets.h"

/* Twice this, plus the daemon's own delay, has to stay under LONG_WAIT_NS. */
#define SWEEP_PERIOD_NS (LONG_WAIT_NS * 2 / 5)

/* `listed` has the ids of the threads that have begun such a wait since they were last swept. */
void sweep_note_wait(GArray *listed, Thread *thread, uint64_t time_ns);
void sweep(GArray *listed, Targets *targets);
