#include "cli/analysis/stack_names.h"
#include "cli/fleet/fleet.h"
#include "cli/fleet/item_id.h"
#include "cli/fleet/scope.h"
#include "cli/terminal/output.h"
#include "lib/base/units.h"

enum {
    WORST_TIME,
    WORST_ROW,
    WORST_NUMBER,
    WORST_HOST,
    WORST_MESSAGE
};

static json_t *select_findings(ClickHouse *clickhouse, const Scope *scope, unsigned limit,
                               GError **error)
{
    g_autofree char *condition = scope_starting(scope);
    /* clang-format off */
    return clickhouse_select(clickhouse, error,
        "SELECT service, findings.kind AS kind, findings.function AS place, "
        "       max(findings.severity) AS severity, uniqExact(host) AS hosts, "
        "       " SQL_SUM("findings.lost_ns") " AS lost_ns, sum(findings.count) AS occurrences, "
        "       max(findings.duration_ns) AS longest_ns, "
        "       argMax((%s, %s, number, host, findings.message), findings.duration_ns) AS worst "
        "FROM digests FINAL ARRAY JOIN findings, arrayEnumerate(findings.kind) AS number "
        "PREWHERE %s GROUP BY service, kind, place ORDER BY lost_ns DESC, service, kind LIMIT %u",
        SQL_ID_TIME, SQL_ID_ROW, condition, limit);
    /* clang-format on */
}

static json_t *group_json(const json_t *row)
{
    const json_t *worst = json_object_get(row, "worst");
    g_autofree char *id = item_id_text((ItemId){cell_number(json_array_get(worst, WORST_TIME)),
                                                cell_number(json_array_get(worst, WORST_ROW)), true,
                                                cell_number(json_array_get(worst, WORST_NUMBER))});
    /* clang-format off */
    return json_pack("{s:s, s:s, s:s, s:s?, s:I, s:I, s:I, s:I, s:s, s:O?, s:O?}",
        "kind", row_text(row, "kind"),
        "severity", row_text(row, "severity"),
        "service", row_text(row, "service"),
        "function", *row_text(row, "place") ? row_text(row, "place") : NULL,
        "hosts", (json_int_t)row_number(row, "hosts"),
        "duration_ns", (json_int_t)row_number(row, "lost_ns"),
        "count", (json_int_t)row_number(row, "occurrences"),
        "longest_ns", (json_int_t)row_number(row, "longest_ns"),
        "id", id,
        "host", json_array_get(worst, WORST_HOST),
        "message", json_array_get(worst, WORST_MESSAGE));
    /* clang-format on */
}

static void print_finding(const json_t *finding)
{
    g_autofree char *function = abridged_name(row_text(finding, "function"));
    int64_t hosts = row_number(finding, "hosts");
    output_line("%s: %s of %s%s%s, %s on %s host%s", row_text(finding, "severity"),
                row_text(finding, "kind"), row_text(finding, "service"), *function ? " in " : "",
                function, duration_text(row_number(finding, "duration_ns")).text,
                count_text(hosts).text, hosts == 1 ? "" : "s");
    output_line("  worst is %s on %s: %s", row_text(finding, "id"), row_text(finding, "host"),
                row_text(finding, "message"));
}

static bool run_findings(Invocation *invocation, GError **error)
{
    g_auto(Fleet) fleet = {0};
    g_auto(Scope) scope = {0};
    g_autofree char *top = NULL;
    const GOptionEntry options[] = {
        {"top", 0, 0, G_OPTION_ARG_STRING, &top, "List this many (default 20)", "N"},
        {0},
    };
    invocation_add_options(invocation, options);
    scope_add_options(&scope, invocation);
    unsigned limit = 0;
    if (!fleet_parse(&fleet, invocation, error) || !scope_settle(&scope, error) ||
        !limit_parse(top, &limit, error))
        return false;
    g_autoptr(json_t) rows = select_findings(fleet.clickhouse, &scope, limit, error);
    if (!rows)
        return false;

    json_t *findings = json_array();
    g_autoptr(json_t) result = json_pack("{s:o}", "findings", findings);
    for (size_t i = 0; i < json_array_size(rows); i++)
        json_array_append_new(findings, group_json(json_array_get(rows, i)));
    if (invocation->json)
        output_json(result);
    else if (!json_array_size(findings))
        output_line("No digest that matches has a finding.");
    for (size_t i = 0; !invocation->json && i < json_array_size(findings); i++)
        print_finding(json_array_get(findings, i));
    return true;
}

const Command fleet_findings_command = {
    .name = "fleet findings",
    .summary = "Add up the hosts' findings, by service, kind and function",
    .details = SCOPE_HELP,
    .example = "dial9ctl fleet findings --service checkout --last 1d",
    .prints_result = true,
    .has_own_daemon = true,
    .run = run_findings,
};
