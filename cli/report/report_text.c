#include "cli/analysis/stack_names.h"
#include "cli/report/report.h"
#include "cli/report/report_sections.h"
#include "cli/report/stack_text.h"
#include "cli/selection/times.h"
#include "cli/terminal/output.h"
#include "cli/terminal/table.h"
#include "cli/terminal/wrapping.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/events/names_only.h"

#include <stdio.h>

#define MAX_PRINTED_INCIDENTS 10

static double percent(uint64_t part, uint64_t whole)
{
    return 100.0 * (double)part / (double)MAX(whole, 1);
}

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

static void print_overview(const Report *report)
{
    const Summary *summary = report->summary;
    const ReaderClock *clock = &report->reader->clock;
    const TraceOrigin *origin = report_origin(report);
    output_line("Session %s on %s, Linux %s", origin->session, origin->host, origin->kernel);
    output_line("%s to %s (%s)", date_time_text(clock, summary->window.since_ns).text,
                date_time_text(clock, summary->window.until_ns).text,
                duration_text(summary->window.until_ns - summary->window.since_ns).text);
    /* A loss counts where it starts, so within one the count is 0. */
    g_autofree char *lost =
        summary->incidents.lost_events || !report_has_unrecorded_time(report)
            ? g_strdup_printf(", %s lost", count_text(summary->incidents.lost_events).text)
            : NULL;
    output_line("%s event%s of %s thread%s%s", count_text(summary->events).text,
                plural(summary->events), count_text(summary->thread_count).text,
                plural(summary->thread_count), lost ?: "");
    if (report->digested.count) {
        g_autofree char *span = digested_time_text(clock, &report->digested);
        output_line("From digests, since the events are gone: %s", span);
    }
}

static uint64_t busy_ns(const ThreadSummary *row)
{
    return row->state_ns[THREAD_RUNNING] + row->state_ns[THREAD_RUNNABLE] +
           row->state_ns[THREAD_BLOCKED];
}

static int busier_first(const void *a, const void *b)
{
    uint64_t first = busy_ns(*(void *const *)a), second = busy_ns(*(void *const *)b);
    return (first < second) - (first > second);
}

static void add_names(Table *table, const ThreadSummary *row)
{
    if (row->summed_threads) {
        table_cell(table, "-");
        table_cell(table, "-");
        table_cell(table, "%s (%s ended)", thread_name(row->thread),
                   count_text(row->summed_threads).text);
    } else {
        table_cell(table, "%u", row->thread->process->pid);
        table_cell(table, "%u", row->thread->tid);
        table_cell(table, "%s", thread_name(row->thread));
    }
}

static void add_figures(Table *table, const ThreadSummary *row)
{
    const uint64_t times_ns[] = {row->state_ns[THREAD_RUNNING], row->state_ns[THREAD_RUNNABLE],
                                 thread_summary_sleeping_ns(row), row->state_ns[THREAD_BLOCKED],
                                 row->state_ns[THREAD_UNKNOWN]};
    for (size_t i = 0; i < G_N_ELEMENTS(times_ns); i++)
        table_cell(table, "%s", times_ns[i] ? duration_text(times_ns[i]).text : "-");
    table_cell(table, "%s", count_text(row->switches).text);
}

static void print_threads(const Report *report)
{
    g_autoptr(GPtrArray) rows = g_ptr_array_new();
    g_ptr_array_extend(rows, report->summary->threads, NULL, NULL);
    g_ptr_array_sort(rows, busier_first);

    g_autoptr(Table) table = table_new(">PID", ">TID", "THREAD", ">RUNNING", ">RUNNABLE",
                                       ">SLEEPING", ">BLOCKED", ">UNKNOWN", ">SWITCHES", NULL);
    ThreadSummary rest = {0};
    for (guint i = 0; i < rows->len; i++) {
        const ThreadSummary *row = rows->pdata[i];
        if (i < report->top_threads) {
            add_names(table, row);
            add_figures(table, row);
            continue;
        }
        rest.summed_threads += MAX(row->summed_threads, 1);
        rest.switches += row->switches;
        for (int state = 0; state < THREAD_STATE_COUNT; state++)
            rest.state_ns[state] += row->state_ns[state];
    }
    if (rows->len > report->top_threads) {
        table_cell(table, "%s", "");
        table_cell(table, "%s", "");
        table_cell(table, "(%s more)", count_text(rest.summed_threads).text);
        add_figures(table, &rest);
    }
    output_heading("Threads, busiest first");
    table_print(table, 2);
}

