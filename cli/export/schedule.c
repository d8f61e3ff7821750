#include "cli/export/schedule.h"

#include "cli/analysis/annotations.h"

/* What a reader of the export believes of a thread, from the events written so far. */
typedef struct Shown {
    const TraceThread *thread;
    uint64_t unknown_until_ns;
    ThreadState state;
    uint16_t cpu; /* of its last event: readers keep the order of equal times only within a CPU */
    bool is_displaced; /* the timeline has it running, on a CPU that another thread took */
} Shown;

typedef struct Schedule {
    const ScheduleSink *sink;
    ThreadFilter *filter;
    const GArray *corrections;
    guint corrections_done;
    uint64_t now_ns;
    GHashTable *by_tid;
    GPtrArray *by_cpu;
    Switch held; /* a switch with a `prev`, kept back until its `next` may be known */
} Schedule;

static void release_held(Schedule *schedule)
{
    if (schedule->held.prev)
        schedule->sink->switched(schedule->sink->context, &schedule->held);
    schedule->held.prev = NULL;
}

static void **occupant(Schedule *schedule, uint16_t cpu)
{
    if (cpu >= schedule->by_cpu->len)
        g_ptr_array_set_size(schedule->by_cpu, cpu + 1);
    return &schedule->by_cpu->pdata[cpu];
}

static void leave_cpu(Schedule *schedule, Shown *shown, ThreadState state, bool is_synthetic)
{
    release_held(schedule);
    schedule->held =
        (Switch){schedule->now_ns, shown->thread, NULL, state, shown->cpu, is_synthetic};
    *occupant(schedule, shown->cpu) = NULL;
    shown->state = state;
}

static void take_cpu(Schedule *schedule, Shown *shown, uint16_t cpu, bool is_synthetic)
{
    /* If the thread or the CPU is busy already, a switch is missing from the trace. */
    if (shown->state == THREAD_RUNNING)
        leave_cpu(schedule, shown, THREAD_UNKNOWN, true);
    Shown *rival = *occupant(schedule, cpu);
    if (rival) {
        leave_cpu(schedule, rival, THREAD_UNKNOWN, true);
        rival->is_displaced = true;
    }

    Switch *held = &schedule->held;
    if (!held->prev || held->prev == shown->thread || held->time_ns != schedule->now_ns ||
        held->cpu != cpu || held->is_synthetic != is_synthetic) {
        release_held(schedule);
        *held = (Switch){schedule->now_ns, .prev_state = THREAD_RUNNABLE, .cpu = cpu,
                         .is_synthetic = is_synthetic};
    }
    held->next = shown->thread;
    schedule->sink->switched(schedule->sink->context, held);
    held->prev = NULL;
    *occupant(schedule, cpu) = shown;
    shown->state = THREAD_RUNNING;
    shown->cpu = cpu;
}

/*
 * Readers learn a state only from a switch-out. So a thread that is off the CPU is switched in for
 * no time first.
 */
static void switch_out(Schedule *schedule, Shown *shown, ThreadState state, uint16_t cpu,
                       bool is_synthetic)
{
    Shown *lender = *occupant(schedule, cpu);
    if (lender == shown) {
        leave_cpu(schedule, shown, state, is_synthetic);
        return;
    }
    if (lender)
        leave_cpu(schedule, lender, THREAD_RUNNABLE, true);
    take_cpu(schedule, shown, cpu, true);
    leave_cpu(schedule, shown, state, is_synthetic);
    if (lender)
        take_cpu(schedule, lender, cpu, true);
}

static void correct(Schedule *schedule, Shown *shown, ThreadState state, uint16_t cpu)
{
    if (state == THREAD_RUNNING && *occupant(schedule, cpu) != shown)
        take_cpu(schedule, shown, cpu, true);
    else if (state != shown->state && !(state == THREAD_UNKNOWN && shown->state == THREAD_EXITED))
        switch_out(schedule, shown, state, shown->cpu, true);
}

static Shown *find(const Schedule *schedule, const TraceThread *thread)
{
    return g_hash_table_lookup(schedule->by_tid, GUINT_TO_POINTER(thread->tid));
}

