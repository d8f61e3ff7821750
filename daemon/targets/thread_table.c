#include "daemon/targets/thread_table.h"

#include <string.h>

struct Roster {
    GHashTable *processes; /* by pid */
    GHashTable *threads;   /* by tid */
};

static void process_free(gpointer pointer)
{
    Process *process = pointer;
    placement_unref(process->placement);
    g_ptr_array_unref(process->subscriptions);
    g_free(process);
}

static void thread_free(gpointer pointer)
{
    Thread *thread = pointer;
    for (unsigned i = 0; i < thread->view_count; i++)
        trace_unref(thread->views[i].thread);
    g_free(thread->views);
    g_free(thread);
}

Roster *roster_new(void)
{
    Roster *roster = g_new(Roster, 1);
    roster->processes = g_hash_table_new_full(NULL, NULL, NULL, process_free);
    roster->threads = g_hash_table_new_full(NULL, NULL, NULL, thread_free);
    return roster;
}

void roster_free(Roster *roster)
{
    if (!roster)
        return;
    g_hash_table_unref(roster->threads);
    g_hash_table_unref(roster->processes);
    g_free(roster);
}

Process *roster_process(const Roster *roster, pid_t pid)
{
    return g_hash_table_lookup(roster->processes, GINT_TO_POINTER(pid));
}

Thread *roster_thread(const Roster *roster, uint32_t tid)
{
    return g_hash_table_lookup(roster->threads, GUINT_TO_POINTER(tid));
}

GPtrArray *roster_processes(const Roster *roster)
{
    GPtrArray *processes = g_ptr_array_sized_new(g_hash_table_size(roster->processes));
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, roster->processes);
    for (gpointer process; g_hash_table_iter_next(&iterator, NULL, &process);)
        g_ptr_array_add(processes, process);
    return processes;
}

static const TraceThread *describe(const Thread *thread, const Subscription *subscription)
{
    const Process *process = thread->process;
    g_autofree char *labels = placement_labels(process->placement, subscription->options);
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

static void add_view(Thread *thread, Subscription *subscription)
{
    thread->views = g_renew(View, thread->views, thread->view_count + 1);
    thread->views[thread->view_count++] = (View){
        .subscription = subscription,
        .thread = describe(thread, subscription),
        .sample_credit = g_random_int(),
    };
    subscription->thread_count++;
}

Process *roster_add_process(Roster *roster, const struct thread_identity *identity)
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
    g_hash_table_insert(roster->processes, GINT_TO_POINTER(process->pid), process);
    return process;
}

Thread *roster_add_thread(Roster *roster, Process *process, const struct thread_identity *identity)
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
        add_view(thread, process->subscriptions->pdata[i]);
    g_queue_push_tail_link(&process->threads, &thread->link);
    g_hash_table_insert(roster->threads, GUINT_TO_POINTER(thread->tid), thread);
    return thread;
}

void roster_remove_thread(Roster *roster, Thread *thread)
{
    for (unsigned i = 0; i < thread->view_count; i++)
        thread->views[i].subscription->thread_count--;
    g_queue_unlink(&thread->process->threads, &thread->link);
    g_hash_table_remove(roster->threads, GUINT_TO_POINTER(thread->tid));
}

void roster_remove_process(Roster *roster, Process *process)
{
    for (guint i = 0; i < process->subscriptions->len; i++)
        ((Subscription *)process->subscriptions->pdata[i])->process_count--;
    g_hash_table_remove(roster->processes, GINT_TO_POINTER(process->pid));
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
        add_view(link->data, subscription);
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
        trace_unref(thread->views[index].thread);
        memmove(&thread->views[index], &thread->views[index + 1],
                (--thread->view_count - index) * sizeof(View));
        subscription->thread_count--;
    }
}

/* One that writes no digests cannot stand for the others, and a paused one knows no states. */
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
    for (unsigned i = 0; i < thread->view_count; i++) {
        const TraceThread *old = thread->views[i].thread;
        thread->views[i].thread = describe(thread, thread->views[i].subscription);
        trace_unref(old);
    }
}

const TraceThread *thread_seen_by(const Thread *thread, const Subscription *subscription)
{
    for (unsigned i = 0; thread && i < thread->view_count; i++)
        if (thread->views[i].subscription == subscription)
            return thread->views[i].thread;
    return NULL;
}

void thread_announce(const Thread *thread, const Subscription *only, TraceEvent event)
{
    for (unsigned i = 0; i < thread->view_count; i++) {
        const Subscription *subscription = thread->views[i].subscription;
        event.thread = thread->views[i].thread;
        if (!only || only == subscription)
            subscription->deliver(subscription->context, &event);
    }
}
