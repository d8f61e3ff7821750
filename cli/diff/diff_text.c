#include "cli/analysis/stack_names.h"
#include "cli/diff/diff.h"
#include "cli/report/report_data.h"
#include "cli/report/stack_text.h"
#include "cli/selection/times.h"
#include "cli/terminal/output.h"
#include "cli/terminal/table.h"
#include "cli/terminal/wrapping.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

#include <math.h>

static UnitText rate_text(double rate_ns)
{
    return rate_ns < 0.5 ? (UnitText){"0"} : duration_text(llround(rate_ns));
}

static UnitText signed_text(double change_ns)
{
    UnitText result;
    const char *sign = change_ns < 0 ? "-" : "+";
    g_snprintf(result.text, sizeof(result.text), "%s%s", fabs(change_ns) < 0.5 ? "" : sign,
               rate_text(fabs(change_ns)).text);
    return result;
}

static void add_rates(Table *table, const Change *change)
{
    table_cell(table, "%s", rate_text(change->rates[SIDE_BASE]).text);
    table_cell(table, "%s", rate_text(change->rates[SIDE_SOURCE]).text);
    table_cell(table, "%s", signed_text(change_amount(change)).text);
}

static void print_rates(const Change *change, const char *what, const char *detail)
{
    output_line("  %s (%s to %s) %s%s", signed_text(change_amount(change)).text,
                rate_text(change->rates[SIDE_BASE]).text,
                rate_text(change->rates[SIDE_SOURCE]).text, what, detail);
}

static void print_side(const Diff *diff, Side side, const char *label)
{
    const TraceReader *source = diff->sources[side];
    const Summary *summary = diff->comparison->summaries[side];
    output_line("%-7s %s, %s to %s", label, source->name,
                date_time_text(&source->clock, summary->window.since_ns).text,
                date_time_text(&source->clock, summary->window.until_ns).text);
    output_line("        %s recorded%s; threads: %s; switches a second: %s",
                duration_text(diff->comparison->recorded_ns[side]).text,
                trace_reader_digested(source, summary->window).count ? ", with digests" : "",
                count_text(summary->thread_count).text,
                count_text(llround(diff->comparison->switch_rates[side])).text);
}

/* Returns the changes that are worth a line, borrowed from the comparison. */
static GPtrArray *notable_changes(const Diff *diff, Aspect aspect)
{
    const GPtrArray *changes = diff->comparison->changes[aspect];
    GPtrArray *notable = g_ptr_array_new();
    for (guint i = 0; i < changes->len && notable->len < diff->top; i++) {
        const Change *change = changes->pdata[i];
        if (change_is_notable(change) ||
            !change->findings[SIDE_BASE] != !change->findings[SIDE_SOURCE])
            g_ptr_array_add(notable, changes->pdata[i]);
    }
    return notable;
}

static void print_findings(const Diff *diff)
{
    g_autoptr(GPtrArray) changes = notable_changes(diff, ASPECT_FINDINGS);
    output_heading(changes->len ? "Findings that changed" : "No finding changed");
    for (guint i = 0; i < changes->len; i++) {
        const Change *change = changes->pdata[i];
        const Finding *finding = change_finding(change);
        g_autofree char *kind =
            g_strdup_printf(": %s %s", severity_name(finding->severity), finding->kind);
        g_autofree char *message = text_printable(finding->message);
        print_rates(change, change_verdict(change), kind);
        print_sentence(message, STACK_INDENT);
        output_line("%*s$ %s", STACK_INDENT, "", finding->command);
    }
}

static void print_states(const Diff *diff)
{
    const GPtrArray *states = diff->comparison->changes[ASPECT_STATES];
    g_autoptr(GPtrArray) pools = notable_changes(diff, ASPECT_THREADS);
    g_autoptr(Table) table = table_new("THREADS", "STATE", ">BASE", ">SOURCE", ">CHANGE", NULL);
    for (guint i = 0; i < states->len + pools->len; i++) {
        const Change *change = i < states->len ? states->pdata[i] : pools->pdata[i - states->len];
        table_cell(table, "%s", change->name ? change->name : "(all)");
        table_cell(table, "%s", thread_state_name(change->state));
        add_rates(table, change);
    }
    output_heading("Time by state");
    table_print(table, 2);
}

static void print_percentiles(const Histogram *base, const Histogram *source)
{
    g_autoptr(Table) table = table_new("", ">BASE", ">SOURCE", ">CHANGE", NULL);
    for (size_t i = 0; i < REPORT_PERCENTILES; i++) {
        unsigned thousandths = report_percentiles[i].thousandths;
        table_cell(table, "%s", report_percentiles[i].name);
        add_rates(table, &(Change){.rates = {(double)histogram_quantile(base, thousandths),
                                             (double)histogram_quantile(source, thousandths)}});
    }
    table_print(table, 2);
}

static void print_turns(const Diff *diff)
{
    const GArray *roles = diff->comparison->roles;
    for (guint i = 0, printed = 0; i < roles->len && printed < diff->top; i++) {
        const RoleChange *change = &g_array_index(roles, RoleChange, i);
        const Histogram *base = change->lengths[SIDE_BASE], *source = change->lengths[SIDE_SOURCE];
        if (!base || !source)
            continue;
        g_autofree char *role = abridged_name(change->role);
        output_heading("Turns of %s: %s in the base, %s in the source", role,
                       count_text(base->count).text, count_text(source->count).text);
        print_percentiles(base, source);
        printed++;
    }
}

static void print_delays(const Diff *diff)
{
    const Histogram *base = &diff->comparison->summaries[SIDE_BASE]->run_queue_delays;
    const Histogram *source = &diff->comparison->summaries[SIDE_SOURCE]->run_queue_delays;
    if (!base->count || !source->count)
        return;
    output_heading("Run-queue delay, of one wait for a CPU");
    print_percentiles(base, source);
}

static void print_stacks(const Diff *diff, Aspect aspect, const char *kind)
{
    g_autoptr(GPtrArray) changes = notable_changes(diff, aspect);
    if (changes->len)
        output_heading("%s stacks that changed most, leaf first", kind);
    for (guint i = 0; i < changes->len; i++) {
        const Change *change = changes->pdata[i];
        print_rates(change, thread_state_name(change->state), change->is_idle ? ", idle" : "");
        print_stack(change->stack);
    }
}

void diff_print(const Diff *diff)
{
    print_side(diff, SIDE_BASE, "Base");
    print_side(diff, SIDE_SOURCE, "Source");
    output_line("Times are for each recorded second, summed over threads.");
    print_findings(diff);
    print_turns(diff);
    print_states(diff);
    print_delays(diff);
    print_stacks(diff, ASPECT_CPU_STACKS, "CPU");
    print_stacks(diff, ASPECT_WAIT_STACKS, "Wait");
}
