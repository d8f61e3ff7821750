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

typedef struct AttachJob AttachJob;

/*
 * Attaches the Uprobes in their order, up to one that fails. They fire in every thread of the
 * process for as long as `thread` lives, through its execs too. This takes the array and `file_fd`.
 */
AttachJob *attach_job_start(pid_t thread, int file_fd, GArray *uprobes);

/* Has them taken out. They may go on firing for a while. */
void attach_job_free(AttachJob *job);

/* How many probes are in jobs that have been freed, and are not all out yet. */
unsigned attach_jobs_backlog(void);

bool attach_job_is_done(const AttachJob *job);

/* Once it is done: an errno, or 0. */
int attach_job_result(const AttachJob *job);
