/* Switches, wakeups, and the states in which a scan finds threads. */

#include "daemon/sources/source.h"
#include "daemon/stacks/kernel_stacks.h"

#include "lib/base/clock.h"

#include <signal.h>

#define SAME(a, b) G_STATIC_ASSERT((int)(a) == (int)(b))
SAME(STATE_RUNNING, THREAD_RUNNING);
SAME(STATE_EXITED, THREAD_EXITED);
SAME(CONTEXT_IRQ, WAKER_IRQ);
SAME(CONTEXT_UNKNOWN, WAKER_UNKNOWN);

#define UNRECORDED_CACHE_SIZE 1024

/* A wakeup that crosses to another CPU is reported there, and its waker may have exited by then. */
#define EXITED_WAKER_NS NS_PER_S

/* A thread that has exited, as one subscription saw it. */
typedef struct ExitedThread {
    uint64_t time_ns;
    const Subscription *subscription; /* NULL once that has ended */
    const TraceThread *thread;
} ExitedThread;

typedef struct Scheduler {
    GQueue exited; /* of ExitedThread, the latest first */
    SourceContext *context;
    const TraceThread *unrecorded[UNRECORDED_CACHE_SIZE]; /* by tid, to save interning them anew */
} Scheduler;

/* The other task of an event, which a subscription may or may not record. */
typedef struct OtherTask {
    uint32_t tid;
    const Thread *thread; /* NULL if it is no target */
    const struct unrecorded_task *unrecorded;
} OtherTask;

static void exited_thread_free(void *data)
{
    trace_unref(((ExitedThread *)data)->thread);
    g_free(data);
}

static void *start(SourceContext *context)
{
    Scheduler *scheduler = g_new0(Scheduler, 1);
    scheduler->context = context;
    return scheduler;
}

static void stop(void *state)
{
    Scheduler *scheduler = state;
    for (size_t i = 0; i < UNRECORDED_CACHE_SIZE; i++)
        trace_unref(scheduler->unrecorded[i]);
    g_queue_clear_full(&scheduler->exited, exited_thread_free);
    g_free(scheduler);
}

static void unsubscribe(void *state, const Subscription *subscription)
{
    for (GList *link = ((Scheduler *)state)->exited.head; link; link = link->next) {
        ExitedThread *exited = link->data;
        if (exited->subscription == subscription)
            exited->subscription = NULL;
    }
}

static void note_exit(Scheduler *scheduler, Thread *thread, uint64_t time_ns)
{
    GQueue *queue = &scheduler->exited;
    while (queue->length &&
           ((ExitedThread *)queue->tail->data)->time_ns + EXITED_WAKER_NS < time_ns)
        exited_thread_free(g_queue_pop_tail(queue));
    for (unsigned i = 0; i < thread->session_count; i++) {
        ExitedThread exited = {time_ns, thread->sessions[i].subscription,
                               trace_ref(thread->sessions[i].thread)};
        g_queue_push_head(queue, g_memdup2(&exited, sizeof exited));
    }
    source_note_exit(scheduler->context, thread);
}

static const TraceThread *unrecorded_thread(Scheduler *scheduler, uint32_t tid, uint32_t pid,
                                            const char *name)
{
    const TraceThread **cached = &scheduler->unrecorded[tid % UNRECORDED_CACHE_SIZE];
    if (*cached && (*cached)->tid == tid && (*cached)->process->pid == pid &&
        strncmp((*cached)->name, name, NAME_BYTES) == 0)
        return *cached;

    trace_unref(*cached);
    *cached = source_unrecorded_thread(tid, pid, name, NULL);
    return *cached;
}

/* NULL if no target with that id has just exited. */
static const TraceThread *exited_seen_by(Scheduler *scheduler, uint32_t tid,
                                         const Subscription *subscription)
{
    const ExitedThread *found = NULL;
    for (const GList *link = scheduler->exited.head; link; link = link->next) {
        const ExitedThread *exited = link->data;
        if (found && exited->time_ns != found->time_ns)
            break;
        if (exited->thread->tid != tid)
            continue;
        if (exited->subscription == subscription)
            return exited->thread;
        found = exited;
    }
    return found
               ? unrecorded_thread(scheduler, tid, found->thread->process->pid, found->thread->name)
               : NULL;
}

