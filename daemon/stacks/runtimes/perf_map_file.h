/* Finds the perf map that a process has written, and refuses any file that is not truly its own. */
#pragma once

#include "lib/base/error.h"

#include <sys/types.h>

/*
 * Returns a descriptor of /tmp/perf-PID.map as the process sees it, or -1. The error's code is
 * ERROR_NOT_FOUND if it has none so far. Sets `path` either way, unless the process has gone.
 */
int perf_map_file_open(pid_t pid, char **path, GError **error);
