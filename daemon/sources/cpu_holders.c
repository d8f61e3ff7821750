/*
 * Says who held the CPU during a target's long wait for it. BPF reports each CPU's holders while
 * targets are queued there. This keeps the recent ones, and sums those that overlap a wait.
 */

#include "daemon/sources/source.h"
#include "daemon/targets/cgroup_path.h"
#include "lib/base/clock.h"

#define NAMED_HOLDERS 6

/* A holder of less than this part of the wait, or this time, is not worth an event. */
#define LEAST_INVERSE_SHARE 100
#define LEAST_HELD_NS (250 * NS_PER_US)

/* For each CPU. When it is full, the older half goes. */
#define MAX_HISTORY 8192

/* Thousands of waiters would each sum thousands of holders, so summing has an allowance. */
#define NS_PER_SUMMED_HOLDER NS_PER_US
#define SAVED_ALLOWANCE_NS NS_PER_S

#define TIDY_PERIOD_NS NS_PER_S

/* What one thread or process had of one CPU during a wait. */
typedef struct Share {
    struct cpu_holder holder; /* of a process: its busiest thread's */
    uint64_t held_ns;
    uint32_t thread_count;
    uint16_t cpu;
} Share;

/* A wait that has moved on to another CPU's queue. */
typedef struct MovedWait {
    uint64_t since_ns;
    GArray *shares;
} MovedWait;

typedef struct CpuHolders {
    SourceContext *context;
    GArray **histories;  /* by CPU: struct cpu_holder, oldest record first */
    GHashTable *moved;   /* MovedWait by tid */
    GHashTable *cgroups; /* paths by cgroup_key(), until the next tidying */
    uint64_t allowance_spent_until_ns;
    uint64_t tidied_ns;
} CpuHolders;

static void moved_wait_free(void *data)
{
    MovedWait *wait = data;
    g_array_unref(wait->shares);
    g_free(wait);
}

static void *start(SourceContext *context)
{
    CpuHolders *holders = g_new(CpuHolders, 1);
    *holders = (CpuHolders){
        .context = context,
        .histories = g_new(GArray *, context->kernel->cpu_count),
        .moved = g_hash_table_new_full(NULL, NULL, NULL, moved_wait_free),
        .cgroups = g_hash_table_new_full(NULL, NULL, NULL, g_free),
    };
    for (unsigned cpu = 0; cpu < context->kernel->cpu_count; cpu++)
        holders->histories[cpu] = g_array_new(false, false, sizeof(struct cpu_holder));
    return holders;
}

static void stop(void *state)
{
    CpuHolders *holders = state;
    for (unsigned cpu = 0; cpu < holders->context->kernel->cpu_count; cpu++)
        g_array_unref(holders->histories[cpu]);
    g_free(holders->histories);
    g_hash_table_unref(holders->moved);
    g_hash_table_unref(holders->cgroups);
    g_free(holders);
}

static const struct cpu_holder *holder_at(const GArray *history, guint index)
{
    return &g_array_index(history, struct cpu_holder, index);
}

static int compare_ends(const void *a, const void *b)
{
    uint64_t left_ns = ((const struct cpu_holder *)a)->last_ns,
             right_ns = ((const struct cpu_holder *)b)->last_ns;
    return (left_ns > right_ns) - (left_ns < right_ns);
}

/* Keeps the history in the order of the holders' last runs. */
static void remember(GArray *history, const struct holders_record *record)
{
    if (history->len && holder_at(history, history->len - 1)->last_ns <= record->noted_since_ns)
        g_array_set_size(history, 0);
    if (history->len + record->count > MAX_HISTORY)
        g_array_remove_range(history, 0, MAX_HISTORY / 2);
    guint first = history->len;
    g_array_append_vals(history, record->holders, record->count);
    if (record->count > 1)
        qsort((void *)holder_at(history, first), record->count, sizeof(struct cpu_holder),
              compare_ends);
}

