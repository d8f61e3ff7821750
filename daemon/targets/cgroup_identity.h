/* Where a process runs, as its cgroups tell: unit, container and pod. */
#pragma once

#include "lib/config/session_options.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"

typedef struct Placement {
    char *cgroups; /* the text of /proc/PID/cgroup */
    char *cgroup;  /* its path in the unified hierarchy, or else the most telling one */
    char *unit;    /* these may be NULL */
    char *container_id;
    char *pod;
    char *pod_namespace;
    char *container;
} Placement;

/* Counted, so that a child shares its parent's. */
Placement *placement_parse(const char *cgroups);
Placement *placement_ref(Placement *placement);
void placement_unref(Placement *placement);

bool placement_lacks_pod(const Placement *placement);

/* Looks for the link that the kubelet makes to the container's log. Returns whether it is there. */
bool placement_find_pod(Placement *placement, const char *container_logs);

/* Its path in the hierarchy that has the CPU controller, and where that is mounted; or NULL. */
char *placement_cpu_cgroup(const Placement *placement, char **mount);

/* Whether it meets the selector's cgroup, unit and container. NULL meets none of them. */
bool placement_matches(const Placement *placement, const Selector *selector);

/* Its labels and the session's, in the form of TraceProcess.labels. The placement may be NULL. */
char *placement_labels(const Placement *placement, const SessionOptions *options);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Placement, placement_unref)
