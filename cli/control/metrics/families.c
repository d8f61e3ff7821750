#include "cli/control/metrics/families.h"

#include "cli/client/client.h"
#include "lib/base/clock.h"

#define PERCENT 100

typedef struct Metric {
    const char *name; /* a name that ends in _total is a counter's */
    const char *help;
    const char *path;  /* the status's fields, joined by dots; * stands for every field */
    const char *label; /* gets the field that * stands for, or the string at the path's end */
    uint64_t divisor;  /* converts the figure to the base unit; 0 if it needs no conversion */
    bool is_histogram;
} Metric;

static const Metric daemon_metrics[] = {
    {"dial9_build_info", "The daemon's version.", "version", "version"},
    {"dial9_uptime_seconds", "Time since the daemon started.", "uptime_ns", .divisor = NS_PER_S},
    {"dial9_attached", "Whether BPF programs are attached.", "attached"},
    {"dial9_config_reload_failed", "Whether the last reload failed.", "config_error"},
    {"dial9_events_total", "Events recorded.", "events"},
    {"dial9_losses_total", "Losses, by kind.", "losses.*", "kind"},
    {"dial9_recognition_hits_total", "Stacks that the kernel recognised.", "recognition.*.hits",
     "side"},
    {"dial9_recognition_misses_total", "Stacks that the kernel did not recognise.",
     "recognition.*.misses", "side"},
    {"dial9_recognition_signatures", "Stacks that the kernel can recognise.",
     "recognition.*.signatures", "side"},
    {"dial9_cpu_seconds_total", "CPU time of the daemon and its worker.", "cost.cpu_ns",
     .divisor = NS_PER_S},
    {"dial9_memory_bytes", "Memory of the daemon, its worker and its BPF maps.",
     "cost.memory_bytes"},
    {"dial9_map_bytes", "Memory of the BPF maps and rings.", "cost.map_bytes"},
    {"dial9_worker_restarts_total", "Restarts of the worker.", "cost.worker_restarts"},
    {"dial9_disk_bytes", "Disk space that sessions take.", "disk_bytes"},
    {"dial9_disk_budget_bytes", "Disk space that sessions may take.", "max_disk_bytes"},
    {"dial9_snapshot_bytes", "Disk space that triggered snapshots take.", "snapshot_bytes"},
    {"dial9_snapshots_pending", "Fired triggers whose snapshots are not saved yet.",
     "pending_snapshots"},
    {"dial9_snapshots_failed_total", "Fired triggers whose snapshots are lost.",
     "failed_snapshots"},
    {0},
};

static const Metric session_metrics[] = {
    {"dial9_session_state", "The session's state.", "state", "state"},
    {"dial9_session_processes", "Processes being recorded.", "processes"},
    {"dial9_session_threads", "Threads being recorded.", "threads"},
    {"dial9_session_events_total", "Events recorded.", "events"},
    {"dial9_session_lost_events_total", "Events missing from the trace.", "lost_events"},
    {"dial9_session_stacks_total", "Stacks, by how complete they are.", "stacks.*", "outcome"},
    {"dial9_session_thread_seconds_total", "Time that threads spent in each state.", "state_ns.*",
     "state", NS_PER_S},
    {"dial9_session_run_queue_delay_seconds", "Waits of runnable threads for a CPU.",
     "run_queue_delay", .divisor = NS_PER_S, .is_histogram = true},
    {"dial9_session_turn_seconds", "Turns, from being woken with work to waiting for more.",
     "turns.*", "role", NS_PER_S, .is_histogram = true},
    {"dial9_session_overhead_ratio", "Cost of recording, as a share of the host's CPU.",
     "overhead.percent", .divisor = PERCENT},
    {"dial9_session_overhead_budget_ratio", "The cost budget, or 0 for none.",
     "options.max_overhead", .divisor = PERCENT},
    {"dial9_session_shedding", "What is left out to stay within the cost budget.",
     "overhead.shedding", "level"},
    {"dial9_session_triggers_total", "Triggers, fired or debounced.", "triggers.*", "outcome"},
    {"dial9_session_write_failing", "Whether the trace cannot be written.", "error"},
    {"dial9_session_disk_bytes", "Disk space that the trace takes.", "disk_bytes"},
    {"dial9_session_queued_bytes", "Memory that the trace takes while it waits for the disk.",
     "queued_bytes"},
    {"dial9_session_memory_bytes", "Memory that the trace takes in its ring.", "memory_bytes"},
    {"dial9_session_detail_reach_seconds", "How far back the trace has full detail.",
     "reach.detail_ns", .divisor = NS_PER_S},
    {"dial9_session_digest_reach_seconds", "How far back the trace has at least digests.",
     "reach.digest_ns", .divisor = NS_PER_S},
    {0},
};