/* A holder's runs are taken to be spread evenly over its span. */
static uint64_t held_since(const struct cpu_holder *holder, uint64_t since_ns)
{
    if (holder->first_ns >= since_ns)
        return holder->held_ns;
    return (unsigned __int128)holder->held_ns * (holder->last_ns - since_ns) /
           (holder->last_ns - holder->first_ns);
}

/* The share that `indexes` has under `key`, or a new one of that holder. */
static Share *share_for(GArray *shares, GHashTable *indexes, uint32_t key,
                        const struct cpu_holder *holder)
{
    void *index;
    if (!g_hash_table_lookup_extended(indexes, GUINT_TO_POINTER(key), NULL, &index)) {
        index = GUINT_TO_POINTER(shares->len);
        g_hash_table_insert(indexes, GUINT_TO_POINTER(key), index);
        g_array_append_vals(shares, &(Share){*holder}, 1);
    }
    return &g_array_index(shares, Share, GPOINTER_TO_UINT(index));
}

static int longest_first(const void *a, const void *b)
{
    uint64_t left_ns = ((const Share *)a)->held_ns, right_ns = ((const Share *)b)->held_ns;
    return (left_ns < right_ns) - (left_ns > right_ns);
}

/* Appends a share for each process that has held the record's CPU while its waiter was there. */
static void add_shares(CpuHolders *holders, const struct holders_record *record, GArray *shares)
{
    const GArray *history = holders->histories[record->header.cpu];
    g_autoptr(GArray) threads = g_array_new(false, false, sizeof(Share));
    g_autoptr(GHashTable) indexes = g_hash_table_new(NULL, NULL);
    for (guint i = history->len;
         i-- > 0 && holder_at(history, i)->last_ns > record->queued_since_ns;) {
        const struct cpu_holder *holder = holder_at(history, i);
        Share *thread = share_for(threads, indexes, holder->tid, holder);
        thread->held_ns += held_since(holder, record->queued_since_ns);
        thread->holder.is_shared |= holder->is_shared;
        holders->allowance_spent_until_ns += NS_PER_SUMMED_HOLDER;
    }
    g_array_sort(threads, longest_first);
    g_hash_table_remove_all(indexes);
    for (guint i = 0; i < threads->len; i++) {
        const Share *thread = &g_array_index(threads, Share, i);
        Share *process = share_for(shares, indexes, thread->holder.task.pid, &thread->holder);
        process->held_ns += thread->held_ns;
        process->thread_count = MAX(process->thread_count + 1, thread->holder.is_shared ? 2 : 1);
        process->cpu = record->header.cpu;
    }
}

/* The many short processes of one build or job share a lookup, if they have a cgroup's id. */
static void *cgroup_key(const struct cpu_holder *holder)
{
    bool has_id = holder->cgroup_id > ROOT_CGROUP_ID;
    return GSIZE_TO_POINTER(has_id ? holder->cgroup_id * 2 + 1 : (gsize)holder->task.pid * 2);
}

static const char *cgroup_of(CpuHolders *holders, const struct cpu_holder *holder)
{
    void *key = cgroup_key(holder), *path = NULL;
    if (holder->tid && !g_hash_table_lookup_extended(holders->cgroups, key, NULL, &path)) {
        path = cgroup_path_find((pid_t)holder->task.pid, holder->cgroup_id);
        g_hash_table_insert(holders->cgroups, key, path);
    }
    return path;
}

/* A new reference, or NULL if the subscription may not learn of the holder. */
static const TraceThread *holder_seen_by(CpuHolders *holders, const struct cpu_holder *holder,
                                         const Subscription *subscription)
{
    const Thread *thread = thread_table_find(holders->context->threads, holder->tid);
    const TraceThread *recorded = thread_seen_by(thread, subscription);
    if (!recorded || recorded->born_ns > holder->last_ns)
        recorded = exited_threads_find(&subscription->exited, holder->tid, holder->first_ns,
                                       holder->last_ns);
    if (recorded)
        return trace_ref(recorded);
    const Process *process =
        thread_table_find_process(holders->context->threads, (pid_t)holder->task.pid);
    bool is_own = process_has(process, subscription) && process->born_ns <= holder->last_ns;
    if (subscription->owner.uid && holder->tid && !is_own)
        return NULL;
    return source_unrecorded_thread(holder->tid, holder->task.pid, holder->task.name,
                                    cgroup_of(holders, holder));
}

