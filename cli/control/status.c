/* The commands that show what the daemon is doing: list and status. */
#include "cli/client/client.h"
#include "cli/commands.h"
#include "cli/terminal/output.h"
#include "cli/terminal/table.h"
#include "lib/base/units.h"
#include "lib/config/session_options.h"

#include <pwd.h>

#define MAX_PIDS_SHOWN 4

static CountText field_text(const json_t *object, const char *field)
{
    return count_text(reply_count(object, field));
}

static void append_pids(GString *text, const json_t *pids)
{
    for (size_t i = 0; i < MIN(json_array_size(pids), MAX_PIDS_SHOWN); i++)
        g_string_append_printf(text, " %lld", json_integer_value(json_array_get(pids, i)));
    if (json_array_size(pids) > MAX_PIDS_SHOWN)
        g_string_append_printf(text, " and %zu more", json_array_size(pids) - MAX_PIDS_SHOWN);
}

static void append_selector(GString *text, const json_t *options)
{
    for (const Option *option = session_option_table; option->flag; option++) {
        const json_t *value = json_object_get(options, option->field);
        if (option->offset - offsetof(SessionOptions, selector) >= sizeof(Selector))
            continue;
        if (json_is_string(value))
            g_string_append_printf(text, " %s=%s", option->flag, json_string_value(value));
        else if (json_is_true(value))
            g_string_append_printf(text, " %s", option->flag);
    }
}

static void add_target_cell(Table *table, const json_t *session)
{
    g_autoptr(GString) text = g_string_new(NULL);
    append_selector(text, json_object_get(session, "options"));
    if (!text->len)
        append_pids(text, json_object_get(session, "pids"));
    table_cell(table, "%s", text->len ? text->str + 1 : "-");
}

static void add_owner_cell(Table *table, const json_t *session)
{
    uid_t uid = (uid_t)reply_count(session, "owner");
    const struct passwd *user = getpwuid(uid);
    if (json_is_true(json_object_get(session, "from_config")))
        table_cell(table, "(config)");
    else if (user)
        table_cell(table, "%s", user->pw_name);
    else
        table_cell(table, "%u", uid);
}

static void add_reach_cell(Table *table, const json_t *session, const char *field)
{
    uint64_t reach_ns = reply_count(json_object_get(session, "reach"), field);
    table_cell(table, "%s", reach_ns ? duration_text(reach_ns).text : "-");
}

static void add_size_cell(Table *table, const json_t *session)
{
    uint64_t memory_bytes = reply_count(session, "memory_bytes");
    if (memory_bytes || reply_count(json_object_get(session, "options"), "in_memory_bytes"))
        table_cell(table, "%s RAM", size_text(memory_bytes).text);
    else
        table_cell(table, "%s", size_text(reply_count(session, "disk_bytes")).text);
}

static void print_sessions(const json_t *sessions)
{
    g_autoptr(Table) table =
        table_new("SESSION", "STATE", "TARGET", "OWNER", ">DETAIL", ">DIGESTS", ">SIZE", NULL);
    table_wrap_column(table, 2);
    size_t i;
    const json_t *session;
    json_array_foreach (sessions, i, session) {
        table_cell(table, "%s", reply_text(session, "name"));
        table_cell(table, "%s", reply_text(session, "state"));
        add_target_cell(table, session);
        add_owner_cell(table, session);
        add_reach_cell(table, session, "detail_ns");
        add_reach_cell(table, session, "digest_ns");
        add_size_cell(table, session);
    }
    table_print(table, 0);
}

static void warn_of_gaps(const json_t *sessions)
{
    size_t i;
    const json_t *session;
    json_array_foreach (sessions, i, session) {
        const char *name = reply_text(session, "name");
        if (*reply_text(session, "error"))
            output_warning("session %s cannot write: %s", name, reply_text(session, "error"));
        reply_warn_of_probes(session);
        if (reply_shedding(session))
            output_warning("session %s is shedding %s to stay within its --max-overhead", name,
                           reply_shedding(session));
    }
}

static void print_list(const json_t *reply)
{
    const json_t *sessions = json_object_get(reply, "sessions");
    if (json_array_size(sessions))
        print_sessions(sessions);
    else
        output_message("there are no sessions; start one with 'dial9ctl attach PID'");
    warn_of_gaps(sessions);
}

