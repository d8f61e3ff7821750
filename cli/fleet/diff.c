/* `fleet diff`. The sides differ in size, so it compares time for each second that was recorded. */
#include "cli/analysis/stack_names.h"
#include "cli/fleet/fleet.h"
#include "cli/fleet/sums.h"
#include "cli/terminal/output.h"
#include "cli/terminal/table.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"

#include <math.h>

enum {
    BASE,
    NEW,
    SIDE_COUNT
};

typedef struct Side {
    Scope scope;
    json_t *totals;
    json_t *functions;
    uint64_t all_ns;
} Side;

typedef struct Change {
    const char *name;
    int64_t self_ns[SIDE_COUNT]; /* a second */
    int64_t total_ns[SIDE_COUNT];
} Change;

static void side_clear(Side *side)
{
    scope_clear(&side->scope);
    json_decref(side->totals);
    json_decref(side->functions);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Side, side_clear)

static void add_base_options(Scope *base, Invocation *invocation)
{
    const GOptionEntry options[] = {
        {"base-since", 0, 0, G_OPTION_ARG_STRING, &base->since, "The base's start", "TIME"},
        {"base-until", 0, 0, G_OPTION_ARG_STRING, &base->until, "The base's end", "TIME"},
        {"base-label", 0, 0, G_OPTION_ARG_STRING_ARRAY, &base->labels,
         "The base's value of this label", "KEY=VALUE"},
        {"base-service", 0, 0, G_OPTION_ARG_STRING_ARRAY, &base->services, "The base's service",
         "NAME"},
        {"base-host", 0, 0, G_OPTION_ARG_STRING_ARRAY, &base->hosts, "The base's host", "NAME"},
        {0},
    };
    invocation_add_options(invocation, options);
}

static bool has_key_of(char *const *labels, const char *label)
{
    for (; labels && *labels; labels++) {
        if (strncmp(*labels, label, strcspn(label, "=") + 1) == 0)
            return true;
    }
    return false;
}

static void inherit_labels(Scope *base, const Scope *scope)
{
    g_auto(GStrv) own = base->labels;
    g_autoptr(GStrvBuilder) labels = g_strv_builder_new();
    if (own)
        g_strv_builder_addv(labels, (const char **)own);
    for (char **label = scope->labels; label && *label; label++) {
        if (!has_key_of(own, *label))
            g_strv_builder_add(labels, *label);
    }
    base->labels = g_strv_builder_end(labels);
    if (!*base->labels)
        g_clear_pointer(&base->labels, g_strfreev);
}

/* A base with only a start ends where the other window starts; with only an end, it is as long. */
static void inherit_window(Scope *base, const Scope *scope)
{
    if (!base->until)
        base->until = g_strdup_printf("%" PRId64, base->since ? scope->since_ns : scope->until_ns);
    if (!base->since)
        base->last = g_strdup_printf("%" PRId64 "ns", scope->until_ns - scope->since_ns);
}

static bool settle_base(Scope *base, const Scope *scope, GError **error)
{
    if (!base->since && !base->until && !base->labels && !base->services && !base->hosts)
        return fail(error, ERROR_USAGE,
                    "fleet diff needs a base: --base-since or --base-until for another window, or "
                    "--base-label, --base-service or --base-host");
    inherit_window(base, scope);
    inherit_labels(base, scope);
    base->services = base->services ?: g_strdupv(scope->services);
    base->hosts = base->hosts ?: g_strdupv(scope->hosts);
    base->sessions = g_strdupv(scope->sessions);
    return scope_settle(base, error);
}

static bool measure(Side *side, const char *name, ClickHouse *clickhouse, const SumKind *kind,
                    GError **error)
{
    side->totals = fleet_totals(clickhouse, &side->scope, error);
    if (!side->totals)
        return false;
    if (json_is_null(json_object_get(side->totals, "recorded_ns")))
        return fail(error, ERROR_LIMIT, "%s passes 285 years in all; give a shorter window", name);
    if (!row_number(side->totals, "recorded_ns"))
        return fail(error, ERROR_NOT_FOUND, "%s has no data; check its window and labels", name);
    side->functions =
        fleet_functions(clickhouse, &side->scope, kind, G_MAXUINT, &side->all_ns, error);
    return side->functions != NULL;
}

static int64_t a_second(const Side *side, uint64_t time_ns)
{
    return llround((double)time_ns * NS_PER_S / (double)row_number(side->totals, "recorded_ns"));
}

static int64_t growth(const int64_t times_ns[SIDE_COUNT])
{
    return times_ns[NEW] - times_ns[BASE];
}

static int larger_change_first(const void *a, const void *b)
{
    const Change *first = *(void *const *)a, *second = *(void *const *)b;
    int64_t order = llabs(growth(second->self_ns)) - llabs(growth(first->self_ns));
    order = order ?: llabs(growth(second->total_ns)) - llabs(growth(first->total_ns));
    return order ? (order > 0) - (order < 0) : strcmp(first->name, second->name);
}

