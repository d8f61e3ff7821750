#include "daemon/targets/targets.h"

#include "lib/base/clock.h"

/* Keeps the daemon's address space ids apart from those that BPF makes. */
#define DAEMON_SPACES (UINT64_C(1) << 63)

/* A child that is forked while its parent is being marked shows up in the next round. */
#define MAX_DESCENDANT_ROUNDS 8

/* A process is reaped before its last switch, but not by this long. */
#define LAST_SWITCH_NS NS_PER_S

#define MAX_REREADING_DOUBLINGS 10

/* A pod's sandbox never gets a name, so the search for one ends. */
#define POD_PATIENCE_NS (30 * NS_PER_S)

Targets *targets_new(Kernel *kernel, Modules *modules, Resolver *resolver,
                     const char *container_logs)
{
    Targets *targets = g_new(Targets, 1);
    *targets = (Targets){
        .kernel = kernel,
        .modules = modules,
        .resolver = resolver,
        .threads = thread_table_new(),
        .scan = task_scan_new(kernel),
        .subscriptions = g_ptr_array_new(),
        .container_logs = g_strdup(container_logs),
        .time_ns = monotonic_ns(),
    };
    targets->long_waits = long_wait_stacks_new(targets->threads, targets->scan);
    return targets;
}

void targets_free(Targets *targets)
{
    if (!targets)
        return;
    long_wait_stacks_free(targets->long_waits);
    resolver_free(targets->resolver);
    task_scan_free(targets->scan);
    thread_table_free(targets->threads);
    g_ptr_array_unref(targets->subscriptions);
    g_free(targets->container_logs);
    g_free(targets);
}

static void widen_mode(struct target_mode *mode, const Subscription *subscription)
{
    static const unsigned shed_flags[SHEDDING_COUNT] = {
        [SHED_PREEMPTION_STACKS] = TARGET_PREEMPTION_STACKS,
        [SHED_SHORT_WAIT_STACKS] = TARGET_PREEMPTION_STACKS | TARGET_EVERY_WAIT_STACK,
        [SHED_TIMELINE] = TARGET_PREEMPTION_STACKS | TARGET_EVERY_WAIT_STACK | TARGET_TIMELINE,
    };
    const SessionOptions *options = subscription->options;
    unsigned flags = subscription->paused ? TARGET_KNOWN | TARGET_CHILDREN
                                          : TARGET_DEFAULTS & ~shed_flags[subscription->shedding];
    mode->flags |= flags & ~(options->no_children ? TARGET_CHILDREN : 0);
    mode->flags |= subscription->source_flags;

    uint64_t least_ns = flags & TARGET_EVERY_WAIT_STACK ? 0 : LONG_WAIT_NS;
    if (flags & TARGET_TIMELINE)
        mode->waker_stacks_after_ns =
            MIN(mode->waker_stacks_after_ns, MAX(options->waker_stacks_after_ns, least_ns));
}

static struct target_mode wanted_mode(const Process *process)
{
    struct target_mode mode = {.waker_stacks_after_ns = UINT64_MAX};
    for (guint i = 0; process && i < process->subscriptions->len; i++)
        widen_mode(&mode, process->subscriptions->pdata[i]);
    return mode;
}

static GArray *mark(Targets *targets, Process *process)
{
    process->mode = wanted_mode(process);
    process->marked_ns = monotonic_ns();
    struct mark_request request = {process->mode, process->born_ns, process->space};
    return targets->kernel->ops->mark(targets->kernel, process->pid, &request, NULL);
}

static void announce(const Targets *targets, const Thread *thread, const Subscription *only,
                     TraceEventType type)
{
    thread_announce(thread, only, (TraceEvent){.time_ns = targets->time_ns, .type = type});
}

void targets_drop_thread(Targets *targets, Thread *thread)
{
    announce(targets, thread, NULL, EVENT_LEFT);
    thread_table_remove(targets->threads, thread);
}

static void drop_process(Targets *targets, Process *process)
{
    while (process->threads.head)
        targets_drop_thread(targets, process->threads.head->data);
    resolver_end_space(targets->resolver, process->space);
    thread_table_remove_process(targets->threads, process);
}