static Shown *introduce(Schedule *schedule, const TraceThread *thread, uint16_t cpu)
{
    Shown *shown = find(schedule, thread);
    if (shown && shown->thread == thread)
        return shown;
    if (!shown) {
        shown = g_new0(Shown, 1);
        shown->cpu = cpu;
        g_hash_table_insert(schedule->by_tid, GUINT_TO_POINTER(thread->tid), shown);
    }
    bool reuses_tid = shown->thread && !trace_thread_identity_equal(shown->thread, thread);
    if (reuses_tid) {
        correct(schedule, shown, THREAD_UNKNOWN, 0);
        shown->state = THREAD_UNKNOWN;
        shown->unknown_until_ns = 0;
        shown->is_displaced = false;
    }
    release_held(schedule);
    trace_unref(shown->thread);
    shown->thread = trace_ref(thread);
    schedule->sink->thread(schedule->sink->context, schedule->now_ns, shown->cpu, thread,
                           reuses_tid);
    return shown;
}

static void correct_before(Schedule *schedule, uint64_t time_ns)
{
    for (; schedule->corrections_done < schedule->corrections->len; schedule->corrections_done++) {
        const Correction *next =
            &g_array_index(schedule->corrections, Correction, schedule->corrections_done);
        if (next->time_ns >= time_ns)
            break;
        schedule->now_ns = next->time_ns;
        Shown *shown = introduce(schedule, next->thread, next->cpu);
        shown->unknown_until_ns = next->unknown_until_ns;
        shown->is_displaced = false;
        correct(schedule, shown, next->state, next->cpu);
    }
}

static void wake(Schedule *schedule, Shown *shown, const TraceEvent *event)
{
    const Shown *waker = event->other ? find(schedule, event->other) : NULL;
    uint16_t cpu = waker && waker->state == THREAD_RUNNING ? waker->cpu : event->cpu;
    release_held(schedule);
    schedule->sink->woken(schedule->sink->context, event, cpu);
    if (shown->state != THREAD_RUNNING) {
        shown->state = THREAD_RUNNABLE;
        shown->cpu = cpu;
    }
}

static bool add_event(void *context, const TraceEvent *event)
{
    Schedule *schedule = context;
    const ScheduleSink *sink = schedule->sink;
    if ((!trace_event_is_scheduling(event) && !event_is_annotation(event)) ||
        (event->thread && !thread_filter_matches(schedule->filter, event->thread)))
        return true;
    correct_before(schedule, event->time_ns);
    schedule->now_ns = event->time_ns;
    if (event_is_annotation(event)) {
        release_held(schedule);
        sink->annotated(sink->context, event);
        return !sink->has_failed(sink->context);
    }

    Shown *shown = introduce(schedule, event->thread, event->cpu);
    if (event->type == EVENT_SWITCH_IN) {
        take_cpu(schedule, shown, event->cpu, false);
    } else if (event->type == EVENT_SWITCH_OUT) {
        ThreadState state = event->detail == THREAD_RUNNING ? THREAD_UNKNOWN : event->detail;
        switch_out(schedule, shown, state, event->cpu, false);
    } else if (event->type == EVENT_WAKEUP) {
        wake(schedule, shown, event);
    } else {
        release_held(schedule);
        sink->sampled(sink->context, event);
    }
    if (event->type == EVENT_SWITCH_IN || event->type == EVENT_SWITCH_OUT)
        shown->is_displaced = false;
    if (event->time_ns < shown->unknown_until_ns || shown->is_displaced)
        correct(schedule, shown, THREAD_UNKNOWN, 0);
    return !sink->has_failed(sink->context);
}

static void free_shown(void *shown)
{
    trace_unref(((Shown *)shown)->thread);
    g_free(shown);
}

void schedule_replay(Selection *selection, Corrections *corrections, const ScheduleSink *sink)
{
    Schedule schedule = {
        .sink = sink,
        .filter = &selection->filter,
        .corrections = corrections_finish(corrections),
        .by_tid = g_hash_table_new_full(NULL, NULL, NULL, free_shown),
        .by_cpu = g_ptr_array_new(),
    };
    trace_replay(selection->reader, selection->window, &(TraceConsumer){&schedule, add_event});
    correct_before(&schedule, UINT64_MAX);
    release_held(&schedule);
    g_hash_table_unref(schedule.by_tid);
    g_ptr_array_unref(schedule.by_cpu);
}

int64_t switch_kernel_state(const Switch *change, KernelStates states)
{
    const int64_t values[THREAD_STATE_COUNT] = {
        [THREAD_SLEEPING] = 0x1,         [THREAD_BLOCKED] = 0x2,           [THREAD_STOPPED] = 0x4,
        [THREAD_EXITED] = states.exited, [THREAD_UNKNOWN] = states.parked,
    };
    return values[change->prev_state];
}