static const TraceThread *other_seen_by(Scheduler *scheduler, const OtherTask *other,
                                        const Subscription *subscription)
{
    const Thread *thread = other->thread;
    const TraceThread *seen = thread_seen_by(thread, subscription);
    if (seen)
        return seen;
    if (thread)
        return unrecorded_thread(scheduler, thread->tid, thread->process->pid, thread->name);
    if (!other->tid)
        return unrecorded_thread(scheduler, 0, 0, "idle");
    /* BPF sends no pid for a task that was a target at the time. */
    if (!other->unrecorded->pid && (seen = exited_seen_by(scheduler, other->tid, subscription)))
        return seen;
    return unrecorded_thread(scheduler, other->tid, other->unrecorded->pid,
                             other->unrecorded->name);
}

/* A thread runs, sleeps, is woken and runs again. How many steps are missing before this switch? */
static unsigned count_skipped_steps(const Thread *thread, const TraceEvent *event)
{
    unsigned is_asleep = thread->state != THREAD_RUNNING && thread->state != THREAD_RUNNABLE;
    if (event->type == EVENT_SWITCH_IN)
        return thread->state == THREAD_RUNNING ? 1 : is_asleep;
    return thread->state == THREAD_RUNNING ? 0 : 1 + is_asleep;
}

/* A step that is missing though no record was lost is one whose hook the kernel did not run. */
static void follow_state(const SourceContext *context, Thread *thread, const TraceEvent *event)
{
    const Process *process = thread->process;
    unsigned skipped = count_skipped_steps(thread, event);
    if (skipped && thread->switched_ns > MAX(context->unbroken_since_ns, process->marked_ns) &&
        (process->mode.flags & TARGET_TIMELINE))
        context->counters->lost_unreported += skipped;
    thread->state = event->type == EVENT_SWITCH_IN ? THREAD_RUNNING : event->detail;
    thread->switched_ns = event->time_ns;
}

static void deliver_switch(Scheduler *scheduler, Thread *thread, const OtherTask *other,
                           TraceEvent *event)
{
    scheduler->context->counters->events++;
    follow_state(scheduler->context, thread, event);
    for (const SessionThread *seen = thread->sessions;
         seen < thread->sessions + thread->session_count; seen++) {
        seen->subscription->switches += event->type == EVENT_SWITCH_OUT;
        if (!subscription_wants_timeline(seen->subscription) && event->detail != THREAD_EXITED)
            continue;
        event->other = other_seen_by(scheduler, other, seen->subscription);
        source_deliver(seen, event);
    }
}

/* A signal that dumps core by default, unlike one by which an operator ends a process. */
static bool is_crash(int signal)
{
    return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE ||
           signal == SIGABRT || signal == SIGTRAP || signal == SIGSYS;
}

static void announce_death(const Thread *thread, int signal, uint64_t time_ns)
{
    if (thread->process->is_dying || (signal != FATAL_OOM && !is_crash(signal)))
        return;
    thread->process->is_dying = true;
    thread_announce(thread, NULL,
                    (TraceEvent){.time_ns = time_ns,
                                 .type = signal == FATAL_OOM ? EVENT_OOM : EVENT_CRASH,
                                 .value = signal == FATAL_OOM ? 0 : signal});
}

