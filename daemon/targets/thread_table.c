#include "daemon/targets/thread_table.h"

#include <string.h>

#define RECENT_THREADS 4096

struct ThreadTable {
    GHashTable *processes; /* by pid */
    GHashTable *threads;   /* by tid */

    /* The newest thread for the low bits of a tid. Each event looks up two, and this is faster. */
    Thread *recent[RECENT_THREADS];
};

static void process_free(gpointer pointer)
{
    Process *process = pointer;
    cgroup_identity_unref(process->cgroups);
    g_ptr_array_unref(process->subscriptions);
    g_free(process);
}

static void thread_free(gpointer pointer)
{
    Thread *thread = pointer;
    for (unsigned i = 0; i < thread->session_count; i++)
        trace_unref(thread->sessions[i].thread);
    g_free(thread->sessions);
    g_free(thread);
}

ThreadTable *thread_table_new(void)
{
    ThreadTable *table = g_new0(ThreadTable, 1);
    table->processes = g_hash_table_new_full(NULL, NULL, NULL, process_free);
    table->threads = g_hash_table_new_full(NULL, NULL, NULL, thread_free);
    return table;
}

void thread_table_free(ThreadTable *table)
{
    if (!table)
        return;
    g_hash_table_unref(table->threads);
    g_hash_table_unref(table->processes);
    g_free(table);
}

Process *thread_table_find_process(const ThreadTable *table, pid_t pid)
{
    return g_hash_table_lookup(table->processes, GINT_TO_POINTER(pid));
}

Thread *thread_table_find(const ThreadTable *table, uint32_t tid)
{
    Thread *thread = table->recent[tid % RECENT_THREADS];
    return thread && thread->tid == tid
               ? thread
               : g_hash_table_lookup(table->threads, GUINT_TO_POINTER(tid));
}

GPtrArray *thread_table_processes(const ThreadTable *table)
{
    GPtrArray *processes = g_ptr_array_sized_new(g_hash_table_size(table->processes));
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, table->processes);
    for (gpointer process; g_hash_table_iter_next(&iterator, NULL, &process);)
        g_ptr_array_add(processes, process);
    return processes;
}

static const TraceThread *describe(const Thread *thread, const Subscription *subscription)
{
    const Process *process = thread->process;
    g_autofree char *labels = cgroup_identity_labels(process->cgroups, subscription->options);
    const TraceProcess *described =
        trace_process_intern(&(TraceProcess){.pid = process->pid,
                                             .born_ns = process->born_ns,
                                             .name = process->name,
                                             .labels = labels,
                                             .is_copy = subscription != process->primary});
    const TraceThread *result = trace_thread_intern(&(TraceThread){.process = described,
                                                                   .tid = thread->tid,
                                                                   .born_ns = thread->born_ns,
                                                                   .name = thread->name});
    trace_unref(described);
    return result;
}

static void add_session_thread(Thread *thread, Subscription *subscription)
{
    thread->sessions = g_renew(SessionThread, thread->sessions, thread->session_count + 1);
    thread->sessions[thread->session_count++] = (SessionThread){
        .subscription = subscription,
        .thread = describe(thread, subscription),
        .sample_credit = g_random_int(),
    };
    subscription->thread_count++;
}

Process *thread_table_add_process(ThreadTable *table, const struct thread_identity *identity)
{
    Process *process = g_new(Process, 1);
    *process = (Process){
        .pid = (pid_t)identity->pid,
        .born_ns = identity->process_born_ns,
        .space = identity->space,
        .mode = identity->mode,
        .subscriptions = g_ptr_array_new(),
    };
    process_rename(process, identity->name);
    g_hash_table_insert(table->processes, GINT_TO_POINTER(process->pid), process);
    return process;
}

Thread *thread_table_add(ThreadTable *table, Process *process,
                         const struct thread_identity *identity)
{
    Thread *thread = g_new(Thread, 1);
    *thread = (Thread){
        .tid = identity->tid,
        .born_ns = identity->born_ns,
        .process = process,
        .link.data = thread,
    };
    thread_rename(thread, identity->name);
    for (guint i = 0; i < process->subscriptions->len; i++)
        add_session_thread(thread, process->subscriptions->pdata[i]);
    g_queue_push_tail_link(&process->threads, &thread->link);
    g_hash_table_insert(table->threads, GUINT_TO_POINTER(thread->tid), thread);
    table->recent[thread->tid % RECENT_THREADS] = thread;
    return thread;
}

