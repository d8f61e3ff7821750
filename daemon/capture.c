#include "daemon/capture.h"

#include "daemon/sources/source.h"
#include "daemon/sources/uprobes/uprobes.h"
#include "daemon/stream/wakeup_source.h"
#include "daemon/targets/lifecycle.h"
#include "daemon/targets/rules.h"
#include "lib/base/clock.h"

#define TICK_NS (500 * NS_PER_MS)
#define TICKS_PER_TIDY 2

/* While misses keep coming, the daemon looks this often and BPF does not wake it for each. */
#define BUSY_PACE_NS NS_PER_MS

/* Other processes' mappings wake the daemon at most this often. */
#define MAPPING_PACE_NS (20 * NS_PER_MS)

#define SCAN_PATIENCE_NS (5 * NS_PER_S)

/* Each is defined by a file in daemon/sources/. Their order means nothing. */
#define EACH_SOURCE(ROW)                                                                           \
    ROW(scheduler_source)                                                                          \
    ROW(cpu_holder_source)                                                                         \
    ROW(cpu_sample_source)                                                                         \
    ROW(counter_source)                                                                            \
    ROW(perf_sample_source)                                                                        \
    ROW(fault_source)                                                                              \
    ROW(heap_source)                                                                               \
    ROW(probe_source)                                                                              \
    ROW(interrupt_source)

#define DECLARE_SOURCE(name) extern const Source name;
#define LIST_SOURCE(name) &(name),
EACH_SOURCE(DECLARE_SOURCE)
static const Source *const sources[] = {EACH_SOURCE(LIST_SOURCE)};
#define SOURCE_COUNT G_N_ELEMENTS(sources)

/* Where the records of one kind go. */
typedef struct Route {
    const RecordType *type; /* NULL for the kinds that belong to no source */
    void *state;
} Route;

/* A caller of capture_catch_up(). */
typedef struct Waiter {
    CaptureCallback callback;
    void *context;
    uint64_t scans;      /* how many task scans must be complete before `time_ns` is set */
    uint64_t give_up_ns; /* when to stop waiting for the scans */
    uint64_t time_ns;    /* how far the stream must get */
} Waiter;

struct Capture {
    Kernel *kernel;
    Modules *modules;
    Targets *targets;
    RingReader *reader;
    Uprobes *uprobes;
    SourceContext source_context;
    void *source_states[SOURCE_COUNT];
    Route routes[RECORD_KIND_COUNT];
    WakeupSource *wakeup;
    GQueue waiters;
    CaptureTotals *totals;
    Counters before; /* the totals when this capture began */
    CaptureCallback ticked;
    void *context;
    uint64_t next_tick_ns;
    uint64_t tick_count;
    uint64_t hotplug_steps;
    uint64_t skipped_hooks;
    uint64_t mappings_ignored_until_ns;
    bool is_relisting;
    uint64_t strays_before; /* Targets.stray_records when the relisting began */
    bool needs_scan;
};

/* Sources */

static bool is_asked(const Source *source, const SessionOptions *options)
{
    return !source->is_asked || source->is_asked(options);
}

static unsigned wanted_flags(const Subscription *subscription)
{
    unsigned flags = 0;
    for (size_t i = 0; i < SOURCE_COUNT; i++)
        if (is_asked(sources[i], subscription->options) &&
            (!sources[i]->wants || sources[i]->wants(subscription)))
            flags |= sources[i]->target_flag;
    return flags;
}

static void start_sources(Capture *capture)
{
    for (size_t i = 0; i < SOURCE_COUNT; i++) {
        const Source *source = sources[i];
        SourceContext *context = &capture->source_context;
        capture->source_states[i] = source->start ? source->start(context) : context;
        for (size_t k = 0; k < MAX_SOURCE_RECORD_TYPES && source->records[k].translate; k++) {
            const RecordType *type = &source->records[k];
            ring_reader_accept(capture->reader, type->kind, &type->layout);
            capture->routes[type->kind] = (Route){type, capture->source_states[i]};
        }
    }
}