static void print_snapshots(const json_t *reply)
{
    const json_t *snapshots = json_object_get(reply, "snapshots");
    g_autoptr(Table) table = table_new("SNAPSHOT", ">SIZE", "REASON", NULL);
    table_wrap_column(table, 2);
    size_t i;
    const json_t *snapshot;
    json_array_foreach (snapshots, i, snapshot) {
        table_cell(table, "%s", reply_text(snapshot, "name"));
        table_cell(table, "%s", size_text(reply_count(snapshot, "bytes")).text);
        table_cell(table, "%s: %s", reply_text(snapshot, "rule"), reply_text(snapshot, "reason"));
    }
    if (json_array_size(snapshots))
        table_print(table, 0);
    else
        output_message("no trigger has saved a snapshot; 'dial9ctl attach --trigger' sets one");
}

/* The percentage is rounded down, so that 100% means all. */
static double percent(uint64_t part, uint64_t total)
{
    return (double)(uint64_t)(10000.0 * (double)part / (double)total) / 100;
}

static void add_whole_stacks_cell(Table *table, const json_t *stacks)
{
    uint64_t whole = reply_count(stacks, "whole");
    uint64_t total = whole + reply_count(stacks, "cut") + reply_count(stacks, "missing");
    if (total)
        table_cell(table, "%.2f%%", percent(whole, total));
    else
        table_cell(table, "-");
}

static void add_overhead_cell(Table *table, const json_t *session)
{
    double used =
        json_number_value(json_object_get(json_object_get(session, "overhead"), "percent"));
    double most =
        json_number_value(json_object_get(json_object_get(session, "options"), "max_overhead"));
    if (most > 0)
        table_cell(table, "%.2f%% of %g%%", used, most);
    else
        table_cell(table, "%.2f%%", used);
}

static void add_activity_row(Table *table, const json_t *session)
{
    const json_t *options = json_object_get(session, "options");
    table_cell(table, "%s", reply_text(session, "name"));
    table_cell(table, "%s", field_text(session, "threads").text);
    table_cell(table, "%s", field_text(options, "freq").text);
    table_cell(table, "%s", field_text(session, "events_per_second").text);
    table_cell(table, "%s", field_text(session, "lost_events").text);
    add_whole_stacks_cell(table, json_object_get(session, "stacks"));
    add_overhead_cell(table, session);
    table_cell(table, "%s",
               json_array_size(json_object_get(options, "triggers"))
                   ? field_text(json_object_get(session, "triggers"), "fired").text
                   : "-");
}

/* A session that is only on disk has no counts, which is not the same as counts of zero. */
static void print_activity(const json_t *sessions)
{
    g_autoptr(Table) table = table_new("SESSION", ">THREADS", ">HZ", ">EVENTS/S", ">LOST",
                                       ">WHOLE STACKS", ">OVERHEAD", ">FIRED", NULL);
    bool has_rows = false;
    size_t i;
    const json_t *session;
    json_array_foreach (sessions, i, session) {
        if (json_object_get(session, "events")) {
            add_activity_row(table, session);
            has_rows = true;
        }
    }
    if (has_rows) {
        putchar('\n');
        table_print(table, 0);
    }
}

static void add_rate_rows(Table *table, const json_t *daemon)
{
    const json_t *rates = json_object_get(daemon, "rates");
    table_cell(table, "BPF programs");
    table_cell(table, "%s",
               json_is_true(json_object_get(daemon, "attached")) ? "attached" : "not attached");
    table_cell(table, "Events");
    table_cell(table, "%s/s (%s switches, %s wakeups, %s samples); %s in all",
               field_text(rates, "events").text, field_text(rates, "switches").text,
               field_text(rates, "wakeups").text, field_text(rates, "samples").text,
               field_text(daemon, "events").text);
}

static void add_recognition_row(Table *table, const char *label, const json_t *counts)
{
    uint64_t hits = reply_count(counts, "hits");
    uint64_t total = hits + reply_count(counts, "misses");
    table_cell(table, "%s", label);
    if (total)
        table_cell(table, "%.2f%% of %s recognised; %s signatures", percent(hits, total),
                   count_text(total).text, field_text(counts, "signatures").text);
    else
        table_cell(table, "none yet");
}

static void add_recognition_rows(Table *table, const json_t *recognition)
{
    add_recognition_row(table, "User stacks", json_object_get(recognition, "user"));
    add_recognition_row(table, "Kernel stacks", json_object_get(recognition, "kernel"));
    if (json_object_get(recognition, "checked")) {
        table_cell(table, "Cross-check");
        table_cell(table, "%s disagreements in %s stacks",
                   field_text(recognition, "disagreements").text,
                   field_text(recognition, "checked").text);
    }
}

static void add_losses_row(Table *table, const json_t *daemon)
{
    g_autofree char *losses = reply_losses(daemon);
    table_cell(table, "Losses");
    table_cell(table, "%s", losses ? losses : "none");
}

