/* Waiting for processes, through descriptors that become readable when one has ended. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#define NO_DEADLINE UINT64_MAX

/*
 * The index of the first of `fds` that is readable, or -1 once the monotonic clock has reached the
 * deadline. Negative descriptors are passed over.
 */
int wait_for_readable(const int *fds, size_t count, uint64_t deadline_ns);

/* Waits for a child to end, and returns its status as a shell would give it. */
int process_reap(pid_t pid);