/* Makes every source do what the subscriptions want now. */
static bool update_sources(Capture *capture, bool cpus_changed, GError **error)
{
    Kernel *kernel = capture->kernel;
    unsigned flags = 0;
    for (guint i = 0; i < capture->targets->subscriptions->len; i++) {
        Subscription *subscription = capture->targets->subscriptions->pdata[i];
        subscription->source_flags = wanted_flags(subscription);
        flags |= subscription->source_flags;
    }
    for (size_t i = 0; i < SOURCE_COUNT; i++) {
        const Source *source = sources[i];
        if (source->programs.prefix &&
            !kernel->ops->set_loaded(kernel, &source->programs, flags & source->target_flag))
            return fail_errno(error, "cannot load the BPF programs of %s", source->option);
        if (source->update && !source->update(capture->source_states[i], cpus_changed, error))
            return false;
    }
    return true;
}

/* Returns when the first of them wants its next tick. */
static uint64_t tick_sources(Capture *capture)
{
    uint64_t next_ns = UINT64_MAX;
    for (size_t i = 0; i < SOURCE_COUNT; i++) {
        uint64_t due_ns =
            sources[i]->tick ? sources[i]->tick(capture->source_states[i]) : UINT64_MAX;
        next_ns = MIN(next_ns, due_ns);
    }
    return next_ns;
}

bool capture_check_unprivileged(const SessionOptions *options, GError **error)
{
    for (size_t i = 0; i < SOURCE_COUNT; i++)
        if (sources[i]->root_only && is_asked(sources[i], options))
            return fail(error, ERROR_DENIED, "only root may use %s%s", sources[i]->option,
                        sources[i]->root_only);
    return true;
}

/* The stream */

static void deliver_loss(Capture *capture, const LossRecord *loss)
{
    const Targets *targets = capture->targets;
    TraceEvent event = {
        .type = EVENT_LOST,
        .time_ns = targets->time_ns,
        .cpu = loss->header.cpu,
        .value = loss->count,
        .duration_ns = MAX(loss->end_ns, targets->time_ns) - targets->time_ns,
    };
    for (guint i = 0; i < targets->subscriptions->len; i++) {
        const Subscription *subscription = targets->subscriptions->pdata[i];
        if (!subscription->paused)
            subscription->deliver(subscription->context, &event);
    }
    SourceContext *context = &capture->source_context;
    context->unbroken_since_ns = MAX(context->unbroken_since_ns, loss->end_ns);
    capture->needs_scan = true;
}

/* Follows a record that belongs to no source. Returns false if it has to wait for the worker. */
static bool follow_own_record(Capture *capture, QueuedRecord *queued)
{
    Targets *targets = capture->targets;
    void *record = ring_reader_contents(capture->reader, queued);
    pid_t pid = (pid_t)queued->header.tid;
    switch (queued->header.kind) {
    case RECORD_NOTICE:
        lifecycle_on_notice(targets, pid);
        break;
    case RECORD_PRIVILEGE:
        lifecycle_on_privilege(targets, pid);
        break;
    case RECORD_BIRTH:
        lifecycle_on_birth(targets, record);
        break;
    case RECORD_EXEC:
        lifecycle_on_exec(targets, record);
        break;
    case RECORD_RENAME:
        lifecycle_on_rename(targets, record);
        break;
    case RECORD_USER_COPY:
        return resolver_add_user_copy(targets->resolver, record,
                                      !ring_reader_is_full(capture->reader));
    case RECORD_KERNEL_COPY:
        resolver_add_kernel_copy(targets->resolver, record);
        break;
    case RECORD_MAPPING:
        lifecycle_on_mapping(targets, record);
        uprobes_note_mapping(capture->uprobes, pid);
        break;
    case RECORD_UNMAPPING:
        lifecycle_on_unmapping(targets, record);
        break;
    case RECORD_LOSS:
        deliver_loss(capture, record);
        break;
    default:
        g_assert_not_reached(); /* the reader lets in no other kind */
    }
    return true;
}

static void translate(Capture *capture, const Route *route, QueuedRecord *queued)
{
    struct record_header *record = record_contents(queued, &route->type->layout);
    if (G_UNLIKELY(record->time_ns < capture->targets->time_ns)) {
        capture->totals->records.late += route->type->counts_if_late;
        record->time_ns = capture->targets->time_ns;
    }
    route->type->translate(route->state, record);
}