static void print_cpus(const Report *report)
{
    const Summary *summary = report->summary;
    uint64_t detail_ns =
        summary->window.until_ns - summary->window.since_ns - report->digested.total_ns;
    g_autoptr(GPtrArray) items = g_ptr_array_new_null_terminated(1, g_free, true);
    for (guint cpu = 0; cpu < summary->cpu_running_ns->len; cpu++) {
        uint64_t running_ns = g_array_index(summary->cpu_running_ns, uint64_t, cpu);
        double share = percent(running_ns, detail_ns);
        if (running_ns)
            g_ptr_array_add(items, g_strdup_printf("CPU %u %.1f%%", cpu, share));
    }
    output_heading("CPUs used: %.2f of %u", report_cpus_used(report),
                   report_origin(report)->cpu_count);
    print_wrapped((char **)items->pdata, ",", 2);
}

static void print_delays(const Histogram *delays)
{
    if (!delays->count)
        return;
    output_heading("Run-queue delay, of %s wait%s for a CPU", count_text(delays->count).text,
                   plural(delays->count));
    for (size_t i = 0; i < REPORT_PERCENTILES; i++) {
        uint64_t delay_ns = histogram_quantile(delays, report_percentiles[i].thousandths);
        printf("%s%s %s", i ? ", " : "  ", report_percentiles[i].name,
               duration_text(delay_ns).text);
    }
    putchar('\n');
}

static void print_total(const StackTotal *total, uint64_t all)
{
    const char *others = total->has_other_threads ? " and others" : "";
    if (total->state == THREAD_RUNNING)
        output_line("  %.1f%%, %s sample%s, in %s%s", percent(total->amount, all),
                    count_text(total->amount).text, plural(total->amount),
                    thread_name(total->thread), others);
    else
        output_line("  %s %s in %s wait%s, at most %s, in %s%s", duration_text(total->amount).text,
                    thread_state_name(total->state), count_text(total->count).text,
                    plural(total->count), duration_text(total->largest).text,
                    thread_name(total->thread), others);
    print_stack(total->stack);
}

static void print_top_stacks(const char *kind, StackTotals *totals, unsigned limit)
{
    const GPtrArray *sorted = stack_totals_top(totals, limit);
    uint64_t all = 0;
    for (guint i = 0; i < sorted->len; i++)
        all += ((const StackTotal *)sorted->pdata[i])->amount;
    limit = MIN(limit, sorted->len);
    if (limit)
        output_heading("Top %s stacks, %u of %s, leaf first", kind, limit,
                       count_text(sorted->len).text);
    for (guint i = 0; i < limit; i++)
        print_total(sorted->pdata[i], all);
}

static void print_stack_quality(const Summary *summary)
{
    StackCounts stacks = summary_all_stacks(summary);
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "Stacks: %s whole, %s cut, %s missing", count_text(stacks.whole).text,
                    count_text(stacks.cut).text, count_text(stacks.missing).text);
    if (stacks.shed)
        g_string_append_printf(text, ", %s shed", count_text(stacks.shed).text);
    const char *separator = "; ";
    for (TraceStackEnd end = STACK_WHOLE + 1; end < STACK_END_COUNT; end++) {
        if (!summary->stack_ends[end])
            continue;
        g_string_append_printf(text, "%s%s %s", separator, trace_stack_end_name(end),
                               count_text(summary->stack_ends[end]).text);
        separator = ", ";
    }
    uint64_t unnamed = stack_problems_unnamed(summary->stack_problems);
    if (unnamed)
        g_string_append_printf(text, "; %s with unnamed frames", count_text(unnamed).text);
    print_sentence(text->str, 2);
}

static void print_explanation(const char *label, const char *text)
{
    if (!text)
        return;
    g_autofree char *printable = text_printable(text);
    g_autofree char *labelled = g_strdup_printf("%s: %s", label, printable);
    print_sentence(labelled, STACK_INDENT);
}

static void print_stack_problems(const Report *report)
{
    const GPtrArray *problems = stack_problems_sorted(report->summary->stack_problems);
    guint printed = MIN(problems->len, report->top_problems);
    for (guint i = 0; i < printed; i++) {
        const StackProblem *problem = problems->pdata[i];
        const TraceModule *module = problem->module;
        output_line("    %s %s%s%s (%s)", count_text(problem->stacks).text,
                    g_str_equal(problem->kind, "warning") ? "with a warning" : problem->kind,
                    module ? " in " : "", module ? module_name(module) : "", problem->reason);
        print_explanation("Why", problem->cause);
        print_explanation("dial9d said", module ? module->problem : NULL);
        print_explanation("Fix", problem->fix);
    }
    if (problems->len > printed)
        output_line("    (%u more; see --top)", problems->len - printed);
}

