#include "cli/command.h"

#include "cli/terminal/output.h"
#include "cli/terminal/table.h"
#include "lib/config/session_options.h"

#include <stdio.h>

Invocation invocation_make(const Command *command, char **words, const char *socket_path)
{
    return (Invocation){
        .command = command,
        .words = g_strdupv(words),
        .options = g_array_new(true, true, sizeof(GOptionEntry)),
        .socket_path = g_strdup(protocol_socket_path(socket_path)),
        .request = json_object(),
    };
}

void invocation_clear(Invocation *invocation)
{
    g_strfreev(invocation->words);
    g_array_unref(invocation->options);
    g_strfreev(invocation->arguments);
    g_free(invocation->socket_path);
    json_decref(invocation->request);
}

void invocation_add_options(Invocation *invocation, const GOptionEntry *entries)
{
    for (; entries->long_name; entries++) {
        /* GOption converts strings from the locale's encoding, but leaves file names alone. */
        GOptionEntry entry = *entries;
        if (entry.arg == G_OPTION_ARG_STRING)
            entry.arg = G_OPTION_ARG_FILENAME;
        if (entry.arg == G_OPTION_ARG_STRING_ARRAY)
            entry.arg = G_OPTION_ARG_FILENAME_ARRAY;
        g_array_append_val(invocation->options, entry);
    }
}

static gboolean take_table_option(const char *typed, const char *text, void *data, GError **error)
{
    Invocation *invocation = data;
    const Option *option = option_find(invocation->option_table, typed + strlen("--"));
    if (option_parse(option, text, invocation->request, error))
        return true;
    g_prefix_error(error, "bad %s: ", typed);
    return false;
}

static void add_from_table(Invocation *invocation, const Option *table, const char *flag)
{
    invocation->option_table = table;
    for (const Option *option = table; option->flag; option++) {
        GOptionEntry entry = {
            .long_name = option->flag,
            .flags = option->argument ? G_OPTION_FLAG_FILENAME : G_OPTION_FLAG_NO_ARG,
            .arg = G_OPTION_ARG_CALLBACK,
            .arg_data = take_table_option,
            .description = option->help,
            .arg_description = option->argument,
        };
        bool is_offered = !option->needs_service || !invocation->command->has_own_daemon;
        if (flag ? g_str_equal(flag, option->flag) : is_offered)
            g_array_append_val(invocation->options, entry);
    }
}

void invocation_add_session_options(Invocation *invocation, const char *flag)
{
    add_from_table(invocation, session_option_table, flag);
}

void invocation_add_option_table(Invocation *invocation, const Option *table)
{
    add_from_table(invocation, table, NULL);
}

static const char *implied_value(const Invocation *invocation, const char *flag)
{
    const Option *option =
        invocation->option_table ? option_find(invocation->option_table, flag) : NULL;
    return option ? option->implied : NULL;
}

static void print_options(const Invocation *invocation)
{
    const GOptionEntry *entries = (const GOptionEntry *)invocation->options->data;
    g_autoptr(Table) table = table_new("", "", NULL);
    for (const GOptionEntry *entry = entries; entry->long_name; entry++) {
        if (!entry->description)
            continue;
        char short_form[] = {'-', entry->short_name, ',', '\0'};
        bool is_optional = implied_value(invocation, entry->long_name);
        table_cell(table, "%3s --%s%s%s%s", entry->short_name ? short_form : "", entry->long_name,
                   is_optional ? "[=" : " ", entry->arg_description ? entry->arg_description : "",
                   is_optional ? "]" : "");
        table_cell(table, "%s", entry->description);
    }
    table_print(table, 2);
}

static void print_help(const Invocation *invocation)
{
    const Command *command = invocation->command;
    printf("Usage: dial9ctl %s [OPTION]...%s%s\n\n%s.\n", command->name,
           command->arguments ? " " : "", command->arguments ? command->arguments : "",
           command->summary);
    if (command->details)
        printf("%s\n", command->details);
    output_heading("Options:");
    print_options(invocation);
    output_heading("Example:");
    printf("  %s\n", command->example);
}

