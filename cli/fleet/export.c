#include "cli/analysis/stack_names.h"
#include "cli/export/pprof_writer.h"
#include "cli/files/output_file.h"
#include "cli/fleet/fleet.h"
#include "cli/fleet/sums.h"
#include "cli/page/page.h"
#include "lib/protocol.h"

#include <unistd.h>

typedef struct FleetProfile {
    const Scope *scope;
    const SumKind *kind;
    const char *title;
    const json_t *stacks;
} FleetProfile;

/* Leaf first. The strings belong to the row. */
static const char **names_of(const json_t *row)
{
    const json_t *array = json_object_get(row, "names");
    const char **names = g_new0(const char *, json_array_size(array) + 1);
    for (size_t i = 0; i < json_array_size(array); i++)
        names[i] = json_string_value(json_array_get(array, i));
    return names;
}

static void append_folded_name(GString *text, const char *before, const char *name)
{
    g_autofree char *folded = folded_name(name);
    g_string_append(g_string_append(text, before), folded);
}

static char *folded_text(const FleetProfile *profile)
{
    const char *value = profile->kind->profile == PROFILE_CPU ? "occurrences" : "amount_ns";
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < json_array_size(profile->stacks); i++) {
        const json_t *row = json_array_get(profile->stacks, i);
        g_autofree const char **names = names_of(row);
        append_folded_name(text, "", row_text(row, "thread"));
        for (guint depth = g_strv_length((char **)names); depth-- > 0;)
            append_folded_name(text, ";", names[depth]);
        g_string_append_printf(text, " %" PRId64 "\n", row_number(row, value));
    }
    return g_string_free(text, false);
}

static void write_folded(const FleetProfile *profile, FILE *stream)
{
    g_autofree char *text = folded_text(profile);
    fputs(text, stream);
}

static void write_flame_graph(const FleetProfile *profile, FILE *stream)
{
    g_autofree char *text = folded_text(profile);
    page_write_flame_graph(profile->title, text, profile->kind->profile, stream);
}

static void write_pprof(const FleetProfile *profile, FILE *stream)
{
    g_autoptr(PprofWriter) writer = pprof_writer_new(stream, profile->kind->profile);
    for (size_t i = 0; i < json_array_size(profile->stacks); i++) {
        const json_t *row = json_array_get(profile->stacks, i);
        g_autofree const char **names = names_of(row);
        PprofSample sample = {
            .names = names,
            .samples = row_number(row, "occurrences"),
            .amount = row_number(row, "amount_ns"),
            .labels = (const char *[]){"thread", row_text(row, "thread"), NULL},
        };
        pprof_writer_add(writer, &sample);
    }
    pprof_writer_comment(writer, "%s", profile->title);
    const Scope *scope = profile->scope;
    pprof_writer_finish(writer, scope->since_ns, scope->until_ns - scope->since_ns);
}

typedef struct Format {
    const char *name;
    const char *endings[4]; /* of the paths that imply it, and then NULL */
    bool suits_terminal;
    void (*write)(const FleetProfile *profile, FILE *stream);
} Format;

static const Format formats[] = {
    {"folded", {".folded"}, true, write_folded},
    {"pprof", {".pprof", ".pb.gz", ".prof"}, false, write_pprof},
    {"flamegraph", {".html"}, false, write_flame_graph},
};

static bool is_implied_by(const Format *format, const char *path)
{
    for (const char *const *ending = format->endings; *ending; ending++) {
        if (g_str_has_suffix(path, *ending))
            return true;
    }
    return false;
}

static const Format *choose_format(const char *name, const char *path, GError **error)
{
    for (const Format *format = formats; format < formats + G_N_ELEMENTS(formats); format++) {
        if (name ? !g_str_equal(name, format->name) : !is_implied_by(format, path))
            continue;
        if (format->suits_terminal || !g_str_equal(path, "-") || !isatty(STDOUT_FILENO))
            return format;
        fail(error, ERROR_USAGE, "%s is not for a terminal; give -o FILE", format->name);
        return NULL;
    }
    fail(error, ERROR_USAGE, "fleet export needs --format, with one of: folded, pprof, flamegraph");
    return NULL;
}

static bool export(ClickHouse *clickhouse, FleetProfile profile, const Format *format,
                   const char *path, GError **error)
{
    g_autoptr(json_t) totals = fleet_totals(clickhouse, profile.scope, error);
    g_autoptr(json_t) stacks =
        totals ? fleet_stacks(clickhouse, profile.scope, profile.kind, error) : NULL;
    g_autoptr(OutputFile) file = stacks ? output_file_open(path, error) : NULL;
    if (!file)
        return false;
    g_autofree char *extent = fleet_totals_text(totals, profile.scope);
    g_autofree char *title = g_strdup_printf("%s on %s", profile.kind->noun, extent);
    profile.title = title;
    profile.stacks = stacks;
    format->write(&profile, output_file_stream(file));
    return output_file_commit(file, error);
}

static bool run_export(Invocation *invocation, GError **error)
{
    g_auto(Fleet) fleet = {0};
    g_auto(Scope) scope = {0};
    g_autofree char *format_name = NULL;
    g_autofree char *kind_name = NULL;
    g_autofree char *given_path = NULL;
    const GOptionEntry options[] = {
        {"format", 0, 0, G_OPTION_ARG_STRING, &format_name, "folded, pprof or flamegraph",
         "FORMAT"},
        KIND_OPTION(&kind_name),
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &given_path, "Write here, not to standard output",
         "FILE"},
        {0},
    };
    invocation_add_options(invocation, options);
    scope_add_options(&scope, invocation);
    if (!fleet_parse(&fleet, invocation, error) || !scope_settle(&scope, error))
        return false;
    const char *path = given_path ? given_path : "-";
    const Format *format = choose_format(format_name, path, error);
    const SumKind *kind = format ? sum_kind_parse(kind_name, error) : NULL;
    return kind && output_file_check(path, error) &&
           export(fleet.clickhouse, (FleetProfile){&scope, kind}, format, path, error);
}

const Command fleet_export_command = {
    .name = "fleet export",
    .summary = "Write the time by stack, for other tools or as a flame graph page",
    .details =
        "Without --format, the ending of FILE decides: .folded, .pprof or .html.\n" SCOPE_HELP,
    .example = "dial9ctl fleet export --service checkout --kind stalled -o waits.html",
    .has_own_daemon = true,
    .run = run_export,
};