/* Where the samples of one metric go, and the labels that they get. */
typedef struct Series {
    const Metric *metric;
    json_t *samples;
    json_t *labels;
} Series;

static void add_sample(const Series *series, const char *suffix, json_t *value)
{
    json_array_append_new(series->samples,
                          json_pack("{s:s+, s:o, s:o}", "name", series->metric->name, suffix,
                                    "labels", json_copy(series->labels), "value", value));
}

static json_t *in_base_unit(const Metric *metric, const json_t *number)
{
    return metric->divisor ? json_real(json_number_value(number) / (double)metric->divisor)
                           : json_deep_copy(number);
}

static void add_histogram(const Series *series, const json_t *histogram)
{
    json_int_t count = (json_int_t)reply_count(histogram, "count");
    size_t i;
    const json_t *bucket;
    json_array_foreach (json_object_get(histogram, "buckets"), i, bucket) {
        double bound = (double)reply_count(bucket, "le_ns") / (double)series->metric->divisor;
        json_object_set_new(series->labels, "le", json_sprintf("%.15g", bound));
        add_sample(series, "_bucket", json_integer((json_int_t)reply_count(bucket, "count")));
    }
    json_object_set_new(series->labels, "le", json_string("+Inf"));
    add_sample(series, "_bucket", json_integer(count));
    json_object_del(series->labels, "le");
    add_sample(series, "_sum", in_base_unit(series->metric, json_object_get(histogram, "sum_ns")));
    add_sample(series, "_count", json_integer(count));
}

static void add_figure(const Series *series, json_t *figure)
{
    const Metric *metric = series->metric;
    if (metric->is_histogram) {
        add_histogram(series, figure);
    } else if (json_is_number(figure)) {
        add_sample(series, "", in_base_unit(metric, figure));
    } else {
        if (metric->label && json_is_string(figure))
            json_object_set(series->labels, metric->label, figure);
        add_sample(series, "", json_integer(json_is_true(figure) || json_is_string(figure)));
    }
}

/* Follows `steps` up to their end or a *, and leaves them there. */
static json_t *follow(json_t *value, char ***steps)
{
    for (; **steps && !g_str_equal(**steps, "*"); ++*steps)
        value = json_object_get(value, **steps);
    return value;
}

/* Takes over `labels`. */
static void add_samples(const Metric *metric, json_t *object, json_t *labels, json_t *samples)
{
    Series series = {metric, samples, labels};
    g_auto(GStrv) path = g_strsplit(metric->path, ".", -1);
    char **steps = path;
    json_t *found = follow(object, &steps);
    if (*steps) {
        const char *field;
        json_t *member;
        json_object_foreach (found, field, member) {
            char **rest = steps + 1;
            json_t *figure = follow(member, &rest);
            json_object_set_new(labels, metric->label, json_string(field));
            if (figure)
                add_figure(&series, figure);
        }
    } else if (found) {
        add_figure(&series, found);
    }
    json_decref(labels);
}

static void add_family(json_t *families, const Metric *metric, json_t *samples)
{
    const char *type = g_str_has_suffix(metric->name, "_total") ? "counter" : "gauge";
    if (json_array_size(samples))
        json_array_append_new(families, json_pack("{s:s, s:s, s:s, s:O}", "name", metric->name,
                                                  "type", metric->is_histogram ? "histogram" : type,
                                                  "help", metric->help, "samples", samples));
}

json_t *metric_families(const json_t *status)
{
    json_t *families = json_array();
    for (const Metric *metric = daemon_metrics; metric->name; metric++) {
        g_autoptr(json_t) samples = json_array();
        add_samples(metric, json_object_get(status, "daemon"), json_object(), samples);
        add_family(families, metric, samples);
    }
    for (const Metric *metric = session_metrics; metric->name; metric++) {
        g_autoptr(json_t) samples = json_array();
        size_t i;
        json_t *session;
        json_array_foreach (json_object_get(status, "sessions"), i, session)
            add_samples(metric, session, json_pack("{s:s}", "session", reply_text(session, "name")),
                        samples);
        add_family(families, metric, samples);
    }
    return families;
}