void thread_table_remove(ThreadTable *table, Thread *thread)
{
    for (unsigned i = 0; i < thread->session_count; i++)
        thread->sessions[i].subscription->thread_count--;
    g_queue_unlink(&thread->process->threads, &thread->link);
    if (table->recent[thread->tid % RECENT_THREADS] == thread)
        table->recent[thread->tid % RECENT_THREADS] = NULL;
    g_hash_table_remove(table->threads, GUINT_TO_POINTER(thread->tid));
}

void thread_table_remove_process(ThreadTable *table, Process *process)
{
    for (guint i = 0; i < process->subscriptions->len; i++)
        ((Subscription *)process->subscriptions->pdata[i])->process_count--;
    g_hash_table_remove(table->processes, GINT_TO_POINTER(process->pid));
}

bool process_has(const Process *process, const Subscription *subscription)
{
    return process && g_ptr_array_find(process->subscriptions, subscription, NULL);
}

void process_subscribe(Process *process, Subscription *subscription)
{
    if (!process->subscriptions->len)
        process->primary = subscription;
    g_ptr_array_add(process->subscriptions, subscription);
    subscription->process_count++;
    subscription->process_changes++;
    for (GList *link = process->threads.head; link; link = link->next)
        add_session_thread(link->data, subscription);
}

void process_unsubscribe(Process *process, Subscription *subscription)
{
    guint index;
    if (!g_ptr_array_find(process->subscriptions, subscription, &index))
        return;
    g_ptr_array_remove_index(process->subscriptions, index);
    if (process->primary == subscription)
        process->primary = NULL;
    subscription->process_count--;
    for (GList *link = process->threads.head; link; link = link->next) {
        Thread *thread = link->data;
        trace_unref(thread->sessions[index].thread);
        memmove(&thread->sessions[index], &thread->sessions[index + 1],
                (--thread->session_count - index) * sizeof(SessionThread));
        subscription->thread_count--;
    }
}

/* A session in memory writes no digests and a paused one knows no states: both are poor primaries.
 */
static unsigned fitness(const Subscription *subscription)
{
    if (subscription->has_ended || subscription->options->in_memory_bytes)
        return 0;
    return subscription->paused ? 1 : 2;
}

void process_choose_primary(Process *process, uint64_t time_ns)
{
    const Subscription *former = process->primary, *best = NULL;
    for (guint i = 0; i < process->subscriptions->len; i++) {
        const Subscription *subscription = process->subscriptions->pdata[i];
        if (!best || fitness(subscription) > fitness(best))
            best = subscription;
    }
    if (best == former)
        return;
    process->primary = best;
    TraceEvent rename = {.time_ns = time_ns, .type = EVENT_RENAME};
    for (GList *link = process->threads.head; link; link = link->next) {
        thread_redescribe(link->data);
        thread_announce(link->data, best, rename);
        if (former && !former->has_ended)
            thread_announce(link->data, former, rename);
    }
}

void process_rename(Process *process, const char name[NAME_BYTES])
{
    memcpy(process->name, name, NAME_BYTES);
}

void thread_rename(Thread *thread, const char name[NAME_BYTES])
{
    memcpy(thread->name, name, NAME_BYTES);
    thread_redescribe(thread);
}

void thread_redescribe(Thread *thread)
{
    for (unsigned i = 0; i < thread->session_count; i++) {
        const TraceThread *old = thread->sessions[i].thread;
        thread->sessions[i].thread = describe(thread, thread->sessions[i].subscription);
        trace_unref(old);
    }
}

const TraceThread *thread_seen_by(const Thread *thread, const Subscription *subscription)
{
    for (unsigned i = 0; thread && i < thread->session_count; i++)
        if (thread->sessions[i].subscription == subscription)
            return thread->sessions[i].thread;
    return NULL;
}

void thread_announce(const Thread *thread, const Subscription *only, TraceEvent event)
{
    for (unsigned i = 0; i < thread->session_count; i++) {
        const Subscription *subscription = thread->sessions[i].subscription;
        event.thread = thread->sessions[i].thread;
        if (!only || only == subscription)
            subscription->deliver(subscription->context, &event);
    }
}
