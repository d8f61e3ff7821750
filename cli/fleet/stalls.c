#include "cli/analysis/stack_names.h"
#include "cli/fleet/fleet.h"
#include "cli/fleet/item_id.h"
#include "cli/fleet/sums.h"
#include "cli/selection/times.h"
#include "cli/ship/clickhouse_schema.h"
#include "cli/terminal/output.h"
#include "cli/terminal/table.h"
#include "lib/base/units.h"

/*
 * A stall that spans digests is in each, and the longest sighting is the latest. duration_ns is
 * selected because ClickHouse 18 drops a column that only PREWHERE uses, though FINAL needs it.
 * A saturated loop is long by nature, so it ranks by the time that it waited for a CPU.
 */
static json_t *select_stalls(ClickHouse *clickhouse, const Scope *scope, uint64_t shortest_ns,
                             unsigned limit, GError **error)
{
    bool has_turns = false;
    if (!clickhouse_has_column(clickhouse, "digests", LAST_TURN_COLUMN, &has_turns, error))
        return NULL;
    const char *turn_fields = has_turns ? "stall_kinds[number] AS kind, stall_usual_ns[number] AS "
                                          "usual_ns, stall_lost_ns[number] AS lost_ns"
                                        : "'' AS kind, 0 AS usual_ns, 0 AS lost_ns";
    g_autofree char *condition = scope_touching(scope);
    /* clang-format off */
    return clickhouse_select(clickhouse, error,
        "SELECT %s AS id_time, %s AS id_row, number, host, boot_id, service, session, duration_ns, "
        "       stalls.pid AS pid, stalls.tid AS tid, stalls.thread AS thread, stalls.state AS state, "
        "       stalls.start_ns AS began_ns, stalls.start_ns + wall_offset_ns AS wall_ns, "
        "       stalls.duration_ns AS length_ns, stalls.is_whole AS is_whole, stalls.stack AS stack, "
        "       stalls.waker_tid AS waker_tid, stalls.waker AS waker, "
        "       stalls.waker_stack AS waker_stack, %s "
        "FROM digests FINAL ARRAY JOIN stalls, arrayEnumerate(stalls.tid) AS number "
        "PREWHERE %s "
        "WHERE length_ns >= %" PRIu64 " AND wall_ns < %" PRId64 " AND wall_ns + length_ns > %" PRId64 " "
        "ORDER BY if(kind = 'saturated', lost_ns, length_ns) DESC, length_ns DESC, is_whole DESC "
        "LIMIT 1 BY host, boot_id, tid, began_ns LIMIT %u",
        SQL_ID_TIME, SQL_ID_ROW, turn_fields, condition, shortest_ns, scope->until_ns, scope->since_ns,
        limit);
    /* clang-format on */
}

/* An object with the row of each stack under its hash. */
static json_t *select_stacks(ClickHouse *clickhouse, const json_t *stalls, GError **error)
{
    g_autoptr(GString) hashes = g_string_new("0");
    for (size_t i = 0; i < json_array_size(stalls); i++) {
        const json_t *stall = json_array_get(stalls, i);
        g_string_append_printf(hashes, ",%" PRId64 ",%" PRId64, row_number(stall, "stack"),
                               row_number(stall, "waker_stack"));
    }
    g_autoptr(json_t) rows = clickhouse_select(
        clickhouse, error,
        "SELECT toString(hash) AS name, frames, function FROM stacks WHERE hash IN (%s) "
        "LIMIT 1 BY name",
        hashes->str);
    json_t *stacks = rows ? json_object() : NULL;
    for (size_t i = 0; i < json_array_size(rows); i++)
        json_object_set(stacks, row_text(json_array_get(rows, i), "name"), json_array_get(rows, i));
    return stacks;
}

static const json_t *stack_row(const json_t *stacks, int64_t hash)
{
    g_autofree char *name = g_strdup_printf("%" PRId64, hash);
    return json_object_get(stacks, name);
}

static json_t *names_json(const json_t *stacks, int64_t hash)
{
    json_t *frames = json_object_get(stack_row(stacks, hash), "frames");
    if (frames)
        return json_incref(frames);
    return hash ? json_pack("[s]", UNSTORED_NAME) : json_array();
}

