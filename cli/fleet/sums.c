#include "cli/fleet/sums.h"

#include "cli/selection/times.h"
#include "cli/terminal/output.h"
#include "lib/base/histogram.h"
#include "lib/base/units.h"

static const SumKind kinds[] = {
    {"cpu", "CPU time", "sums.state = 'running'", PROFILE_CPU},
    {"offcpu", "Time off the CPU", "sums.state != 'running'", PROFILE_OFFCPU},
    {"stalled", "Time in waits that are not idle", "sums.is_stall = 1", PROFILE_OFFCPU},
    {"wall", "Time on and off the CPU", "sums.ns > 0", PROFILE_WALL},
};

static const char *const summed_columns[] = {
    "running_ns", "runnable_ns", "sleeping_ns", "blocked_ns", "unknown_ns", "switches", "samples",
};

const SumKind *sum_kind_parse(const char *name, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        if (!name || g_str_equal(name, kinds[i].name))
            return &kinds[i];
    }
    fail(error, ERROR_USAGE, "unknown kind '%s'; choose one of: cpu, offcpu, stalled, wall", name);
    return NULL;
}

static json_t *delays_json(const json_t *row)
{
    const json_t *map = json_object_get(row, "all_delays");
    const json_t *tops = json_array_get(map, 0), *counts = json_array_get(map, 1);
    g_autofree Histogram *histogram = g_new0(Histogram, 1);
    uint64_t longest_ns = row_number(row, "longest");
    for (size_t i = 0; i < json_array_size(tops); i++)
        histogram_add_many(histogram,
                           MIN((uint64_t)cell_number(json_array_get(tops, i)), longest_ns),
                           cell_number(json_array_get(counts, i)));
    if (!histogram->count)
        return json_null();
    return json_pack("{s:I, s:I, s:I, s:I}", "count", (json_int_t)histogram->count, "p50_ns",
                     (json_int_t)histogram_quantile(histogram, 500), "p99_ns",
                     (json_int_t)histogram_quantile(histogram, 990), "max_ns",
                     (json_int_t)longest_ns);
}

static void append_sum(GString *sql, const char *column)
{
    g_string_append_printf(
        sql, ", if(sum(toFloat64(%s)) > " SQL_MAX_SUM ", toInt64(-1), toInt64(sum(%s))) AS all_%s",
        column, column, column);
}

static json_t *sum_json(const json_t *row, const char *column)
{
    g_autofree char *alias = g_strconcat("all_", column, NULL);
    int64_t sum = row_number(row, alias);
    return sum < 0 ? json_null() : json_integer(sum);
}

/* `counted` and `copies` may be NULL. */
static json_t *totals_json(const Scope *scope, const json_t *counted, const json_t *copies)
{
    json_t *totals = json_pack(
        "{s:s, s:s, s:I, s:o, s:o}", "since", utc_text(unix_clock(), scope->since_ns).text, "until",
        utc_text(unix_clock(), scope->until_ns).text, "hosts",
        (json_int_t)row_number(counted, "hosts"), "recorded_ns", sum_json(counted, "duration_ns"),
        "copied_ns", sum_json(copies, "duration_ns"));
    for (size_t i = 0; i < G_N_ELEMENTS(summed_columns); i++)
        json_object_set_new(totals, summed_columns[i], sum_json(counted, summed_columns[i]));
    json_object_set_new(totals, "run_queue_delay", delays_json(counted));
    return totals;
}

json_t *fleet_totals(ClickHouse *clickhouse, const Scope *scope, GError **error)
{
    g_autoptr(GString) sums = g_string_new(NULL);
    append_sum(sums, "duration_ns");
    for (size_t i = 0; i < G_N_ELEMENTS(summed_columns); i++)
        append_sum(sums, summed_columns[i]);
    g_autofree char *condition = scope_with_copies(scope);
    g_autoptr(json_t) rows = clickhouse_select(
        clickhouse, error,
        "SELECT toUInt8(%s) AS counts, uniqExact(host) AS hosts, max(longest_delay_ns) AS longest, "
        "sumMap(delays.up_to_ns, delays.count) AS all_delays%s "
        "FROM digests FINAL PREWHERE %s GROUP BY counts",
        scope_counts(scope), sums->str, condition);
    if (!rows)
        return NULL;

    const json_t *counted = NULL, *copies = NULL;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        *(row_number(row, "counts") ? &counted : &copies) = row;
    }
    if (copies && (scope->services || scope->labels || scope->sessions))
        output_message("some of these processes count under an older session, and are left out "
                       "here; a single --session NAME gives all that one session recorded");
    else if (!counted)
        output_warning("no digest that matches starts between %s and %s",
                       date_time_text(unix_clock(), scope->since_ns).text,
                       date_time_text(unix_clock(), scope->until_ns).text);
    return totals_json(scope, counted, copies);
}

