#include "daemon/capture.h"

#include "daemon/kernel/sampler.h"
#include "daemon/sources/counters/readings.h"
#include "daemon/sources/faults.h"
#include "daemon/sources/heap.h"
#include "daemon/sources/interrupts.h"
#include "daemon/sources/perf_samples.h"
#include "daemon/sources/probe_events.h"
#include "daemon/sources/scheduler.h"
#include "daemon/stream/wakeup_source.h"
#include "daemon/targets/lifecycle.h"
#include "daemon/targets/long_wait_stacks.h"
#include "daemon/targets/rules.h"
#include "lib/base/clock.h"

#define TICK_NS (500 * NS_PER_MS)
#define TICKS_PER_TIDY 2

/* While misses keep coming, the daemon looks this often and BPF does not wake it for each. */
#define BUSY_PACE_NS NS_PER_MS

/* Other processes' mappings wake the daemon at most this often. */
#define MAPPING_PACE_NS (20 * NS_PER_MS)

#define SURVEY_PATIENCE_NS (5 * NS_PER_S)

/* A caller of capture_catch_up(). */
typedef struct Waiter {
    CaptureCallback callback;
    void *context;
    uint64_t surveys;    /* how many must be complete before its time is set */
    uint64_t give_up_ns; /* on those */
    uint64_t time_ns;
} Waiter;

struct Capture {
    Targets targets;
    Translator translator;
    ProbeEvents probes;
    Intake *intake;
    PerfSamples *perf_samples;
    Heap *heap;
    Sampler *sampler;
    Readings *readings;
    Alarm *alarm;
    GQueue waiters;
    CaptureTotals *totals;
    Counters before; /* the totals when this capture began */
    CaptureCallback ticked;
    void *context;
    uint64_t next_tick_ns;
    uint64_t tick_count;
    uint64_t hotplug_steps;
    uint64_t mappings_ignored_until_ns;
    bool is_relisting;
    uint64_t unplaced_before; /* the translator's count when that began */
    bool needs_survey;
};

/* The stream */

static void deliver_loss(Capture *capture, const Staged *staged)
{
    uint64_t time_ns = capture->targets.time_ns;
    TraceEvent event = {
        .type = EVENT_LOST,
        .time_ns = time_ns,
        .cpu = staged->header.cpu,
        .value = staged->loss.count,
        .duration_ns = MAX(staged->loss.end_ns, time_ns) - time_ns,
    };
    for (guint i = 0; i < capture->targets.subscriptions->len; i++) {
        const Subscription *subscription = capture->targets.subscriptions->pdata[i];
        if (!subscription->paused)
            subscription->deliver(subscription->context, &event);
    }
    capture->totals->records.lost_ring_full += staged->loss.count;
    capture->translator.unbroken_since_ns =
        MAX(capture->translator.unbroken_since_ns, staged->loss.end_ns);
    capture->needs_survey = true;
}

/* Returns false if the record has to wait for the worker. */
static bool follow_record(Capture *capture, const Staged *staged)
{
    Targets *targets = &capture->targets;
    switch (staged->header.kind) {
    case RECORD_SWITCH:
        translate_switch(&capture->translator, &staged->switched);
        break;
    case RECORD_WAKEUP:
        translate_wakeup(&capture->translator, &staged->wakeup);
        break;
    case RECORD_SAMPLE:
        translate_sample(&capture->translator, &staged->stack);
        break;
    case RECORD_FOUND:
        translate_found(&capture->translator, &staged->stack);
        break;
    case RECORD_CALL:
        translate_call(&capture->probes, &staged->call);
        break;
    case RECORD_USDT:
        translate_usdt(&capture->probes, staged->large.record);
        break;
    case RECORD_PERF_SAMPLE:
        perf_samples_translate(capture->perf_samples, &staged->weighted);
        break;
    case RECORD_FAULT:
        translate_fault(&capture->translator, &staged->weighted);
        break;
    case RECORD_HEAP:
        heap_translate(capture->heap, &staged->weighted);
        break;
    case RECORD_INTERRUPT:
        translate_interrupt(&capture->translator, &staged->interrupt);
        break;
    case RECORD_NOTICE:
        follow_notice(targets, (pid_t)staged->header.tid);
        break;
    case RECORD_PRIVILEGE:
        follow_privilege(targets, (pid_t)staged->header.tid);
        break;
    case RECORD_BIRTH:
        follow_birth(targets, staged->large.record);
        break;
    case RECORD_EXEC:
        follow_exec(targets, staged->large.record);
        break;
    case RECORD_RENAME:
        follow_rename(targets, staged->large.record);
        break;
    case RECORD_USER_COPY:
        return resolver_add_user_copy(targets->resolver, staged->large.record,
                                      !intake_is_full(capture->intake));
    case RECORD_KERNEL_COPY:
        resolver_add_kernel_copy(targets->resolver, staged->large.record);
        break;
    case RECORD_READING:
        readings_deliver(targets, staged);
        break;
    case RECORD_MAPPING:
        follow_mapping(targets, staged);
        uprobes_note_mapping(capture->probes.uprobes, (pid_t)staged->header.tid);
        break;
    default:
        deliver_loss(capture, staged);
    }
    return true;
}