static GPtrArray *list_changes(const Side *const sides[SIDE_COUNT], unsigned limit)
{
    GPtrArray *changes = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    for (int side = BASE; side < SIDE_COUNT; side++) {
        for (size_t i = 0; i < json_array_size(sides[side]->functions); i++) {
            const json_t *function = json_array_get(sides[side]->functions, i);
            const char *name = row_text(function, "name");
            Change *change = g_hash_table_lookup(by_name, name);
            if (!change) {
                change = g_memdup2(&(Change){name}, sizeof(Change));
                g_ptr_array_add(changes, change);
                g_hash_table_insert(by_name, (char *)name, change);
            }
            change->self_ns[side] = a_second(sides[side], row_number(function, "self_ns"));
            change->total_ns[side] = a_second(sides[side], row_number(function, "total_ns"));
        }
    }
    g_ptr_array_sort(changes, larger_change_first);
    g_ptr_array_set_size(changes, (int)MIN(changes->len, limit));
    return changes;
}

static json_t *rates_json(const int64_t times_ns[SIDE_COUNT])
{
    return json_pack("{s:I, s:I, s:I}", "base", (json_int_t)times_ns[BASE], "new",
                     (json_int_t)times_ns[NEW], "change", (json_int_t)growth(times_ns));
}

static void print_json(const Side *const sides[SIDE_COUNT], const SumKind *kind,
                       const GPtrArray *changes)
{
    json_t *functions = json_array();
    for (guint i = 0; i < changes->len; i++) {
        const Change *change = changes->pdata[i];
        json_array_append_new(functions,
                              json_pack("{s:s, s:o, s:o}", "name", change->name,
                                        "self_ns_per_second", rates_json(change->self_ns),
                                        "total_ns_per_second", rates_json(change->total_ns)));
    }
    g_autoptr(json_t) result =
        json_pack("{s:s, s:O, s:O, s:o}", "kind", kind->name, "base", sides[BASE]->totals, "new",
                  sides[NEW]->totals, "functions", functions);
    output_json(result);
}

static void add_growth_cell(Table *table, int64_t growth_ns)
{
    table_cell(table, "%s%s", growth_ns < 0 ? "-" : "+", duration_text(llabs(growth_ns)).text);
}

static void print_text(const Side *const sides[SIDE_COUNT], const SumKind *kind,
                       const GPtrArray *changes)
{
    for (int side = BASE; side < SIDE_COUNT; side++) {
        g_autofree char *extent = fleet_totals_text(sides[side]->totals, &sides[side]->scope);
        output_line("%s %s", side == BASE ? "Base:" : "New: ", extent);
    }
    output_heading("%s, for each second recorded: %s, then %s", kind->noun,
                   duration_text(a_second(sides[BASE], sides[BASE]->all_ns)).text,
                   duration_text(a_second(sides[NEW], sides[NEW]->all_ns)).text);
    g_autoptr(Table) table =
        table_new(">BASE", ">NEW", ">CHANGE", ">WITH CALLEES", "FUNCTION", NULL);
    for (guint i = 0; i < changes->len; i++) {
        const Change *change = changes->pdata[i];
        g_autofree char *name = abridged_name(change->name);
        table_cell(table, "%s", duration_text(change->self_ns[BASE]).text);
        table_cell(table, "%s", duration_text(change->self_ns[NEW]).text);
        add_growth_cell(table, growth(change->self_ns));
        add_growth_cell(table, growth(change->total_ns));
        table_cell(table, "%s", name);
    }
    table_print(table, 2);
}

static bool run_diff(Invocation *invocation, GError **error)
{
    g_auto(Fleet) fleet = {0};
    g_auto(Side) base = {0};
    g_auto(Side) current = {0};
    g_autofree char *kind_name = NULL;
    g_autofree char *top = NULL;
    const GOptionEntry options[] = {
        KIND_OPTION(&kind_name),
        {"top", 0, 0, G_OPTION_ARG_STRING, &top, "List this many (default 20; in JSON, all)", "N"},
        {0},
    };
    add_base_options(&base.scope, invocation);
    invocation_add_options(invocation, options);
    scope_add_options(&current.scope, invocation);
    unsigned limit = 0;
    if (!fleet_parse(&fleet, invocation, error) || !scope_settle(&current.scope, error) ||
        !settle_base(&base.scope, &current.scope, error) || !limit_parse(top, &limit, error))
        return false;
    const SumKind *kind = sum_kind_parse(kind_name, error);
    if (!kind || !measure(&base, "the base", fleet.clickhouse, kind, error) ||
        !measure(&current, "the new side", fleet.clickhouse, kind, error))
        return false;

    const Side *const sides[SIDE_COUNT] = {&base, &current};
    g_autoptr(GPtrArray) changes =
        list_changes(sides, invocation->json && !top ? G_MAXUINT : limit);
    (invocation->json ? print_json : print_text)(sides, kind, changes);
    return true;
}

const Command fleet_diff_command = {
    .name = "fleet diff",
    .summary = "Compare two windows, or two values of a label",
    .details =
        "The base is what the other options choose, but for the --base options given.\n" SCOPE_HELP,
    .example = "dial9ctl fleet diff --service checkout --base-label version=41 --label version=42",
    .prints_result = true,
    .has_own_daemon = true,
    .run = run_diff,
};
