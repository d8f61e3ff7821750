#include "lib/timeline/timeline.h"

/* While all but samples is shed, no event establishes a state, until further notice. */
#define UNTIL_FURTHER_NOTICE_NS (UINT64_C(1) << 60)

/* A live thread. It holds references to the thread, stack and cpu_held_by of its open interval. */
typedef struct Track {
    Interval open; /* first, so that a pointer to it is one to its track */
    void *note;
    GList link;
    bool restored;
} Track;

struct Timeline {
    IntervalSink sink;
    void *context;
    TimelineObserver observer;
    uint64_t since_ns;
    uint64_t trusted_from_ns;
    OpenGap gap;
    GQueue tracks; /* oldest first, so that the order of output does not depend on addresses */
    GHashTable *by_identity;
    GPtrArray *by_index; /* by the index of the thread under its current name */
};

Interval interval_keep(const Interval *interval)
{
    trace_ref(interval->thread);
    trace_ref(interval->stack);
    trace_ref(interval->waker);
    trace_ref(interval->waker_stack);
    trace_ref(interval->cpu_held_by);
    return *interval;
}

void interval_release(void *interval)
{
    const Interval *kept = interval;
    trace_unref(kept->thread);
    trace_unref(kept->stack);
    trace_unref(kept->waker);
    trace_unref(kept->waker_stack);
    trace_unref(kept->cpu_held_by);
}

void checkpoint_clear(Checkpoint *checkpoint)
{
    g_clear_pointer(&checkpoint->open, g_array_unref);
}

uint64_t checkpoint_loss_left_ns(const Checkpoint *checkpoint)
{
    uint64_t next_ns = checkpoint->time_ns + 1;
    uint64_t left_ns = MAX(checkpoint->trusted_from_ns, next_ns) - next_ns;
    return left_ns > UNTIL_FURTHER_NOTICE_NS / 2 ? 0 : left_ns;
}

Timeline *timeline_new(IntervalSink sink, void *context, uint64_t since_ns)
{
    Timeline *timeline = g_new(Timeline, 1);
    *timeline = (Timeline){
        .sink = sink,
        .context = context,
        .since_ns = since_ns,
        .by_identity = g_hash_table_new(trace_thread_identity_hash, trace_thread_identity_equal),
        .by_index = g_ptr_array_new(),
    };
    return timeline;
}

void timeline_set_sink(Timeline *timeline, IntervalSink sink, void *context)
{
    timeline->sink = sink;
    timeline->context = context;
}

void timeline_set_observer(Timeline *timeline, TimelineObserver observer)
{
    timeline->observer = observer;
}

void **timeline_note(const Timeline *timeline, const TraceThread *thread)
{
    Track *track = g_hash_table_lookup(timeline->by_identity, thread);
    return track ? &track->note : NULL;
}

void timeline_visit(const Timeline *timeline, TimelineVisitor visit, void *context)
{
    for (GList *link = timeline->tracks.head; link; link = link->next) {
        Track *track = link->data;
        visit(context, &track->note, &track->open);
    }
}

/* Hands over the open interval up to `time_ns`. What is left of it starts there. */
static inline void emit(Timeline *timeline, Interval *open, uint64_t time_ns)
{
    const TimelineObserver *observer = &timeline->observer;
    open->end_ns = time_ns;
    if (observer->context && (open->entered_ns < time_ns || open->finished))
        observer->interval_ends(observer->context, &((Track *)open)->note, open);
    open->start_ns = MAX(open->start_ns, timeline->since_ns);
    if (timeline->sink && open->start_ns < time_ns)
        timeline->sink(timeline->context, open);
    open->start_ns = time_ns;
}

static inline void set_stack(Interval *open, const TraceStack *stack)
{
    if (open->stack == stack)
        return;
    trace_unref(open->stack);
    open->stack = trace_ref(stack);
}

static inline void set_cpu_holder(Interval *open, const TraceThread *holder)
{
    if (open->cpu_held_by == holder)
        return;
    trace_unref(open->cpu_held_by);
    open->cpu_held_by = trace_ref(holder);
}

