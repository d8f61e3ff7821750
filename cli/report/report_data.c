#include "cli/report/report_data.h"

#include "lib/base/units.h"

const Percentile report_percentiles[REPORT_PERCENTILES] = {
    {"p50", "p50_ns", 500},    {"p90", "p90_ns", 900},  {"p99", "p99_ns", 990},
    {"p99.9", "p999_ns", 999}, {"max", "max_ns", 1000},
};

Findings *selection_findings(Selection *selection)
{
    Findings *findings = findings_new(selection->reader, selection->window);
    findings_set_socket(findings, selection->unusual_socket);
    TraceConsumer consumer = findings_consumer(findings);
    selection_replay(selection, &consumer);
    findings_finish(findings);
    return findings;
}

const TraceOrigin *report_origin(const Report *report)
{
    size_t index = report->reader->segments->len - 1;
    while (trace_reader_segment(report->reader, index)->start_ns > report->summary->window.until_ns)
        index--;
    return &trace_reader_segment(report->reader, index)->origin;
}

double report_cpus_used(const Report *report)
{
    const Summary *summary = report->summary;
    double running_ns = 0;
    for (guint i = 0; i < summary->threads->len; i++)
        running_ns +=
            (double)((ThreadSummary *)summary->threads->pdata[i])->state_ns[THREAD_RUNNING];
    return running_ns / (double)MAX(summary->window.until_ns - summary->window.since_ns, 1);
}

json_t *delays_json(const Histogram *delays)
{
    json_t *object = json_object();
    json_object_set_new(object, "count", json_integer((json_int_t)delays->count));
    for (size_t i = 0; i < REPORT_PERCENTILES; i++) {
        const Percentile *percentile = &report_percentiles[i];
        uint64_t delay_ns = histogram_quantile(delays, percentile->thousandths);
        json_object_set_new(object, percentile->field,
                            delays->count ? json_integer((json_int_t)delay_ns) : json_null());
    }
    return object;
}

void add_percentile_cells(Table *table, const Histogram *durations)
{
    for (size_t i = 0; i < REPORT_PERCENTILES; i++)
        table_cell(
            table, "%s",
            duration_text(histogram_quantile(durations, report_percentiles[i].thousandths)).text);
}