bool targets_apply_mode(Targets *targets, Process *process)
{
    struct target_mode mode = wanted_mode(process);
    if (memcmp(&mode, &process->mode, sizeof mode) != 0) {
        G_GNUC_UNUSED g_autoptr(GArray) threads = mark(targets, process);
    }
    process_choose_primary(process, targets->time_ns);
    if (process->subscriptions->len)
        return true;
    drop_process(targets, process);
    return false;
}

void targets_remove_exited(Targets *targets, Thread *thread)
{
    Process *process = thread->process;
    for (unsigned i = 0; i < thread->session_count; i++)
        exited_threads_add(&thread->sessions[i].subscription->exited, thread->sessions[i].thread,
                           targets->time_ns);
    thread_table_remove(targets->threads, thread);
    if (!process->threads.length)
        drop_process(targets, process);
}

Thread *targets_add_thread(Targets *targets, Process *process,
                           const struct thread_identity *identity)
{
    Thread *owner = thread_table_find(targets->threads, identity->tid);
    if (owner && owner->process == process && owner->born_ns >= identity->born_ns)
        return NULL;
    if (owner)
        targets_drop_thread(targets, owner);
    return thread_table_add(targets->threads, process, identity);
}

Process *targets_add_process(Targets *targets, const struct thread_identity *identity)
{
    Process *owner = thread_table_find_process(targets->threads, (pid_t)identity->pid);
    if (owner)
        drop_process(targets, owner);
    return thread_table_add_process(targets->threads, identity);
}

void targets_set_space(Targets *targets, Process *process, uint64_t id, AddressSpace *space)
{
    if (process->space != id)
        resolver_end_space(targets->resolver, process->space);
    process->space = id;
    resolver_set_space(targets->resolver, id, space ? space : address_space_new(process->pid));
}

/* Reads the process's mappings and threads as they are now. Returns false if it has gone. */
static bool list_process(Targets *targets, Process *process, uint64_t space_id, GError **error)
{
    process->listed_ns = monotonic_ns();
    g_autoptr(AddressSpace) space =
        targets->kernel->ops->read_mappings(targets->kernel, targets->modules, process->pid, error);
    g_autoptr(GArray) threads = mark(targets, process);
    if (!space || !threads || !threads->len)
        return false;

    const struct thread_identity *listed = (const struct thread_identity *)threads->data;
    /* If it has called exec since, those may be either program's mappings. The exec will follow. */
    bool is_same_program = listed->space == space_id;
    targets_set_space(targets, process, space_id, is_same_program ? g_steal_pointer(&space) : NULL);

    g_autoptr(GHashTable) alive = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < threads->len; i++) {
        targets_add_thread(targets, process, &listed[i]);
        g_hash_table_add(alive, GUINT_TO_POINTER(listed[i].tid));
    }
    for (GList *link = process->threads.head, *next; link; link = next) {
        Thread *thread = link->data;
        next = link->next;
        if (!g_hash_table_contains(alive, GUINT_TO_POINTER(thread->tid)))
            targets_drop_thread(targets, thread);
    }
    return true;
}

static bool refuse_exited(pid_t pid, GError **error)
{
    return (error && *error) ? false : fail(error, ERROR_NOT_FOUND, "process %d has exited", pid);
}

bool targets_adopt(Targets *targets, Subscription *subscription, pid_t pid, uint64_t born_ns,
                   GError **error)
{
    if (!procfs_check_access(pid, &subscription->owner, error))
        return false;
    Process *process = thread_table_find_process(targets->threads, pid);
    struct mark_request request = {wanted_mode(process), born_ns,
                                   DAEMON_SPACES | ++targets->last_space};
    widen_mode(&request.mode, subscription);
    uint64_t marked_ns = monotonic_ns();
    g_autoptr(GArray) threads = targets->kernel->ops->mark(targets->kernel, pid, &request, error);
    if (!threads || !threads->len)
        return refuse_exited(pid, error);

    const struct thread_identity *first = (const struct thread_identity *)threads->data;
    bool is_new = !process || process->born_ns != first->process_born_ns;
    if (is_new) {
        process = targets_add_process(targets, first);
        targets_follow_cgroups(targets, process);
    }
    process->mode = request.mode;
    process->marked_ns = marked_ns;

    /* Checked again now that it is marked, since only from here on is a gain of privilege seen. */
    bool is_new_here = !process_has(process, subscription);
    bool is_good = procfs_check_access(pid, &subscription->owner, error);
    if (is_good && is_new_here)
        process_subscribe(process, subscription);
    if (is_good && is_new && !list_process(targets, process, first->space, error)) {
        process_unsubscribe(process, subscription);
        is_good = refuse_exited(pid, error);
    }
    if (is_new)
        process->listed_ns = marked_ns;
    if (!is_good) {
        targets_apply_mode(targets, process);
        return false;
    }
    process_choose_primary(process, targets->time_ns);
    task_scan_request(targets->scan, pid);
    return true;
}

