/* What the kernel has counted for a process, and for the cgroup that limits its CPU time. */
#pragma once

#include "daemon/targets/cgroup_identity.h"
#include "lib/events/counter.h"

#include <sys/types.h>

/* By CounterKind. Each function below sets what it can read, and the rest of its own to unknown. */
typedef struct UsageValues {
    uint64_t of[COUNTER_KIND_COUNT];
} UsageValues;

#define USAGE_UNKNOWN UINT64_MAX

UsageValues usage_unknown(void);

/* All that changes only when the process runs. The kernel walks its threads for these. */
void usage_read_activity(pid_t pid, UsageValues *values);

/* It takes a thread that lives, since a main thread that has exited has no memory. */
void usage_read_memory(pid_t tid, UsageValues *values);

typedef struct Quota {
    char *cgroup; /* NULL if nothing limits the process */
    char *statistics_path;
} Quota;

/* The innermost of its cgroups that has a CPU quota. */
Quota quota_find(const CgroupIdentity *cgroups);
void quota_clear(Quota *quota);

void usage_read_throttling(const Quota *quota, UsageValues *values);

/* From the text of /proc/stat: how long the hypervisor has kept the CPUs waiting, all together. */
uint64_t usage_parse_steal_ns(const char *stat);