/* Ends the open interval and begins the next. */
static inline void enter(Timeline *timeline, Interval *open, ThreadState state, uint64_t time_ns,
                         uint16_t cpu, const TraceStack *stack)
{
    emit(timeline, open, time_ns);
    set_stack(open, stack);
    set_cpu_holder(open, NULL);
    open->entered_ns = time_ns;
    open->waker = NULL;
    open->waker_stack = NULL;
    open->cpu = cpu;
    open->state = state;
    open->waker_context = WAKER_UNKNOWN;
    open->weight = open->wait_kind = 0;
    open->is_stall = false;
    open->entry_seen = open->finished = open->preempted = open->cpu_idled = open->was_shed = false;
}

static inline bool is_idle_task(const TraceThread *thread)
{
    return thread && !thread->tid;
}

/* An event has contradicted the open interval, so there is no telling when its state ended. */
static void disown(Interval *open)
{
    set_stack(open, NULL);
    set_cpu_holder(open, NULL);
    open->state = THREAD_UNKNOWN;
    open->wait_kind = 0;
    open->is_stall = open->entry_seen = open->preempted = open->cpu_idled = false;
}

static void file_under(Timeline *timeline, Track *track, const TraceThread *thread)
{
    track->open.thread = trace_ref(thread);
    if (thread->object.index >= timeline->by_index->len)
        g_ptr_array_set_size(timeline->by_index, (int)thread->object.index + 1);
    timeline->by_index->pdata[thread->object.index] = track;
    g_hash_table_insert(timeline->by_identity, (void *)thread, track);
}

static void unfile(Timeline *timeline, Track *track)
{
    timeline->by_index->pdata[track->open.thread->object.index] = NULL;
    g_hash_table_remove(timeline->by_identity, track->open.thread);
    trace_unref(track->open.thread);
}

static Track *add_track(Timeline *timeline, const TraceThread *thread, uint64_t time_ns)
{
    Track *track = g_new(Track, 1);
    *track = (Track){
        .open = {.start_ns = time_ns, .entered_ns = time_ns, .waker_context = WAKER_UNKNOWN},
        .link.data = track,
    };
    g_queue_push_tail_link(&timeline->tracks, &track->link);
    file_under(timeline, track, thread);
    return track;
}

static void end_track(Timeline *timeline, Track *track, uint64_t time_ns)
{
    bool has_exited = track->open.finished;
    enter(timeline, &track->open, THREAD_EXITED, time_ns, 0, NULL);
    if (track->note)
        timeline->observer.thread_ends(timeline->observer.context, track->note, time_ns,
                                       has_exited);
    unfile(timeline, track);
    g_queue_unlink(&timeline->tracks, &track->link);
    g_free(track);
}

/* Finds a thread's track, and notes the new name if it has one. */
static inline Track *find_track(Timeline *timeline, const TraceThread *thread, uint64_t time_ns)
{
    uint32_t index = thread->object.index;
    if (G_LIKELY(index < timeline->by_index->len && timeline->by_index->pdata[index]))
        return timeline->by_index->pdata[index];

    Track *track = g_hash_table_lookup(timeline->by_identity, thread);
    if (track) {
        emit(timeline, &track->open, time_ns);
        unfile(timeline, track);
        file_under(timeline, track, thread);
    }
    return track;
}

static void on_switch_out(Timeline *timeline, Track *track, const TraceEvent *event)
{
    Interval *open = &track->open;
    if (open->state == THREAD_RUNNING)
        open->finished = true;
    else
        disown(open);

    if (event->detail == THREAD_EXITED) {
        end_track(timeline, track, event->time_ns);
        return;
    }
    enter(timeline, open, event->detail, event->time_ns, event->cpu, event->stack);
    open->entry_seen = true;
    if (event->detail == THREAD_RUNNABLE) {
        open->preempted = true;
        open->cpu_idled = is_idle_task(event->other);
        set_cpu_holder(open, event->other);
    } else if (thread_state_is_wait(event->detail)) {
        open->was_shed = trace_stack_is_shed(event->stack);
        open->weight = open->was_shed ? 0 : MIN(event->value, UINT32_MAX);
        if (timeline->observer.context)
            timeline->observer.wait_begins(timeline->observer.context, &track->note, open);
    } else {
        disown(open);
    }
}

static void on_switch_in(Timeline *timeline, Interval *open, const TraceEvent *event)
{
    if (open->state == THREAD_RUNNABLE) {
        open->finished = true;
        open->cpu_idled |= open->preempted && open->cpu == event->cpu && is_idle_task(event->other);
        open->cpu = event->cpu;
        set_cpu_holder(open, event->other);
    } else {
        disown(open);
    }
    enter(timeline, open, THREAD_RUNNING, event->time_ns, event->cpu, NULL);
    open->entry_seen = true;
}

