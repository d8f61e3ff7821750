/*
 * Puts uprobes into a process and takes them out, on a thread of its own. The kernel reads the file
 * and takes the target's locks to do the first, and waits for RCU after each probe in the second.
 */
#pragma once

#include "lib/base/error.h"

#include <stdint.h>
#include <sys/types.h>

typedef struct Uprobe {
    uint64_t offset;
    uint64_t semaphore;
    uint64_t cookie;
    int program_fd;
} Uprobe;

typedef struct Planting Planting;

/*
 * Plants the Uprobes in their order, up to one that fails. They fire in every thread of the process
 * for as long as `thread` lives, through its execs too. This takes the array and `file_fd`.
 */
Planting *planting_start(pid_t thread, int file_fd, GArray *uprobes);

/* Has them taken out. They may go on firing for a while. */
void planting_free(Planting *planting);

/* How many probes are in plantings that have been freed, and are not all out yet. */
unsigned planter_backlog(void);

bool planting_is_done(const Planting *planting);

/* Once it is done: an errno, or 0. */
int planting_result(const Planting *planting);
