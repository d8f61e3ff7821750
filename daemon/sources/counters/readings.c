/*
 * Reads processes' counters, in rounds. A round covers the active processes, and now and then the
 * idle ones too. Of one that has not run, only the memory and the accept queues can have changed.
 */

#include "daemon/sources/counters/listeners.h"
#include "daemon/sources/counters/usage.h"
#include "daemon/sources/source.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/events/topic.h"

/* A round gives way to the rings after this long. */
#define STEP_NS (2 * NS_PER_MS)

/* So that a round which is nearly due shares the daemon's wakeup. */
#define EARLINESS_NS (10 * NS_PER_MS)

#define QUOTA_PERIOD_NS (2 * NS_PER_S)

/* /proc/stat is dear on a large host, so it is seldom read where nothing has ever been stolen. */
#define NO_STEAL_PERIOD_NS (10 * NS_PER_S)

/*
 * A server with nothing to do still wakes for its timers, and reading it each time would cost more
 * than it does. Active takes 1% of a CPU, or 20 waits a second, each of which is three records.
 */
#define ACTIVE_INVERSE_CPU_SHARE 100
#define ACTIVE_RECORDS_PER_S 60
#define LEAST_ACTIVE_RECORDS 8

/* Spaces rounds out further when they cost more than their share of a CPU. */
typedef struct Pace {
    uint64_t period_ns;
    uint64_t inverse_share;
    uint64_t started_ns;
    uint64_t paid_until_ns;
} Pace;

/* Cheap rounds save up credit for this many periods, so that one dear round delays nothing. */
#define SAVED_PERIODS 3

typedef struct Gauge {
    uint64_t born_ns;
    uint64_t round; /* the last round that saw its process */
    uint64_t read_ns;
    bool had_run; /* between the last two readings */
    bool was_active;
    uint64_t queued; /* in all its listeners, dropped connections included */
    UsageValues values;
    Listeners listeners;
    Quota quota;
    uint64_t quota_found_ns;
    const TraceTopic *topics[COUNTER_KIND_COUNT]; /* those that have labels */
} Gauge;

/* RECORD_READING. The header's tid is the process. */
typedef struct ReadingRecord {
    struct record_header header;
    const TraceTopic *topic; /* a reference */
    uint64_t value;
} ReadingRecord;

typedef struct Readings {
    SourceContext *context;
    const TraceTopic *topics[COUNTER_KIND_COUNT];
    GHashTable *gauges; /* by pid */
    GHashTable *networks;
    GArray *due; /* the pids that this round has yet to read */
    uint64_t round;
    uint64_t steal_ns;
    uint64_t steal_read_ns;
    bool expects_activity;
    Pace active;
    Pace idle;
} Readings;

static uint64_t pace_next_ns(const Pace *pace)
{
    return MAX(pace->started_ns + pace->period_ns, pace->paid_until_ns);
}

static void pace_start(Pace *pace, uint64_t now_ns)
{
    pace->started_ns = now_ns;
    pace->paid_until_ns =
        MAX(pace->paid_until_ns, now_ns - MIN(SAVED_PERIODS * pace->period_ns, now_ns));
}

static void forget_quota(Gauge *gauge)
{
    quota_clear(&gauge->quota);
    for (size_t kind = 0; kind < G_N_ELEMENTS(gauge->topics); kind++)
        trace_unref(g_steal_pointer(&gauge->topics[kind]));
}

static void gauge_free(void *pointer)
{
    Gauge *gauge = pointer;
    listeners_clear(&gauge->listeners);
    forget_quota(gauge);
    g_free(gauge);
}

static void *start(SourceContext *context)
{
    Readings *readings = g_new(Readings, 1);
    *readings = (Readings){
        .context = context,
        .gauges = g_hash_table_new_full(NULL, NULL, NULL, gauge_free),
        .networks = networks_new(),
        .due = g_array_new(false, false, sizeof(pid_t)),
        .active = {.period_ns = 100 * NS_PER_MS, .inverse_share = 100},
        .idle = {.period_ns = NS_PER_S, .inverse_share = 3000},
    };
    for (size_t kind = 0; kind < G_N_ELEMENTS(readings->topics); kind++)
        readings->topics[kind] = trace_topic_new(counter_layouts[kind].name, NULL);
    return readings;
}

static void stop(void *state)
{
    Readings *readings = state;
    for (size_t kind = 0; kind < G_N_ELEMENTS(readings->topics); kind++)
        trace_unref(readings->topics[kind]);
    g_hash_table_unref(readings->gauges);
    g_hash_table_unref(readings->networks);
    g_array_unref(readings->due);
    g_free(readings);
}

static bool is_asked(const SessionOptions *options)
{
    return !options->no_counters;
}

static bool wants_counters(const Subscription *subscription)
{
    return !subscription->paused && is_asked(subscription->options);
}