/* Returns whether it got as far as the horizon. */
static bool follow_stream(Capture *capture, uint64_t horizon_ns)
{
    for (QueuedRecord *queued; (queued = ring_reader_peek(capture->reader, horizon_ns));) {
        const Route *route = &capture->routes[queued->header.kind];
        targets_advance(capture->targets, queued->header.time_ns);
        if (route->type)
            translate(capture, route, queued);
        else if (!follow_own_record(capture, queued))
            return false;
        ring_reader_pop(capture->reader, queued);
    }
    targets_advance(capture->targets, horizon_ns);
    return true;
}

/* Housekeeping */

static void relist(void *context)
{
    Capture *capture = context;
    capture->is_relisting = false;
    /* Threads whose births were lost have been sending events that nobody could place. */
    Targets *targets = capture->targets;
    uint64_t strays = targets->stray_records - capture->strays_before;
    capture->totals->records.lost_ring_full += strays;
    if (strays)
        deliver_loss(capture, &(LossRecord){.count = strays});
    targets_relist(targets);
    for (guint i = 0; i < targets->subscriptions->len; i++)
        capture_find_processes(capture, targets->subscriptions->pdata[i]);
}

static void relist_soon(Capture *capture)
{
    if (capture->is_relisting)
        return;
    capture->is_relisting = true;
    capture->strays_before = capture->targets->stray_records;
    capture_catch_up(capture, relist, capture);
}

static void follow_hotplug(Capture *capture)
{
    uint64_t steps = *capture->kernel->hotplug_steps;
    if (steps == capture->hotplug_steps)
        return;
    wakeup_source_set_mapping_fd(capture->wakeup, -1);
    if (capture->kernel->ops->follow_cpus(capture->kernel, NULL) &&
        update_sources(capture, true, NULL))
        capture->hotplug_steps = steps;
    relist_soon(capture);
}

/* A hook that was left out may have been a target's fork, exec or gain of privilege. */
static void follow_skipped_hooks(Capture *capture)
{
    uint64_t count = capture->kernel->ops->count_skipped_hooks(capture->kernel);
    if (count <= capture->skipped_hooks || capture->is_relisting)
        return;
    capture->totals->records.skipped_hooks += count - capture->skipped_hooks;
    capture->skipped_hooks = count;
    relist_soon(capture);
}

static void tick(Capture *capture)
{
    Targets *targets = capture->targets;
    follow_hotplug(capture);
    update_sources(capture, false, NULL); /* stops what has had its --max-samples */
    for (guint i = 0; capture->needs_scan && i < capture->targets->subscriptions->len; i++)
        targets_update(targets, capture->targets->subscriptions->pdata[i]);
    capture->needs_scan = false;
    task_scan_step(targets->scan); /* even a daemon that never catches up gets on with it */

    if (++capture->tick_count % TICKS_PER_TIDY == 0) {
        signatures_tidy(resolver_signatures(targets->resolver), targets->time_ns);
        modules_tidy(targets->modules);
        uprobes_tidy(capture->uprobes);
        targets_tidy(targets);
        follow_skipped_hooks(capture);
        if (targets->stray_tid && !capture->is_relisting)
            targets_release_stray(targets, targets->stray_tid);
        targets->stray_tid = 0;
    }
    uprobes_count_hits(capture->uprobes);
    capture->ticked(capture->context);
}

static void release_waiters(Capture *capture)
{
    for (GList *link = capture->waiters.head, *next; link; link = next) {
        Waiter *waiter = link->data;
        next = link->next;
        bool is_settled = task_scan_completed(capture->targets->scan) >= waiter->scans &&
                          !uprobes_are_busy(capture->uprobes);
        if (!waiter->time_ns && (is_settled || monotonic_ns() > waiter->give_up_ns))
            waiter->time_ns = monotonic_ns();
        if (waiter->time_ns && waiter->time_ns <= capture->targets->time_ns) {
            g_queue_delete_link(&capture->waiters, link);
            waiter->callback(waiter->context);
            g_free(waiter);
        }
    }
}

