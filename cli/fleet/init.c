/* `fleet init` and `fleet expire`: the upkeep of one server's tables. */
#include "cli/fleet/fleet.h"
#include "cli/ship/clickhouse_schema.h"
#include "cli/terminal/output.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"

#define DAY_SECONDS 86400
#define DEFAULT_TTL_DAYS 30
#define MAX_TTL_DAYS 3650
#define FIRST_VERSION_WITH_TTL 20

/* Rows are wide, and stacks are looked up by scattered hashes. */
#define ROWS_PER_GRANULE 256

typedef struct Setup {
    ClickHouse *clickhouse;
    char *cluster; /* a literal, or NULL */
    unsigned ttl_days;
    bool has_ttl;
    json_t *changes;
} Setup;

static bool ttl_parse(const char *text, unsigned *days, GError **error)
{
    const uint64_t day_ns = DAY_SECONDS * NS_PER_S;
    uint64_t ttl_ns = DEFAULT_TTL_DAYS * day_ns;
    if (text && !duration_parse(text, &ttl_ns, error))
        return false;
    if (!ttl_ns || ttl_ns % day_ns || ttl_ns / day_ns > MAX_TTL_DAYS)
        return fail(error, ERROR_USAGE, "--ttl takes whole days from 1d to %dd, not '%s'",
                    MAX_TTL_DAYS, text);
    *days = ttl_ns / day_ns;
    return true;
}

/* "" if there is no such table. */
static char *engine_of(ClickHouse *clickhouse, const char *table, GError **error)
{
    g_autoptr(json_t) rows = clickhouse_select(
        clickhouse, error, "SELECT engine FROM system.tables WHERE database = '%s' AND name = '%s'",
        clickhouse_database(clickhouse), table);
    return rows ? g_strdup(row_text(json_array_get(rows, 0), "engine")) : NULL;
}

static bool create_table(const Setup *setup, const SchemaTable *table, const char *name,
                         const char *engine, GError **error)
{
    g_autoptr(GString) columns = g_string_new(NULL);
    for (const SchemaColumn *column = table->columns; column->name; column++)
        g_string_append_printf(columns, "%s`%s` %s", columns->len ? ", " : "", column->name,
                               column->type);
    json_array_append_new(setup->changes, json_sprintf("created the table %s", name));
    return clickhouse_execute(setup->clickhouse, error,
                              "CREATE TABLE IF NOT EXISTS %s (%s) ENGINE = %s", name, columns->str,
                              engine);
}

static bool has_column(const json_t *rows, const char *name)
{
    for (size_t i = 0; i < json_array_size(rows); i++) {
        if (g_str_equal(row_text(json_array_get(rows, i), "name"), name))
            return true;
    }
    return false;
}

static bool add_columns(const Setup *setup, const SchemaTable *table, const char *name,
                        GError **error)
{
    g_autoptr(json_t) rows = clickhouse_select(setup->clickhouse, error, "DESCRIBE TABLE %s", name);
    for (const SchemaColumn *column = table->columns; rows && column->name; column++) {
        if (has_column(rows, column->name))
            continue;
        if (!clickhouse_execute(setup->clickhouse, error, "ALTER TABLE %s ADD COLUMN `%s` %s", name,
                                column->name, column->type))
            return false;
        json_array_append_new(setup->changes,
                              json_sprintf("added the column %s to %s", column->name, name));
    }
    return rows != NULL;
}

static bool provide(const Setup *setup, const SchemaTable *table, const char *name,
                    const char *engine, GError **error)
{
    g_autofree char *present = engine_of(setup->clickhouse, name, error);
    if (!present)
        return false;
    return *present ? add_columns(setup, table, name, error)
                    : create_table(setup, table, name, engine, error);
}

static char *storage_engine(const Setup *setup, const SchemaTable *table)
{
    GString *engine = g_string_new(NULL);
    g_string_printf(engine, "ReplacingMergeTree(%s)", table->version);
    if (table->partition)
        g_string_append_printf(engine, " PARTITION BY %s", table->partition);
    g_string_append_printf(engine, " ORDER BY (%s)", table->order);
    if (setup->has_ttl)
        g_string_append_printf(engine, " TTL %s + INTERVAL %u DAY", table->aged_by,
                               setup->ttl_days + table->extra_days);
    g_string_append_printf(engine, " SETTINGS index_granularity = %d", ROWS_PER_GRANULE);
    if (setup->has_ttl && table->partition)
        g_string_append(engine, ", ttl_only_drop_parts = 1");
    return g_string_free(engine, false);
}

