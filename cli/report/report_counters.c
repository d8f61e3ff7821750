/* The parts of a report that come from counters and marks, in both forms. */
#include "cli/report/report_sections.h"
#include "cli/selection/times.h"
#include "cli/terminal/output.h"
#include "cli/terminal/table.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/events/topic.h"

static int greatest_first(const void *a, const void *b)
{
    const Series *first = *(void *const *)a, *second = *(void *const *)b;
    bool is_total = counter_layouts[first->kind].is_total;
    uint64_t left = is_total ? first->growth : first->most;
    uint64_t right = is_total ? second->growth : second->most;
    return (left < right) - (left > right);
}

/* Prints the section's heading if it has any counters, and returns those to show. */
static GPtrArray *begin_section(const Report *report, CounterKind kind, const char *title)
{
    const GPtrArray *all = report->summary->resources.series;
    GPtrArray *chosen = g_ptr_array_new();
    for (guint i = 0; i < all->len; i++)
        if (((const Series *)all->pdata[i])->kind == kind)
            g_ptr_array_add(chosen, all->pdata[i]);
    g_ptr_array_sort(chosen, greatest_first);
    if (chosen->len > report->top_threads) {
        output_heading("%s, %u of %s", title, report->top_threads, count_text(chosen->len).text);
        g_ptr_array_set_size(chosen, (int)report->top_threads);
    } else if (chosen->len) {
        output_heading("%s", title);
    }
    return chosen;
}

static void add_amount(Table *table, const Series *series, uint64_t amount)
{
    const char *unit = counter_layouts[series->kind].unit;
    if (amount && g_str_equal(unit, "ns"))
        table_cell(table, "%s", duration_text(amount).text);
    else if (amount && g_str_equal(unit, "bytes"))
        table_cell(table, "%s", size_text(amount).text);
    else
        table_cell(table, "%s", count_text(amount).text);
}

/* A total's growth or a level's peak. One reading tells nothing of growth. */
static void add_figure(Table *table, const Report *report, const Series *row, CounterKind kind)
{
    const Series *series = resources_sibling(&report->summary->resources, row, kind);
    bool is_total = counter_layouts[kind].is_total;
    if (!series || (is_total && series->readings < 2))
        table_cell(table, "-");
    else
        add_amount(table, series, is_total ? series->growth : series->most);
}

static void add_process(Table *table, const Series *row)
{
    const char *subject = counter_layouts[row->kind].subject;
    g_autoptr(json_t) labels = trace_topic_details(row->topic);
    table_cell(table, "%u", row->thread->process->pid);
    table_cell(table, "%s", row->thread->process->name ?: "");
    if (subject)
        table_cell(table, "%s", json_string_value(json_object_get(labels, subject)) ?: "");
}

static void add_change(Table *table, const Series *memory)
{
    if (!memory || memory->readings < 2)
        table_cell(table, "-");
    else if (memory->last < memory->first)
        table_cell(table, "-%s", size_text(memory->first - memory->last).text);
    else
        table_cell(table, "+%s", size_text(memory->last - memory->first).text);
}

static void print_processes(const Report *report)
{
    static const CounterKind kinds[] = {COUNTER_THREADS, COUNTER_MINOR_FAULTS, COUNTER_MAJOR_FAULTS,
                                        COUNTER_READ, COUNTER_WRITTEN};
    g_autoptr(GPtrArray) rows = begin_section(report, COUNTER_CPU, "Processes, by their counters");
    g_autoptr(Table) table = table_new(">PID", "PROCESS", ">CPU", ">PEAK RSS", ">CHANGE",
                                       ">THREADS", ">FAULTS", ">MAJOR", ">READ", ">WRITTEN", NULL);
    for (guint i = 0; i < rows->len; i++) {
        const Series *row = rows->pdata[i];
        add_process(table, row);
        add_figure(table, report, row, COUNTER_CPU);
        add_figure(table, report, row, COUNTER_RSS);
        add_change(table, resources_sibling(&report->summary->resources, row, COUNTER_RSS));
        for (size_t j = 0; j < G_N_ELEMENTS(kinds); j++)
            add_figure(table, report, row, kinds[j]);
    }
    if (rows->len)
        table_print(table, 2);
    uint64_t unlisted = report->summary->resources.unlisted_readings;
    if (unlisted)
        output_line("  %s readings of further processes are left out; narrow the window",
                    count_text(unlisted).text);
}