static bool sheds_wait_stacks(const Capture *capture)
{
    const GPtrArray *subscriptions = capture->targets->subscriptions;
    for (guint i = 0; i < subscriptions->len; i++)
        if (((const Subscription *)subscriptions->pdata[i])->shedding == SHED_SHORT_WAIT_STACKS)
            return true;
    return false;
}

static void plan_next_run(Capture *capture, const Drained *drained, bool is_waiting_for_worker)
{
    uint64_t now_ns = monotonic_ns();
    const TaskScan *scan = capture->targets->scan;
    bool is_scanning = task_scan_completed(scan) < task_scan_requested(scan);
    wakeup_source_set_time(capture->wakeup, capture->next_tick_ns);
    if (!drained->complete || resolver_is_reading(capture->targets->resolver) ||
        (is_scanning && !is_waiting_for_worker))
        wakeup_source_set_time(capture->wakeup, now_ns);
    if (sheds_wait_stacks(capture))
        wakeup_source_set_time(capture->wakeup, now_ns + LONG_WAIT_CHECK_PERIOD_NS);
    const Uprobes *uprobes = capture->uprobes;
    if (drained->has_urgent || drained->has_own_mappings || uprobes_are_busy(uprobes) ||
        (drained->has_children && uprobes_are_wanted(uprobes)) ||
        (capture->waiters.length && !is_waiting_for_worker)) {
        capture->kernel->ops->set_asleep(capture->kernel, false);
        wakeup_source_set_time(capture->wakeup, now_ns + BUSY_PACE_NS);
    }

    if (drained->has_other_mappings && !drained->has_own_mappings)
        capture->mappings_ignored_until_ns = now_ns + MAPPING_PACE_NS;
    bool ignores_mappings = now_ns < capture->mappings_ignored_until_ns;
    if (ignores_mappings)
        wakeup_source_set_time(capture->wakeup, capture->mappings_ignored_until_ns);
    wakeup_source_set_mapping_fd(capture->wakeup,
                                 ignores_mappings ? -1 : capture->kernel->mapping_fd);
}

static void run(void *context)
{
    Capture *capture = context;
    /* Said before the drain, so that a record which just misses it wakes the daemon again. */
    capture->kernel->ops->set_asleep(capture->kernel, true);
    Drained drained = ring_reader_drain(capture->reader);
    if (drained.lost_track)
        relist_soon(capture);
    bool reached_horizon = follow_stream(capture, drained.horizon_ns);
    if (reached_horizon && drained.complete) {
        long_wait_stacks_check(capture->targets->long_waits, capture->targets->time_ns);
        task_scan_step(capture->targets->scan);
    }
    uprobes_review(capture->uprobes);
    release_waiters(capture);

    uint64_t now_ns = monotonic_ns();
    if (now_ns >= capture->next_tick_ns) {
        capture->next_tick_ns = now_ns + TICK_NS;
        tick(capture);
    }
    uint64_t next_source_ns = tick_sources(capture);
    plan_next_run(capture, &drained, !reached_horizon);
    wakeup_source_set_time(capture->wakeup, next_source_ns);
}

static void run_soon(void *context)
{
    wakeup_source_set_time(((Capture *)context)->wakeup, 0);
}

/* The interface */

static bool is_target(void *threads, pid_t pid)
{
    return thread_table_find_process(threads, pid);
}

static const char *name_kernel_address(void *context, uint64_t address)
{
    Kernel *kernel = context;
    return kernel->ops->name_address(kernel, address);
}