typedef enum Demand {
    DEMAND_NONE,
    DEMAND_RARE, /* as often as for an idle process, which is all that a session over budget gets */
    DEMAND_FULL,
} Demand;

static Demand demand_for(const Process *process)
{
    Demand demand = DEMAND_NONE;
    for (guint i = 0; i < process->subscriptions->len; i++) {
        const Subscription *subscription = process->subscriptions->pdata[i];
        if (wants_counters(subscription))
            demand = MAX(demand, subscription->shedding ? DEMAND_RARE : DEMAND_FULL);
    }
    return demand;
}

/* A process that keeps its CPU sends no switch, and nor does one whose timeline is shed. */
static bool may_have_run(const Process *process, const Gauge *gauge)
{
    return process->records || gauge->had_run || !(process->mode.flags & TARGET_TIMELINE);
}

static bool sends_many_records(const Process *process, const Gauge *gauge, uint64_t now_ns)
{
    return process->records >= LEAST_ACTIVE_RECORDS &&
           process->records >= (now_ns - gauge->read_ns) / (NS_PER_S / ACTIVE_RECORDS_PER_S);
}

static bool is_active(const Process *process, const Gauge *gauge, uint64_t now_ns)
{
    return gauge->was_active || sends_many_records(process, gauge, now_ns);
}

static void follow_quota(Gauge *gauge, const Process *process)
{
    uint64_t now_ns = monotonic_ns();
    if (now_ns - gauge->quota_found_ns < QUOTA_PERIOD_NS)
        return;
    forget_quota(gauge);
    gauge->quota = quota_find(process->cgroups);
    gauge->quota_found_ns = now_ns;
    for (size_t kind = 0; gauge->quota.cgroup && kind < COUNTER_KIND_COUNT; kind++)
        if (g_strcmp0(counter_layouts[kind].subject, "cgroup") == 0)
            gauge->topics[kind] =
                trace_topic_new(counter_layouts[kind].name,
                                json_pack("{s:o}", "cgroup", text_json(gauge->quota.cgroup)));
}

/* The processes of one round share a reading. */
static uint64_t host_steal_ns(Readings *readings)
{
    uint64_t now_ns = monotonic_ns();
    if (readings->steal_read_ns < readings->active.started_ns &&
        (readings->steal_ns || !readings->steal_read_ns ||
         now_ns - readings->steal_read_ns >= NO_STEAL_PERIOD_NS)) {
        g_autofree char *stat = NULL;
        g_file_get_contents("/proc/stat", &stat, NULL, NULL);
        readings->steal_ns = usage_parse_steal_ns(stat);
        readings->steal_read_ns = now_ns;
    }
    return readings->steal_ns;
}

static void queue_reading(const Readings *readings, uint64_t time_ns, pid_t pid,
                          const TraceTopic *topic, uint64_t value)
{
    ReadingRecord record = {
        {.time_ns = time_ns, .kind = RECORD_READING, .tid = pid}, trace_ref(topic), value};
    source_queue(readings->context, &record.header, sizeof record);
}

static void release_reading(void *record)
{
    trace_unref(((ReadingRecord *)record)->topic);
}

static void read_process(Readings *readings, Process *process, Gauge *gauge)
{
    pid_t pid = process->pid, tid = (pid_t)((const Thread *)process->threads.head->data)->tid;
    uint64_t cpu_before_ns = gauge->read_ns ? gauge->values.of[COUNTER_CPU] : 0;
    bool has_run = may_have_run(process, gauge);
    if (has_run) {
        usage_read_activity(pid, &gauge->values);
        follow_quota(gauge, process);
    }
    usage_read_throttling(&gauge->quota, &gauge->values);
    usage_read_memory(tid, &gauge->values);
    gauge->values.of[COUNTER_STEAL] = host_steal_ns(readings);
    g_autoptr(GPtrArray) listeners =
        listeners_read(&gauge->listeners, readings->networks, tid, has_run, readings->round);

    /* The time is taken last: if the PID has changed hands or gained privilege, the stream says so
     * first. */
    uint64_t time_ns = monotonic_ns(), queued = 0;
    for (size_t kind = 0; kind < G_N_ELEMENTS(gauge->values.of); kind++)
        if (gauge->values.of[kind] != USAGE_UNKNOWN)
            queue_reading(readings, time_ns, pid, gauge->topics[kind] ?: readings->topics[kind],
                          gauge->values.of[kind]);
    for (guint i = 0; i < listeners->len; i++) {
        const Listener *listener = listeners->pdata[i];
        queue_reading(readings, time_ns, pid, listener->queue_topic, listener->depth);
        queue_reading(readings, time_ns, pid, listener->drops_topic, listener->drops);
        queued += (uint64_t)listener->depth + listener->drops;
    }

    uint64_t used_ns = gauge->values.of[COUNTER_CPU] - cpu_before_ns;
    gauge->had_run = used_ns > 0;
    gauge->was_active = !gauge->read_ns || queued != gauge->queued ||
                        used_ns >= (time_ns - gauge->read_ns) / ACTIVE_INVERSE_CPU_SHARE ||
                        sends_many_records(process, gauge, time_ns);
    gauge->queued = queued;
    gauge->read_ns = time_ns;
    process->records = 0;
}

