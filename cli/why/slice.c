#include "cli/why/slice.h"

#include "lib/events/object_cache.h"

/* A sample, whose `before` is its stack, or a switch from one thread to another. */
typedef struct Moment {
    uint64_t time_ns;
    const void *before;
    const void *after;
} Moment;

/* An EVENT_CPU_HELD. */
typedef struct Holding {
    uint64_t time_ns;
    const TraceThread *holder;
    uint64_t duration_ns;
} Holding;

typedef struct Lane {
    GArray *intervals;
    GArray *samples;    /* of Moment */
    GArray *interrupts; /* of TraceEvent, which hold only their topics; or NULL */
    GArray *holders;    /* of Holding; or NULL */
    int queued_cpu;     /* -1 if unknown */
    const TraceThread *first_waker;
    uint64_t first_woken_ns;
} Lane;

struct Slice {
    GHashTable *lanes; /* by the identity of their threads */
    ObjectCache lanes_by_object;
    GPtrArray *switches; /* by CPU: an array of Moment */
};

typedef struct Cutter {
    GArray *boundaries;
    unsigned every;
    unsigned count;
} Cutter;

static uint64_t last_boundary(const Cutter *cutter)
{
    return g_array_index(cutter->boundaries, uint64_t, cutter->boundaries->len - 1);
}

static bool count_event(void *context, const TraceEvent *event)
{
    Cutter *cutter = context;
    if (++cutter->count >= cutter->every && event->time_ns > last_boundary(cutter)) {
        g_array_append_vals(cutter->boundaries, &event->time_ns, 1);
        cutter->count = 0;
    }
    return true;
}

GArray *slice_boundaries(TraceReader *reader, TraceWindow window, unsigned events)
{
    Cutter cutter = {g_array_new(false, false, sizeof(uint64_t)), events};
    g_array_append_val(cutter.boundaries, window.since_ns);
    trace_replay(reader, window, &(TraceConsumer){.context = &cutter, .event = count_event});
    if (last_boundary(&cutter) < window.until_ns)
        g_array_append_val(cutter.boundaries, window.until_ns);
    return cutter.boundaries;
}

static void release_moment(void *data)
{
    const Moment *moment = data;
    trace_unref(moment->before);
    trace_unref(moment->after);
}

static GArray *array_new(size_t element_size, GDestroyNotify release)
{
    GArray *array = g_array_new(false, false, element_size);
    g_array_set_clear_func(array, release);
    return array;
}

static void add_moment(GArray *moments, uint64_t time_ns, const void *before, const void *after)
{
    Moment moment = {time_ns, trace_ref(before), trace_ref(after)};
    g_array_append_val(moments, moment);
}

static void free_lane(void *data)
{
    Lane *lane = data;
    g_array_unref(lane->intervals);
    g_array_unref(lane->samples);
    g_clear_pointer(&lane->interrupts, g_array_unref);
    g_clear_pointer(&lane->holders, g_array_unref);
    trace_unref(lane->first_waker);
    g_free(lane);
}

static Lane *lane_of(Slice *slice, const TraceThread *thread)
{
    Lane *lane = object_cache_get(&slice->lanes_by_object, thread);
    if (lane)
        return lane;
    lane = g_hash_table_lookup(slice->lanes, thread);
    if (!lane) {
        lane = g_new(Lane, 1);
        *lane = (Lane){.intervals = array_new(sizeof(Interval), interval_release),
                       .samples = array_new(sizeof(Moment), release_moment),
                       .queued_cpu = -1};
        g_hash_table_insert(slice->lanes, trace_ref(thread), lane);
    }
    return object_cache_put(&slice->lanes_by_object, thread, lane);
}

static GArray *switches_on(Slice *slice, uint16_t cpu)
{
    while (slice->switches->len <= cpu)
        g_ptr_array_add(slice->switches, array_new(sizeof(Moment), release_moment));
    return slice->switches->pdata[cpu];
}

static void release_interrupt(void *event)
{
    trace_unref(((TraceEvent *)event)->topic);
}

static void add_interrupt(Lane *lane, const TraceEvent *event)
{
    if (!lane->interrupts)
        lane->interrupts = array_new(sizeof(TraceEvent), release_interrupt);
    trace_ref(event->topic);
    g_array_append_vals(lane->interrupts, event, 1);
}

static void release_holding(void *holding)
{
    trace_unref(((Holding *)holding)->holder);
}