static json_t *stall_json(const json_t *row, const json_t *stacks)
{
    g_autofree char *id = item_id_text((ItemId){
        row_number(row, "id_time"), row_number(row, "id_row"), false, row_number(row, "number")});
    int64_t stack = row_number(row, "stack"), waker_tid = row_number(row, "waker_tid");
    int64_t usual_ns = row_number(row, "usual_ns");
    const char *kind = row_text(row, "kind");
    /* clang-format off */
    return json_pack("{s:s, s:s, s:s, s:s, s:I, s:I, s:s, s:s, s:s, s:I, s:I, s:o, s:b, s:s, s:o, s:o, s:s?, s:o}",
        "id", id,
        "host", row_text(row, "host"),
        "service", row_text(row, "service"),
        "session", row_text(row, "session"),
        "pid", (json_int_t)row_number(row, "pid"),
        "tid", (json_int_t)row_number(row, "tid"),
        "thread", row_text(row, "thread"),
        "state", *kind && !g_str_equal(kind, "wait") ? kind : row_text(row, "state"),
        "time", utc_text(unix_clock(), row_number(row, "wall_ns")).text,
        "start_ns", (json_int_t)row_number(row, "began_ns"),
        "duration_ns", (json_int_t)row_number(row, "length_ns"),
        "usual_ns", usual_ns ? json_integer(usual_ns) : json_null(),
        "is_whole", (int)row_number(row, "is_whole"),
        "function", row_text(stack_row(stacks, stack), "function"),
        "stack", names_json(stacks, stack),
        "waker_tid", waker_tid ? json_integer(waker_tid) : json_null(),
        "waker", waker_tid ? row_text(row, "waker") : NULL,
        "waker_stack", names_json(stacks, row_number(row, "waker_stack")));
    /* clang-format on */
}

static void print_stalls(const json_t *stalls, const json_t *rows, const Scope *scope)
{
    if (!json_array_size(stalls)) {
        output_line("No stall is known between %.19s and %.19s.",
                    date_time_text(unix_clock(), scope->since_ns).text,
                    date_time_text(unix_clock(), scope->until_ns).text);
        return;
    }
    g_autoptr(Table) table =
        table_new("ID", "START", ">LENGTH", "STATE", "HOST", "SERVICE", "THREAD", "IN", NULL);
    for (size_t i = 0; i < json_array_size(stalls); i++) {
        const json_t *stall = json_array_get(stalls, i), *row = json_array_get(rows, i);
        g_autofree char *function = abridged_name(row_text(stall, "function"));
        table_cell(table, "%s", row_text(stall, "id"));
        table_cell(table, "%s", date_time_text(unix_clock(), row_number(row, "wall_ns")).text);
        table_cell(table, "%s%s", row_number(row, "is_whole") ? "" : ">",
                   duration_text(row_number(stall, "duration_ns")).text);
        table_cell(table, "%s", row_text(stall, "state"));
        table_cell(table, "%s", row_text(stall, "host"));
        table_cell(table, "%s", row_text(stall, "service"));
        table_cell(table, "%s[%" PRId64 "]", row_text(stall, "thread"), row_number(stall, "tid"));
        table_cell(table, "%s", function);
    }
    table_print(table, 0);
    puts("\n'dial9ctl fleet fetch ID -o FILE' gets the trace behind one.");
}

static bool settle_window(Scope *scope, const char *at, GError **error)
{
    if (at && (scope->last || scope->since || scope->until))
        return fail(error, ERROR_USAGE, "--at is a window; leave out --last, --since and --until");
    TimeSpan moment = {0};
    if (!scope_settle(scope, error) || (at && !time_span_parse(at, unix_clock(), &moment, error)))
        return false;
    if (at) {
        scope->since_ns = MAX(moment.first_ns, 0);
        scope->until_ns = CLAMP(moment.last_ns, 0, INT64_MAX - 1) + 1;
    }
    return true;
}

static bool run_stalls(Invocation *invocation, GError **error)
{
    g_auto(Fleet) fleet = {0};
    g_auto(Scope) scope = {0};
    g_autofree char *at = NULL;
    g_autofree char *top = NULL;
    g_autofree char *shortest = NULL;
    const GOptionEntry options[] = {
        {"at", 0, 0, G_OPTION_ARG_STRING, &at, "Only stalls under way at this time", "TIME"},
        {"top", 0, 0, G_OPTION_ARG_STRING, &top, "List this many (default 20)", "N"},
        {"min", 0, 0, G_OPTION_ARG_STRING, &shortest, "Ignore shorter stalls", "D"},
        {0},
    };
    invocation_add_options(invocation, options);
    scope_add_options(&scope, invocation);
    unsigned limit = 0;
    uint64_t shortest_ns = 0;
    if (!fleet_parse(&fleet, invocation, error) || !settle_window(&scope, at, error) ||
        !limit_parse(top, &limit, error) ||
        (shortest && !duration_parse(shortest, &shortest_ns, error)))
        return false;

    g_autoptr(json_t) rows = select_stalls(fleet.clickhouse, &scope, shortest_ns, limit, error);
    g_autoptr(json_t) stacks = rows ? select_stacks(fleet.clickhouse, rows, error) : NULL;
    if (!stacks)
        return false;
    json_t *stalls = json_array();
    g_autoptr(json_t) result = json_pack("{s:o}", "stalls", stalls);
    for (size_t i = 0; i < json_array_size(rows); i++)
        json_array_append_new(stalls, stall_json(json_array_get(rows, i), stacks));
    if (invocation->json)
        output_json(result);
    else
        print_stalls(stalls, rows, &scope);
    return true;
}

const Command fleet_stalls_command = {
    .name = "fleet stalls",
    .summary = "List the longest stalls, and the hosts that had them",
    .details = SCOPE_HELP,
    .example = "dial9ctl fleet stalls --service checkout --at 14:03",
    .prints_result = true,
    .has_own_daemon = true,
    .run = run_stalls,
};