/* Without a replacing engine, what is shipped twice would count twice. */
static bool check_layout(const Setup *setup, const SchemaTable *table, GError **error)
{
    g_autofree char *engine = engine_of(setup->clickhouse, table->name, error);
    if (!engine)
        return false;
    if (!*engine || (setup->cluster ? g_str_equal(engine, "Distributed")
                                    : g_str_has_suffix(engine, "ReplacingMergeTree")))
        return true;
    return fail(error, ERROR_FAILED,
                "the table %s exists with the engine %s; give --cluster if and only if it was "
                "given before, or put another ?database=NAME in the URL",
                table->name, engine);
}

static bool provide_table(const Setup *setup, const SchemaTable *table, GError **error)
{
    g_autofree char *storage = storage_engine(setup, table);
    if (!setup->cluster)
        return provide(setup, table, table->name, storage, error);
    g_autofree char *local = g_strconcat(table->name, LOCAL_SUFFIX, NULL);
    g_autofree char *distributed =
        g_strdup_printf("Distributed(%s, '%s', '%s', %s)", setup->cluster,
                        clickhouse_database(setup->clickhouse), local, table->shard_by);
    return provide(setup, table, local, storage, error) &&
           provide(setup, table, table->name, distributed, error);
}

static bool set_up(Setup *setup, const char *cluster_name, GError **error)
{
    if (!clickhouse_create_database(setup->clickhouse, error))
        return false;
    g_autoptr(json_t) rows = clickhouse_select(
        setup->clickhouse, error,
        "SELECT version() AS version, countIf(cluster = %s) AS servers FROM system.clusters",
        setup->cluster ? setup->cluster : "''");
    if (!rows)
        return false;
    const json_t *server = json_array_get(rows, 0);
    if (setup->cluster && !row_number(server, "servers"))
        return fail(error, ERROR_NOT_FOUND,
                    "the server knows no cluster '%s'; add it to remote_servers in its config",
                    cluster_name);
    setup->has_ttl = row_number(server, "version") >= FIRST_VERSION_WITH_TTL;
    for (size_t i = 0; i < SCHEMA_TABLE_COUNT; i++) {
        if (!check_layout(setup, &schema_tables[i], error))
            return false;
    }
    for (size_t i = 0; i < SCHEMA_TABLE_COUNT; i++) {
        if (!provide_table(setup, &schema_tables[i], error))
            return false;
    }
    if (!setup->has_ttl)
        output_warning("ClickHouse %s has no TTL; run 'dial9ctl fleet expire --ttl %ud' each day",
                       row_text(server, "version"), setup->ttl_days);
    return true;
}

static void print_changes(const json_t *changes, bool as_json)
{
    if (as_json) {
        g_autoptr(json_t) result = json_pack("{s:O}", "changes", changes);
        output_json(result);
        return;
    }
    for (size_t i = 0; i < json_array_size(changes); i++)
        output_line("%s", json_string_value(json_array_get(changes, i)));
    if (!json_array_size(changes))
        output_line("nothing needed changing");
}

static bool run_init(Invocation *invocation, GError **error)
{
    g_auto(Fleet) fleet = {0};
    g_autofree char *cluster = NULL;
    g_autofree char *ttl = NULL;
    const GOptionEntry options[] = {
        {"cluster", 0, 0, G_OPTION_ARG_STRING, &cluster, "Shard the tables over this cluster",
         "NAME"},
        {"ttl", 0, 0, G_OPTION_ARG_STRING, &ttl, "How long new tables keep rows (default 30d)",
         "D"},
        {0},
    };
    invocation_add_options(invocation, options);
    unsigned ttl_days = 0;
    if (!fleet_parse(&fleet, invocation, error) || !ttl_parse(ttl, &ttl_days, error))
        return false;

    g_autofree char *literal = cluster ? sql_literal(cluster) : NULL;
    g_autoptr(json_t) changes = json_array();
    Setup setup = {fleet.clickhouse, literal, ttl_days, .changes = changes};
    if (!set_up(&setup, cluster, error))
        return false;
    print_changes(changes, invocation->json);
    return true;
}