static void add_holding(Lane *lane, const TraceEvent *event)
{
    if (!lane->holders)
        lane->holders = array_new(sizeof(Holding), release_holding);
    Holding holding = {event->time_ns, trace_ref(event->other), event->duration_ns};
    g_array_append_val(lane->holders, holding);
}

static bool add_event(void *context, const TraceEvent *event)
{
    Slice *slice = context;
    if (!event->thread)
        return true;
    Lane *lane = lane_of(slice, event->thread);
    if (event->type == EVENT_SAMPLE) {
        add_moment(lane->samples, event->time_ns, event->stack, NULL);
    } else if (event->type == EVENT_SWITCH_IN) {
        add_moment(switches_on(slice, event->cpu), event->time_ns, event->other, event->thread);
    } else if (event->type == EVENT_SWITCH_OUT) {
        add_moment(switches_on(slice, event->cpu), event->time_ns, event->thread, event->other);
        lane->queued_cpu = event->cpu;
    } else if (event->type == EVENT_INTERRUPT) {
        add_interrupt(lane, event);
    } else if (event->type == EVENT_CPU_HELD) {
        add_holding(lane, event);
    } else if (event->type == EVENT_WAKEUP) {
        lane->queued_cpu = event->cpu;
        if (!lane->first_woken_ns) {
            lane->first_woken_ns = event->time_ns;
            lane->first_waker = trace_ref(event->other);
        }
    }
    return true;
}

static void add_interval(void *slice, const Interval *interval)
{
    Lane *lane = lane_of(slice, interval->thread);
    Interval kept = interval_keep(interval);
    if (kept.state == THREAD_RUNNABLE && kept.entry_seen && lane->queued_cpu >= 0 &&
        kept.cpu != lane->queued_cpu) {
        /* It moved to another CPU, whose holder is not who kept it waiting. */
        kept.cpu = lane->queued_cpu;
        trace_unref(g_steal_pointer(&kept.cpu_held_by));
    }
    g_array_append_val(lane->intervals, kept);
}

static void note_cpus(void *slice, G_GNUC_UNUSED const TraceSegment *segment,
                      const Checkpoint *states, G_GNUC_UNUSED bool carries_on)
{
    for (guint i = 0; i < states->open->len; i++) {
        const Interval *open = &g_array_index(states->open, Interval, i);
        if (open->state == THREAD_RUNNABLE)
            lane_of(slice, open->thread)->queued_cpu = open->cpu;
        else if (open->state == THREAD_RUNNING && open->entry_seen)
            add_moment(switches_on(slice, open->cpu), states->time_ns, open->thread, open->thread);
    }
}

Slice *slice_load(TraceReader *reader, TraceWindow window)
{
    Slice *slice = g_new(Slice, 1);
    *slice = (Slice){
        .lanes = g_hash_table_new_full(trace_thread_identity_hash, trace_thread_identity_equal,
                                       trace_release, free_lane),
        .lanes_by_object = object_cache_make(NULL),
        .switches = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref),
    };
    trace_replay(reader, window,
                 &(TraceConsumer){.context = slice,
                                  .event = add_event,
                                  .interval = add_interval,
                                  .stretch_begins = note_cpus});
    return slice;
}

void slice_free(Slice *slice)
{
    if (!slice)
        return;
    object_cache_clear(&slice->lanes_by_object);
    g_hash_table_unref(slice->lanes);
    g_ptr_array_unref(slice->switches);
    g_free(slice);
}

