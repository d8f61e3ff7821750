#include "daemon/control/describe.h"

#include "daemon/control/access.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"

#include <inttypes.h>
#include <malloc.h>
#include <unistd.h>

static json_t *describe_time(int64_t wall_ns)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(wall_ns / (int64_t)NS_PER_S);
    g_autofree char *seconds = g_date_time_format(time, "%FT%T");
    return json_sprintf("%s.%09" PRId64 "Z", seconds, wall_ns % (int64_t)NS_PER_S);
}

static const char *state_name(const Session *session)
{
    if (!session_is_live(session))
        return "ended";
    return session->subscription.paused ? "paused" : "recording";
}

static json_t *describe_history(const Service *service, const char *name)
{
    const History *history = store_find(service->context.store, name);
    HistoryReach reach = history ? history_reach(history) : (HistoryReach){0};
    /* clang-format off */
    return json_pack("{s:s, s:s, s:I, s:I, s:I, s:I, s:{s:I, s:I}}",
        "name", name,
        "state", state_name(service_find(service, name)),
        "owner", (json_int_t)access_owner(service, name),
        "disk_bytes", history ? history->bytes : 0,
        "queued_bytes", history ? history->queued_bytes : 0,
        "memory_bytes", reach.memory_bytes,
        "reach", "detail_ns", reach.detail_ns, "digest_ns", reach.digest_ns);
    /* clang-format on */
}

static json_t *describe_probes(const Session *session)
{
    const Subscription *subscription = &session->subscription;
    if (!session_options_need_probes(&session->options))
        return json_null();
    ProbeUsage usage = session->capture ? capture_probe_usage(session->capture, subscription)
                                        : session->probe_usage;
    /* clang-format off */
    return json_pack("{s:i, s:I, s:I, s:b, s:o?}",
        "count", usage.count,
        "hits", usage.hits,
        "unpaired_calls", usage.unpaired_calls,
        "off", subscription->sheds_probes,
        "problems", session->capture ? capture_probe_problems(session->capture, subscription)
                                     : json_incref(session->probe_problems));
    /* clang-format on */
}

static json_t *describe_write_problem(const Service *service, const Session *session)
{
    if (!session->recording)
        return json_null();
    const Store *store = service->context.store;
    g_autofree char *delay = store_write_problem(store, store_find(store, session->name));
    return text_json(recording_problem(session->recording) ?: delay);
}

json_t *describe_session(const Service *service, const Session *session)
{
    json_t *pids = json_array();
    for (guint i = 0; i < session->pids->len; i++)
        json_array_append_new(pids, json_integer(g_array_index(session->pids, pid_t, i)));
    const RecordingCounts *counts = &session->counts;
    const Recording *recording = session->recording;
    TriggerCounts triggers =
        session->triggers ? triggers_counts(session->triggers) : session->trigger_counts;

    json_t *description = describe_history(service, session->name);
    /* clang-format off */
    json_object_update_new(description, json_pack(
        "{s:o, s:i, s:i, s:o, s:b, s:I, s:o, s:I, s:I, s:I, s:{s:I, s:I, s:I}, s:{s:f, s:s},"
        " s:{s:I, s:I}, s:o}",
        "pids", pids,
        "processes", session->subscription.process_count,
        "threads", session->subscription.thread_count,
        "options", session_options_json(&session->options),
        "from_config", session->from_config,
        "start_ns", session->start_ns,
        "time", describe_time(session->start_wall_ns),
        "events", counts->events,
        "events_per_second", session->events_per_second,
        "lost_events", counts->lost_events,
        "stacks",
            "whole", counts->whole_stacks,
            "cut", counts->cut_stacks,
            "missing", counts->missing_stacks,
        "overhead",
            "percent", session->overhead_percent,
            "shedding", shedding_name(session->subscription.shedding),
        "triggers", "fired", triggers.fired, "debounced", triggers.debounced,
        "error", describe_write_problem(service, session)));
    /* clang-format on */
    json_object_set_new(description, "probes", describe_probes(session));
    json_object_update_new(description,
                           statistics_json(&session->statistics,
                                           recording ? recording_timeline(recording) : NULL,
                                           recording ? capture_time_ns(session->capture) : 0));
    json_object_set_new(description, "turns", turn_statistics_json(&session->turns));
    return description;
}

json_t *describe_sessions(const Service *service, User user)
{
    json_t *sessions = json_array();
    g_autoptr(GList) histories = store_histories(service->context.store);
    for (const GList *link = histories; link; link = link->next) {
        const char *name = ((const History *)link->data)->name;
        const Session *session = service_find(service, name);
        if (access_may_see(service, user, name))
            json_array_append_new(sessions, session && session->has_run
                                                ? describe_session(service, session)
                                                : describe_history(service, name));
    }
    return sessions;
}

static json_t *describe_rates(const Reading *growth)
{
    uint64_t elapsed_ns = growth->time_ns;
    /* clang-format off */
    return json_pack("{s:I, s:I, s:I, s:I, s:I}",
                     "events", per_second(growth->events, elapsed_ns),
                     "switches", per_second(growth->switches, elapsed_ns),
                     "wakeups", per_second(growth->wakeups, elapsed_ns),
                     "samples", per_second(growth->samples, elapsed_ns),
                     "bytes", per_second(growth->bytes, elapsed_ns));
    /* clang-format on */
}