static void translate_switch(void *state, const void *data)
{
    Scheduler *scheduler = state;
    SourceContext *context = scheduler->context;
    const struct switch_record *record = data;
    const struct record_header *header = &record->header;
    Thread *prev = record->prev_is_target ? source_find_thread(context, header->tid) : NULL;
    Thread *next = record->next_is_target ? source_find_thread(context, record->next_tid) : NULL;
    if (prev) {
        TraceEvent event = source_event(header, EVENT_SWITCH_OUT);
        event.detail = header->detail;
        event.value = record->weight;
        if (record->fatal_signal)
            announce_death(prev, record->fatal_signal, event.time_ns);
        if (record->stacks.user == STACK_SHED && header->detail != THREAD_RUNNABLE)
            source_note_stackless_wait(context, prev, event.time_ns);
        event.stack = source_resolve(context, record->stacks, event.time_ns).whole;
        deliver_switch(scheduler, prev, &(OtherTask){record->next_tid, next, &record->unrecorded},
                       &event);
        context->counters->switches++;
    }
    if (next) {
        next->stackless_since_ns = 0;
        TraceEvent event = source_event(header, EVENT_SWITCH_IN);
        deliver_switch(scheduler, next, &(OtherTask){header->tid, prev, &record->unrecorded},
                       &event);
    }
    if (prev && header->detail == THREAD_EXITED)
        note_exit(scheduler, prev, header->time_ns);
}

static void translate_wakeup(void *state, const void *data)
{
    Scheduler *scheduler = state;
    SourceContext *context = scheduler->context;
    const struct wakeup_record *record = data;
    Thread *thread = source_find_thread(context, record->header.tid);
    if (!thread)
        return;
    if (thread->state != THREAD_RUNNING)
        thread->state = THREAD_RUNNABLE;
    context->counters->events++;
    context->counters->wakeups++;

    const struct waker *waker = &record->waker;
    TraceEvent event = source_event(&record->header, EVENT_WAKEUP);
    event.detail = record->header.detail;
    bool is_target = waker->tid && !waker->unrecorded.pid;
    OtherTask other = {waker->tid,
                       is_target ? thread_table_find(context->threads, waker->tid) : NULL,
                       &waker->unrecorded};
    ResolvedStack stack = source_resolve(context, waker->stacks, event.time_ns);
    const TraceStack *kernel = stack.kernel_part;
    bool has_waker =
        event.detail == WAKER_TASK ||
        (waker->tid && kernel && frames_deliver_own_packet(kernel->frames, kernel->depth));

    for (const SessionThread *seen = thread->sessions;
         seen < thread->sessions + thread->session_count; seen++) {
        if (!subscription_wants_timeline(seen->subscription))
            continue;
        if (has_waker)
            event.other = other_seen_by(scheduler, &other, seen->subscription);
        /* Of an unrecorded waker, root's session gets the kernel stack and a user's none. */
        const TraceStack *outside = seen->subscription->owner.uid ? NULL : kernel;
        event.stack = event.other && event.other->born_ns ? stack.whole : outside;
        source_deliver(seen, &event);
    }
}

static void translate_found(void *state, const void *data)
{
    SourceContext *context = ((Scheduler *)state)->context;
    const struct stack_record *record = data;
    const Thread *thread = source_find_thread(context, record->header.tid);
    if (!thread)
        return;
    TraceEvent event = source_event(&record->header, EVENT_FOUND);
    event.detail = record->header.detail;
    event.stack = source_resolve(context, record->stacks, event.time_ns).whole;
    for (const SessionThread *seen = thread->sessions;
         seen < thread->sessions + thread->session_count; seen++)
        if (subscription_wants_timeline(seen->subscription))
            source_deliver(seen, &event);
}

const Source scheduler_source = {
    .records =
        {
            {RECORD_SWITCH,
             {RECORD_WITH_OPTIONAL(struct switch_record, unrecorded)},
             translate_switch,
             .counts_if_late = true},
            {RECORD_WAKEUP,
             {RECORD_WITH_OPTIONAL(struct wakeup_record, waker.unrecorded)},
             translate_wakeup,
             .counts_if_late = true},
            {RECORD_FOUND, {RECORD_OF(struct stack_record)}, translate_found},
        },
    .start = start,
    .stop = stop,
    .unsubscribe = unsubscribe,
};