void targets_adopt_descendants(Targets *targets, Subscription *subscription)
{
    bool found = !subscription->options->no_children;
    for (unsigned round = 0; found && round < MAX_DESCENDANT_ROUNDS; round++) {
        g_autoptr(GArray) processes = targets->kernel->ops->list_processes(targets->kernel);
        found = false;
        for (bool grew = true; grew; found |= grew) {
            grew = false;
            for (guint i = 0; i < processes->len; i++) {
                const ProcessStatus *child = &g_array_index(processes, ProcessStatus, i);
                if (process_has(thread_table_find_process(targets->threads, child->parent),
                                subscription) &&
                    !process_has(thread_table_find_process(targets->threads, child->pid),
                                 subscription))
                    grew |= targets_adopt(targets, subscription, child->pid, 0, NULL);
            }
        }
    }
}

void targets_update(Targets *targets, const Subscription *subscription)
{
    g_autoptr(GPtrArray) processes = thread_table_processes(targets->threads);
    for (guint i = 0; i < processes->len; i++) {
        Process *process = processes->pdata[i];
        if (!process_has(process, subscription))
            continue;
        targets_apply_mode(targets, process);
        if (subscription_wants_timeline(subscription))
            task_scan_request(targets->scan, process->pid);
    }
}

void targets_unsubscribe(Targets *targets, Process *process, Subscription *subscription)
{
    for (GList *link = process->threads.head; link; link = link->next)
        announce(targets, link->data, subscription, EVENT_LEFT);
    process_unsubscribe(process, subscription);
}

void targets_remove(Targets *targets, Subscription *subscription)
{
    g_autoptr(GPtrArray) processes = thread_table_processes(targets->threads);
    for (guint i = 0; i < processes->len; i++) {
        if (process_has(processes->pdata[i], subscription)) {
            targets_unsubscribe(targets, processes->pdata[i], subscription);
            targets_apply_mode(targets, processes->pdata[i]);
        }
    }
    exited_threads_clear(&subscription->exited);
}

void targets_pass_end(Targets *targets)
{
    targets->time_ns = MAX(targets->time_ns, targets->next_end_ns);
    targets->next_end_ns = 0;
    for (guint i = 0; i < targets->subscriptions->len; i++) {
        Subscription *subscription = targets->subscriptions->pdata[i];
        if (subscription->end_ns > targets->time_ns)
            targets_expect_end(targets, subscription->end_ns);
        else if (subscription->end_ns)
            subscription->has_ended = true;
    }
    g_autoptr(GPtrArray) processes = thread_table_processes(targets->threads);
    for (guint i = 0; i < processes->len; i++)
        process_choose_primary(processes->pdata[i], targets->time_ns);
}

/* A move to another cgroup, or a gain of privilege, may have been among the losses. */
static void review_process(Targets *targets, Process *process)
{
    targets_follow_cgroups(targets, process);
    task_scan_request(targets->scan, process->pid);
    for (guint i = process->subscriptions->len; i-- > 0;) {
        Subscription *subscription = process->subscriptions->pdata[i];
        if (!procfs_check_access(process->pid, &subscription->owner, NULL))
            targets_unsubscribe(targets, process, subscription);
    }
    targets_apply_mode(targets, process);
}

void targets_relist(Targets *targets)
{
    g_autoptr(GPtrArray) processes = thread_table_processes(targets->threads);
    for (guint i = 0; i < processes->len; i++) {
        Process *process = processes->pdata[i];
        g_autoptr(GArray) threads = mark(targets, process);
        const struct thread_identity *first =
            threads && threads->len ? (void *)threads->data : NULL;
        if (first && list_process(targets, process, first->space, NULL))
            review_process(targets, process);
        else
            drop_process(targets, process);
    }
}