static void deliver_shares(CpuHolders *holders, const SessionThread *seen,
                           const struct holders_record *record, const GArray *shares)
{
    uint64_t least_ns = MAX(
        (record->header.time_ns - record->waiting_since_ns) / LEAST_INVERSE_SHARE, LEAST_HELD_NS);
    TraceEvent rest = source_event(&record->header, EVENT_CPU_HELD);
    for (guint i = 0, named = 0; i < shares->len; i++) {
        const Share *share = &g_array_index(shares, Share, i);
        TraceEvent event = source_event(&record->header, EVENT_CPU_HELD);
        if (named < NAMED_HOLDERS && (share->held_ns >= least_ns || i == 0))
            event.other = holder_seen_by(holders, &share->holder, seen->subscription);
        if (!event.other) {
            rest.duration_ns += share->held_ns;
            continue;
        }
        named++;
        event.cpu = share->cpu;
        event.duration_ns = share->held_ns;
        event.value = share->thread_count > 1 ? share->thread_count : 0;
        source_deliver(seen, &event);
        trace_unref(event.other);
    }
    if (rest.duration_ns >= least_ns)
        source_deliver(seen, &rest);
}

static bool has_allowance(CpuHolders *holders, uint64_t time_ns)
{
    holders->allowance_spent_until_ns =
        MAX(holders->allowance_spent_until_ns, time_ns - MIN(SAVED_ALLOWANCE_NS, time_ns));
    return holders->allowance_spent_until_ns <= time_ns;
}

static void translate(void *state, const void *data)
{
    CpuHolders *holders = state;
    SourceContext *context = holders->context;
    const struct holders_record *record = data;
    if (record->header.cpu >= context->kernel->cpu_count || record->count > HOLDERS_PER_RECORD)
        return;
    remember(holders->histories[record->header.cpu], record);
    const Thread *thread = thread_table_find(context->threads, record->header.tid);
    if (!thread || !has_allowance(holders, record->header.time_ns))
        return;

    void *tid = GUINT_TO_POINTER(thread->tid);
    const MovedWait *moved = g_hash_table_lookup(holders->moved, tid);
    g_autoptr(GArray) shares = moved && moved->since_ns == record->waiting_since_ns
                                   ? g_array_ref(moved->shares)
                                   : g_array_new(false, false, sizeof(Share));
    g_hash_table_remove(holders->moved, tid);
    add_shares(holders, record, shares);
    if (record->header.detail == WAIT_MOVES) {
        MovedWait wait = {record->waiting_since_ns, g_steal_pointer(&shares)};
        g_hash_table_insert(holders->moved, tid, g_memdup2(&wait, sizeof wait));
        return;
    }
    g_array_sort(shares, longest_first);
    context->counters->events++;
    for (unsigned i = 0; i < thread->session_count; i++)
        if (subscription_wants_timeline(thread->sessions[i].subscription))
            deliver_shares(holders, &thread->sessions[i], record, shares);
}

static gboolean has_left(void *tid, G_GNUC_UNUSED void *wait, void *threads)
{
    return !thread_table_find(threads, GPOINTER_TO_UINT(tid));
}

static uint64_t tick(void *state)
{
    CpuHolders *holders = state;
    uint64_t now_ns = monotonic_ns();
    if (now_ns - holders->tidied_ns >= TIDY_PERIOD_NS) {
        holders->tidied_ns = now_ns;
        g_hash_table_remove_all(holders->cgroups);
        g_hash_table_foreach_remove(holders->moved, has_left, (void *)holders->context->threads);
    }
    return UINT64_MAX;
}

const Source cpu_holder_source = {
    .records = {{RECORD_CPU_HOLDERS,
                 {RECORD_WITH_OPTIONAL(struct holders_record, holders)},
                 translate}},
    .start = start,
    .stop = stop,
    .tick = tick,
};
