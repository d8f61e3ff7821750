#include "cli/report/report.h"

#include "cli/commands.h"
#include "cli/selection/selection.h"
#include "cli/terminal/output.h"

#define DEFAULT_TOP_STACKS 5
#define DEFAULT_TOP_THREADS 20
#define DEFAULT_TOP_PROBLEMS 8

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

static bool run_report(Invocation *invocation, GError **error)
{
    g_auto(Selection) selection = {0};
    g_autofree char *top_text = NULL;
    const GOptionEntry options[] = {
        {"top", 0, 0, G_OPTION_ARG_STRING, &top_text,
         "Show this many threads, stacks and findings (default 20, 5 and 5)", "N"},
        {0},
    };
    selection_add_options(&selection, invocation);
    invocation_add_options(invocation, options);
    unsigned top = 0;
    if (!invocation_parse(invocation, error) || !top_parse(top_text, &top, error) ||
        !selection_open(&selection, invocation, error))
        return false;

    g_autoptr(Findings) findings = selection_findings(&selection);
    Report report = {selection.reader,
                     findings_summary(findings),
                     findings,
                     selection.digested,
                     top ? top : DEFAULT_TOP_STACKS,
                     top ? top : DEFAULT_TOP_THREADS,
                     top ? top : DEFAULT_TOP_PROBLEMS};
    if (invocation->json) {
        g_autoptr(json_t) json = report_json(&report);
        output_json(json);
    } else {
        report_print(&report);
    }
    return true;
}

const Command report_command = {
    .name = "report",
    .arguments = "SOURCE",
    .min_arguments = 1,
    .max_arguments = 1,
    .summary = "Show what cost the threads of a trace time, and where the rest went",
    .details = SOURCE_HELP,
    .example = "dial9ctl report redis-server --last 10s",
    .prints_result = true,
    .run = run_report,
};