static Gauge *gauge_of(Readings *readings, const Process *process)
{
    Gauge *gauge = g_hash_table_lookup(readings->gauges, GINT_TO_POINTER(process->pid));
    if (!gauge || gauge->born_ns != process->born_ns) {
        gauge = g_new(Gauge, 1);
        *gauge = (Gauge){process->born_ns, .had_run = true, .was_active = true,
                         .values = usage_unknown()};
        g_hash_table_insert(readings->gauges, GINT_TO_POINTER(process->pid), gauge);
    }
    gauge->round = readings->round;
    return gauge;
}

static gboolean is_abandoned(G_GNUC_UNUSED void *pid, void *gauge, void *readings)
{
    return ((const Gauge *)gauge)->round != ((const Readings *)readings)->round;
}

static void begin_round(Readings *readings, uint64_t now_ns)
{
    bool covers_idle = now_ns + EARLINESS_NS >= pace_next_ns(&readings->idle);
    if (covers_idle)
        pace_start(&readings->idle, now_ns);
    pace_start(&readings->active, now_ns);
    readings->round++;
    readings->expects_activity = false;

    g_autoptr(GPtrArray) processes = thread_table_processes(readings->context->threads);
    for (guint i = 0; i < processes->len; i++) {
        const Process *process = processes->pdata[i];
        Demand demand = demand_for(process);
        if (demand == DEMAND_NONE)
            continue;
        const Gauge *gauge = gauge_of(readings, process);
        if (covers_idle || (demand == DEMAND_FULL && is_active(process, gauge, now_ns)))
            g_array_append_val(readings->due, process->pid);
    }
    g_hash_table_foreach_remove(readings->gauges, is_abandoned, readings);
}

static void read_next(Readings *readings)
{
    pid_t pid = g_array_index(readings->due, pid_t, readings->due->len - 1);
    g_array_set_size(readings->due, readings->due->len - 1);
    Process *process = thread_table_find_process(readings->context->threads, pid);
    if (!process || !process->threads.head)
        return;

    Gauge *gauge = gauge_of(readings, process);
    Pace *pace = is_active(process, gauge, monotonic_ns()) ? &readings->active : &readings->idle;
    uint64_t before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    read_process(readings, process, gauge);
    pace->paid_until_ns += (clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns) * pace->inverse_share;
    readings->expects_activity |= gauge->was_active && demand_for(process) == DEMAND_FULL;
}

static uint64_t tick(void *state)
{
    Readings *readings = state;
    uint64_t now_ns = monotonic_ns();
    if (!readings->due->len && now_ns + EARLINESS_NS >= pace_next_ns(&readings->active))
        begin_round(readings, now_ns);
    while (readings->due->len && monotonic_ns() - now_ns < STEP_NS)
        read_next(readings);
    if (readings->due->len)
        return now_ns;
    return readings->expects_activity ? pace_next_ns(&readings->active) : UINT64_MAX;
}

/* Starts a round at once, so that a session does not begin with a second that has no reading. */
static void subscribe(void *state, G_GNUC_UNUSED Subscription *subscription)
{
    Readings *readings = state;
    readings->active.started_ns = readings->idle.started_ns = 0;
}

/* Readings are charged as no work, or an idle session would bear the daemon's whole fixed cost. */
static void translate(void *state, const void *data)
{
    const Readings *readings = state;
    const ReadingRecord *record = data;
    const Process *process =
        thread_table_find_process(readings->context->threads, (pid_t)record->header.tid);
    if (!process || !process->threads.head || process->born_ns > record->header.time_ns)
        return;
    const Thread *thread = process->threads.head->data;
    for (const SessionThread *seen = thread->sessions;
         seen < thread->sessions + thread->session_count; seen++) {
        if (!wants_counters(seen->subscription))
            continue;
        seen->subscription->deliver(seen->subscription->context,
                                    &(TraceEvent){.type = EVENT_COUNTER,
                                                  .time_ns = record->header.time_ns,
                                                  .thread = seen->thread,
                                                  .topic = record->topic,
                                                  .value = record->value});
    }
}

const Source counter_source = {
    .is_asked = is_asked,
    .records = {{RECORD_READING,
                 {RECORD_OF(ReadingRecord), .release = release_reading},
                 translate}},
    .start = start,
    .stop = stop,
    .subscribe = subscribe,
    .tick = tick,
};
