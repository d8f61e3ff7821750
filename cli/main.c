/* dial9ctl: finds the command, runs it, and turns the outcome into an exit status. */
#include "cli/commands.h"
#include "cli/out_of_memory.h"
#include "cli/terminal/output.h"
#include "cli/terminal/suggest.h"
#include "cli/terminal/table.h"

#include <stdio.h>

#define EXIT_USAGE 2

/* In the order of --help. */
static const Command *const commands[] = {
    /* Controlling sessions */
    &attach_command,
    &detach_command,
    &pause_command,
    &resume_command,
    &set_command,
    &mark_command,
    &record_command,
    /* Monitoring */
    &list_command,
    &status_command,
    &metrics_command,
    &doctor_command,
    /* Reading traces */
    &snapshot_command,
    &report_command,
    &why_command,
    &diff_command,
    &events_command,
    &view_command,
    &export_command,
    &verify_command,
    /* The fleet */
    &ship_command,
    &fleet_command,
};

static void print_help(void)
{
    puts("Usage: dial9ctl [--socket PATH] COMMAND [OPTION]... [ARGUMENT]...\n\n"
         "Record where the threads of a process run and wait, and read the trace.");
    output_heading("Commands:");
    g_autoptr(Table) table = table_new("", "", NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        table_cell(table, "%s", commands[i]->name);
        table_cell(table, "%s", commands[i]->summary);
    }
    table_print(table, 2);
    output_heading("Example:");
    puts("  sudo dial9ctl record -o build.d9 -- make\n"
         "  dial9ctl report build.d9\n\n"
         "'dial9ctl COMMAND --help' describes a command, and 'dial9ctl --version' the release.");
}

static const Command *find_command(const char *name, GError **error)
{
    const char *names[G_N_ELEMENTS(commands) + 1] = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        if (g_str_equal(commands[i]->name, name))
            return commands[i];
        names[i] = commands[i]->name;
    }
    const char *suggestion = suggest_word(name, names);
    if (suggestion)
        fail(error, ERROR_USAGE, "unknown command '%s'; did you mean '%s'?", name, suggestion);
    else
        fail(error, ERROR_USAGE, "unknown command '%s'", name);
    return NULL;
}

/* `command` is NULL if the failure came before one was found. */
static int report_failure(const Command *command, const GError *error)
{
    output_message("%s", error->message);
    if (!g_error_matches(error, DIAL9_ERROR, ERROR_USAGE))
        return EXIT_FAILURE;
    if (command)
        fprintf(stderr, "Try 'dial9ctl %s --help'.\n", command->name);
    else
        fputs("Try 'dial9ctl --help'.\n", stderr);
    return EXIT_USAGE;
}

static int run_command(char **words, const char *socket_path)
{
    g_autoptr(GError) error = NULL;
    const Command *command = find_command(words[0], &error);
    if (!command)
        return report_failure(NULL, error);

    g_auto(Invocation) invocation = invocation_make(command, words, socket_path);
    if (!command->run(&invocation, &error) && error)
        return report_failure(invocation.command, error);
    return invocation.exit_status;
}

static bool is_help(const char *word)
{
    return g_strv_contains((const char *[]){"--help", "-h", "help", NULL}, word);
}

static int run(char **words)
{
    const char *socket_path = NULL;
    if (*words && g_str_has_prefix(*words, "--socket=")) {
        socket_path = *words++ + strlen("--socket=");
    } else if (*words && g_str_equal(*words, "--socket") && words[1]) {
        socket_path = words[1];
        words += 2;
    }

    g_autoptr(GError) error = NULL;
    if (!*words)
        fail(&error, ERROR_USAGE, "no command was given");
    else if (is_help(*words) && words[1])
        return run_command((char *[]){words[1], "--help", NULL}, socket_path);
    else if (is_help(*words))
        print_help();
    else if (g_str_equal(*words, "--version"))
        puts("dial9ctl " DIAL9_VERSION);
    else if (g_str_equal(*words, "--socket"))
        fail(&error, ERROR_USAGE, "missing argument for --socket");
    else if (**words == '-')
        fail(&error, ERROR_USAGE, "unknown option %s; a command's options follow its name", *words);
    else
        return run_command(words, socket_path);
    return error ? report_failure(NULL, error) : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    output_start();
    out_of_memory_catch();
    int status = run(argv + (argc > 0));

    g_autoptr(GError) error = NULL;
    return output_finish(&error) ? status : report_failure(NULL, error);
}
