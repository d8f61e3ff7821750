#include "daemon/targets/rules.h"

#include <fnmatch.h>

static bool is_rule(const Subscription *subscription)
{
    return selector_is_set(&subscription->options->selector);
}

void rules_watch(Targets *targets)
{
    unsigned flags = 0;
    for (guint i = 0; i < targets->subscriptions->len; i++) {
        const Subscription *subscription = targets->subscriptions->pdata[i];
        if (is_rule(subscription))
            flags |= WATCH_PROCESSES | (subscription->options->no_children ? WATCH_FORKS : 0);
    }
    kernel_watch(targets->kernel, WATCH_PROCESSES | WATCH_FORKS, flags);
}

static bool matches_a_glob(char **globs, const char *name)
{
    while (*globs && fnmatch(*globs, name, 0) != 0)
        globs++;
    return *globs != NULL;
}

static bool name_matches(char **globs, pid_t pid, const char *name)
{
    if (!globs || matches_a_glob(globs, name))
        return true;
    g_autofree char *executable = procfs_executable_name(pid);
    return executable && matches_a_glob(globs, executable);
}

/* The process's `cgroups` are read when a rule first needs it. */
static bool matches(const Subscription *subscription, pid_t pid, const char *name,
                    CgroupIdentity **cgroups)
{
    const Selector *selector = &subscription->options->selector;
    if (!is_rule(subscription) || !name_matches(selector->names, pid, name))
        return false;
    if (!*cgroups && !cgroup_identity_matches(NULL, selector))
        *cgroups = targets_read_cgroups(pid);
    return cgroup_identity_matches(*cgroups, selector);
}

static bool adopt_if_it_matches(Targets *targets, Subscription *subscription,
                                const ProcessStatus *status, CgroupIdentity **cgroups)
{
    return !process_has(thread_table_find_process(targets->threads, status->pid), subscription) &&
           matches(subscription, status->pid, status->name, cgroups) &&
           targets_adopt(targets, subscription, status->pid, 0, NULL);
}

void rules_apply_to_all(Targets *targets, Subscription *subscription)
{
    if (!is_rule(subscription))
        return;
    g_autoptr(GArray) processes = targets->kernel->ops->list_processes(targets->kernel);
    for (guint i = 0; i < processes->len; i++) {
        g_autoptr(CgroupIdentity) cgroups = NULL;
        adopt_if_it_matches(targets, subscription, &g_array_index(processes, ProcessStatus, i),
                            &cgroups);
    }
}

void rules_apply_to(Targets *targets, pid_t pid)
{
    ProcessStatus status;
    if (!procfs_check_target(pid, &status, NULL))
        return;
    g_autoptr(CgroupIdentity) cgroups = NULL;
    for (guint i = 0; i < targets->subscriptions->len; i++)
        if (adopt_if_it_matches(targets, targets->subscriptions->pdata[i], &status, &cgroups))
            targets_adopt_descendants(targets, targets->subscriptions->pdata[i]);
}

void rules_apply_at_exec(Targets *targets, Process *process, uid_t uid)
{
    g_autoptr(CgroupIdentity) cgroups = cgroup_identity_ref(process->cgroups);
    for (guint i = 0; i < targets->subscriptions->len; i++) {
        Subscription *subscription = targets->subscriptions->pdata[i];
        const User *owner = &subscription->owner;
        if (!process_has(process, subscription) && (owner->uid == 0 || owner->uid == uid) &&
            matches(subscription, process->pid, process->name, &cgroups) &&
            procfs_check_access(process->pid, owner, NULL))
            process_subscribe(process, subscription);
    }
}