static const GOptionEntry *find_entry(const Invocation *invocation, const char *word)
{
    for (const GOptionEntry *entry = (const GOptionEntry *)invocation->options->data;
         entry->long_name; entry++) {
        char short_form[] = {'-', entry->short_name, '\0'};
        if (g_str_has_prefix(word, "--") ? g_str_equal(word + 2, entry->long_name)
                                         : entry->short_name && g_str_equal(word, short_form))
            return entry;
    }
    return NULL;
}

/*
 * A flag's value may be optional. GOption would take the next word for it, even a PID or a program,
 * so the implied value is written out.
 */
static void spell_out_implied_values(Invocation *invocation)
{
    for (char **word = invocation->words + 1; *word && !g_str_equal(*word, "--"); word++) {
        if (**word != '-' && invocation->command->runs_program)
            return;
        const GOptionEntry *entry = find_entry(invocation, *word);
        const char *implied = entry ? implied_value(invocation, entry->long_name) : NULL;
        if (implied) {
            g_free(*word);
            *word = g_strdup_printf("--%s=%s", entry->long_name, implied);
        } else if (entry && entry->arg_description && word[1]) {
            word++;
        }
    }
}

static bool parse_words(Invocation *invocation, GError **error)
{
    spell_out_implied_values(invocation);
    GOptionGroup *group = g_option_group_new(NULL, NULL, NULL, invocation, NULL);
    g_option_group_add_entries(group, (const GOptionEntry *)invocation->options->data);

    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_option_context_set_main_group(context, group);
    g_option_context_set_help_enabled(context, false);
    g_option_context_set_strict_posix(context, invocation->command->runs_program);

    g_autoptr(GError) cause = NULL;
    if (!g_option_context_parse_strv(context, &invocation->words, &cause))
        return fail(error, ERROR_USAGE, "%c%s", g_ascii_tolower(*cause->message),
                    cause->message + 1);
    if (!invocation->arguments)
        invocation->arguments = g_new0(char *, 1);
    invocation->argument_count = g_strv_length(invocation->arguments);
    return true;
}

static bool check_argument_count(const Invocation *invocation, GError **error)
{
    const Command *command = invocation->command;
    if (invocation->argument_count < command->min_arguments)
        return fail(error, ERROR_USAGE, "%s needs %s", command->name, command->arguments);
    if (invocation->argument_count > command->max_arguments)
        return fail(error, ERROR_USAGE, "unexpected argument '%s'",
                    invocation->arguments[command->max_arguments]);
    return true;
}

bool invocation_parse(Invocation *invocation, GError **error)
{
    gboolean json = false;
    gboolean help = false;
    g_autofree char *socket_path = NULL;
    const GOptionEntry result_options[] = {
        {"json", 0, 0, G_OPTION_ARG_NONE, &json, "Print the result as JSON", NULL},
        {0},
    };
    const GOptionEntry common_options[] = {
        {"socket", 0, 0, G_OPTION_ARG_FILENAME, &socket_path,
         invocation->command->has_own_daemon ? NULL : "Talk to the dial9d on this socket", "PATH"},
        {"help", 'h', 0, G_OPTION_ARG_NONE, &help, "Show this help", NULL},
        {G_OPTION_REMAINING, 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &invocation->arguments, NULL, NULL},
        {0},
    };
    if (invocation->command->prints_result)
        invocation_add_options(invocation, result_options);
    invocation_add_options(invocation, common_options);
    if (!parse_words(invocation, error))
        return false;
    if (help) {
        print_help(invocation);
        return false;
    }

    invocation->json = json;
    if (socket_path) {
        g_free(invocation->socket_path);
        invocation->socket_path = g_strdup(protocol_socket_path(socket_path));
    }
    return check_argument_count(invocation, error);
}

bool pid_parse(const char *text, pid_t *pid, GError **error)
{
    guint64 number;
    if (!g_ascii_string_to_unsigned(text, 10, 1, INT32_MAX, &number, NULL))
        return fail(error, ERROR_USAGE, "'%s' is not a PID; pidof or pgrep finds one by name",
                    text);
    *pid = (pid_t)number;
    return true;
}

bool top_parse(const char *text, unsigned *top, GError **error)
{
    guint64 number = *top;
    if (text && !g_ascii_string_to_unsigned(text, 10, 1, G_MAXINT, &number, NULL))
        return fail(error, ERROR_USAGE, "--top takes a number from 1 up, not '%s'", text);
    *top = number;
    return true;
}