/* Returns whether it got as far as the horizon. */
static bool follow_stream(Capture *capture, uint64_t horizon_ns)
{
    Targets *targets = &capture->targets;
    for (Staged *staged; (staged = intake_peek(capture->intake, horizon_ns));) {
        if (staged->header.time_ns >= targets->time_ns)
            targets_advance(targets, staged->header.time_ns);
        else if (staged->header.kind <= RECORD_SAMPLE)
            capture->totals->records.late++;
        if (!follow_record(capture, staged))
            return false;
        intake_pop(capture->intake, staged);
    }
    targets_advance(targets, horizon_ns);
    return true;
}

/* Housekeeping */

static bool start_sources(Capture *capture, bool afresh, GError **error)
{
    uint64_t freq = 0;
    unsigned sources = 0;
    for (guint i = 0; i < capture->targets.subscriptions->len; i++) {
        const Subscription *subscription = capture->targets.subscriptions->pdata[i];
        freq = MAX(freq, subscription_clock_freq(subscription));
        sources |= subscription_sources(subscription);
    }
    if (!programs_choose_sources(capture->targets.programs, sources, error) ||
        !perf_samples_update(capture->perf_samples, afresh, error))
        return false;
    if (freq == capture->translator.sampled_freq && !afresh)
        return true;
    Sampler *sampler =
        sampler_start(capture->targets.programs, &(SamplerOptions){"cpu-clock", freq}, error);
    if (!sampler)
        return false;
    sampler_free(capture->sampler);
    capture->sampler = sampler;
    capture->translator.sampled_freq = freq;
    return true;
}

static void relist(void *context)
{
    Capture *capture = context;
    capture->is_relisting = false;
    /* Threads whose births were lost have been sending events that nobody could place. */
    uint64_t unplaced = capture->translator.unplaced_events - capture->unplaced_before;
    if (unplaced)
        deliver_loss(capture, &(Staged){.loss.count = unplaced});
    Targets *targets = &capture->targets;
    targets_relist(targets);
    for (guint i = 0; i < targets->subscriptions->len; i++)
        capture_find_processes(capture, targets->subscriptions->pdata[i]);
}

static void relist_soon(Capture *capture)
{
    if (capture->is_relisting)
        return;
    capture->is_relisting = true;
    capture->unplaced_before = capture->translator.unplaced_events;
    capture_catch_up(capture, relist, capture);
}

static void follow_hotplug(Capture *capture)
{
    uint64_t steps = programs_hotplug_steps(capture->targets.programs);
    if (steps == capture->hotplug_steps)
        return;
    alarm_set_mapping_fd(capture->alarm, -1);
    if (start_sources(capture, true, NULL) && intake_reopen_mappings(capture->intake, NULL))
        capture->hotplug_steps = steps;
    relist_soon(capture);
}

