#include "cli/analysis/stack_names.h"
#include "cli/report/report.h"
#include "cli/report/report_sections.h"
#include "cli/selection/times.h"
#include "lib/base/text.h"

static void set_count(json_t *object, const char *field, uint64_t count)
{
    json_object_set_new(object, field, json_integer((json_int_t)count));
}

static json_t *add_object(json_t *array)
{
    json_t *object = json_object();
    json_array_append_new(array, object);
    return object;
}

static json_t *stack_counts_json(StackCounts counts)
{
    json_t *object = json_object();
    set_count(object, "whole", counts.whole);
    set_count(object, "cut", counts.cut);
    set_count(object, "missing", counts.missing);
    return object;
}

static json_t *stack_faults_json(const Summary *summary)
{
    json_t *object = json_object();
    for (TraceStackEnd end = STACK_WHOLE + 1; end < STACK_END_COUNT; end++) {
        if (summary->stack_ends[end])
            set_count(object, trace_stack_end_name(end), summary->stack_ends[end]);
    }
    return object;
}

static json_t *stack_problems_json(const Summary *summary)
{
    const GPtrArray *problems = stack_problems_sorted(summary->stack_problems);
    json_t *array = json_array();
    for (guint i = 0; i < problems->len; i++) {
        const StackProblem *problem = problems->pdata[i];
        const TraceModule *module = problem->module ? problem->module : &(TraceModule){0};
        json_t *object = add_object(array);
        set_count(object, "stacks", problem->stacks);
        const char *const texts[][2] = {
            {"kind", problem->kind},   {"reason", problem->reason},
            {"module", module->path},  {"build_id", module->build_id},
            {"cause", problem->cause}, {"detail", module->problem},
            {"fix", problem->fix},
        };
        for (size_t j = 0; j < G_N_ELEMENTS(texts); j++)
            json_object_set_new(object, texts[j][0], text_json(texts[j][1]));
    }
    return array;
}

static json_t *labels_json(const TraceProcess *process)
{
    json_t *object = json_object();
    g_auto(GStrv) lines = g_strsplit(process->labels ? process->labels : "", "\n", -1);
    for (char **line = lines; *line; line++) {
        char *equals = strchr(*line, '=');
        if (!equals)
            continue;
        g_autofree char *key = g_utf8_make_valid(*line, equals - *line);
        json_object_set_new(object, key, text_json(equals + 1));
    }
    return object;
}

static void set_thread(json_t *object, const TraceThread *thread)
{
    set_count(object, "pid", thread->process->pid);
    set_count(object, "tid", thread->tid);
    json_object_set_new(object, "name", text_json(thread_name(thread)));
    json_object_set_new(object, "process", text_json(thread->process->name));
}

static json_t *threads_json(const Summary *summary)
{
    json_t *array = json_array();
    for (guint i = 0; i < summary->threads->len; i++) {
        const ThreadSummary *row = summary->threads->pdata[i];
        json_t *object = add_object(array);
        set_thread(object, row->thread);
        json_object_set_new(object, "labels", labels_json(row->thread->process));
        if (row->summed_threads)
            set_count(object, "summed_threads", row->summed_threads);
        set_count(object, "switches", row->switches);
        set_count(object, "preemptions", row->preemptions);
        set_count(object, "samples", row->samples);
        set_count(object, "running_ns", row->state_ns[THREAD_RUNNING]);
        set_count(object, "runnable_ns", row->state_ns[THREAD_RUNNABLE]);
        set_count(object, "sleeping_ns", thread_summary_sleeping_ns(row));
        set_count(object, "blocked_ns", row->state_ns[THREAD_BLOCKED]);
        set_count(object, "unknown_ns", row->state_ns[THREAD_UNKNOWN]);

        json_t *cpus = json_array();
        for (guint j = 0; j < row->cpus->len; j++)
            json_array_append_new(cpus, json_integer(g_array_index(row->cpus, uint16_t, j)));
        json_object_set_new(object, "cpus", cpus);
    }
    return array;
}

static json_t *cpus_json(const Summary *summary)
{
    json_t *array = json_array();
    for (guint cpu = 0; cpu < summary->cpu_running_ns->len; cpu++) {
        json_int_t running_ns = (json_int_t)g_array_index(summary->cpu_running_ns, uint64_t, cpu);
        if (running_ns)
            json_array_append_new(array,
                                  json_pack("{s:i, s:I}", "cpu", cpu, "running_ns", running_ns));
    }
    return array;
}

static json_t *top_stacks_json(StackTotals *totals, unsigned limit)
{
    const GPtrArray *sorted = stack_totals_top(totals, limit);
    json_t *array = json_array();
    for (guint i = 0; i < MIN(sorted->len, limit); i++) {
        const StackTotal *total = sorted->pdata[i];
        json_t *object = add_object(array);
        if (total->state == THREAD_RUNNING) {
            set_count(object, "samples", total->amount);
        } else {
            json_object_set_new(object, "state", json_string(thread_state_name(total->state)));
            set_count(object, "waits", total->count);
            set_count(object, "total_ns", total->amount);
            set_count(object, "longest_ns", total->largest);
        }
        json_object_set_new(object, "stack", stack_json(total->stack));
    }
    return array;
}

static void describe_gap(json_t *object, const TraceEvent *gap)
{
    json_object_set_new(object, "reason", json_string(incident_gap_reason(gap)));
    set_count(object, "duration_ns", gap->duration_ns);
    set_count(object, "lost_events", gap->value);
}

static void describe_shed(json_t *object, const TraceEvent *shed)
{
    json_object_set_new(object, "shedding", json_string(shedding_name(shed->detail)));
    set_count(object, "duration_ns", shed->duration_ns);
}

