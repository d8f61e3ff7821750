/* Where a process runs, as its cgroups tell: unit, container and pod. */
#pragma once

#include "lib/config/session_options.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"

typedef struct CgroupIdentity {
    char *text;   /* of /proc/PID/cgroup */
    char *cgroup; /* its path in the unified hierarchy, or else the most telling one */
    char *unit;   /* these may be NULL */
    char *container_id;
    char *pod;
    char *pod_namespace;
    char *container;
} CgroupIdentity;

/* Counted, so that a child shares its parent's. */
CgroupIdentity *cgroup_identity_parse(const char *cgroups);
CgroupIdentity *cgroup_identity_ref(CgroupIdentity *identity);
void cgroup_identity_unref(CgroupIdentity *identity);

bool cgroup_identity_lacks_pod(const CgroupIdentity *identity);

/* Looks for the link that the kubelet makes to the container's log. Returns whether it is there. */
bool cgroup_identity_find_pod(CgroupIdentity *identity, const char *container_logs);

/* Its path in the hierarchy that has the CPU controller, and where that is mounted; or NULL. */
char *cgroup_identity_cpu_cgroup(const CgroupIdentity *identity, char **mount);

/* Whether it meets the selector's cgroup, unit and container. NULL meets none of them. */
bool cgroup_identity_matches(const CgroupIdentity *identity, const Selector *selector);

/* Its labels and the session's, in the form of TraceProcess.labels. The identity may be NULL. */
char *cgroup_identity_labels(const CgroupIdentity *identity, const SessionOptions *options);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(CgroupIdentity, cgroup_identity_unref)
