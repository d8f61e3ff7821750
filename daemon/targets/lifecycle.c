#include "daemon/targets/lifecycle.h"

#include "daemon/targets/rules.h"

static Process *add_child(Targets *targets, const Process *parent,
                          const struct thread_identity *identity)
{
    Process *child = roster_process(targets->roster, (pid_t)identity->pid);
    if (child == parent || (child && child->born_ns > identity->process_born_ns))
        return NULL;
    if (!child || child->born_ns != identity->process_born_ns) {
        child = targets_add_process(targets, identity);
        child->placement = placement_ref(parent->placement);
        const AddressSpace *space = resolver_space(targets->resolver, parent->space);
        targets_set_space(targets, child, identity->space, address_space_fork(space, child->pid));
    }
    for (guint i = 0; i < parent->subscriptions->len; i++) {
        Subscription *subscription = parent->subscriptions->pdata[i];
        if (!subscription->options->no_children && !process_has(child, subscription))
            process_subscribe(child, subscription);
    }
    /* It inherited its parent's mode, which may have been wider, or may since have changed. */
    return targets_settle(targets, child) ? child : NULL;
}

void follow_birth(Targets *targets, const struct change_record *record)
{
    const struct thread_identity *identity = &record->thread;
    const Thread *creator = roster_thread(targets->roster, record->header.tid);
    if (!creator) {
        targets_release_stray(targets, identity->tid);
        return;
    }
    Process *process = creator->process;
    if (identity->tid == identity->pid)
        process = add_child(targets, process, identity);
    const Thread *thread = process ? targets_add_thread(targets, process, identity) : NULL;

    for (unsigned i = 0; thread && i < thread->view_count; i++) {
        const Subscription *subscription = thread->views[i].subscription;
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

void follow_rename(Targets *targets, const struct change_record *record)
{
    Thread *thread = roster_thread(targets->roster, record->header.tid);
    if (thread && record->header.time_ns >= thread->process->listed_ns)
        rename_thread(targets, thread, record->thread.name);
}

/* Returns the thread that runs the new program. It is a new one unless the leader called exec. */
static Thread *follow_exec_thread(Targets *targets, Process *process,
                                  const struct change_record *record)
{
    struct thread_identity identity = record->thread;
    Thread *thread = roster_thread(targets->roster, record->header.tid);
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

void follow_exec(Targets *targets, const struct change_record *record)
{
    const struct thread_identity *identity = &record->thread;
    Process *process = roster_process(targets->roster, (pid_t)identity->pid);
    bool is_new = !process || process->born_ns < identity->process_born_ns;
    if (is_new)
        process = targets_add_process(targets, identity);
    if (record->header.time_ns < process->listed_ns)
        return;
    if (is_new || process->space != identity->space)
        targets_set_space(targets, process, identity->space, NULL);
    /* One that is new but not provisional was being released, so its marks are anyone's guess. */
    if (is_new && !record->is_provisional)
        process->mode = (struct target_mode){0};
    process_rename(process, identity->name);

    /* Most provisional targets match no rule, so their cgroups are read only if one asks. */
    if (!is_new)
        targets_place(targets, process);
    const Thread *thread = follow_exec_thread(targets, process, record);
    guint old_count = process->subscriptions->len;
    rules_apply_at_exec(targets, process, record->uid);
    if (!targets_settle(targets, process))
        return;
    if (is_new)
        targets_place(targets, process);

    guint first = record->header.tid == identity->tid ? old_count : 0;
    for (guint i = first; thread && i < process->subscriptions->len; i++)
        if (subscription_wants_timeline(process->subscriptions->pdata[i]))
            thread_announce(thread, process->subscriptions->pdata[i],
                            (TraceEvent){.time_ns = targets->time_ns,
                                         .type = EVENT_FOUND,
                                         .detail = THREAD_RUNNING,
                                         .cpu = record->header.cpu});
}

void follow_mapping(Targets *targets, const Staged *staged)
{
    const Process *process = roster_process(targets->roster, (pid_t)staged->header.tid);
    if (!process || staged->header.time_ns < process->listed_ns)
        return;
    StagedMapping *mapping = staged->large.record;
    if (!mapping->module)
        mapping->module = modules_open(targets->modules, process->pid, &mapping->info);
    resolver_map(targets->resolver, process->space, &mapping->info, mapping->module);
}

void follow_notice(Targets *targets, pid_t pid)
{
    Process *process = roster_process(targets->roster, pid);
    if (process)
        targets_place(targets, process);
    rules_apply_to(targets, pid);
}

void follow_privilege(Targets *targets, pid_t pid)
{
    Process *process = roster_process(targets->roster, pid);
    if (!process)
        return;
    for (guint i = process->subscriptions->len; i-- > 0;) {
        Subscription *subscription = process->subscriptions->pdata[i];
        if (subscription->owner.uid != 0)
            targets_unsubscribe(targets, process, subscription);
    }
    targets_settle(targets, process);
}
