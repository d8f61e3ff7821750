#include "daemon/sources/scheduler.h"

#include "daemon/stacks/kernel_stacks.h"
#include "daemon/targets/long_wait_stacks.h"
#include "lib/base/clock.h"

#include <signal.h>

#define SAME(a, b) G_STATIC_ASSERT((int)(a) == (int)(b))
SAME(STATE_RUNNING, THREAD_RUNNING);
SAME(STATE_EXITED, THREAD_EXITED);
SAME(CONTEXT_IRQ, WAKER_IRQ);
SAME(CONTEXT_UNKNOWN, WAKER_UNKNOWN);

/* The other task of an event, which a subscription may or may not record. */
typedef struct Party {
    uint32_t tid;
    const Thread *thread; /* NULL if it is no target */
    const struct bystander *bystander;
} Party;

void translator_clear(Translator *translator)
{
    g_array_unref(translator->to_sweep);
    for (size_t i = 0; i < STRANGER_COUNT; i++)
        trace_unref(g_steal_pointer(&translator->strangers[i]));
}

static const TraceThread *stranger(Translator *translator, uint32_t tid, uint32_t pid,
                                   const char *name)
{
    const TraceThread **cached = &translator->strangers[tid % STRANGER_COUNT];
    if (*cached && (*cached)->tid == tid && (*cached)->process->pid == pid &&
        strncmp((*cached)->name, name, NAME_BYTES) == 0)
        return *cached;

    g_autofree char *terminated = g_strndup(name, NAME_BYTES);
    const TraceProcess *process = trace_process_intern(&(TraceProcess){.pid = pid});
    trace_unref(*cached);
    *cached =
        trace_thread_intern(&(TraceThread){.process = process, .tid = tid, .name = terminated});
    trace_unref(process);
    return *cached;
}

static const TraceThread *party_seen_by(Translator *translator, const Party *party,
                                        const Subscription *subscription)
{
    const Thread *thread = party->thread;
    const TraceThread *seen = thread_seen_by(thread, subscription);
    if (seen)
        return seen;
    if (thread)
        return stranger(translator, thread->tid, thread->process->pid, thread->name);
    if (!party->tid)
        return stranger(translator, 0, 0, "idle");
    return stranger(translator, party->tid, party->bystander->pid, party->bystander->name);
}

static Thread *find_target(Translator *translator, uint32_t tid)
{
    Thread *thread = roster_thread(translator->targets->roster, tid);
    if (!thread) {
        translator->stray_tid = tid;
        translator->unplaced_events++;
    } else {
        thread->process->records++;
    }
    return thread;
}

static TraceEvent event_from(const Translator *translator, const struct record_header *header,
                             TraceEventType type)
{
    return (TraceEvent){.time_ns = translator->targets->time_ns, .type = type, .cpu = header->cpu};
}

void view_deliver(const View *view, TraceEvent *event)
{
    event->thread = view->thread;
    view->subscription->work++;
    view->subscription->deliver(view->subscription->context, event);
}

void view_deliver_sample(const View *view, TraceEvent *event)
{
    view->subscription->work += SAMPLE_WORK - 1;
    view_deliver(view, event);
}

/* Switches in and out alternate. If they do not, the kernel has skipped the hook for one. */
static void check_alternation(const Translator *translator, Thread *thread, const TraceEvent *event)
{
    const Process *process = thread->process;
    bool is_on_cpu = event->type == EVENT_SWITCH_IN;
    if (thread->switched_ns > MAX(translator->unbroken_since_ns, process->marked_ns) &&
        thread->is_on_cpu == is_on_cpu && (process->mode.flags & TARGET_TIMELINE))
        translator->counters->lost_unreported++;
    thread->is_on_cpu = is_on_cpu;
    thread->switched_ns = event->time_ns;
}

static void deliver_switch(Translator *translator, Thread *thread, const Party *other,
                           TraceEvent *event)
{
    translator->counters->events++;
    check_alternation(translator, thread, event);
    for (const View *view = thread->views; view < thread->views + thread->view_count; view++) {
        view->subscription->switches += event->type == EVENT_SWITCH_OUT;
        if (!subscription_wants_timeline(view->subscription) && event->detail != THREAD_EXITED)
            continue;
        event->other = party_seen_by(translator, other, view->subscription);
        view_deliver(view, event);
    }
}

/* A signal that dumps core by default, unlike one by which an operator ends a process. */
static bool is_crash(int signal)
{
    return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE ||
           signal == SIGABRT || signal == SIGTRAP || signal == SIGSYS;
}

static void announce_death(const Translator *translator, const Thread *thread, int signal)
{
    if (thread->process->is_dying || (signal != FATAL_OOM && !is_crash(signal)))
        return;
    thread->process->is_dying = true;
    thread_announce(thread, NULL,
                    (TraceEvent){.time_ns = translator->targets->time_ns,
                                 .type = signal == FATAL_OOM ? EVENT_OOM : EVENT_CRASH,
                                 .value = signal == FATAL_OOM ? 0 : signal});
}

