#include "daemon/control/session.h"

#include "daemon/control/meter.h"
#include "lib/base/clock.h"
#include "lib/events/topic.h"

#include <sys/sysinfo.h>

/* What a uprobe's trap costs in a virtual machine. Neither the daemon nor BPF can time it. */
#define PROBE_TRAP_NS 10000
#define USDT_TRAP_NS 1000 /* its instruction is a nop, which the kernel need not step through */

Session *session_new(const char *name, SessionOptions *options, GArray *pids, User owner)
{
    Session *session = g_new(Session, 1);
    *session = (Session){
        .name = g_strdup(name), .options = *options, .pids = g_array_ref(pids), .owner = owner};
    *options = (SessionOptions){0};
    return session;
}

void session_free(Session *session)
{
    if (!session)
        return;
    session_end(session);
    session_options_clear(&session->options);
    turn_statistics_clear(&session->turns);
    json_decref(session->probe_problems);
    g_array_unref(session->pids);
    g_free(session->name);
    g_free(session);
}

static uint64_t deadline_ns(const Session *session)
{
    return session->options.duration_ns ? session->start_ns + session->options.duration_ns
                                        : UINT64_MAX;
}

/* The session ends at the tick after its deadline, but its trace ends at the deadline itself. */
static uint64_t now_ns(const Session *session)
{
    return MIN(capture_time_ns(session->capture), deadline_ns(session));
}

static bool has_all_samples(const Session *session)
{
    return session->options.max_samples && session->samples >= session->options.max_samples;
}

/* A sample from before the start was taken for another session, and must not use up the limit. */
static bool admit_sample(Session *session, const TraceEvent *event)
{
    if (has_all_samples(session) || event->time_ns < session->start_ns)
        return false;
    session->samples++;
    session->is_unsaved = true;
    session->subscription.has_all_samples = has_all_samples(session);
    return true;
}

/* A held command is found asleep in its launcher. That wait is not the command's, so it is left
 * out. */
static bool is_wait_for_release(Session *session, const TraceEvent *event)
{
    session->is_held = !trace_event_is_scheduling(event);
    return event->type == EVENT_FOUND;
}

static void deliver(void *context, const TraceEvent *event)
{
    Session *session = context;
    if (!session->recording || event->time_ns > deadline_ns(session))
        return;
    if (session->is_held && is_wait_for_release(session, event))
        return;
    bool is_sample = event->type == EVENT_SAMPLE || event->type == EVENT_PERF_SAMPLE;
    if (is_sample && session->options.max_samples && !admit_sample(session, event))
        return;
    recording_add(session->recording, event);
    if (session->triggers)
        triggers_on_event(session->triggers, event);
}

static void observe(void *context, const Interval *interval)
{
    Session *session = context;
    statistics_add(&session->statistics, interval);
}

static void observe_turn(void *context, const FinishedTurn *turn)
{
    Session *session = context;
    turn_statistics_add(&session->turns, turn);
}

static void observe_stall(void *context, const Stall *stall)
{
    Session *session = context;
    if (session->triggers)
        triggers_on_stall(session->triggers, stall);
}

static void note(Session *session, TraceEventType type, uint8_t detail)
{
    deliver(session, &(TraceEvent){.type = type, .time_ns = now_ns(session), .detail = detail});
}

static bool subscribe(Session *session, const SessionContext *context, bool paused, GError **error)
{
    Capture *capture = context->capture;
    session->subscription = (Subscription){
        .deliver = deliver,
        .context = session,
        .options = &session->options,
        .owner = session->owner,
        .paused = paused,
        .has_all_samples = has_all_samples(session),
        .sheds_probes = context->forbids_probes,
    };
    if (!capture_subscribe(capture, &session->subscription, error))
        return false;
    session->capture = capture;
    session->budget = budget_make(session->options.max_overhead / 100 * get_nprocs());
    return true;
}