static void tick(Capture *capture)
{
    Targets *targets = &capture->targets;
    follow_hotplug(capture);
    start_sources(capture, false, NULL); /* stops what has had its --max-samples */
    for (guint i = 0; capture->needs_survey && i < capture->targets.subscriptions->len; i++)
        targets_update(targets, capture->targets.subscriptions->pdata[i]);
    capture->needs_survey = false;
    survey_step(targets->survey); /* even a daemon that never catches up gets on with it */

    if (++capture->tick_count % TICKS_PER_TIDY == 0) {
        signatures_tidy(resolver_signatures(targets->resolver), targets->time_ns);
        modules_tidy(targets->modules);
        uprobes_tidy(capture->probes.uprobes);
        targets_find_pods(targets);
        targets_drop_vanished(targets);
        targets_find_moved_code(targets);
        if (capture->translator.stray_tid && !capture->is_relisting)
            targets_release_stray(targets, capture->translator.stray_tid);
        capture->translator.stray_tid = 0;
    }
    uprobes_count_hits(capture->probes.uprobes);
    capture->ticked(capture->context);
}

static void release_waiters(Capture *capture)
{
    for (GList *link = capture->waiters.head, *next; link; link = next) {
        Waiter *waiter = link->data;
        next = link->next;
        bool is_settled = survey_completed(capture->targets.survey) >= waiter->surveys &&
                          !uprobes_are_busy(capture->probes.uprobes);
        if (!waiter->time_ns && (is_settled || monotonic_ns() > waiter->give_up_ns))
            waiter->time_ns = monotonic_ns();
        if (waiter->time_ns && waiter->time_ns <= capture->targets.time_ns) {
            g_queue_delete_link(&capture->waiters, link);
            waiter->callback(waiter->context);
            g_free(waiter);
        }
    }
}

static bool sheds_wait_stacks(const Capture *capture)
{
    const GPtrArray *subscriptions = capture->targets.subscriptions;
    for (guint i = 0; i < subscriptions->len; i++)
        if (((const Subscription *)subscriptions->pdata[i])->shedding == SHED_SHORT_WAIT_STACKS)
            return true;
    return false;
}

static void plan_next_run(Capture *capture, const Drained *drained, bool is_waiting_for_worker)
{
    uint64_t now_ns = monotonic_ns();
    const Survey *survey = capture->targets.survey;
    bool is_surveying = survey_completed(survey) < survey_requested(survey);
    alarm_set(capture->alarm, capture->next_tick_ns);
    if (!drained->complete || resolver_is_reading(capture->targets.resolver) ||
        (is_surveying && !is_waiting_for_worker))
        alarm_set(capture->alarm, now_ns);
    if (sheds_wait_stacks(capture))
        alarm_set(capture->alarm, now_ns + SWEEP_PERIOD_NS);
    const Uprobes *uprobes = capture->probes.uprobes;
    if (drained->has_urgent || drained->has_own_mappings || uprobes_are_busy(uprobes) ||
        (drained->has_children && uprobes_are_wanted(uprobes)) ||
        (capture->waiters.length && !is_waiting_for_worker)) {
        programs_set_asleep(capture->targets.programs, false);
        alarm_set(capture->alarm, now_ns + BUSY_PACE_NS);
    }

    if (drained->has_other_mappings && !drained->has_own_mappings)
        capture->mappings_ignored_until_ns = now_ns + MAPPING_PACE_NS;
    bool ignores_mappings = now_ns < capture->mappings_ignored_until_ns;
    if (ignores_mappings)
        alarm_set(capture->alarm, capture->mappings_ignored_until_ns);
    alarm_set_mapping_fd(capture->alarm,
                         ignores_mappings ? -1 : intake_mapping_fd(capture->intake));
}

static void run(void *context)
{
    Capture *capture = context;
    /* Said before the drain, so that a record which just misses it wakes the daemon again. */
    programs_set_asleep(capture->targets.programs, true);
    Drained drained = intake_drain(capture->intake);
    if (drained.lost_track)
        relist_soon(capture);
    bool reached_horizon = follow_stream(capture, drained.horizon_ns);
    if (reached_horizon && drained.complete) {
        sweep(capture->translator.to_sweep, &capture->targets);
        survey_step(capture->targets.survey);
    }
    uprobes_review(capture->probes.uprobes);
    release_waiters(capture);

    uint64_t now_ns = monotonic_ns();
    if (now_ns >= capture->next_tick_ns) {
        capture->next_tick_ns = now_ns + TICK_NS;
        tick(capture);
    }
    uint64_t next_reading_ns = readings_take(capture->readings);
    plan_next_run(capture, &drained, !reached_horizon);
    alarm_set(capture->alarm, next_reading_ns);
}

