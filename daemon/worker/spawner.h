/*
 * Starts workers from a thread that shares none of the daemon's descriptors. A child closes those
 * that it inherits, and would hang on any whose FUSE server has stopped, such as a probed file's.
 */
#pragma once

#include <sys/types.h>

/* Returns the worker's PID, or -1 and sets errno. The first call must precede any target's file. */
pid_t spawn_worker(int socket);