static bool open_recording(Session *session, const SessionContext *context, uint64_t start_ns,
                           bool is_unattended, GError **error)
{
    const SessionOptions *options = &session->options;
    RecordingOptions recording = {
        .start_ns = start_ns,
        .memory_bytes = options->in_memory_bytes,
        .is_unattended = is_unattended,
        .patterns = &context->patterns,
        .stalls = {session, observe_stall, observe_turn,
                   .shortest_ns = triggers_shortest_ns(options->triggers)},
        .observer = observe,
    };
    session->recording =
        recording_open(context->store, session->name, &recording, &session->counts, error);
    if (!session->recording)
        return false;
    if (options->duration_ns)
        capture_set_end(session->capture, &session->subscription, deadline_ns(session));

    TriggerOptions triggers = {
        .session = session->name,
        .owner = session->owner.uid,
        .rules = options->triggers,
        .look_back_ns = options->look_back_ns,
        .look_forward_ns = options->look_forward_ns,
        .debounce_ns = options->debounce_ns,
    };
    if (options->triggers)
        session->triggers = triggers_new(&triggers, context->snapshots);
    session->has_run = true;
    return true;
}

bool session_start(Session *session, const SessionContext *context, GError **error)
{
    if (!subscribe(session, context, false, error))
        return false;
    session->start_ns = monotonic_ns();
    session->began_history = !store_find(context->store, session->name);
    session->start_wall_ns = (int64_t)clock_ns(CLOCK_REALTIME);
    for (guint i = 0; i < session->pids->len; i++) {
        ProcessId process = {.pid = g_array_index(session->pids, pid_t, i)};
        if (!capture_add_process(session->capture, &session->subscription, process, error))
            return false;
    }
    capture_find_processes(session->capture, &session->subscription);
    return open_recording(session, context, session->start_ns, session->from_config, error);
}

bool session_resume(Session *session, const SessionContext *context, const GArray *processes,
                    bool paused, GError **error)
{
    if (!subscribe(session, context, paused, error))
        return false;
    uint64_t start_ns = capture_time_ns(session->capture);
    for (guint i = 0; i < processes->len; i++)
        capture_add_process(session->capture, &session->subscription,
                            g_array_index(processes, ProcessId, i), NULL);
    capture_find_processes(session->capture, &session->subscription);
    if (session_is_over(session))
        return fail(error, ERROR_NOT_FOUND, "its processes have gone, or its time is up");
    if (!open_recording(session, context, start_ns, true, error))
        return false;
    capture_announce_threads(session->capture, &session->subscription);
    note(session, EVENT_GAP, paused ? GAP_PAUSED : GAP_DAEMON_STOPPED);
    return true;
}

static void close_recording(Session *session)
{
    recording_close(g_steal_pointer(&session->recording), now_ns(session));
    if (session->triggers)
        session->trigger_counts = triggers_counts(session->triggers);
    g_clear_pointer(&session->triggers, triggers_free);
}

void session_end(Session *session)
{
    if (!session->capture)
        return;
    session->probe_problems = capture_probe_problems(session->capture, &session->subscription);
    session->probe_usage = capture_probe_usage(session->capture, &session->subscription);
    session->probe_usage.count = 0;
    capture_unsubscribe(session->capture, &session->subscription);
    close_recording(session);
    session->capture = NULL;
    session->events_per_second = 0;
    session->overhead_percent = 0;
}

void session_suspend(Session *session)
{
    if (!session->capture)
        return;
    note(session, EVENT_GAP, GAP_DAEMON_STOPPED);
    close_recording(session);
    session_end(session);
}

bool session_set_paused(Session *session, bool paused, GError **error)
{
    if (session->subscription.paused == paused)
        return true;
    session->subscription.paused = paused;
    if (!capture_update(session->capture, &session->subscription, error)) {
        session->subscription.paused = !paused;
        return false;
    }
    if (paused)
        note(session, EVENT_GAP, GAP_PAUSED);
    session_flush(session);
    return true;
}

bool session_set_freq(Session *session, uint64_t freq, GError **error)
{
    if (session->options.period)
        return fail(error, ERROR_USAGE, "session %s samples by --period; attach anew to use --freq",
                    session->name);
    uint64_t old_freq = session->options.freq;
    session->options.freq = freq;
    if (capture_update(session->capture, &session->subscription, error))
        return true;
    session->options.freq = old_freq;
    return false;
}

void session_flush(Session *session)
{
    if (!session->recording)
        return;
    if (recording_flush(session->recording, now_ns(session)))
        capture_update(session->capture, &session->subscription, NULL);
    if (session->triggers)
        triggers_advance(session->triggers, recording_detector(session->recording),
                         now_ns(session));
}

