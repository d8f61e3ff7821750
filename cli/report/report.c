#include "cli/report/report.h"

#include "cli/commands.h"
#include "cli/selection/selection.h"
#include "cli/terminal/output.h"

#define DEFAULT_TOP_STACKS 5
#define DEFAULT_TOP_THREADS 20
#define DEFAULT_TOP_PROBLEMS 8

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
    selection_add_at_option(&selection, invocation);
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
                     top ? top : DEFAULT_TOP_PROBLEMS,
                     &selection.asked};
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
