/* The destination of `dial9ctl ship` that inserts digests, and notes where snapshots are. */
#include "cli/net/clickhouse.h"
#include "cli/ship/clickhouse_rows.h"
#include "cli/ship/clickhouse_schema.h"
#include "cli/ship/destination.h"
#include "cli/terminal/output.h"
#include "lib/protocol.h"

/* Each file may be of another day, which is another partition, and by default a server takes 100
 * partitions in one insert. */
#define MAX_BATCH 64

typedef struct Inserter {
    ClickHouse *clickhouse;
    StackRows *stacks;
    bool has_turns; /* the table has their columns */
    bool has_warned;
} Inserter;

static void inserter_free(void *context)
{
    Inserter *inserter = context;
    clickhouse_free(inserter->clickhouse);
    stack_rows_free(inserter->stacks);
    g_free(inserter);
}

/* Asks until the answer is yes, so that `fleet init` takes effect without a restart. */
static bool look_for_turn_columns(Inserter *inserter, GError **error)
{
    if (!inserter->has_turns &&
        !clickhouse_has_column(inserter->clickhouse, "digests", LAST_TURN_COLUMN,
                               &inserter->has_turns, error))
        return false;
    if (!inserter->has_turns && !inserter->has_warned)
        output_warning(
            "the table digests cannot tell long turns from waits; run 'dial9ctl fleet init'");
    inserter->has_warned = true;
    return true;
}

static bool deliver(void *context, const GPtrArray *files, GError **error)
{
    Inserter *inserter = context;
    if (!look_for_turn_columns(inserter, error))
        return false;
    g_autoptr(json_t) digests = json_array();
    g_autoptr(json_t) snapshots = json_array();
    for (guint i = 0; i < files->len; i++) {
        const ShipFile *file = files->pdata[i];
        if (file->kind == SHIP_SNAPSHOT)
            rows_add_snapshot(snapshots, file);
        else
            rows_add_digest(digests, file, inserter->stacks, inserter->has_turns);
    }
    /* Stacks go first, so that no row refers to one that is not there. */
    g_autoptr(json_t) stacks = stack_rows_take(inserter->stacks);
    if (clickhouse_insert(inserter->clickhouse, "stacks", stacks, error) &&
        clickhouse_insert(inserter->clickhouse, "digests", digests, error) &&
        clickhouse_insert(inserter->clickhouse, "snapshots", snapshots, error))
        return true;
    stack_rows_forget(inserter->stacks);
    return false;
}

/* Inserting no rows takes only the rights that a shipper has anyway. */
static bool check(void *context, GError **error)
{
    const Inserter *inserter = context;
    for (size_t i = 0; i < SCHEMA_TABLE_COUNT; i++) {
        if (!clickhouse_execute(inserter->clickhouse, error, "INSERT INTO %s FORMAT JSONEachRow\n",
                                schema_tables[i].name))
            return false;
    }
    return true;
}

bool clickhouse_destination_open(Destination *destination, const ShipSettings *settings,
                                 GError **error)
{
    if (!settings->clickhouse)
        return true;
    ClickHouse *clickhouse = clickhouse_open(settings->clickhouse, settings->ca_file, error);
    if (!clickhouse)
        return false;
    Inserter *inserter = g_new(Inserter, 1);
    *inserter = (Inserter){clickhouse, stack_rows_new()};
    *destination = (Destination){
        .name = "clickhouse",
        .address = g_strdup(clickhouse_address(clickhouse)),
        .takes = {[SHIP_SNAPSHOT] = true, [SHIP_DIGEST] = true},
        .max_batch = MAX_BATCH,
        .context = inserter,
        .deliver = deliver,
        .check = check,
        .free_context = inserter_free,
    };
    return true;
}
