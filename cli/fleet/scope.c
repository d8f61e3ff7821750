#include "cli/fleet/scope.h"

#include "cli/net/clickhouse.h"
#include "cli/selection/times.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"

#define DEFAULT_LAST_NS (3600 * NS_PER_S)
#define YEAR_NS (NS_PER_S * 86400 * 365)

/* The longest segment-time, and a margin for a late rotation. */
#define LONGEST_DIGEST_SECONDS 90000

/* How long after a window the end of one of its stalls is looked for. */
#define STALL_END_NS (600 * (int64_t)NS_PER_S)

const ReaderClock *unix_clock(void)
{
    static ReaderClock clock;
    if (!clock.spans) {
        clock =
            (ReaderClock){g_array_new(false, false, sizeof(ClockSpan)), clock_ns(CLOCK_REALTIME)};
        ClockSpan span = {.start_ns = clock.end_ns - MIN(clock.end_ns, YEAR_NS)};
        g_array_append_val(clock.spans, span);
    }
    return &clock;
}

void scope_add_options(Scope *scope, Invocation *invocation)
{
    const GOptionEntry options[] = {
        {"service", 0, 0, G_OPTION_ARG_STRING_ARRAY, &scope->services, "Only this service", "NAME"},
        {"host", 0, 0, G_OPTION_ARG_STRING_ARRAY, &scope->hosts, "Only this host", "NAME"},
        {"session", 0, 0, G_OPTION_ARG_STRING_ARRAY, &scope->sessions,
         "Only sessions of this name, with all that they recorded", "NAME"},
        {"label", 0, 0, G_OPTION_ARG_STRING_ARRAY, &scope->labels, "Only processes with this label",
         "KEY=VALUE"},
        {"last", 0, 0, G_OPTION_ARG_STRING, &scope->last,
         "Only this much, back from now or --until", "D"},
        {"since", 0, 0, G_OPTION_ARG_STRING, &scope->since, "Start at this time", "TIME"},
        {"until", 0, 0, G_OPTION_ARG_STRING, &scope->until, "End at this time", "TIME"},
        {0},
    };
    invocation_add_options(invocation, options);
}

void scope_clear(Scope *scope)
{
    g_strfreev(scope->services);
    g_strfreev(scope->hosts);
    g_strfreev(scope->sessions);
    g_strfreev(scope->labels);
    g_free(scope->last);
    g_free(scope->since);
    g_free(scope->until);
}

bool scope_settle(Scope *scope, GError **error)
{
    for (char **label = scope->labels; label && *label; label++) {
        if (!strchr(*label, '='))
            return fail(error, ERROR_USAGE, "'%s' is not a label; write KEY=VALUE", *label);
    }
    if (scope->last && scope->since)
        return fail(error, ERROR_USAGE, "give either --last or --since");
    uint64_t last_ns = DEFAULT_LAST_NS;
    scope->until_ns = (int64_t)unix_clock()->end_ns;
    if ((scope->until && !time_parse(scope->until, unix_clock(), &scope->until_ns, error)) ||
        (scope->last && !duration_parse(scope->last, &last_ns, error)) ||
        (scope->since && !time_parse(scope->since, unix_clock(), &scope->since_ns, error)))
        return false;
    scope->until_ns = MAX(scope->until_ns, 0);
    if (!scope->since)
        scope->since_ns = scope->until_ns - (int64_t)MIN(last_ns, (uint64_t)scope->until_ns);
    scope->since_ns = MAX(scope->since_ns, 0);
    return scope->since_ns < scope->until_ns ||
           fail(error, ERROR_USAGE, "the window is empty: it starts at %s and ends at %s",
                date_time_text(unix_clock(), scope->since_ns).text,
                date_time_text(unix_clock(), scope->until_ns).text);
}

static void append_choices(GString *sql, const char *column, char *const *choices)
{
    if (!choices)
        return;
    g_string_append_printf(sql, " AND %s IN (", column);
    for (; *choices; choices++) {
        g_autofree char *literal = sql_literal(*choices);
        g_string_append_printf(sql, "%s%s", literal, choices[1] ? ", " : ")");
    }
}

static void append_label(GString *sql, const char *label)
{
    g_auto(GStrv) parts = g_strsplit(label, "=", 2);
    g_autofree char *key = sql_literal(parts[0]);
    g_autofree char *value = sql_literal(parts[1]);
    g_string_append_printf(sql, " AND labels.value[indexOf(labels.key, %s)] = %s", key, value);
}

/* The bounds on `time` are the ones that the server has an index for. */
static GString *before_end(const Scope *scope, int64_t earlier_seconds, int64_t later_ns)
{
    int64_t until_ns = MIN(scope->until_ns, INT64_MAX - later_ns) + later_ns;
    const int64_t second_ns = NS_PER_S;
    GString *sql = g_string_new(NULL);
    g_string_printf(sql,
                    "time >= toDateTime(%" PRId64 ") AND time <= toDateTime(%" PRId64
                    ") AND start_ns + wall_offset_ns < %" PRId64,
                    CLAMP(scope->since_ns / second_ns - earlier_seconds, 0, INT32_MAX),
                    MIN(until_ns / second_ns, INT32_MAX), until_ns);
    append_choices(sql, "service", scope->services);
    append_choices(sql, "host", scope->hosts);
    append_choices(sql, "session", scope->sessions);
    for (char **label = scope->labels; label && *label; label++)
        append_label(sql, *label);
    return sql;
}

char *scope_with_copies(const Scope *scope)
{
    GString *sql = before_end(scope, 0, 0);
    g_string_append_printf(sql, " AND start_ns + wall_offset_ns >= %" PRId64, scope->since_ns);
    return g_string_free(sql, false);
}

const char *scope_counts(const Scope *scope)
{
    return scope->sessions && !scope->sessions[1] ? "is_copy <= 1" : "is_copy = 0";
}

char *scope_starting(const Scope *scope)
{
    g_autofree char *starting = scope_with_copies(scope);
    return g_strconcat(starting, " AND ", scope_counts(scope), NULL);
}

char *scope_touching(const Scope *scope)
{
    GString *sql = before_end(scope, LONGEST_DIGEST_SECONDS, STALL_END_NS);
    g_string_append_printf(sql, " AND start_ns + wall_offset_ns + duration_ns > %" PRId64 " AND %s",
                           scope->since_ns, scope_counts(scope));
    return g_string_free(sql, false);
}
