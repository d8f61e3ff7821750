/*
 * Puts uprobes into a process and takes them out, on other threads. The kernel reads the file and
 * takes the target's locks to do the first, and waits for RCU to do the second.
 *
 * The kernel knows a probe by inode and offset, so it would put it into the middle of other code if
 * the file were rewritten. A job therefore holds a lease on the file for as long as it has probes.
 * Whoever opens the file for writing waits until the job has been freed and its probes are out.
 */
#pragma once

#include "lib/base/error.h"

#include <signal.h>
#include <stdint.h>
#include <sys/stat.h>

/* The daemon gets this when a writer waits. GLib can watch for it, and by default it is ignored. */
#define LEASE_SIGNAL SIGWINCH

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
 * With `is_multi`, `thread` is the main one, and the programs are for multi-uprobe links.
 */
AttachJob *attach_job_start(pid_t thread, int file_fd, const struct stat *status, GArray *uprobes,
                            bool is_multi);

/* Has the probes taken out. They may go on firing for a while. */
void attach_job_free(AttachJob *job);

/* How many probes are in jobs that have been freed, and are not all out yet. */
unsigned attach_jobs_backlog(void);

bool attach_job_is_done(const AttachJob *job);

/* Once it is done: 0, ETXTBSY if the file is open for writing or no longer has `status`, or another
 * errno. */
int attach_job_result(const AttachJob *job);

/* Whether it is done, and somebody waits to write to its file. */
bool attach_job_has_writer(const AttachJob *job);
