/* `fleet fetch`: from an id to the segments, or else the snapshot, that hold its events. */
#include "cli/files/output_file.h"
#include "cli/fleet/fleet.h"
#include "cli/fleet/item_id.h"
#include "cli/fleet/scope.h"
#include "cli/net/s3.h"
#include "cli/selection/times.h"
#include "cli/terminal/output.h"
#include "cli/terminal/shell.h"
#include "lib/base/clock.h"

#include <unistd.h>

/* Of a stall that spans more segments, the last ones are fetched, which show how it ended. */
#define MAX_SEGMENTS 10
#define MAX_SNAPSHOTS 5
#define MARGIN_NS (5 * NS_PER_S)

typedef struct Fetch {
    ClickHouse *clickhouse;
    S3 *s3;
    json_t *item;
    char *same_boot; /* conditions */
    char *same_session;
    FILE *stream;
    json_t *keys; /* of what has been written */
} Fetch;

static void fetch_clear(Fetch *fetch)
{
    s3_free(fetch->s3);
    json_decref(fetch->item);
    g_free(fetch->same_boot);
    g_free(fetch->same_session);
    json_decref(fetch->keys);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Fetch, fetch_clear)

static bool find_item(Fetch *fetch, const char *text, GError **error)
{
    ItemId id;
    if (!item_id_parse(text, &id, error))
        return false;
    const char *array = id.is_finding ? "findings" : "stalls";
    g_autoptr(json_t) rows = clickhouse_select(
        fetch->clickhouse, error,
        "SELECT %s AS id_time, host, boot_id, service, session, wall_offset_ns, start_ns, "
        "item.pid AS pid, item.tid AS tid, item.start_ns AS began_ns, "
        "item.start_ns + item.duration_ns AS ended_ns "
        "FROM digests FINAL ARRAY JOIN %s AS item, arrayEnumerate(%s.tid) AS number "
        "PREWHERE time = toDateTime(%u) AND %s = %u WHERE number = %u",
        SQL_ID_TIME, array, array, id.time, SQL_ID_ROW, id.row, id.number);
    if (!rows)
        return false;
    if (!json_array_size(rows))
        return fail(error, ERROR_NOT_FOUND,
                    "%s has no %s; it may have expired, so list the %s anew",
                    clickhouse_address(fetch->clickhouse), text, array);
    fetch->item = json_incref(json_array_get(rows, 0));
    g_autofree char *host = sql_literal(row_text(fetch->item, "host"));
    g_autofree char *boot_id = sql_literal(row_text(fetch->item, "boot_id"));
    fetch->same_boot = g_strdup_printf("host = %s AND boot_id = %s AND time BETWEEN "
                                       "toDateTime(%u) - 864000 AND toDateTime(%u) + 90000",
                                       host, boot_id, id.time, id.time);
    g_autofree char *service = sql_literal(row_text(fetch->item, "service"));
    g_autofree char *session = sql_literal(row_text(fetch->item, "session"));
    fetch->same_session =
        g_strdup_printf("%s AND service = %s AND session = %s", fetch->same_boot, service, session);
    return true;
}

/* A digest sees only its own part of a long stall, and it is the end that names the waker. */
static bool widen_to_stall(const Fetch *fetch, GError **error)
{
    g_autoptr(json_t) rows = clickhouse_select(
        fetch->clickhouse, error,
        "SELECT start_ns, stalls.start_ns AS began_ns, "
        "stalls.start_ns + stalls.duration_ns AS ended_ns FROM digests ARRAY JOIN stalls "
        "PREWHERE %s WHERE stalls.tid = %" PRId64 " AND began_ns <= %" PRId64
        " AND ended_ns >= %" PRId64 " ORDER BY ended_ns DESC LIMIT 1",
        fetch->same_session, row_number(fetch->item, "tid"), row_number(fetch->item, "began_ns"),
        row_number(fetch->item, "ended_ns"));
    if (json_array_size(rows))
        json_object_update(fetch->item, json_array_get(rows, 0));
    return rows != NULL;
}