static bool drop_days(ClickHouse *clickhouse, const char *name, int64_t cutoff, json_t *changes,
                      GError **error)
{
    g_autoptr(json_t) days = clickhouse_select(
        clickhouse, error,
        "SELECT DISTINCT toYYYYMMDD(toDate(time, 'UTC')) AS day FROM %s WHERE "
        "toDate(time, 'UTC') < toDate(toDateTime(%" PRId64 "), 'UTC') ORDER BY day",
        name, cutoff);
    for (size_t i = 0; i < json_array_size(days); i++) {
        int64_t day = row_number(json_array_get(days, i), "day");
        if (!clickhouse_execute(clickhouse, error, "ALTER TABLE %s DROP PARTITION ID '%" PRId64 "'",
                                name, day))
            return false;
        json_array_append_new(changes,
                              json_sprintf("dropped the day %" PRId64 " of %s", day, name));
    }
    return days != NULL;
}

static bool delete_rows(ClickHouse *clickhouse, const char *name, const char *condition,
                        json_t *changes, GError **error)
{
    g_autoptr(json_t) rows =
        clickhouse_select(clickhouse, error, "SELECT 1 FROM %s WHERE %s LIMIT 1", name, condition);
    if (!json_array_size(rows))
        return rows != NULL;
    json_array_append_new(changes, json_sprintf("began to delete the old rows of %s", name));
    return clickhouse_execute(clickhouse, error, "ALTER TABLE %s DELETE WHERE %s", name, condition);
}

static bool expire_table(ClickHouse *clickhouse, const SchemaTable *table, unsigned ttl_days,
                         json_t *changes, GError **error)
{
    g_autofree char *engine = engine_of(clickhouse, table->name, error);
    if (!engine)
        return false;
    g_autofree char *name =
        g_strconcat(table->name, g_str_equal(engine, "Distributed") ? LOCAL_SUFFIX : "", NULL);
    int64_t cutoff = time(NULL) - (int64_t)(ttl_days + table->extra_days) * DAY_SECONDS;
    if (table->partition)
        return drop_days(clickhouse, name, cutoff, changes, error);
    g_autofree char *condition =
        g_strdup_printf("%s < toDateTime(%" PRId64 ")", table->aged_by, cutoff);
    return delete_rows(clickhouse, name, condition, changes, error);
}

static bool run_expire(Invocation *invocation, GError **error)
{
    g_auto(Fleet) fleet = {0};
    g_autofree char *ttl = NULL;
    const GOptionEntry options[] = {
        {"ttl", 0, 0, G_OPTION_ARG_STRING, &ttl, "Keep this many days, such as 30d", "D"},
        {0},
    };
    invocation_add_options(invocation, options);
    unsigned ttl_days = 0;
    if (!fleet_parse(&fleet, invocation, error) || !ttl_parse(ttl, &ttl_days, error))
        return false;
    if (!ttl)
        return fail(error, ERROR_USAGE, "fleet expire needs --ttl, the days to keep");

    g_autoptr(json_t) changes = json_array();
    for (size_t i = 0; i < SCHEMA_TABLE_COUNT; i++) {
        if (!expire_table(fleet.clickhouse, &schema_tables[i], ttl_days, changes, error))
            return false;
    }
    print_changes(changes, invocation->json);
    return true;
}

const Command fleet_init_command = {
    .name = "fleet init",
    .summary = "Create the database, tables and columns that are missing",
    .details = "It changes nothing that exists. With --cluster, run it on each server.",
    .example = "dial9ctl fleet init --clickhouse http://clickhouse:8123 --ttl 14d",
    .prints_result = true,
    .has_own_daemon = true,
    .run = run_init,
};

const Command fleet_expire_command = {
    .name = "fleet expire",
    .summary = "Delete old rows, on a server that is too old for a TTL",
    .details = "In a cluster, run it on each server.",
    .example = "dial9ctl fleet expire --clickhouse http://clickhouse:8123 --ttl 30d",
    .prints_result = true,
    .has_own_daemon = true,
    .run = run_expire,
};
