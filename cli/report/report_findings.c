#include "cli/analysis/stack_names.h"
#include "cli/report/report_sections.h"
#include "cli/report/stack_text.h"
#include "cli/selection/times.h"
#include "cli/terminal/output.h"
#include "cli/terminal/wrapping.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

#define DETAIL_INDENT 4

static void print_finding(const Finding *finding, const ReaderClock *clock)
{
    bool is_serious = finding->severity > SEVERITY_INFO;
    printf("  %s%s%s %s", output_style(is_serious ? STYLE_WARNING : STYLE_DIM),
           severity_name(finding->severity), output_style(STYLE_PLAIN), finding->kind);
    if (finding->lost_ns)
        printf(", %s lost, worst at %s", duration_text(finding->lost_ns).text,
               date_time_text(clock, finding->time_ns).text);
    putchar('\n');

    g_autofree char *message = text_printable(finding->message);
    print_sentence(message, DETAIL_INDENT);
    if (is_serious && finding->stack && !finding->pool)
        print_stack(finding->stack);
    if (is_serious && finding->culprit_stack) {
        output_line("%*swoken by %s[%u] from", DETAIL_INDENT, "", thread_name(finding->culprit),
                    finding->culprit->tid);
        print_stack(finding->culprit_stack);
    }
    output_line("%*s$ %s", DETAIL_INDENT, "", finding->command);
}

/* Within --top, warnings come before other findings. Findings on the data's quality always show. */
void report_print_findings(const Report *report)
{
    const GPtrArray *list = findings_list(report->findings);
    guint serious = 0, printed = 0;
    for (guint i = 0; i < list->len; i++)
        serious += ((const Finding *)list->pdata[i])->severity > SEVERITY_INFO;
    guint places[] = {report->top_stacks - MIN(serious, report->top_stacks), report->top_stacks};

    if (list->len)
        output_heading("Findings, most time lost first");
    else if (report_has_unrecorded_time(report) || report->summary->coverage.stackless_count)
        output_heading("No findings in what was recorded");
    else
        output_heading("No findings");
    for (guint i = 0; i < list->len; i++) {
        const Finding *finding = list->pdata[i];
        guint *left = &places[finding->severity > SEVERITY_INFO];
        if (!*left && finding->thread)
            continue;
        *left -= *left > 0;
        printed++;
        print_finding(finding, &report->reader->clock);
    }
    if (printed < list->len)
        output_line("  (%u more; see --top)", list->len - printed);
}
