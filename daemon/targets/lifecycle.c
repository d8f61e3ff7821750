#include "daemon/targets/lifecycle.h"

#include "daemon/targets/rules.h"

static Process *add_child(Targets *targets, const Process *parent,
                          const struct thread_identity *identity)
{
    Process *child = thread_table_find_process(targets->threads, (pid_t)identity->pid);
    if (child == parent || (child && child->born_ns > identity->process_born_ns))
        return NULL;
    if (!child || child->born_ns != identity->process_born_ns) {
        child = targets_add_process(targets, identity);
        child->cgroups = cgroup_identity_ref(parent->cgroups);
        const AddressSpace *space = resolver_space(targets->resolver, parent->space);
        targets_set_space(targets, child, identity->space, address_space_fork(space, child->pid));
    }
    for (guint i = 0; i < parent->subscriptions->len; i++) {
        Subscription *subscription = parent->subscriptions->pdata[i];
        if (!subscription->options->no_children && !process_has(child, subscription))
            process_subscribe(child, subscription);
    }
    /* It inherited its parent's mode, which may have been wider, or may since have changed. */
    return targets_apply_mode(targets, child) ? child : NULL;
}

void lifecycle_on_birth(Targets *targets, const struct change_record *record)
{
    const struct thread_identity *identity = &record->thread;
    const Thread *creator = thread_table_find(targets->threads, record->header.tid);
    if (!creator) {
        targets_release_stray(targets, identity->tid);
        return;
    }
    Process *process = creator->process;
    if (identity->tid == identity->pid)
        process = add_child(targets, process, identity);
    const Thread *thread = process ? targets_add_thread(targets, process, identity) : NULL;

    for (unsigned i = 0; thread && i < thread->session_count; i++) {
        const Subscription *subscription = thread->sessions[i].subscription;
        thread_announce(thread, subscription,
                        (TraceEvent){.time_ns = targets->time_ns,
                                     .type = EVENT_BORN,
                                     .other = thread_seen_by(creator, subscription)});
    }
}

static void rename_thread(const Targets *targets, Thread *thread, const char *name)
{
    thread_rename(thread, name);
    thread_announce(thread, NULL, (TraceEvent){.time_ns = targets->time_ns, .type = EVENT_RENAME});
}

void lifecycle_on_rename(Targets *targets, const struct change_record *record)
{
    Thread *thread = thread_table_find(targets->threads, record->header.tid);
    if (thread && record->header.time_ns >= thread->process->listed_ns)
        rename_thread(targets, thread, record->thread.name);
}

/* Returns the thread that runs the new program. It is a new one unless the leader called exec. */
static Thread *follow_exec_thread(Targets *targets, Process *process,
                                  const struct change_record *record)
{
    struct thread_identity identity = record->thread;
    Thread *thread = thread_table_find(targets->threads, record->header.tid);
    if (thread && thread->tid == identity.tid) {
        rename_thread(targets, thread, identity.name);
        return thread;
    }
    if (thread) {
        targets_drop_thread(targets, thread);
        identity.born_ns = record->header.time_ns;
    }
    return targets_add_thread(targets, process, &identity);
}

void lifecycle_on_exec(Targets *targets, const struct change_record *record)
{
    const struct thread_identity *identity = &record->thread;
    Process *process = thread_table_find_process(targets->threads, (pid_t)identity->pid);
    bool is_new = !process || process->born_ns < identity->process_born_ns;
    if (is_new)
        process = targets_add_process(targets, identity);
    if (record->header.time_ns < process->listed_ns)
        return;
    if (is_new || process->space != identity->space)
        targets_set_space(targets, process, identity->space, NULL);
    /* A new process that is not provisional was being unmarked, so its marks are not known. */
    if (is_new && !record->is_provisional)
        process->mode = (struct target_mode){0};
    process_rename(process, identity->name);

    /* Most provisional targets match no rule, so their cgroups are read only if one asks. */
    if (!is_new)
        targets_follow_cgroups(targets, process);
    const Thread *thread = follow_exec_thread(targets, process, record);
    guint old_count = process->subscriptions->len;
    rules_apply_at_exec(targets, process, record->uid);
    if (!targets_apply_mode(targets, process))
        return;
    if (is_new)
        targets_follow_cgroups(targets, process);

    guint first = record->header.tid == identity->tid ? old_count : 0;
    for (guint i = first; thread && i < process->subscriptions->len; i++)
        if (subscription_wants_timeline(process->subscriptions->pdata[i]))
            thread_announce(thread, process->subscriptions->pdata[i],
                            (TraceEvent){.time_ns = targets->time_ns,
                                         .type = EVENT_FOUND,
                                         .detail = THREAD_RUNNING,
                                         .cpu = record->header.cpu});
}

void lifecycle_on_mapping(Targets *targets, MappingRecord *mapping)
{
    const Process *process =
        thread_table_find_process(targets->threads, (pid_t)mapping->header.tid);
    if (!process || mapping->header.time_ns < process->listed_ns)
        return;

    if (!mapping->module)
        mapping->module = modules_open(targets->modules, process->pid, &mapping->info);
    resolver_map(targets->resolver, process->space, &mapping->info, mapping->module);
}

void lifecycle_on_unmapping(Targets *targets, const struct unmapping_record *record)
{
    const Process *process = thread_table_find_process(targets->threads, (pid_t)record->header.tid);
    if (process && record->header.time_ns >= process->listed_ns)
        resolver_unmap(targets->resolver, process->space, record);
}

void lifecycle_on_notice(Targets *targets, pid_t pid)
{
    Process *process = thread_table_find_process(targets->threads, pid);
    if (process)
        targets_follow_cgroups(targets, process);
    rules_apply_to(targets, pid);
}

void lifecycle_on_privilege(Targets *targets, pid_t pid)
{
    Process *process = thread_table_find_process(targets->threads, pid);
    if (!process)
        return;
    for (guint i = process->subscriptions->len; i-- > 0;) {
        Subscription *subscription = process->subscriptions->pdata[i];
        if (subscription->owner.uid != 0)
            targets_unsubscribe(targets, process, subscription);
    }
    targets_apply_mode(targets, process);
}