static void describe_death(json_t *object, const TraceEvent *death)
{
    json_object_set_new(object, "type", json_string(trace_event_type_name(death->type)));
    set_thread(object, death->thread);
    if (death->type == EVENT_CRASH)
        set_count(object, "signal", death->value);
}

static void set_incidents(json_t *root, const Summary *summary, const ReaderClock *clock)
{
    static const struct {
        const char *count_field;
        const char *list_field;
        const char *time_field;
        void (*describe)(json_t *object, const TraceEvent *incident);
    } kinds[INCIDENT_KIND_COUNT] = {
        [INCIDENT_GAP] = {"gap_count", "gaps", "start_ns", describe_gap},
        [INCIDENT_SHED] = {"shed_count", "shed", "start_ns", describe_shed},
        [INCIDENT_DEATH] = {"crash_count", "crashes", "time_ns", describe_death},
    };
    for (int kind = 0; kind < INCIDENT_KIND_COUNT; kind++) {
        const IncidentList *list = &summary->incidents.lists[kind];
        json_t *array = json_array();
        for (guint i = 0; i < list->listed->len; i++) {
            json_t *object = add_object(array);
            json_set_time(object, kinds[kind].time_field, "time", clock,
                          incident_at(list, i)->time_ns);
            kinds[kind].describe(object, incident_at(list, i));
        }
        set_count(root, kinds[kind].count_field, incident_count(list));
        json_object_set_new(root, kinds[kind].list_field, array);
    }
}

static void describe_stall(json_t *object, const Stall *whole, const ReaderClock *clock)
{
    const Interval *stall = &whole->interval;
    set_thread(object, stall->thread);
    json_set_time(object, "start_ns", "time", clock, stall->entered_ns);
    set_count(object, "duration_ns", interval_length_ns(stall));
    json_object_set_new(object, "state", json_string(stall_state_name(whole)));
    json_object_set_new(object, "finished", json_boolean(stall->finished));
    json_object_set_new(object, "stack", stack_json(stall->stack));
    json_object_set_new(object, "waker_context",
                        json_string(waker_context_name(stall->waker_context)));
    json_object_set_new(object, "waker_tid",
                        stall->waker ? json_integer(stall->waker->tid) : json_null());
    json_object_set_new(object, "waker_thread",
                        text_json(stall->waker ? stall->waker->name : NULL));
    if (stall->waker_stack)
        json_object_set_new(object, "waker_stack", stack_json(stall->waker_stack));
}

static json_t *digests_json(const Report *report)
{
    const DigestedTime *digested = &report->digested;
    const ReaderClock *clock = &report->reader->clock;
    if (!digested->count)
        return json_null();
    json_t *object = json_object(), *stalls = json_array();
    set_count(object, "count", digested->count);
    json_set_time(object, "start_ns", "time", clock, digested->start_ns);
    json_set_time(object, "end_ns", "end_time", clock, digested->end_ns);
    set_count(object, "duration_ns", digested->total_ns);
    const StallList *list = &report->summary->digested_stalls;
    for (guint i = 0; i < MIN(list->stalls->len, report->top_stacks); i++)
        describe_stall(add_object(stalls), stall_at(list, i), clock);
    json_object_set_new(object, "stalls", stalls);
    return object;
}

json_t *report_json(const Report *report)
{
    const Summary *summary = report->summary;
    const ReaderClock *clock = &report->reader->clock;
    json_t *root = json_object();
    json_object_set_new(root, "session", text_json(report_origin(report)->session));
    json_object_set_new(root, "host", text_json(report_origin(report)->host));
    json_set_time(root, "start_ns", "time", clock, summary->window.since_ns);
    json_set_time(root, "end_ns", "end_time", clock, summary->window.until_ns);
    set_count(root, "duration_ns", summary->window.until_ns - summary->window.since_ns);
    set_count(root, "events", summary->events);
    set_count(root, "lost_events", summary->incidents.lost_events);
    json_object_set_new(root, "stacks", stack_counts_json(summary_all_stacks(summary)));
    json_object_set_new(root, "wait_stacks", stack_counts_json(summary->wait_stacks));
    json_object_set_new(root, "sample_stacks", stack_counts_json(summary->sample_stacks));
    json_object_set_new(root, "stack_faults", stack_faults_json(summary));
    set_count(root, "unnamed_stacks", stack_problems_unnamed(summary->stack_problems));
    json_object_set_new(root, "stack_problems", stack_problems_json(summary));
    json_object_set_new(root, "threads", threads_json(summary));
    json_object_set_new(root, "cpus_used", json_real(report_cpus_used(report)));
    json_object_set_new(root, "cpus", cpus_json(summary));
    json_object_set_new(root, "run_queue_delay", delays_json(&summary->run_queue_delays));
    json_object_set_new(root, "turns", report_turns_json(report));
    json_object_update_new(root, report_spans_json(report));
    json_object_set_new(root, "top_cpu", top_stacks_json(summary->cpu_totals, report->top_stacks));
    json_object_set_new(root, "perf_event", report_perf_event_json(report));
    json_object_set_new(root, "memory", report_memory_json(report));
    json_object_set_new(root, "top_waits",
                        top_stacks_json(summary->wait_totals, report->top_stacks));
    report_set_counters(report, root);
    set_count(root, "shed_stacks", summary_all_stacks(summary).shed);
    set_incidents(root, summary, clock);
    report_set_caveats(report, root);
    json_object_set_new(root, "digests", digests_json(report));
    json_object_set_new(root, "findings", findings_json(report->findings));
    return root;
}