char *fleet_totals_text(const json_t *totals, const Scope *scope)
{
    int64_t hosts = row_number(totals, "hosts");
    return g_strdup_printf("%s host%s from %.19s to %.19s", count_text(hosts).text,
                           hosts == 1 ? "" : "s",
                           date_time_text(unix_clock(), scope->since_ns).text,
                           date_time_text(unix_clock(), scope->until_ns).text);
}

/*
 * A FROM clause with `amount_ns`, `occurrences`, `names`, `place` and any further keys. The shards
 * add up by hash, and only the text of the hashes that occur is then read.
 */
static char *sums_with_names(const Scope *scope, const SumKind *kind, bool by_thread)
{
    g_autofree char *condition = scope_starting(scope);
    g_autofree char *sums = g_strdup_printf("digests FINAL ARRAY JOIN sums PREWHERE %s WHERE %s",
                                            condition, kind->condition);
    /* clang-format off */
    return g_strdup_printf(
        "(SELECT amount_ns, occurrences, if(empty(frames), ['" UNSTORED_NAME "'], frames) AS names, "
        "        if(empty(frames), '" UNSTORED_NAME "', function) AS place%s "
        " FROM (SELECT sums.stack AS hash, " SQL_SUM("sums.ns") " AS amount_ns, "
        "              sum(sums.count) AS occurrences%s "
        "       FROM %s GROUP BY hash%s) AS amounts "
        " ANY LEFT JOIN (SELECT hash, frames, function FROM stacks "
        "                WHERE hash GLOBAL IN (SELECT DISTINCT sums.stack FROM %s)) AS texts "
        " USING hash)",
        by_thread ? ", thread" : "", by_thread ? ", sums.thread AS thread" : "", sums,
        by_thread ? ", thread" : "", sums);
    /* clang-format on */
}

/*
 * Every wait's leaf is the scheduler, so a wait's own time goes to the program's innermost
 * function. The name '' is added to each stack, to get the sum of all from the same pass.
 */
json_t *fleet_functions(ClickHouse *clickhouse, const Scope *scope, const SumKind *kind,
                        unsigned limit, uint64_t *all_ns, GError **error)
{
    g_autofree char *from = sums_with_names(scope, kind, false);
    /* clang-format off */
    g_autoptr(json_t) rows = clickhouse_select(clickhouse, error,
        "SELECT name, sumIf(amount_ns, name = owner) AS self_ns, " SQL_SUM("amount_ns") " AS total_ns "
        "FROM (SELECT amount_ns, %s AS owner, "
        "             arrayJoin(arrayDistinct(arrayPushBack(names, ''))) AS name FROM %s) "
        "GROUP BY name ORDER BY name = '' DESC, self_ns DESC, total_ns DESC, name LIMIT %" PRIu64,
        kind->profile == PROFILE_CPU ? "names[1]" : "place", from, limit + UINT64_C(1));
    /* clang-format on */
    if (!rows)
        return NULL;
    *all_ns = row_number(json_array_get(rows, 0), "total_ns");
    json_t *functions = json_array();
    for (size_t i = 1; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        json_array_append_new(functions,
                              json_pack("{s:s, s:I, s:I}", "name", row_text(row, "name"), "self_ns",
                                        (json_int_t)row_number(row, "self_ns"), "total_ns",
                                        (json_int_t)row_number(row, "total_ns")));
    }
    return functions;
}

json_t *fleet_stacks(ClickHouse *clickhouse, const Scope *scope, const SumKind *kind,
                     GError **error)
{
    g_autofree char *from = sums_with_names(scope, kind, true);
    return clickhouse_select(
        clickhouse, error,
        "SELECT thread, names, amount_ns, occurrences FROM %s ORDER BY amount_ns DESC", from);
}