uint64_t session_mark(Session *session, const TraceTopic *remark)
{
    TraceEvent mark = {.type = EVENT_MARK, .time_ns = now_ns(session), .topic = remark};
    deliver(session, &mark);
    return mark.time_ns;
}

static void shed(Session *session, Shedding level)
{
    g_message("session %s used %.2f%% of the host's CPU against a budget of %g%%, and now sheds %s",
              session->name, session->overhead_percent, session->options.max_overhead,
              shedding_name(level));
    session->subscription.shedding = level;
    capture_update(session->capture, &session->subscription, NULL);
    if (level == SHED_TIMELINE)
        note(session, EVENT_GAP, GAP_SHED);
}

static void review_probes(Session *session, bool are_forbidden)
{
    bool are_off = are_forbidden || session->budget.sheds_probes;
    if (are_off == session->subscription.sheds_probes ||
        !session_options_need_probes(&session->options))
        return;
    session->subscription.sheds_probes = are_off;
    capture_update(session->capture, &session->subscription, NULL);
    const char *reason = are_forbidden ? "forbid-probes" : "max-overhead";
    g_message("session %s has its probes %s%s", session->name,
              are_off ? "taken out, because of " : "back", are_off ? reason : "");
    const TraceTopic *topic =
        are_off ? trace_topic_new(MARK_PROBES_OFF, json_pack("{s:s}", "reason", reason))
                : trace_topic_new(MARK_PROBES_ON, NULL);
    deliver(session, &(TraceEvent){.type = EVENT_MARK, .time_ns = now_ns(session), .topic = topic});
    trace_unref(topic);
}

/* Adds the traps to the usage, and says how much of it all is due to probes. */
static void add_probe_cost(Session *session, double work, Usage *usage)
{
    ProbeUsage probes = capture_probe_usage(session->capture, &session->subscription);
    const SessionOptions *options = &session->options;
    bool probes_calls = options->spans || options->tokio_polls || options->memory == MEMORY_HEAP;
    uint64_t trap_ns = (probes.hits - session->reviewed.probe_hits) *
                       (probes_calls ? PROBE_TRAP_NS : USDT_TRAP_NS);
    double share = (double)(probes.work - session->reviewed.probe_work) / MAX(work, 1);
    usage->probe_ns = trap_ns + (uint64_t)((double)usage->cpu_ns * share);
    usage->cpu_ns += trap_ns;
    session->reviewed.probe_hits = probes.hits;
    session->reviewed.probe_work = probes.work;
}

void session_review(Session *session, const Review *review)
{
    const Subscription *subscription = &session->subscription;
    uint64_t events = MAX(session->counts.events, session->reviewed.events);
    double work = (double)(subscription->work - session->reviewed.work);
    Usage usage = {
        .elapsed_ns = review->elapsed_ns,
        .cpu_ns = (uint64_t)((double)review->cpu_ns * MIN(work / MAX((double)review->work, 1), 1)),
        .switches = subscription->switches - session->reviewed.switches,
    };
    add_probe_cost(session, work, &usage);
    session->events_per_second = per_second(events - session->reviewed.events, review->elapsed_ns);
    session->overhead_percent =
        100.0 * (double)usage.cpu_ns / (double)usage.elapsed_ns / get_nprocs();
    session->reviewed.events = events;
    session->reviewed.switches = subscription->switches;
    session->reviewed.work = subscription->work;
    bool has_changed = !subscription->paused && budget_review(&session->budget, usage);
    review_probes(session, review->forbids_probes);
    if (subscription->paused)
        return;

    if (has_changed)
        shed(session, session->budget.level);
    if (has_changed || subscription->shedding != SHED_NOTHING)
        note(session, EVENT_SHED, subscription->shedding);
}

bool session_is_live(const Session *session)
{
    return session && session->capture;
}

bool session_is_rule(const Session *session)
{
    return selector_is_set(&session->options.selector);
}

bool session_records(const Session *session, pid_t pid)
{
    return session->capture && capture_records(session->capture, &session->subscription, pid);
}

bool session_is_over(const Session *session)
{
    return (!session->subscription.process_count && !session_is_rule(session)) ||
           now_ns(session) == deadline_ns(session);
}
