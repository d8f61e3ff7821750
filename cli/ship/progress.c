#include "cli/ship/progress.h"

#include "cli/ship/ship_state.h"
#include "cli/terminal/output.h"
#include "cli/terminal/table.h"
#include "lib/protocol.h"

#include <dirent.h>
#include <errno.h>

static const char *text_of(const json_t *summary, const char *field)
{
    return json_string_value(json_object_get(summary, field));
}

static void print_destination(const json_t *summary)
{
    static const char *const columns[] = {"shipped", "waiting", "missed"};
    output_line("%s: %s to %s", text_of(summary, "name"), text_of(summary, "data_dir"),
                text_of(summary, "address"));
    g_autoptr(Table) table = table_new("", ">SHIPPED", ">WAITING", ">MISSED", NULL);
    for (ShipFileKind kind = 0; kind < SHIP_KIND_COUNT; kind++) {
        const json_t *counts = json_object_get(summary, ship_file_kind_names[kind]);
        if (!counts)
            continue;
        table_cell(table, "%s", ship_file_kind_names[kind]);
        for (size_t i = 0; i < G_N_ELEMENTS(columns); i++)
            table_cell(table, "%s",
                       count_text(json_integer_value(json_object_get(counts, columns[i]))).text);
    }
    table_print(table, 2);
    output_line("  Last delivery: %s", text_of(summary, "last_delivery") ?: "none yet");
    if (text_of(summary, "error"))
        output_line("  Failing: %s", text_of(summary, "error"));
}

void progress_print(const char *const *state_paths, bool as_json)
{
    json_t *summaries = json_array();
    g_autoptr(json_t) result = json_pack("{s:o}", "destinations", summaries);
    for (; *state_paths; state_paths++)
        json_array_append_new(summaries, ship_state_describe(*state_paths));
    if (as_json) {
        output_json(result);
        return;
    }
    if (!json_array_size(summaries))
        puts("Nothing has been shipped.");
    for (size_t i = 0; i < json_array_size(summaries); i++) {
        if (i)
            putchar('\n');
        print_destination(json_array_get(summaries, i));
    }
}

bool progress_print_all(const char *state_directory, bool as_json, GError **error)
{
    g_autofree struct dirent **entries = NULL;
    int count = scandir(state_directory, &entries, NULL, alphasort);
    if (count < 0 && errno != ENOENT)
        return fail_errno(error, "cannot read %s", state_directory);
    g_auto(GStrv) paths = g_new0(char *, MAX(count, 0) + 1);
    for (int i = 0; i < count; i++) {
        paths[i] = g_build_filename(state_directory, entries[i]->d_name, NULL);
        free(entries[i]);
    }
    progress_print((const char *const *)paths, as_json);
    return true;
}
