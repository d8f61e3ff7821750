/* The sections of a report on what --span, --tokio-polls and --usdt saw. */
#include "cli/analysis/stack_names.h"
#include "cli/report/report_sections.h"
#include "cli/report/stack_text.h"
#include "cli/selection/times.h"
#include "cli/terminal/output.h"
#include "cli/terminal/table.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

#define PRINTED_SLOW_CALLS 3

static GPtrArray *totals_of(const Report *report, TraceEventType type)
{
    const GPtrArray *all = report->summary->spans->totals;
    GPtrArray *chosen = g_ptr_array_new();
    for (guint i = 0; i < all->len; i++)
        if (((const SpanTotal *)all->pdata[i])->type == type)
            g_ptr_array_add(chosen, all->pdata[i]);
    return chosen;
}

static void print_slowest(const Report *report, const SpanTotal *total, const char *noun)
{
    g_autofree char *name = abridged_name(total->name);
    output_line("  The slowest %s of %s", noun, name);
    for (unsigned i = 0; i < MIN(total->slowest_count, PRINTED_SLOW_CALLS); i++) {
        const SlowCall *call = &total->slowest[i];
        uint64_t unknown_ns = call->state_ns[THREAD_UNKNOWN];
        output_line("    %s at %s in %s[%u]: %s running, %s runnable, %s waiting%s%s",
                    duration_text(call->duration_ns).text,
                    date_time_text(&report->reader->clock, call->start_ns).text,
                    thread_name(call->thread), call->thread->tid,
                    duration_text(call->state_ns[THREAD_RUNNING]).text,
                    duration_text(call->state_ns[THREAD_RUNNABLE]).text,
                    duration_text(slow_call_waiting_ns(call)).text, unknown_ns ? ", unknown " : "",
                    unknown_ns ? duration_text(unknown_ns).text : "");
        if (i == 0 && slow_call_stack(call))
            print_stack(slow_call_stack(call));
    }
    if (total->tail_calls)
        output_line("    %s of all end early, at a jump to another file or through a pointer",
                    count_text(total->tail_calls).text);
}

static void print_totals(const Report *report, TraceEventType type, const char *heading,
                         const char *noun)
{
    g_autoptr(GPtrArray) totals = totals_of(report, type);
    if (!totals->len)
        return;
    output_heading("%s", heading);
    g_autoptr(Table) table =
        table_new(">count", ">total", ">p50", ">p90", ">p99", ">p99.9", ">max", "name", NULL);
    for (guint i = 0; i < MIN(totals->len, report->top_threads); i++) {
        const SpanTotal *total = totals->pdata[i];
        g_autofree char *name = abridged_name(total->name);
        table_cell(table, "%s", count_text(total->count).text);
        table_cell(table, "%s", duration_text(total->total_ns).text);
        add_percentile_cells(table, total->durations);
        table_cell(table, "%s", name);
    }
    table_print(table, 2);
    if (totals->len > report->top_threads)
        output_line("  (%s more)", count_text(totals->len - report->top_threads).text);
    for (guint i = 0; i < MIN(totals->len, report->top_stacks); i++)
        print_slowest(report, totals->pdata[i], noun);
}

static void print_wakes(const WakeDelays *wakes)
{
    if (!wakes || !wakes->all.count)
        return;
    output_heading("Delay from a task's wake to its poll");
    g_autoptr(Table) table = table_new(">count", ">p50", ">p90", ">p99", ">p99.9", ">max", NULL);
    table_cell(table, "%s", count_text(wakes->all.count).text);
    add_percentile_cells(table, &wakes->all);
    table_print(table, 2);
}

void report_print_spans(const Report *report)
{
    const Spans *spans = report->summary->spans;
    print_totals(report, EVENT_SPAN, "Spans", "calls");
    print_totals(report, EVENT_POLL, "Polls of Tokio's tasks", "polls");
    print_wakes(spans->wakes);

    g_autoptr(GPtrArray) probes = totals_of(report, EVENT_PROBE);
    if (probes->len)
        output_heading("USDT probes");
    for (guint i = 0; i < probes->len; i++) {
        const SpanTotal *total = probes->pdata[i];
        output_line("  %12s  %s", count_text(total->count).text, total->name);
    }
}

static json_t *slow_call_json(const SlowCall *call, bool is_poll, const ReaderClock *clock)
{
    const TraceStack *stack = slow_call_stack(call);
    /* clang-format off */
    json_t *object = json_pack("{s:I, s:I, s:o, s:o*, s:I, s:I, s:I, s:I, s:I, s:o}",
        "pid", (json_int_t)call->thread->process->pid,
        "tid", (json_int_t)call->thread->tid,
        "thread", text_json(thread_name(call->thread)),
        "task", is_poll ? json_integer((json_int_t)call->task) : NULL,
        "duration_ns", (json_int_t)call->duration_ns,
        "running_ns", (json_int_t)call->state_ns[THREAD_RUNNING],
        "runnable_ns", (json_int_t)call->state_ns[THREAD_RUNNABLE],
        "waiting_ns", (json_int_t)slow_call_waiting_ns(call),
        "unknown_ns", (json_int_t)call->state_ns[THREAD_UNKNOWN],
        "stack", stack ? stack_json(stack) : json_array());
    /* clang-format on */
    json_set_time(object, "start_ns", "time", clock, call->start_ns);
    return object;
}

static json_t *total_json(const SpanTotal *total, const ReaderClock *clock)
{
    json_t *object =
        json_pack("{s:o, s:I}", "name", text_json(total->name), "count", (json_int_t)total->count);
    if (!total->durations)
        return object;
    json_t *slowest = json_array();
    for (unsigned i = 0; i < total->slowest_count; i++)
        json_array_append_new(slowest,
                              slow_call_json(&total->slowest[i], total->type == EVENT_POLL, clock));
    json_object_update_new(object, delays_json(total->durations));
    json_object_update_new(object, json_pack("{s:I, s:I, s:o}", "total_ns",
                                             (json_int_t)total->total_ns, "tail_calls",
                                             (json_int_t)total->tail_calls, "slowest", slowest));
    return object;
}

static json_t *totals_json(const Report *report, TraceEventType type)
{
    g_autoptr(GPtrArray) totals = totals_of(report, type);
    json_t *array = json_array();
    for (guint i = 0; i < totals->len; i++)
        json_array_append_new(array, total_json(totals->pdata[i], &report->reader->clock));
    return array;
}

json_t *report_spans_json(const Report *report)
{
    const WakeDelays *wakes = report->summary->spans->wakes;
    return json_pack("{s:o, s:o, s:o, s:o}", "spans", totals_json(report, EVENT_SPAN), "polls",
                     totals_json(report, EVENT_POLL), "wake_to_poll",
                     wakes ? delays_json(&wakes->all) : json_null(), "probes",
                     totals_json(report, EVENT_PROBE));
}