static void on_wakeup(Timeline *timeline, Interval *open, const TraceEvent *event, bool is_first)
{
    /* The kernel also wakes threads that have announced a sleep but not yet left the CPU. */
    if (open->state == THREAD_RUNNING || open->state == THREAD_RUNNABLE)
        return;

    bool was_waiting = open->state != THREAD_UNKNOWN;
    if (was_waiting) {
        open->finished = true;
        open->waker = event->other;
        open->waker_stack = event->stack;
        open->waker_context = event->detail;
    }
    open->end_ns = event->time_ns;
    uint32_t weight = was_waiting ? interval_weight(open) : 1;
    enter(timeline, open, THREAD_RUNNABLE, event->time_ns, event->cpu, open->stack);
    open->weight = weight > 1 ? weight : 0;
    open->was_shed = !weight;
    open->entry_seen = was_waiting || is_first;
    if (G_UNLIKELY(is_first) && timeline->observer.context)
        timeline->observer.born(timeline->observer.context, &((Track *)open)->note, event);
}

/* A sample proves that the thread runs. It outweighs any state but one that a switch set. */
static void on_sample(Timeline *timeline, Interval *open, const TraceEvent *event)
{
    if (open->state != THREAD_RUNNING && !open->entry_seen) {
        disown(open);
        enter(timeline, open, THREAD_RUNNING, event->time_ns, event->cpu, NULL);
    }
    if (open->state == THREAD_RUNNING && timeline->observer.context)
        timeline->observer.sampled(timeline->observer.context, &((Track *)open)->note, event);
}

static void on_found(Timeline *timeline, Interval *open, const TraceEvent *event)
{
    if (thread_state_is_wait(open->state) && thread_state_is_wait(event->detail) &&
        trace_stack_is_shed(open->stack) && event->stack)
        set_stack(open, event->stack);
    if (open->state != THREAD_UNKNOWN || event->detail == THREAD_UNKNOWN)
        return;
    const TraceStack *stack = event->detail == THREAD_RUNNING ? NULL : event->stack;
    enter(timeline, open, event->detail, event->time_ns, event->cpu, stack);
}

static void on_scheduling(Timeline *timeline, const TraceEvent *event)
{
    Track *track = find_track(timeline, event->thread, event->time_ns);
    bool is_first = !track;
    if (is_first)
        track = add_track(timeline, event->thread, event->time_ns);

    bool has_exited = event->detail == THREAD_EXITED &&
                      (event->type == EVENT_SWITCH_OUT || event->type == EVENT_FOUND);
    if (event->time_ns < timeline->trusted_from_ns && !has_exited)
        return;

    if (event->type == EVENT_SWITCH_OUT)
        on_switch_out(timeline, track, event);
    else if (event->type == EVENT_SWITCH_IN)
        on_switch_in(timeline, &track->open, event);
    else if (event->type == EVENT_WAKEUP)
        on_wakeup(timeline, &track->open, event, is_first);
    else if (event->type == EVENT_SAMPLE)
        on_sample(timeline, &track->open, event);
    else if (!has_exited)
        on_found(timeline, &track->open, event);
    else if (track->open.state == THREAD_UNKNOWN)
        end_track(timeline, track, event->time_ns);
}

static void forget_states(Timeline *timeline, uint64_t time_ns)
{
    for (GList *link = timeline->tracks.head; link; link = link->next) {
        Track *track = link->data;
        if (track->open.state != THREAD_UNKNOWN)
            enter(timeline, &track->open, THREAD_UNKNOWN, time_ns, 0, NULL);
    }
}

static void on_shedding(Timeline *timeline, Shedding level, uint64_t time_ns)
{
    if (level == SHED_TIMELINE) {
        timeline->trusted_from_ns = time_ns + UNTIL_FURTHER_NOTICE_NS;
        forget_states(timeline, time_ns);
    } else if (timeline->trusted_from_ns > time_ns + UNTIL_FURTHER_NOTICE_NS / 2) {
        timeline->trusted_from_ns = time_ns;
    }
}