static void run_soon(void *context)
{
    alarm_set(((Capture *)context)->alarm, 0);
}

/* The interface */

static bool is_target(void *roster, pid_t pid)
{
    return roster_process(roster, pid);
}

static const char *name_kernel_address(void *programs, uint64_t address)
{
    return programs_name_address(programs, address);
}

Capture *capture_start(const ProgramOptions *options, const char *container_logs,
                       CaptureTotals *totals, CaptureCallback ticked, void *context, GError **error)
{
    g_autoptr(Capture) capture = g_new0(Capture, 1);
    Targets *targets = &capture->targets;
    targets->container_logs = g_strdup(container_logs);
    capture->totals = totals;
    capture->before = totals->records;
    capture->ticked = ticked;
    capture->context = context;
    capture->targets.subscriptions = g_ptr_array_new();
    capture->translator.targets = targets;
    capture->translator.to_sweep = g_array_new(false, false, sizeof(uint32_t));
    capture->translator.counters = &totals->records;
    capture->probes = (ProbeEvents){&capture->translator, uprobes_new(targets), calls_new()};
    capture->perf_samples = perf_samples_new(&capture->translator);
    capture->heap = heap_new(&capture->translator, capture->probes.uprobes);

    targets->modules = modules_new(run_soon, capture, error);
    targets->programs = targets->modules ? programs_load(options, error) : NULL;
    if (!targets->programs)
        return NULL;
    targets->roster = roster_new();
    targets->survey = survey_new(targets->programs);
    targets->resolver = resolver_new(programs_node_table(targets->programs), name_kernel_address,
                                     targets->programs, &totals->stacks);
    targets->time_ns = monotonic_ns();
    capture->intake = intake_new(targets->programs, targets->modules, is_target, targets->roster,
                                 &totals->records, error);
    if (!capture->intake || !programs_attach(targets->programs, error))
        return NULL;
    capture->readings = readings_new(targets->roster, capture->intake);
    capture->alarm = alarm_new(intake_ring_fd(capture->intake), run, capture);
    run_soon(capture);
    return g_steal_pointer(&capture);
}

void capture_free(Capture *capture)
{
    if (!capture)
        return;
    Targets *targets = &capture->targets;
    if (capture->alarm) {
        WorkerUsage worker = capture_status(capture).worker;
        capture->totals->worker.cpu_ns += worker.cpu_ns;
        capture->totals->worker.restarts += worker.restarts;
    }
    alarm_free(capture->alarm);
    heap_free(capture->heap);
    perf_samples_free(capture->perf_samples);
    sampler_free(capture->sampler);
    uprobes_free(capture->probes.uprobes);
    calls_free(capture->probes.calls);
    readings_free(capture->readings);
    intake_free(capture->intake);
    translator_clear(&capture->translator);
    resolver_free(targets->resolver);
    survey_free(targets->survey);
    roster_free(targets->roster);
    programs_free(targets->programs);
    modules_free(targets->modules);
    g_queue_clear_full(&capture->waiters, g_free);
    g_ptr_array_unref(capture->targets.subscriptions);
    g_free(targets->container_logs);
    g_free(capture);
}

bool capture_subscribe(Capture *capture, Subscription *subscription, GError **error)
{
    g_ptr_array_add(capture->targets.subscriptions, subscription);
    if (!start_sources(capture, false, error)) {
        g_ptr_array_remove(capture->targets.subscriptions, subscription);
        start_sources(capture, false, NULL);
        return false;
    }
    probe_events_request(&capture->probes, subscription);
    heap_subscribe(capture->heap, subscription);
    rules_watch(&capture->targets);
    return true;
}

bool capture_add_process(Capture *capture, Subscription *subscription, ProcessId process,
                         GError **error)
{
    return targets_adopt(&capture->targets, subscription, process.pid, process.born_ns, error);
}