static void print_quotas(const Report *report)
{
    g_autoptr(GPtrArray) rows = begin_section(report, COUNTER_THROTTLED, "CPU quotas");
    g_autoptr(Table) table = table_new(">PID", "PROCESS", "CGROUP", ">THROTTLED", ">PERIODS", NULL);
    for (guint i = 0; i < rows->len; i++) {
        add_process(table, rows->pdata[i]);
        add_figure(table, report, rows->pdata[i], COUNTER_THROTTLED);
        add_figure(table, report, rows->pdata[i], COUNTER_THROTTLED_PERIODS);
    }
    if (rows->len)
        table_print(table, 2);
}

static void print_queues(const Report *report)
{
    g_autoptr(GPtrArray) rows = begin_section(report, COUNTER_ACCEPT_QUEUE, "Accept queues");
    g_autoptr(Table) table =
        table_new(">PID", "PROCESS", "ADDRESS", ">DEEPEST", ">BACKLOG", ">DROPS", NULL);
    for (guint i = 0; i < rows->len; i++) {
        const Series *row = rows->pdata[i];
        add_process(table, row);
        add_amount(table, row, row->most);
        add_amount(table, row, row->backlog);
        add_figure(table, report, row, COUNTER_ACCEPT_DROPS);
    }
    if (rows->len)
        table_print(table, 2);
}

void report_print_counters(const Report *report)
{
    print_processes(report);
    print_quotas(report);
    print_queues(report);
}

void report_print_marks(const Report *report)
{
    const Summary *summary = report->summary;
    guint shown = MIN(summary->marks->len, report->top_threads);
    if (shown)
        output_heading("Marks");
    for (guint i = 0; i < shown; i++) {
        const TraceEvent *mark = &g_array_index(summary->marks, TraceEvent, i);
        g_autofree char *text = g_strjoin(" ", mark->topic->name, mark->topic->details, NULL);
        output_line("  %s  %s", date_time_text(&report->reader->clock, mark->time_ns).text, text);
    }
    if (summary->mark_count > shown)
        output_line("  and %s more", count_text(summary->mark_count - shown).text);
}

static json_t *series_json(const Series *series, const ReaderClock *clock)
{
    const TraceProcess *process = series->thread->process;
    /* clang-format off */
    json_t *object = json_pack("{s:I, s:o, s:o, s:o, s:I, s:I, s:I, s:I, s:I, s:o}",
        "pid", (json_int_t)process->pid,
        "process", text_json(process->name),
        "name", text_json(series->topic->name),
        "labels", trace_topic_details(series->topic),
        "readings", (json_int_t)series->readings,
        "first", (json_int_t)series->first,
        "last", (json_int_t)series->last,
        "min", (json_int_t)series->least,
        "max", (json_int_t)series->most,
        "growth", counter_layouts[series->kind].is_total ? json_integer((json_int_t)series->growth)
                                                         : json_null());
    /* clang-format on */
    json_set_time(object, "start_ns", "time", clock, series->first_ns);
    json_set_time(object, "end_ns", "end_time", clock, series->last_ns);
    return object;
}

void report_set_counters(const Report *report, json_t *root)
{
    const Summary *summary = report->summary;
    const ReaderClock *clock = &report->reader->clock;
    json_t *counters = json_array(), *marks = json_array();
    for (guint i = 0; i < summary->resources.series->len; i++)
        json_array_append_new(counters, series_json(summary->resources.series->pdata[i], clock));
    for (guint i = 0; i < summary->marks->len; i++) {
        const TraceEvent *mark = &g_array_index(summary->marks, TraceEvent, i);
        json_t *object = json_pack("{s:o, s:o}", "name", text_json(mark->topic->name), "args",
                                   trace_topic_details(mark->topic));
        json_set_time(object, "time_ns", "time", clock, mark->time_ns);
        json_array_append_new(marks, object);
    }
    json_object_update_new(
        root, json_pack("{s:o, s:I, s:I, s:o}", "counters", counters, "unlisted_readings",
                        (json_int_t)summary->resources.unlisted_readings, "mark_count",
                        (json_int_t)summary->mark_count, "marks", marks));
}
