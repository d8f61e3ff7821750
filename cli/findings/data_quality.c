#include "cli/findings/kind.h"
#include "cli/terminal/output.h"
#include "lib/base/units.h"

/* Stacks are worth a mention if one in so many is cut. */
#define NOTABLE_CUT_RATIO 5

/* The gaps that the recorder fell into, rather than those that it was told to leave. */
static void add_gaps(Finding *finding, const IncidentList *gaps)
{
    for (guint i = 0; i < gaps->listed->len; i++) {
        const TraceEvent *gap = incident_at(gaps, i);
        if (gap->type != EVENT_LOST && gap->detail != GAP_WRITE_FAILED && gap->detail != GAP_SHED)
            continue;
        finding->count++;
        finding->lost_ns += gap->duration_ns;
        if (gap->duration_ns > finding->longest_ns) {
            finding->longest_ns = gap->duration_ns;
            finding->time_ns = gap->time_ns;
        }
    }
}

static void examine_quality(const FindingKind *kind, const FindingContext *context)
{
    const Summary *summary = context->summary;
    Finding finding = {kind->name, .time_ns = summary->window.since_ns};
    add_gaps(&finding, &summary->incidents.lists[INCIDENT_GAP]);

    g_autoptr(GPtrArray) clauses = g_ptr_array_new_null_terminated(3, g_free, true);
    if (finding.count)
        g_ptr_array_add(clauses, g_strdup_printf("gaps hide %s of the timeline",
                                                 duration_text(finding.lost_ns).text));
    StackCounts stacks = summary_all_stacks(summary);
    if (stacks.cut * NOTABLE_CUT_RATIO > stacks.whole + stacks.cut)
        g_ptr_array_add(clauses,
                        g_strdup_printf("%s of %s stacks are cut, so waits may be misjudged",
                                        count_text(stacks.cut).text,
                                        count_text(stacks.whole + stacks.cut).text));
    if (summary->spans->times_off)
        g_ptr_array_add(clauses,
                        g_strdup("the probes were taken out for a time, which marks show"));
    char *losses = summary_loss_message(summary);
    if (losses)
        g_ptr_array_add(clauses, losses);
    if (!clauses->len)
        return;

    bool has_gaps = finding.count || summary->spans->times_off || summary->incidents.lost_events;
    GString *command = finding_command(context, has_gaps ? "events" : "report");
    g_string_append(command, has_gaps ? " --type lost --type gap --type shed" : " --top 50");
    g_string_append(command, summary->spans->times_off ? " --type mark" : "");
    finding.command = g_string_free(command, false);
    finding.message = g_strjoinv("; ", (char **)clauses->pdata);
    finding.severity = has_gaps ? SEVERITY_WARNING : SEVERITY_INFO;
    finding.from_digests = trace_reader_digested(context->reader, summary->window).count > 0;
    finding_add(context, &finding);
}

const FindingKind data_quality_kind = {.name = "data_quality", .examine = examine_quality};
