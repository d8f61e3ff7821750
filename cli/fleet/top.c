#include "cli/analysis/stack_names.h"
#include "cli/fleet/fleet.h"
#include "cli/fleet/sums.h"
#include "cli/terminal/output.h"
#include "cli/terminal/table.h"
#include "lib/base/units.h"

static UnitText time_text(const json_t *object, const char *field)
{
    if (json_is_null(json_object_get(object, field)))
        return (UnitText){"over 285 years"};
    return duration_text(row_number(object, field));
}

static void print_totals(const json_t *totals, const Scope *scope)
{
    g_autofree char *extent = fleet_totals_text(totals, scope);
    output_line("%s", extent);
    output_line("Threads: %s running, %s runnable, %s sleeping, %s blocked, %s unknown",
                time_text(totals, "running_ns").text, time_text(totals, "runnable_ns").text,
                time_text(totals, "sleeping_ns").text, time_text(totals, "blocked_ns").text,
                time_text(totals, "unknown_ns").text);
    const json_t *delays = json_object_get(totals, "run_queue_delay");
    if (json_is_object(delays))
        output_line("Run-queue delay: half up to %s, 99%% up to %s, longest %s",
                    time_text(delays, "p50_ns").text, time_text(delays, "p99_ns").text,
                    time_text(delays, "max_ns").text);
}

static void add_time_cells(Table *table, uint64_t time_ns, uint64_t all_ns)
{
    table_cell(table, "%s", duration_text(time_ns).text);
    table_cell(table, "%.1f%%", 100.0 * (double)time_ns / (double)MAX(all_ns, 1));
}

static void print_functions(const json_t *functions, const SumKind *kind, uint64_t all_ns)
{
    output_heading("%s: %s", kind->noun, duration_text(all_ns).text);
    if (!json_array_size(functions))
        return;
    g_autoptr(Table) table = table_new(">SELF", ">", ">TOTAL", ">", "FUNCTION", NULL);
    for (size_t i = 0; i < json_array_size(functions); i++) {
        const json_t *function = json_array_get(functions, i);
        g_autofree char *name = abridged_name(row_text(function, "name"));
        add_time_cells(table, row_number(function, "self_ns"), all_ns);
        add_time_cells(table, row_number(function, "total_ns"), all_ns);
        table_cell(table, "%s", name);
    }
    table_print(table, 2);
}

static bool run_top(Invocation *invocation, GError **error)
{
    g_auto(Fleet) fleet = {0};
    g_auto(Scope) scope = {0};
    g_autofree char *kind_name = NULL;
    g_autofree char *top = NULL;
    const GOptionEntry options[] = {
        KIND_OPTION(&kind_name),
        {"top", 0, 0, G_OPTION_ARG_STRING, &top, "List this many (default 20; in JSON, all)", "N"},
        {0},
    };
    invocation_add_options(invocation, options);
    scope_add_options(&scope, invocation);
    unsigned limit = 0;
    if (!fleet_parse(&fleet, invocation, error) || !scope_settle(&scope, error) ||
        !limit_parse(top, &limit, error))
        return false;
    if (invocation->json && !top)
        limit = G_MAXUINT;

    uint64_t all_ns = 0;
    const SumKind *kind = sum_kind_parse(kind_name, error);
    g_autoptr(json_t) totals = kind ? fleet_totals(fleet.clickhouse, &scope, error) : NULL;
    g_autoptr(json_t) functions =
        totals ? fleet_functions(fleet.clickhouse, &scope, kind, limit, &all_ns, error) : NULL;
    if (!functions)
        return false;
    if (invocation->json) {
        json_object_update_new(totals, json_pack("{s:s, s:I, s:O}", "kind", kind->name, "total_ns",
                                                 (json_int_t)all_ns, "functions", functions));
        output_json(totals);
    } else {
        print_totals(totals, &scope);
        print_functions(functions, kind, all_ns);
    }
    return true;
}

const Command fleet_top_command = {
    .name = "fleet top",
    .summary = "List the functions in which most time is spent",
    .details = SCOPE_HELP,
    .example = "dial9ctl fleet top --service checkout --kind stalled --last 15m",
    .prints_result = true,
    .has_own_daemon = true,
    .run = run_top,
};