Capture *capture_start_on(Kernel *kernel, const char *container_logs, CaptureTotals *totals,
                          CaptureCallback ticked, void *context, GError **error)
{
    g_autoptr(Capture) capture = g_new(Capture, 1);
    *capture = (Capture){.kernel = kernel,
                         .totals = totals,
                         .before = totals->records,
                         .ticked = ticked,
                         .context = context};
    if (!(capture->modules = modules_new(run_soon, capture, error)))
        return NULL;
    Resolver *resolver = resolver_new(kernel->nodes, name_kernel_address, kernel, &totals->stacks);
    Targets *targets = capture->targets =
        targets_new(kernel, capture->modules, resolver, container_logs);
    capture->reader =
        ring_reader_new(kernel, capture->modules, is_target, targets->threads, &totals->records);
    capture->uprobes = uprobes_new(kernel, targets->threads, resolver);
    capture->source_context = (SourceContext){
        .kernel = kernel,
        .threads = targets->threads,
        .subscriptions = targets->subscriptions,
        .uprobes = capture->uprobes,
        .counters = &totals->records,
        .targets = targets,
        .reader = capture->reader,
    };
    start_sources(capture);
    if (!ring_reader_attach(capture->reader, error))
        return NULL;
    capture->wakeup = wakeup_source_new(kernel->ring_fd, run, capture);
    run_soon(capture);
    return g_steal_pointer(&capture);
}

Capture *capture_start(const ProgramOptions *options, const char *container_logs,
                       CaptureTotals *totals, CaptureCallback ticked, void *context, GError **error)
{
    const ProgramGroup *groups[SOURCE_COUNT + 1] = {0};
    for (size_t i = 0, count = 0; i < SOURCE_COUNT; i++)
        if (sources[i]->programs.prefix)
            groups[count++] = &sources[i]->programs;
    Kernel *kernel = programs_load(options, groups, error);
    return kernel ? capture_start_on(kernel, container_logs, totals, ticked, context, error) : NULL;
}

void capture_free(Capture *capture)
{
    if (!capture)
        return;
    if (capture->wakeup) {
        WorkerUsage worker = capture_status(capture).worker;
        capture->totals->worker.cpu_ns += worker.cpu_ns;
        capture->totals->worker.restarts += worker.restarts;
    }
    wakeup_source_free(capture->wakeup);
    for (size_t i = 0; i < SOURCE_COUNT; i++)
        if (sources[i]->stop && capture->source_states[i])
            sources[i]->stop(capture->source_states[i]);
    uprobes_free(capture->uprobes);
    ring_reader_free(capture->reader);
    targets_free(capture->targets);
    kernel_free(capture->kernel);
    modules_free(capture->modules);
    g_queue_clear_full(&capture->waiters, g_free);
    g_free(capture);
}

bool capture_subscribe(Capture *capture, Subscription *subscription, GError **error)
{
    g_ptr_array_add(capture->targets->subscriptions, subscription);
    if (!update_sources(capture, false, error)) {
        g_ptr_array_remove(capture->targets->subscriptions, subscription);
        update_sources(capture, false, NULL);
        return false;
    }
    for (size_t i = 0; i < SOURCE_COUNT; i++)
        if (sources[i]->subscribe && is_asked(sources[i], subscription->options))
            sources[i]->subscribe(capture->source_states[i], subscription);
    rules_watch(capture->targets);
    return true;
}

bool capture_add_process(Capture *capture, Subscription *subscription, ProcessId process,
                         GError **error)
{
    return targets_adopt(capture->targets, subscription, process.pid, process.born_ns, error);
}

void capture_find_processes(Capture *capture, Subscription *subscription)
{
    rules_apply_to_all(capture->targets, subscription);
    targets_adopt_descendants(capture->targets, subscription);

    run_soon(capture);
}

void capture_announce_threads(Capture *capture, const Subscription *subscription)
{
    TraceEvent event = {.time_ns = capture->targets->time_ns, .type = EVENT_FOUND};
    g_autoptr(GPtrArray) processes = thread_table_processes(capture->targets->threads);
    for (guint i = 0; i < processes->len; i++)
        for (GList *link = ((Process *)processes->pdata[i])->threads.head; link; link = link->next)
            thread_announce(link->data, subscription, event);
}

GArray *capture_processes(const Capture *capture, const Subscription *subscription)
{
    GArray *ids = g_array_new(false, false, sizeof(ProcessId));
    g_autoptr(GPtrArray) processes = thread_table_processes(capture->targets->threads);
    for (guint i = 0; i < processes->len; i++) {
        const Process *process = processes->pdata[i];
        ProcessId id = {process->pid, process->born_ns};
        if (process_has(process, subscription))
            g_array_append_val(ids, id);
    }
    return ids;
}