static json_t *describe_recognition(const Service *service, const CaptureStatus *status)
{
    static const char *const side_names[] = {[SIDE_KERNEL] = "kernel", [SIDE_USER] = "user"};
    const Counters *records = &service->totals.records;
    const StackCounters *stacks = &service->totals.stacks;
    json_t *recognition = json_object();
    for (enum stack_side side = SIDE_KERNEL; side <= SIDE_USER; side++)
        json_object_set_new(recognition, side_names[side],
                            json_pack("{s:I, s:I, s:I}", "hits", records->hits[side], "misses",
                                      records->misses[side], "signatures",
                                      status->signatures[side]));
    if (service->cross_check)
        json_object_update_new(
            recognition, json_pack("{s:I, s:I}", "checked",
                                   MIN(stacks->checked[SIDE_KERNEL], stacks->checked[SIDE_USER]),
                                   "disagreements", stacks->disagreements));
    return recognition;
}

static json_t *describe_losses(const Service *service)
{
    const Counters *records = &service->totals.records;
    const uint64_t *ends = service->totals.stacks.ends;
    uint64_t unwritten_events = service->unwritten_events;
    for (guint i = 0; i < service->sessions->len; i++)
        unwritten_events += ((const Session *)service->sessions->pdata[i])->counts.unwritten_events;
    /* clang-format off */
    return json_pack("{s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I}",
                     "ring_full", records->lost_ring_full,
                     "malformed", records->lost_malformed,
                     "write_failed", unwritten_events,
                     "unreported", records->lost_unreported,
                     "skipped_hooks", records->skipped_hooks,
                     "mappings", records->lost_mappings,
                     "late", records->late,
                     "stack_budget", ends[STACK_MISSING_BUDGET],
                     "stack_race", ends[STACK_MISSING_RACE],
                     "stack_timeout", ends[STACK_MISSING_TIMEOUT]);
    /* clang-format on */
}

/* Leaves out the mapped rings, which count as maps. */
static uint64_t own_memory_bytes(void)
{
    g_autofree char *text = NULL;
    if (!g_file_get_contents("/proc/self/status", &text, NULL, NULL))
        return 0;
    return (procfs_number(text, "RssAnon") + procfs_number(text, "RssShmem") +
            procfs_number(text, "VmExe")) *
           1024;
}

/* Resident memory stays at the heap's high-water mark, so it cannot tell a leak from a burst. */
static uint64_t heap_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static uint64_t worker_memory_bytes(const WorkerUsage *worker)
{
    g_autofree char *text = procfs_read(worker->pid, "status");
    return text ? procfs_number(text, "VmRSS") * 1024 : 0;
}

static json_t *describe_cost(const Service *service, const CaptureStatus *status, uint64_t cpu_ns,
                             const Reading *growth)
{
    /* clang-format off */
    return json_pack("{s:I, s:f, s:I, s:I, s:I, s:I}",
                     "cpu_ns", cpu_ns,
                     "cpu_percent", (double)per_second(growth->cpu_ns, growth->time_ns) * 100 / NS_PER_S,
                     "memory_bytes", own_memory_bytes() + worker_memory_bytes(&status->worker) + status->map_bytes,
                     "map_bytes", status->map_bytes,
                     "heap_bytes", heap_bytes(),
                     "worker_restarts", service->totals.worker.restarts + status->worker.restarts);
    /* clang-format on */
}

json_t *describe_daemon(Service *service)
{
    CaptureStatus status =
        service->context.capture ? capture_status(service->context.capture) : (CaptureStatus){0};
    Reading now = service_read_meter(service), growth = meter_growth(&service->meter, now);
    SnapshotCounts snapshots = snapshots_counts(service->context.snapshots);
    json_t *notices = json_array();
    if (service->context.capture && !status.knows_interrupts)
        json_array_append_new(notices, json_string("Wakers are unknown: this kernel does not show "
                                                   "whether a wakeup comes from an interrupt."));
    /* clang-format off */
    return json_pack("{s:s, s:i, s:I, s:o, s:I, s:I, s:I, s:I, s:I, s:o, s:b, s:I, s:o, s:o, s:o, s:o, s:o}",
                     "version", DIAL9_VERSION,
                     "pid", getpid(),
                     "uptime_ns", now.time_ns - service->start_ns,
                     "data_dir", text_json(store_directory(service->context.store)),
                     "disk_bytes", store_bytes(service->context.store),
                     "max_disk_bytes", service->config->daemon.max_disk_bytes,
                     "snapshot_bytes", snapshots.bytes,
                     "pending_snapshots", snapshots.pending,
                     "failed_snapshots", snapshots.failed,
                     "config_error", text_json(service->config_error),
                     "attached", service->context.capture != NULL,
                     "events", now.events,
                     "rates", describe_rates(&growth),
                     "recognition", describe_recognition(service, &status),
                     "losses", describe_losses(service),
                     "cost", describe_cost(service, &status, now.cpu_ns, &growth),
                     "notices", notices);
    /* clang-format on */
}