static void print_digested_stalls(const Report *report)
{
    const StallList *list = &report->summary->digested_stalls;
    if (list->stalls->len)
        output_heading("Longest stalls in the digests");
    for (guint i = 0; i < MIN(list->stalls->len, report->top_stacks); i++) {
        const Interval *stall = &stall_at(list, i)->interval;
        output_line("  %s  %s[%u] %s for %s%s",
                    date_time_text(&report->reader->clock, stall->entered_ns).text,
                    thread_name(stall->thread), stall->thread->tid,
                    stall_state_name(stall_at(list, i)),
                    stall->finished && stall->entry_seen ? "" : "at least ",
                    duration_text(interval_length_ns(stall)).text);
        print_stack(stall->stack);
        if (stall->waker)
            output_line("    woken by %s[%u]", thread_name(stall->waker), stall->waker->tid);
        else if (stall->waker_context != WAKER_UNKNOWN)
            output_line("    woken by %s", waker_context_name(stall->waker_context));
        if (stall->waker_stack)
            print_stack(stall->waker_stack);
    }
}

static char *incident_text(const TraceEvent *incident)
{
    static const char *const shed_texts[SHEDDING_COUNT] = {
        [SHED_NOTHING] = "nothing",
        [SHED_PREEMPTION_STACKS] = "the stacks of preemptions",
        [SHED_SHORT_WAIT_STACKS] = "most stacks of short waits, so their totals are estimates",
        [SHED_TIMELINE] = "all but CPU samples",
    };
    UnitText length = duration_text(incident->duration_ns);
    if (incident->type == EVENT_SHED)
        return g_strdup_printf("for %s: %s", length.text, shed_texts[incident->detail]);
    if (!incident->thread && incident->value)
        return g_strdup_printf("gap of %s: %s%s event%s lost", length.text,
                               incident->type == EVENT_GAP ? "write_failed, " : "",
                               count_text(incident->value).text, plural(incident->value));
    if (!incident->thread)
        return g_strdup_printf("gap of %s: %s", length.text, incident_gap_reason(incident));

    const TraceProcess *process = incident->thread->process;
    const char *name = process->name ? process->name : "";
    if (incident->type == EVENT_OOM)
        return g_strdup_printf("%s[%u] was killed for lack of memory", name, process->pid);
    return g_strdup_printf("%s[%u] crashed: %s", name, process->pid,
                           g_strsignal((int)incident->value));
}

static void print_incidents(const Report *report, IncidentKind kind, const char *heading)
{
    const IncidentList *list = &report->summary->incidents.lists[kind];
    guint printed = MIN(list->listed->len, MAX_PRINTED_INCIDENTS);
    if (printed && heading)
        output_heading("%s", heading);
    for (guint i = 0; i < printed; i++) {
        const TraceEvent *incident = incident_at(list, i);
        g_autofree char *text = incident_text(incident);
        output_line("  %s  %s", date_time_text(&report->reader->clock, incident->time_ns).text,
                    text);
    }
    if (incident_count(list) > printed)
        output_line("  (%s more)", count_text(incident_count(list) - printed).text);
}

static void print_unknown_time(const Summary *summary)
{
    uint64_t unknown_ns = 0;
    for (guint i = 0; i < summary->threads->len; i++)
        unknown_ns += ((const ThreadSummary *)summary->threads->pdata[i])->state_ns[THREAD_UNKNOWN];
    if (unknown_ns)
        output_line("  Unknown: %s of thread time, in gaps or where the kernel reported no switch",
                    duration_text(unknown_ns).text);
}

static void print_losses(const Report *report)
{
    const Summary *summary = report->summary;
    output_heading("Losses and gaps");
    print_stack_quality(summary);
    print_stack_problems(report);
    print_unknown_time(summary);
    print_incidents(report, INCIDENT_GAP, NULL);
}

void report_print(const Report *report)
{
    const Summary *summary = report->summary;
    print_overview(report);
    report_print_caveats(report);
    print_incidents(report, INCIDENT_DEATH, "Crashes");
    report_print_findings(report);
    report_print_marks(report);
    report_print_turns(report);
    if (summary->threads->len) {
        print_threads(report);
        print_cpus(report);
    }
    report_print_counters(report);
    print_delays(&summary->run_queue_delays);
    report_print_spans(report);
    print_top_stacks("CPU", summary->cpu_totals, report->top_stacks);
    report_print_sampling(report);
    print_top_stacks("wait", summary->wait_totals, report->top_stacks);
    print_digested_stalls(report);
    print_incidents(report, INCIDENT_SHED, "Shed to stay within the cost budget");
    print_losses(report);
}