/* An object that is missing from the bucket is skipped. */
static bool download(const Fetch *fetch, const json_t *row, GError **error)
{
    g_autoptr(GError) problem = NULL;
    if (s3_get(fetch->s3, row_text(row, "key"), fetch->stream, &problem))
        return json_array_append(fetch->keys, json_object_get(row, "key")) == 0;
    if (g_error_matches(problem, DIAL9_ERROR, ERROR_NOT_FOUND))
        return true;
    g_propagate_error(error, g_steal_pointer(&problem));
    return false;
}

static bool download_segments(const Fetch *fetch, GError **error)
{
    int64_t last_start_ns = row_number(fetch->item, "start_ns");
    g_autoptr(json_t) rows =
        clickhouse_select(fetch->clickhouse, error,
                          "SELECT start_ns, key FROM digests WHERE %s AND start_ns <= %" PRId64
                          " AND start_ns + duration_ns > %" PRId64
                          " ORDER BY start_ns DESC LIMIT 1 BY start_ns LIMIT %d",
                          fetch->same_session, last_start_ns,
                          MIN(row_number(fetch->item, "began_ns"), last_start_ns), MAX_SEGMENTS);
    for (size_t i = json_array_size(rows); i-- > 0;) {
        if (!download(fetch, json_array_get(rows, i), error))
            return false;
    }
    size_t found = json_array_size(fetch->keys);
    if (found && found < json_array_size(rows))
        output_warning("only %zu of its %zu segments are in S3, so the trace has a gap", found,
                       json_array_size(rows));
    return rows != NULL;
}

/* Takes the snapshot that covers most of the window: of the same session, or fired by its process.
 */
static bool download_snapshot(const Fetch *fetch, GError **error)
{
    g_autofree char *session = sql_literal(row_text(fetch->item, "session"));
    g_autoptr(json_t) rows = clickhouse_select(
        fetch->clickhouse, error,
        "SELECT key, least(toInt64(start_ns + duration_ns), toInt64(%" PRId64
        ")) - greatest(start_ns, toInt64(%" PRId64 ")) AS shared_ns FROM snapshots FINAL "
        "WHERE %s AND (session = %s OR pid = %" PRId64 ") AND shared_ns >= 0 "
        "ORDER BY shared_ns DESC LIMIT %d",
        row_number(fetch->item, "ended_ns"), row_number(fetch->item, "began_ns"), fetch->same_boot,
        session, row_number(fetch->item, "pid"), MAX_SNAPSHOTS);
    for (size_t i = 0; i < json_array_size(rows) && !json_array_size(fetch->keys); i++) {
        if (!download(fetch, json_array_get(rows, i), error))
            return false;
    }
    return rows != NULL;
}

static bool save(Fetch *fetch, const char *path, GError **error)
{
    g_autoptr(OutputFile) file = output_file_open(path, error);
    if (!file)
        return false;
    fetch->stream = output_file_stream(file);
    if (!download_segments(fetch, error) ||
        (!json_array_size(fetch->keys) && !download_snapshot(fetch, error)))
        return false;
    return !json_array_size(fetch->keys) || output_file_commit(file, error);
}

static void append_time(GString *command, const char *option, const json_t *item, int64_t time_ns)
{
    shell_append_word(command, option);
    shell_append_word(command,
                      utc_text(unix_clock(), time_ns + row_number(item, "wall_offset_ns")).text);
}

static char *host_command(const json_t *item, const char *path)
{
    g_autofree char *name = g_path_get_basename(path);
    GString *command = g_string_new("dial9ctl snapshot");
    shell_append_word(command, row_text(item, "session"));
    append_time(command, "--since", item, row_number(item, "began_ns") - (int64_t)MARGIN_NS);
    append_time(command, "--until", item, row_number(item, "ended_ns") + (int64_t)MARGIN_NS);
    shell_append_word(command, "-o");
    shell_append_word(command, name);
    return g_string_free(command, false);
}