static void add_disk_rows(Table *table, const json_t *daemon)
{
    table_cell(table, "Disk");
    table_cell(
        table, "%s of %s in %s; writing %s/s", size_text(reply_count(daemon, "disk_bytes")).text,
        size_text(reply_count(daemon, "max_disk_bytes")).text, reply_text(daemon, "data_dir"),
        size_text(reply_count(json_object_get(daemon, "rates"), "bytes")).text);
    uint64_t pending = reply_count(daemon, "pending_snapshots"),
             failed = reply_count(daemon, "failed_snapshots");
    if (reply_count(daemon, "snapshot_bytes") || pending || failed) {
        g_autofree char *unsaved = g_strdup_printf(
            ", %s to come, %s lost", count_text(pending).text, count_text(failed).text);
        table_cell(table, "Snapshots");
        table_cell(table, "%s%s; see 'dial9ctl list --snapshots'",
                   size_text(reply_count(daemon, "snapshot_bytes")).text,
                   pending || failed ? unsaved : "");
    }
}

static void add_cost_rows(Table *table, const json_t *daemon)
{
    const json_t *cost = json_object_get(daemon, "cost");
    table_cell(table, "Daemon CPU");
    table_cell(table, "%.1f%% of a core; %s in all",
               json_number_value(json_object_get(cost, "cpu_percent")),
               duration_text(reply_count(cost, "cpu_ns")).text);
    table_cell(table, "Daemon memory");
    table_cell(table, "%s, of which %s is BPF maps",
               size_text(reply_count(cost, "memory_bytes")).text,
               size_text(reply_count(cost, "map_bytes")).text);
    if (reply_count(cost, "worker_restarts")) {
        table_cell(table, "Worker restarts");
        table_cell(table, "%s", field_text(cost, "worker_restarts").text);
    }
}

static void print_status(const json_t *reply)
{
    const json_t *daemon = json_object_get(reply, "daemon");
    output_line("dial9d %s, PID %lld, up %s", reply_text(daemon, "version"),
                json_integer_value(json_object_get(daemon, "pid")),
                duration_text(reply_count(daemon, "uptime_ns")).text);

    g_autoptr(Table) table = table_new("", "", NULL);
    table_wrap_column(table, 1);
    add_rate_rows(table, daemon);
    add_recognition_rows(table, json_object_get(daemon, "recognition"));
    add_losses_row(table, daemon);
    add_disk_rows(table, daemon);
    add_cost_rows(table, daemon);
    if (*reply_text(daemon, "config_error")) {
        table_cell(table, "Reload failed");
        table_cell(table, "%s; the old config is in force", reply_text(daemon, "config_error"));
    }
    size_t i;
    const json_t *notice;
    json_array_foreach (json_object_get(daemon, "notices"), i, notice) {
        table_cell(table, "Notice");
        table_cell(table, "%s", json_string_value(notice));
    }
    table_print(table, 2);

    putchar('\n');
    const json_t *sessions = json_object_get(reply, "sessions");
    if (json_array_size(sessions))
        print_sessions(sessions);
    else
        puts("There are no sessions. Start one with 'dial9ctl attach PID'.");
    print_activity(sessions);
    warn_of_gaps(sessions);
}

static bool run_query(Invocation *invocation, void (*print)(const json_t *reply), GError **error)
{
    g_autoptr(json_t) reply = client_request(invocation->socket_path, invocation->command->name,
                                             invocation->request, error);
    if (!reply)
        return false;
    if (invocation->json)
        reply_print_json(reply);
    else
        print(reply);
    return true;
}

static bool run_list(Invocation *invocation, GError **error)
{
    gboolean snapshots = false;
    const GOptionEntry options[] = {
        {"snapshots", 0, 0, G_OPTION_ARG_NONE, &snapshots,
         "List the snapshots that triggers have saved", NULL},
        {0},
    };
    invocation_add_options(invocation, options);
    if (!invocation_parse(invocation, error))
        return false;
    json_object_set_new(invocation->request, "snapshots", json_boolean(snapshots));
    return run_query(invocation, snapshots ? print_snapshots : print_list, error);
}

static bool run_status(Invocation *invocation, GError **error)
{
    return invocation_parse(invocation, error) && run_query(invocation, print_status, error);
}

const Command list_command = {
    .name = "list",
    .summary = "List the sessions, also those that have ended",
    .example = "sudo dial9ctl list",
    .prints_result = true,
    .run = run_list,
};

const Command status_command = {
    .name = "status",
    .summary = "Show event rates, losses, disk use and the daemon's own cost",
    .example = "sudo dial9ctl status",
    .prints_result = true,
    .run = run_status,
};
