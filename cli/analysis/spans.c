#include "cli/analysis/spans.h"

#include "lib/events/topic.h"

/* Past this, the further names of a type are added up under one. */
#define MAX_NAMES 1024
#define FURTHER_NAMES "[others]"

#define MAX_WOKEN_TASKS (1 << 20)

static void slow_call_clear(const SlowCall *call)
{
    trace_unref(call->thread);
    trace_unref(call->sampled);
    trace_unref(call->waited);
}

uint64_t slow_call_waiting_ns(const SlowCall *call)
{
    return call->state_ns[THREAD_SLEEPING] + call->state_ns[THREAD_BLOCKED] +
           call->state_ns[THREAD_STOPPED];
}

const TraceStack *slow_call_stack(const SlowCall *call)
{
    return slow_call_waiting_ns(call) > call->state_ns[THREAD_RUNNING] ? call->waited
                                                                       : call->sampled;
}

static void total_free(void *data)
{
    SpanTotal *total = data;
    for (unsigned i = 0; i < total->slowest_count; i++)
        slow_call_clear(&total->slowest[i]);
    g_free(total->durations);
    g_free(total->name);
    g_free(total);
}

static guint hash_name(const void *total)
{
    return g_str_hash(((const SpanTotal *)total)->name);
}

static gboolean is_same_name(const void *left, const void *right)
{
    const SpanTotal *a = left, *b = right;
    return a->type == b->type && g_str_equal(a->name, b->name);
}

Spans *spans_new(void)
{
    Spans *spans = g_new0(Spans, 1);
    spans->totals = g_ptr_array_new_with_free_func(total_free);
    spans->by_name = g_hash_table_new(hash_name, is_same_name);
    return spans;
}

void spans_free(Spans *spans)
{
    if (!spans)
        return;
    if (spans->wakes) {
        trace_unref(spans->wakes->worst.thread);
        trace_unref(spans->wakes->worst.topic);
    }
    g_free(spans->wakes);
    g_hash_table_unref(spans->by_name);
    g_ptr_array_unref(spans->totals);
    g_free(spans);
}

static SpanTotal *total_for(Spans *spans, TraceEventType type, const char *name)
{
    SpanTotal key = {(char *)name, type};
    SpanTotal *total = g_hash_table_lookup(spans->by_name, &key);
    if (!total && spans->totals->len >= MAX_NAMES) {
        key.name = FURTHER_NAMES;
        total = g_hash_table_lookup(spans->by_name, &key);
    }
    if (total)
        return total;
    key.name = g_strdup(key.name);
    key.durations = type == EVENT_PROBE ? NULL : g_new0(Histogram, 1);
    total = g_memdup2(&key, sizeof key);
    g_hash_table_add(spans->by_name, total);
    g_ptr_array_add(spans->totals, total);
    return total;
}

static void rank(SpanTotal *total, const TraceEvent *event)
{
    if (total->slowest_count == SLOWEST_CALLS) {
        if (event->duration_ns <= total->slowest[SLOWEST_CALLS - 1].duration_ns)
            return;
        slow_call_clear(&total->slowest[--total->slowest_count]);
    }
    unsigned place = total->slowest_count++;
    for (; place && total->slowest[place - 1].duration_ns < event->duration_ns; place--)
        total->slowest[place] = total->slowest[place - 1];
    uint64_t start_ns = trace_event_start_ns(event);
    total->slowest[place] =
        (SlowCall){trace_ref(event->thread), start_ns, event->time_ns - start_ns, event->value};
}

void spans_add(Spans *spans, const TraceEvent *event)
{
    const char *name = event->topic ? event->topic->name : NULL;
    spans->times_off += event->type == EVENT_MARK && g_strcmp0(name, MARK_PROBES_OFF) == 0;
    if (event->type != EVENT_SPAN && event->type != EVENT_POLL && event->type != EVENT_PROBE)
        return;
    SpanTotal *total = total_for(spans, event->type, name ?: "");
    total->count++;
    if (event->type == EVENT_PROBE)
        return;
    total->total_ns += event->duration_ns;
    total->tail_calls += name && g_strcmp0(event->topic->details, SPAN_ENDS_AT_TAIL_CALL) == 0;
    if (event->duration_ns >= LONG_POLL_NS) {
        total->long_count++;
        total->long_ns += event->duration_ns;
    }
    histogram_add(total->durations, event->duration_ns);
    rank(total, event);
    if (event->type == EVENT_POLL && !spans->wakes)
        spans->wakes = g_new0(WakeDelays, 1);
}

/* The second reading */

typedef struct WokenTask {
    uint64_t task;
    uint32_t pid;
    uint64_t time_ns;
} WokenTask;

typedef struct Rereading {
    WakeDelays *wakes;
    GHashTable *threads;
    GHashTable *calls; /* arrays of SlowCall, by their thread's identity */
    GHashTable *woken; /* a set of WokenTask */
} Rereading;

static gboolean is_same_task(const void *left, const void *right)
{
    const WokenTask *a = left, *b = right;
    return a->task == b->task && a->pid == b->pid;
}

static void keep_stack(const TraceStack **kept, const TraceStack *stack)
{
    trace_unref(*kept);
    *kept = trace_ref(stack);
}

static void add_interval(void *context, const Interval *interval)
{
    const GPtrArray *calls = g_hash_table_lookup(((Rereading *)context)->calls, interval->thread);
    for (guint i = 0; calls && i < calls->len; i++) {
        SlowCall *call = calls->pdata[i];
        uint64_t from_ns = MAX(call->start_ns, interval->start_ns);
        uint64_t to_ns = MIN(call->start_ns + call->duration_ns, interval->end_ns);
        if (from_ns >= to_ns)
            continue;
        call->state_ns[THREAD_UNKNOWN] -= to_ns - from_ns;
        call->state_ns[interval->state] += to_ns - from_ns;
        if (thread_state_is_wait(interval->state) && to_ns - from_ns > call->waited_ns) {
            call->waited_ns = to_ns - from_ns;
            keep_stack(&call->waited, interval_stack(interval));
        }
    }
}