/* How many elements have a time, at this offset within them, of at most `time_ns`. */
static guint count_until(GArray *array, size_t offset, uint64_t time_ns)
{
    size_t size = g_array_get_element_size(array);
    guint low = 0, high = array->len;
    while (low < high) {
        guint middle = low + (high - low) / 2;
        if (*(const uint64_t *)(array->data + middle * size + offset) <= time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static guint moments_until(GArray *moments, uint64_t time_ns)
{
    return count_until(moments, offsetof(Moment, time_ns), time_ns);
}

const Interval *slice_interval_before(const Slice *slice, const TraceThread *thread,
                                      uint64_t time_ns)
{
    const Lane *lane = g_hash_table_lookup(slice->lanes, thread);
    guint count =
        lane ? count_until(lane->intervals, offsetof(Interval, start_ns), time_ns - 1) : 0;
    return count ? &g_array_index(lane->intervals, Interval, count - 1) : NULL;
}

const TraceThread *slice_creator(const Slice *slice, const TraceThread *thread, uint64_t time_ns)
{
    const Lane *lane = g_hash_table_lookup(slice->lanes, thread);
    if (!lane || lane->first_woken_ns != time_ns)
        return NULL;
    if (!lane->intervals->len)
        return lane->first_waker;
    const Interval *first = &g_array_index(lane->intervals, Interval, 0);
    return first->entry_seen && first->entered_ns == time_ns ? lane->first_waker : NULL;
}

WakingHandlers slice_waking_handlers(const Slice *slice, const Interval *wait)
{
    WakingHandlers handlers = {0};
    const Lane *lane = g_hash_table_lookup(slice->lanes, wait->thread);
    if (!lane || !lane->interrupts || !wait->finished)
        return handlers;
    for (guint i = count_until(lane->interrupts, offsetof(TraceEvent, time_ns), wait->end_ns);
         i--;) {
        const TraceEvent *event = &g_array_index(lane->interrupts, TraceEvent, i);
        if (event->time_ns <= wait->entered_ns || event->time_ns < handlers.woke_ns)
            break;
        handlers.woke_ns = event->time_ns;
        typeof(handlers.softirq) *handler =
            event->detail == WAKER_SOFTIRQ ? &handlers.softirq : &handlers.interrupt;
        handler->name = event->topic;
        handler->start_ns = trace_event_start_ns(event);
    }
    return handlers;
}

size_t slice_visit_samples(const Slice *slice, const TraceThread *thread, TraceWindow span,
                           SliceVisitor visit, void *context)
{
    const Lane *lane = g_hash_table_lookup(slice->lanes, thread);
    guint first = moments_until(lane->samples, span.since_ns);
    guint end = moments_until(lane->samples, span.until_ns);
    for (guint i = first; i < end; i++)
        visit(context, g_array_index(lane->samples, Moment, i).before, 1);
    return end - first;
}

bool slice_visit_timed_holders(const Slice *slice, const Interval *queued, uint64_t amount_ns,
                               SliceVisitor visit, void *context)
{
    const Lane *lane = g_hash_table_lookup(slice->lanes, queued->thread);
    if (!lane->holders || !queued->finished)
        return false;
    const Holding *all = (const Holding *)lane->holders->data;
    guint first = count_until(lane->holders, offsetof(Holding, time_ns), queued->entered_ns);
    guint end = count_until(lane->holders, offsetof(Holding, time_ns), queued->end_ns);
    double timed_ns = 0;
    for (guint i = first; i < end; i++)
        timed_ns += (double)all[i].duration_ns;
    double scale = (double)amount_ns / MAX(timed_ns, (double)interval_length_ns(queued));
    for (guint i = first; i < end; i++)
        visit(context, all[i].holder, (uint64_t)((double)all[i].duration_ns * scale));
    if (first < end)
        visit(context, NULL, amount_ns - MIN((uint64_t)(timed_ns * scale), amount_ns));
    return first < end;
}

size_t slice_visit_cpu_holders(const Slice *slice, const Interval *queued, TraceWindow span,
                               SliceVisitor visit, void *context)
{
    GArray *switches =
        queued->cpu < slice->switches->len ? slice->switches->pdata[queued->cpu] : NULL;
    if (!switches || !switches->len) {
        visit(context, queued->cpu_held_by, span.until_ns - span.since_ns);
        return 1;
    }

    /* Only a switch during the wait, or at one of its ends, is evidence of who kept it waiting. */
    const Moment *moments = (const Moment *)switches->data;
    guint first = moments_until(switches, span.since_ns), next = first;
    for (uint64_t from_ns = span.since_ns; from_ns < span.until_ns; next++) {
        const Moment *earlier = next ? &moments[next - 1] : NULL;
        const Moment *later = next < switches->len ? &moments[next] : NULL;
        uint64_t to_ns = later ? MIN(later->time_ns, span.until_ns) : span.until_ns;
        const TraceThread *came = earlier ? earlier->after : NULL;
        const TraceThread *went = later && later->time_ns <= queued->end_ns ? later->before : NULL;
        if (came && !came->born_ns && earlier->time_ns < queued->entered_ns)
            came = NULL;
        if (!came && !went)
            came = queued->cpu_held_by;
        visit(context, came ? came : went, (to_ns - from_ns) / 2);
        visit(context, went ? went : came, (to_ns - from_ns + 1) / 2);
        from_ns = to_ns;
    }
    return next - first;
}