void timeline_add(Timeline *timeline, const TraceEvent *event)
{
    if (G_UNLIKELY(timeline->gap.exists) && trace_event_ends_gap(event, timeline->gap.reason))
        timeline->gap.exists = false;
    switch (event->type) {
    case EVENT_SAMPLE:
    case EVENT_SWITCH_OUT:
    case EVENT_SWITCH_IN:
    case EVENT_WAKEUP:
    case EVENT_FOUND:
        on_scheduling(timeline, event);
        break;
    case EVENT_RENAME:
        find_track(timeline, event->thread, event->time_ns);
        break;
    case EVENT_LEFT: {
        Track *track = find_track(timeline, event->thread, event->time_ns);
        if (track)
            end_track(timeline, track, event->time_ns);
        break;
    }
    case EVENT_LOST:
        timeline->trusted_from_ns =
            MAX(timeline->trusted_from_ns, event->time_ns + event->duration_ns + 1);
        forget_states(timeline, event->time_ns);
        break;
    case EVENT_GAP:
        forget_states(timeline, event->time_ns);
        timeline->gap = (OpenGap){true, event->detail};
        break;
    case EVENT_SHED:
        on_shedding(timeline, event->detail, event->time_ns);
        break;
    default:
        break;
    }
}

void timeline_forget_states(Timeline *timeline, uint64_t time_ns)
{
    forget_states(timeline, time_ns);
    timeline->gap.exists = false;
}

void timeline_finish(Timeline *timeline, uint64_t time_ns)
{
    while (timeline->tracks.head)
        end_track(timeline, timeline->tracks.head->data, time_ns);
    timeline->gap.exists = false;
}

Checkpoint timeline_checkpoint(const Timeline *timeline, uint64_t time_ns)
{
    Checkpoint checkpoint = {
        .time_ns = time_ns,
        .trusted_from_ns = timeline->trusted_from_ns,
        .gap = timeline->gap,
        .open = g_array_sized_new(false, false, sizeof(Interval), timeline->tracks.length),
    };
    for (GList *link = timeline->tracks.head; link; link = link->next) {
        Interval open = ((const Track *)link->data)->open;
        open.end_ns = time_ns;
        g_array_append_val(checkpoint.open, open);
    }
    return checkpoint;
}

static void restore_track(Timeline *timeline, const Interval *saved, uint64_t time_ns)
{
    Track *track = find_track(timeline, saved->thread, time_ns);
    if (!track)
        track = add_track(timeline, saved->thread, time_ns);
    track->restored = true;

    Interval *open = &track->open;
    if (open->state != saved->state || open->entered_ns != saved->entered_ns)
        enter(timeline, open, saved->state, time_ns, saved->cpu, saved->stack);
    open->entered_ns = saved->entered_ns;
    open->entry_seen = saved->entry_seen;
    open->preempted = saved->preempted;
    open->cpu_idled = saved->preempted && is_idle_task(saved->cpu_held_by);
    open->weight = saved->weight;
    open->was_shed = saved->was_shed;
    set_stack(open, saved->stack);
    set_cpu_holder(open, saved->cpu_held_by);
}

void timeline_restore(Timeline *timeline, const Checkpoint *checkpoint)
{
    timeline->trusted_from_ns = checkpoint->trusted_from_ns;
    timeline->gap = checkpoint->gap;
    for (guint i = 0; i < checkpoint->open->len; i++)
        restore_track(timeline, &g_array_index(checkpoint->open, Interval, i), checkpoint->time_ns);

    for (GList *link = timeline->tracks.head, *next; link; link = next) {
        Track *track = link->data;
        next = link->next;
        if (track->restored)
            track->restored = false;
        else
            end_track(timeline, track, checkpoint->time_ns);
    }
}

size_t timeline_thread_count(const Timeline *timeline)
{
    return timeline->tracks.length;
}

OpenGap timeline_gap(const Timeline *timeline)
{
    return timeline->gap;
}

void timeline_free(Timeline *timeline)
{
    if (!timeline)
        return;
    for (Track *track; (track = g_queue_peek_head(&timeline->tracks));) {
        interval_release(&track->open);
        g_queue_unlink(&timeline->tracks, &track->link);
        g_free(track);
    }
    g_hash_table_unref(timeline->by_identity);
    g_ptr_array_unref(timeline->by_index);
    g_free(timeline);
}