void capture_find_processes(Capture *capture, Subscription *subscription)
{
    rules_apply_to_all(&capture->targets, subscription);
    targets_adopt_descendants(&capture->targets, subscription);
    readings_start_afresh(capture->readings);
    run_soon(capture);
}

void capture_announce_threads(Capture *capture, const Subscription *subscription)
{
    TraceEvent event = {.time_ns = capture->targets.time_ns, .type = EVENT_FOUND};
    g_autoptr(GPtrArray) processes = roster_processes(capture->targets.roster);
    for (guint i = 0; i < processes->len; i++)
        for (GList *link = ((Process *)processes->pdata[i])->threads.head; link; link = link->next)
            thread_announce(link->data, subscription, event);
}

GArray *capture_processes(const Capture *capture, const Subscription *subscription)
{
    GArray *ids = g_array_new(false, false, sizeof(ProcessId));
    g_autoptr(GPtrArray) processes = roster_processes(capture->targets.roster);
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
    if (!start_sources(capture, false, error))
        return false;
    targets_update(&capture->targets, subscription);
    run_soon(capture);
    return true;
}

void capture_set_end(Capture *capture, Subscription *subscription, uint64_t end_ns)
{
    subscription->end_ns = end_ns;
    targets_expect_end(&capture->targets, end_ns);
}

void capture_unsubscribe(Capture *capture, Subscription *subscription)
{
    uprobes_remove(capture->probes.uprobes, subscription);
    heap_unsubscribe(capture->heap, subscription);
    targets_remove(&capture->targets, subscription);
    g_ptr_array_remove(capture->targets.subscriptions, subscription);
    rules_watch(&capture->targets);
    start_sources(capture, false, NULL); /* if it fails, the faster clocks still serve */
}

bool capture_records(const Capture *capture, const Subscription *subscription, pid_t pid)
{
    return process_has(roster_process(capture->targets.roster, pid), subscription);
}

void capture_set_preview(Capture *capture, Subscription *subscription, pid_t pid, uint64_t start,
                         uint64_t size)
{
    const Process *process = roster_process(capture->targets.roster, pid);
    subscription->preview = (Preview){process ? process->space : 0, start, size};
}

json_t *capture_probe_problems(const Capture *capture, const Subscription *subscription)
{
    return uprobes_problems(capture->probes.uprobes, subscription);
}

bool capture_check_probes(const Capture *capture, const Subscription *subscription,
                          bool needs_match, GError **error)
{
    return uprobes_check(capture->probes.uprobes, subscription, needs_match, error);
}

uint64_t capture_time_ns(const Capture *capture)
{
    return capture->targets.time_ns;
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
    add_waiter(capture, (Waiter){callback, context, survey_requested(capture->targets.survey),
                                 .give_up_ns = monotonic_ns() + SURVEY_PATIENCE_NS});
}

bool capture_is_catching_up(const Capture *capture)
{
    return capture->waiters.length > 0;
}

CaptureStatus capture_status(Capture *capture)
{
    Programs *programs = capture->targets.programs;
    const Signatures *signatures = resolver_signatures(capture->targets.resolver);
    CaptureStatus status = {
        .map_bytes = programs_map_bytes(programs),
        .worker = modules_worker_usage(capture->targets.modules),
        .knows_interrupts = programs_know_interrupts(programs),
    };
    Counters *counters = &capture->totals->records;
    counters->hook_ns = capture->before.hook_ns;
    for (unsigned cpu = 0; cpu < programs_cpu_count(programs); cpu++)
        counters->hook_ns += programs_cpu_state(programs, cpu)->hook_ns;
    for (enum stack_side side = SIDE_KERNEL; side <= SIDE_USER; side++) {
        status.signatures[side] = signatures_count(signatures, side);
        counters->hits[side] = capture->before.hits[side];
        counters->misses[side] = capture->before.misses[side];
        for (unsigned cpu = 0; cpu < programs_cpu_count(programs); cpu++) {
            counters->hits[side] += programs_cpu_state(programs, cpu)->hits[side];
            counters->misses[side] += programs_cpu_state(programs, cpu)->misses[side];
        }
    }
    return status;
}
