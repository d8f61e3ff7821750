/* Names the cgroup of a process that is not recorded, and may have exited. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* Where only the old hierarchies are in use, every process has this one. */
#define ROOT_CGROUP_ID 1

/* The path that its `cgroup` label would have, or NULL. The id is of the unified hierarchy. */
char *cgroup_path_find(pid_t pid, uint64_t cgroup_id);