static void add_sample(const Rereading *rereading, const TraceEvent *sample)
{
    const GPtrArray *calls = g_hash_table_lookup(rereading->calls, sample->thread);
    for (guint i = 0; calls && i < calls->len; i++) {
        SlowCall *call = calls->pdata[i];
        int64_t middle_ns = (int64_t)(call->start_ns + call->duration_ns / 2);
        if (sample->time_ns - call->start_ns < call->duration_ns &&
            (!call->sampled || ABS((int64_t)sample->time_ns - middle_ns) <
                                   ABS((int64_t)call->sampled_ns - middle_ns))) {
            call->sampled_ns = sample->time_ns;
            keep_stack(&call->sampled, sample->stack);
        }
    }
}

/* A wake during a poll is left out: that poll may be the task's last, and its address reused. */
static void add_poll(const Rereading *rereading, const TraceEvent *poll)
{
    WokenTask key = {poll->value, poll->thread->process->pid};
    const WokenTask *woken = g_hash_table_lookup(rereading->woken, &key);
    uint64_t start_ns = trace_event_start_ns(poll);
    WakeDelays *wakes = rereading->wakes;
    if (woken && woken->time_ns <= start_ns &&
        g_hash_table_contains(rereading->threads, poll->thread)) {
        uint64_t delay_ns = start_ns - woken->time_ns;
        histogram_add(&wakes->all, delay_ns);
        wakes->long_count += delay_ns >= LONG_POLL_NS;
        wakes->long_ns += delay_ns >= LONG_POLL_NS ? delay_ns : 0;
        if (delay_ns > wakes->worst.duration_ns) {
            trace_unref(wakes->worst.thread);
            trace_unref(wakes->worst.topic);
            wakes->worst = (TraceEvent){.time_ns = woken->time_ns,
                                        .duration_ns = delay_ns,
                                        .thread = trace_ref(poll->thread),
                                        .topic = trace_ref(poll->topic)};
        }
    }
    g_hash_table_remove(rereading->woken, &key);
}

static void add_hole(void *rereading, G_GNUC_UNUSED const TraceHole *hole)
{
    g_hash_table_remove_all(((Rereading *)rereading)->woken);
}

static bool add_event(void *context, const TraceEvent *event)
{
    Rereading *rereading = context;
    bool is_break = event->type == EVENT_LOST || event->type == EVENT_GAP ||
                    (event->type == EVENT_MARK && event->topic &&
                     g_strcmp0(event->topic->name, MARK_PROBES_OFF) == 0);
    if (is_break || g_hash_table_size(rereading->woken) > MAX_WOKEN_TASKS)
        add_hole(rereading, NULL);
    if (event->type == EVENT_SAMPLE) {
        add_sample(rereading, event);
    } else if (event->type == EVENT_TASK_WAKE) {
        WokenTask woken = {event->value, event->thread->process->pid, event->time_ns};
        g_hash_table_add(rereading->woken, g_memdup2(&woken, sizeof woken));
    } else if (event->type == EVENT_POLL && rereading->wakes) {
        add_poll(rereading, event);
    }
    return true;
}

static int more_time_first(const void *left, const void *right)
{
    const SpanTotal *a = *(void *const *)left, *b = *(void *const *)right;
    if (a->total_ns != b->total_ns)
        return a->total_ns < b->total_ns ? 1 : -1;
    return (a->count < b->count) - (a->count > b->count);
}

/* Lists the call under its thread, and widens `window` to hold it. */
static void expect_call(GHashTable *by_thread, SlowCall *call, TraceWindow *window)
{
    GPtrArray *calls = g_hash_table_lookup(by_thread, call->thread);
    if (!calls)
        g_hash_table_insert(by_thread, (void *)call->thread, calls = g_ptr_array_new());
    g_ptr_array_add(calls, call);
    call->state_ns[THREAD_UNKNOWN] = call->duration_ns;
    window->since_ns = MIN(window->since_ns, call->start_ns);
    window->until_ns = MAX(window->until_ns, call->start_ns + call->duration_ns);
}

void spans_finish(Spans *spans, TraceReader *reader, TraceWindow window, GHashTable *threads)
{
    g_ptr_array_sort(spans->totals, more_time_first);
    g_autoptr(GHashTable) calls =
        g_hash_table_new_full(trace_thread_identity_hash, trace_thread_identity_equal, NULL,
                              (GDestroyNotify)g_ptr_array_unref);
    TraceWindow needed = spans->wakes ? window : (TraceWindow){UINT64_MAX, 0};
    for (guint i = 0; i < spans->totals->len; i++) {
        SpanTotal *total = spans->totals->pdata[i];
        for (unsigned j = 0; j < total->slowest_count; j++)
            expect_call(calls, &total->slowest[j], &needed);
    }
    if (!g_hash_table_size(calls))
        return;
    needed.since_ns = MAX(needed.since_ns, reader->start_ns);
    g_autoptr(GHashTable) woken = g_hash_table_new_full(g_int64_hash, is_same_task, g_free, NULL);
    Rereading rereading = {spans->wakes, threads, calls, woken};
    trace_replay(
        reader, needed,
        &(TraceConsumer){
            .context = &rereading, .event = add_event, .interval = add_interval, .hole = add_hole});
}
