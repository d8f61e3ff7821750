/* Finds the perf map that a process has written, and refuses any file that is not truly its own. */
#pragma once

#include "lib/base/error.h"

#include <sys/stat.h>

/*
 * Returns a descriptor of /tmp/perf-PID.map as the process sees it, or -1. The error's code is
 * ERROR_NOT_FOUND if it has none so far. Sets `path` either way, unless the process has gone.
 * A map that a server keeps gets a handle, as file_handle.h has them.
 */
int perf_map_file_open(pid_t pid, char **path, GError **error);

/* As pread() and then fstat(), for either kind of descriptor. It fails if a server is too slow. */
ssize_t perf_map_file_read(int fd, void *bytes, size_t size, off_t offset, struct stat *status);
