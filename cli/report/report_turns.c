/* The section of a report on how long each role's turns took. */
#include "cli/analysis/stack_names.h"
#include "cli/report/report_sections.h"
#include "cli/terminal/output.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

void report_print_turns(const Report *report)
{
    const GPtrArray *totals = turn_totals_sorted(report->summary->turns);
    if (!totals->len)
        return;
    output_heading("Turns, from being woken with work to waiting for more");
    g_autoptr(Table) table = table_new(">count", ">total", ">p50", ">p90", ">p99", ">p99.9", ">max",
                                       ">threads", "role", NULL);
    for (guint i = 0; i < MIN(totals->len, report->top_threads); i++) {
        const TurnTotal *total = totals->pdata[i];
        g_autofree char *role = abridged_name(total->role);
        table_cell(table, "%s", count_text(total->lengths.count).text);
        table_cell(table, "%s", duration_text(total->total_ns).text);
        add_percentile_cells(table, &total->lengths);
        table_cell(table, "%s", count_text(total->threads).text);
        table_cell(table, "%s", role);
    }
    table_wrap_column(table, 8);
    table_print(table, 2);
    if (totals->len > report->top_threads)
        output_line("  (%s more)", count_text(totals->len - report->top_threads).text);
}

json_t *report_turns_json(const Report *report)
{
    const GPtrArray *totals = turn_totals_sorted(report->summary->turns);
    json_t *array = json_array();
    for (guint i = 0; i < totals->len; i++) {
        const TurnTotal *total = totals->pdata[i];
        json_t *object =
            json_pack("{s:o, s:I, s:I}", "role", text_json(total->role), "threads",
                      (json_int_t)total->threads, "total_ns", (json_int_t)total->total_ns);
        json_object_update_new(object, delays_json(&total->lengths));
        json_array_append_new(array, object);
    }
    return array;
}
