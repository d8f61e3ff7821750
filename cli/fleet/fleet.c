#include "cli/fleet/fleet.h"

#include "cli/commands.h"
#include "cli/terminal/output.h"
#include "cli/terminal/suggest.h"
#include "cli/terminal/table.h"

#define DEFAULT_TOP 20
#define MAX_TOP 5000

static const Command *const commands[] = {
    &fleet_init_command,     &fleet_expire_command, &fleet_top_command,    &fleet_stalls_command,
    &fleet_findings_command, &fleet_diff_command,   &fleet_export_command, &fleet_fetch_command,
};

bool fleet_parse(Fleet *fleet, Invocation *invocation, GError **error)
{
    const GOptionEntry options[] = {
        {"clickhouse", 0, 0, G_OPTION_ARG_STRING, &fleet->url,
         "The server's HTTP interface (default $DIAL9_CLICKHOUSE)", "URL"},
        {"ca-file", 0, 0, G_OPTION_ARG_FILENAME, &fleet->ca_file,
         "Trust these certificate authorities, not the system's", "FILE"},
        {0},
    };
    invocation_add_options(invocation, options);
    if (!invocation_parse(invocation, error))
        return false;
    const char *url = fleet->url ? fleet->url : g_getenv("DIAL9_CLICKHOUSE");
    if (!url)
        return fail(error, ERROR_USAGE, "%s needs --clickhouse URL, or DIAL9_CLICKHOUSE",
                    invocation->command->name);
    fleet->clickhouse = clickhouse_open(url, fleet->ca_file, error);
    return fleet->clickhouse != NULL;
}

void fleet_clear(Fleet *fleet)
{
    g_free(fleet->url);
    g_free(fleet->ca_file);
    clickhouse_free(fleet->clickhouse);
}

bool limit_parse(const char *text, unsigned *count, GError **error)
{
    *count = DEFAULT_TOP;
    return top_parse(text, count, error) &&
           (*count <= MAX_TOP || fail(error, ERROR_USAGE, "--top takes at most %d", MAX_TOP));
}

static const char *last_word(const Command *command)
{
    return strchr(command->name, ' ') + 1;
}

static void print_help(void)
{
    printf("Usage: dial9ctl fleet COMMAND --clickhouse URL [OPTION]...\n\n%s.\n",
           fleet_command.summary);
    output_heading("Commands:");
    g_autoptr(Table) table = table_new("", "", NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        table_cell(table, "%s", last_word(commands[i]));
        table_cell(table, "%s", commands[i]->summary);
    }
    table_print(table, 2);
    output_heading("Example:");
    printf("  %s\n\n'dial9ctl fleet COMMAND --help' describes a command.\n", fleet_command.example);
}

static bool run_fleet(Invocation *invocation, GError **error)
{
    const char *word = invocation->words[1];
    if (word && g_strv_contains((const char *[]){"--help", "-h", "help", NULL}, word)) {
        print_help();
        return true;
    }
    const char *names[G_N_ELEMENTS(commands) + 1] = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        names[i] = last_word(commands[i]);
        if (g_strcmp0(word, names[i]) != 0)
            continue;
        g_auto(Invocation) inner = invocation_make(commands[i], invocation->words + 1, NULL);
        bool has_run = commands[i]->run(&inner, error);
        invocation->command = commands[i];
        invocation->exit_status = inner.exit_status;
        return has_run;
    }
    const char *suggestion = word ? suggest_word(word, names) : NULL;
    if (suggestion)
        return fail(error, ERROR_USAGE, "unknown command 'fleet %s'; did you mean '%s'?", word,
                    suggestion);
    g_autofree char *list = g_strjoinv(", ", (char **)names);
    return fail(error, ERROR_USAGE, "fleet needs one of these before any option: %s", list);
}

const Command fleet_command = {
    .name = "fleet",
    .summary = "Ask ClickHouse about all the hosts that ship to it",
    .example = "dial9ctl fleet top --clickhouse http://clickhouse:8123 --service checkout",
    .run = run_fleet,
};