void translate_switch(Translator *translator, const struct switch_record *record)
{
    const struct record_header *header = &record->header;
    Thread *prev = record->prev_is_target ? find_target(translator, header->tid) : NULL;
    Thread *next = record->next_is_target ? find_target(translator, record->next_tid) : NULL;
    if (prev) {
        TraceEvent event = event_from(translator, header, EVENT_SWITCH_OUT);
        event.detail = header->detail;
        event.value = record->weight;
        if (record->fatal_signal)
            announce_death(translator, prev, record->fatal_signal);
        if (record->stacks.user == STACK_SHED && header->detail != THREAD_RUNNABLE)
            sweep_note_wait(translator->to_sweep, prev, event.time_ns);
        event.stack =
            resolver_resolve(translator->targets->resolver, record->stacks, event.time_ns).whole;
        deliver_switch(translator, prev, &(Party){record->next_tid, next, &record->bystander},
                       &event);
        translator->counters->switches++;
    }
    if (next) {
        next->stackless_since_ns = 0;
        TraceEvent event = event_from(translator, header, EVENT_SWITCH_IN);
        deliver_switch(translator, next, &(Party){header->tid, prev, &record->bystander}, &event);
    }
    if (prev && header->detail == THREAD_EXITED)
        targets_bury_thread(translator->targets, prev);
}

void translate_wakeup(Translator *translator, const struct wakeup_record *record)
{
    const Thread *thread = find_target(translator, record->header.tid);
    if (!thread)
        return;
    translator->counters->events++;
    translator->counters->wakeups++;

    const struct waker *waker = &record->waker;
    TraceEvent event = event_from(translator, &record->header, EVENT_WAKEUP);
    event.detail = record->header.detail;
    bool is_target = waker->tid && !waker->bystander.pid;
    Party party = {waker->tid,
                   is_target ? roster_thread(translator->targets->roster, waker->tid) : NULL,
                   &waker->bystander};
    ResolvedStack stack =
        resolver_resolve(translator->targets->resolver, waker->stacks, event.time_ns);
    const TraceStack *kernel = stack.kernel_part;
    bool has_waker =
        event.detail == WAKER_TASK ||
        (waker->tid && kernel && frames_deliver_own_packet(kernel->frames, kernel->depth));

    for (const View *view = thread->views; view < thread->views + thread->view_count; view++) {
        if (!subscription_wants_timeline(view->subscription))
            continue;
        if (has_waker)
            event.other = party_seen_by(translator, &party, view->subscription);
        /* Of a waker that it does not record, root's session gets the kernel stack, a user's none.
         */
        const TraceStack *outside = view->subscription->owner.uid ? NULL : kernel;
        event.stack = event.other && event.other->born_ns ? stack.whole : outside;
        view_deliver(view, &event);
    }
}

/* A subscription that wants fewer samples than the clocks give takes evenly spaced ones. */
static bool takes_sample(View *view, uint64_t sampled_freq)
{
    view->sample_credit =
        view->sample_credit % sampled_freq + subscription_clock_freq(view->subscription);
    return view->sample_credit >= sampled_freq;
}

void translate_sample(Translator *translator, const struct stack_record *record)
{
    const Thread *thread = find_target(translator, record->header.tid);
    if (!thread || !translator->sampled_freq)
        return;
    translator->counters->events++;
    translator->counters->samples++;

    TraceEvent event = event_from(translator, &record->header, EVENT_SAMPLE);
    event.stack =
        resolver_resolve(translator->targets->resolver, record->stacks, event.time_ns).whole;
    for (View *view = thread->views; view < thread->views + thread->view_count; view++) {
        view->subscription->switches += record->unreported_switches;
        if (!takes_sample(view, translator->sampled_freq))
            continue;
        event.value = NS_PER_S / view->subscription->options->freq;
        view_deliver_sample(view, &event);
    }
}

const Thread *translate_weighted(Translator *translator, const struct weighted_record *record,
                                 TraceEventType type, TraceEvent *event)
{
    const Thread *thread = find_target(translator, record->header.tid);
    if (!thread)
        return NULL;
    translator->counters->events++;
    translator->counters->samples++;
    *event = event_from(translator, &record->header, type);
    event->value = record->amount;
    event->stack =
        resolver_resolve(translator->targets->resolver, record->stacks, event->time_ns).whole;
    return thread;
}

void translate_found(Translator *translator, const struct stack_record *record)
{
    const Thread *thread = find_target(translator, record->header.tid);
    if (!thread)
        return;
    TraceEvent event = event_from(translator, &record->header, EVENT_FOUND);
    event.detail = record->header.detail;
    event.stack =
        resolver_resolve(translator->targets->resolver, record->stacks, event.time_ns).whole;
    for (const View *view = thread->views; view < thread->views + thread->view_count; view++)
        if (subscription_wants_timeline(view->subscription))
            view_deliver(view, &event);
}