static char *why_command(const json_t *item, const char *path)
{
    g_autofree char *operand = g_strconcat(*path == '-' ? "./" : "", path, NULL);
    GString *command = g_string_new("dial9ctl why");
    shell_append_word(command, operand);
    if (row_number(item, "tid"))
        g_string_append_printf(command, " --tid %" PRId64, row_number(item, "tid"));
    return g_string_free(command, false);
}

/* Without a trace, the result is the command that saves one on the host. */
static void print_result(const Fetch *fetch, const char *path, bool as_json)
{
    bool is_saved = json_array_size(fetch->keys);
    const char *host = row_text(fetch->item, "host");
    g_autofree char *command = (is_saved ? why_command : host_command)(fetch->item, path);
    if (!is_saved)
        output_message("%s; run this on %s, while its retention keeps the events",
                       fetch->s3 ? "the trace is not in S3" : "there is no --s3 to fetch from",
                       host);
    if (as_json) {
        g_autoptr(json_t) result = json_pack("{s:b, s:s, s:O, s:s}", "saved", is_saved, "host",
                                             host, "keys", fetch->keys, "command", command);
        output_json(result);
    } else if (!g_str_equal(path, "-")) {
        if (is_saved)
            output_line("Saved the trace from %s. To explain it:", host);
        output_line("%s", command);
    } else if (!is_saved) {
        output_message("%s", command);
    }
}

static bool run_fetch(Invocation *invocation, GError **error)
{
    g_auto(Fleet) fleet = {0};
    g_autofree char *given_s3 = NULL;
    g_autofree char *path = NULL;
    gboolean uses_instance_role = false;
    const GOptionEntry options[] = {
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &path, "Write the trace to this file", "FILE"},
        {"s3", 0, 0, G_OPTION_ARG_STRING, &given_s3,
         "Where the hosts ship traces (default $DIAL9_S3)", "URL"},
        {"instance-role", 0, 0, G_OPTION_ARG_NONE, &uses_instance_role,
         "Without other credentials, use the EC2 instance's role"},
        {0},
    };
    invocation_add_options(invocation, options);
    if (!fleet_parse(&fleet, invocation, error))
        return false;
    if (!path)
        return fail(error, ERROR_USAGE, "fleet fetch needs -o FILE");
    if (g_str_equal(path, "-") && (invocation->json || isatty(STDOUT_FILENO)))
        return fail(error, ERROR_USAGE,
                    "-o - needs a pipe or a file as standard output, and no --json");

    S3Options s3 = {.url = given_s3 ? given_s3 : g_getenv("DIAL9_S3"),
                    .ca_file = fleet.ca_file,
                    .uses_instance_role = uses_instance_role};
    g_auto(Fetch) fetch = {fleet.clickhouse, .keys = json_array()};
    fetch.s3 = s3.url ? s3_open(&s3, error) : NULL;
    if ((s3.url && !fetch.s3) || !find_item(&fetch, invocation->arguments[0], error) ||
        !widen_to_stall(&fetch, error) || (fetch.s3 && !save(&fetch, path, error)))
        return false;
    print_result(&fetch, path, invocation->json);
    invocation->exit_status = json_array_size(fetch.keys) ? EXIT_SUCCESS : EXIT_FAILURE;
    return true;
}

const Command fleet_fetch_command = {
    .name = "fleet fetch",
    .arguments = "ID -o FILE",
    .min_arguments = 1,
    .max_arguments = 1,
    .summary = "Get the trace behind a stall or a finding",
    .details = "If it was not shipped, this prints the command to run on its host, and fails.",
    .example = "dial9ctl fleet fetch 6b2f01c49a31e07bs1 --s3 s3://traces/prod -o stall.d9",
    .prints_result = true,
    .has_own_daemon = true,
    .run = run_fetch,
};