void targets_release_stray(Targets *targets, uint32_t tid)
{
    ProcessStatus status;
    if (!procfs_status((pid_t)tid, &status, NULL) ||
        thread_table_find_process(targets->threads, status.pid))
        return;
    G_GNUC_UNUSED g_autoptr(GArray) threads =
        targets->kernel->ops->mark(targets->kernel, status.pid, &(struct mark_request){0}, NULL);
}

/* Drops the processes that ended unseen, in a moment when they were not marked. */
static void drop_vanished(Targets *targets)
{
    g_autoptr(GPtrArray) processes = thread_table_processes(targets->threads);
    for (guint i = 0; i < processes->len; i++) {
        Process *process = processes->pdata[i];
        if (process->vanished_ns && targets->time_ns > process->vanished_ns + LAST_SWITCH_NS)
            drop_process(targets, process);
        else if (!process->vanished_ns &&
                 !targets->kernel->ops->has_process(targets->kernel, process->pid))
            process->vanished_ns = monotonic_ns();
    }
}

/*
 * Reads the mappings again of processes that have made very many, and ever more rarely of those
 * that run code in none that is known.
 */
static void reread_mappings(Targets *targets)
{
    g_autoptr(GPtrArray) processes = thread_table_processes(targets->threads);
    for (guint i = 0; i < processes->len; i++) {
        Process *process = processes->pdata[i];
        uint64_t pause_ns =
            (NS_PER_S << MIN(process->rereadings, MAX_REREADING_DOUBLINGS)) - NS_PER_S;
        const AddressSpace *space = resolver_space(targets->resolver, process->space);
        bool has_moved = targets->time_ns >= process->listed_ns + pause_ns &&
                         address_space_has_met_unknown_code(space);
        process->rereadings += has_moved;
        if (has_moved || address_space_is_overgrown(space))
            list_process(targets, process, process->space, NULL);
    }
}

CgroupIdentity *targets_read_cgroups(pid_t pid)
{
    g_autofree char *text = procfs_read(pid, "cgroup");
    return text ? cgroup_identity_parse(text) : NULL;
}

static void relabel(const Targets *targets, const Process *process, bool is_news)
{
    for (GList *link = process->threads.head; link; link = link->next) {
        thread_redescribe(link->data);
        if (is_news)
            announce(targets, link->data, NULL, EVENT_RENAME);
    }
}

void targets_follow_cgroups(Targets *targets, Process *process)
{
    g_autoptr(CgroupIdentity) cgroups = targets_read_cgroups(process->pid);
    const CgroupIdentity *old = process->cgroups;
    if (!cgroups || (old && g_str_equal(old->text, cgroups->text)))
        return;
    if (cgroup_identity_lacks_pod(cgroups))
        cgroup_identity_find_pod(cgroups, targets->container_logs);
    bool is_news = old != NULL;
    cgroup_identity_unref(process->cgroups);
    process->cgroups = g_steal_pointer(&cgroups);
    relabel(targets, process, is_news);
}

/* The kubelet names a container only once it has started, so this looks again. */
static void find_pods(Targets *targets)
{
    g_autoptr(GPtrArray) processes = thread_table_processes(targets->threads);
    g_autoptr(GPtrArray) unnamed = g_ptr_array_new();
    for (guint i = 0; i < processes->len; i++) {
        Process *process = processes->pdata[i];
        if (cgroup_identity_lacks_pod(process->cgroups) &&
            targets->time_ns < process->born_ns + POD_PATIENCE_NS)
            g_ptr_array_add(unnamed, process);
    }
    /* Listed first, since a parent and its children share one CgroupIdentity. */
    for (guint i = 0; i < unnamed->len; i++) {
        const Process *process = unnamed->pdata[i];
        if (process->cgroups->pod ||
            cgroup_identity_find_pod(process->cgroups, targets->container_logs))
            relabel(targets, process, true);
    }
}

void targets_tidy(Targets *targets)
{
    find_pods(targets);
    drop_vanished(targets);
    reread_mappings(targets);
}