bool capture_update(Capture *capture, const Subscription *subscription, GError **error)
{
    if (!update_sources(capture, false, error))
        return false;
    targets_update(capture->targets, subscription);
    run_soon(capture);
    return true;
}

void capture_set_end(Capture *capture, Subscription *subscription, uint64_t end_ns)
{
    subscription->end_ns = end_ns;
    targets_expect_end(capture->targets, end_ns);
}

void capture_unsubscribe(Capture *capture, Subscription *subscription)
{
    uprobes_remove(capture->uprobes, subscription);
    for (size_t i = 0; i < SOURCE_COUNT; i++)
        if (sources[i]->unsubscribe && is_asked(sources[i], subscription->options))
            sources[i]->unsubscribe(capture->source_states[i], subscription);
    targets_remove(capture->targets, subscription);
    g_ptr_array_remove(capture->targets->subscriptions, subscription);
    rules_watch(capture->targets);
    update_sources(capture, false, NULL); /* if it fails, the faster clocks still serve */
}

bool capture_records(const Capture *capture, const Subscription *subscription, pid_t pid)
{
    return process_has(thread_table_find_process(capture->targets->threads, pid), subscription);
}

void capture_set_preview(Capture *capture, Subscription *subscription, pid_t pid, uint64_t start,
                         uint64_t size)
{
    uprobes_set_preview(capture->uprobes, subscription, pid, start, size);
}

ProbeUsage capture_probe_usage(const Capture *capture, const Subscription *subscription)
{
    const ProbeUsage *usage = uprobes_usage(capture->uprobes, subscription);
    return usage ? *usage : (ProbeUsage){0};
}

json_t *capture_probe_problems(const Capture *capture, const Subscription *subscription)
{
    return uprobes_problems(capture->uprobes, subscription);
}

bool capture_check_probes(const Capture *capture, const Subscription *subscription,
                          bool needs_match, GError **error)
{
    return uprobes_check(capture->uprobes, subscription, needs_match, error);
}

uint64_t capture_time_ns(const Capture *capture)
{
    return capture->targets->time_ns;
}

static void add_waiter(Capture *capture, Waiter waiter)
{
    g_queue_push_tail(&capture->waiters, g_memdup2(&waiter, sizeof waiter));
    run_soon(capture);
}

void capture_catch_up(Capture *capture, CaptureCallback callback, void *context)
{
    add_waiter(capture, (Waiter){callback, context, .time_ns = monotonic_ns()});
}

void capture_settle(Capture *capture, CaptureCallback callback, void *context)
{
    add_waiter(capture, (Waiter){callback, context, task_scan_requested(capture->targets->scan),
                                 .give_up_ns = monotonic_ns() + SCAN_PATIENCE_NS});
}

bool capture_is_catching_up(const Capture *capture)
{
    return capture->waiters.length > 0;
}

CaptureStatus capture_status(Capture *capture)
{
    const Kernel *kernel = capture->kernel;
    const Signatures *signatures = resolver_signatures(capture->targets->resolver);
    CaptureStatus status = {
        .map_bytes = kernel->map_bytes,
        .worker = modules_worker_usage(capture->targets->modules),
        .knows_interrupts = kernel->knows_interrupts,
    };
    Counters *counters = &capture->totals->records;
    counters->hook_ns = capture->before.hook_ns;
    for (unsigned cpu = 0; cpu < kernel->cpu_count; cpu++)
        counters->hook_ns += kernel->cpu_states[cpu].hook_ns;
    for (enum stack_side side = SIDE_KERNEL; side <= SIDE_USER; side++) {
        status.signatures[side] = signatures_count(signatures, side);
        counters->hits[side] = capture->before.hits[side];
        counters->misses[side] = capture->before.misses[side];
        for (unsigned cpu = 0; cpu < kernel->cpu_count; cpu++) {
            counters->hits[side] += kernel->cpu_states[cpu].hits[side];
            counters->misses[side] += kernel->cpu_states[cpu].misses[side];
        }
    }
    return status;
}
