#include "cli/export/exporter.h"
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

static void write_folded(const FleetProfile *profile, FILE *stream)
{
    const char *value = profile->kind->profile == PROFILE_CPU ? "occurrences" : "amount_ns";
    for (size_t i = 0; i < json_array_size(profile->stacks); i++) {
        const json_t *row = json_array_get(profile->stacks, i);
        g_autofree const char **names = names_of(row);
        folded_write_line(row_text(row, "thread"), names, row_number(row, value), stream);
    }
}

static void write_flame_graph(const FleetProfile *profile, FILE *stream)
{
    g_autofree char *folded = NULL;
    FILE *memory = open_memstream(&folded, &(size_t){0});
    if (!memory)
        g_error("out of memory");
    write_folded(profile, memory);
    fclose(memory);
    page_write_flame_graph(profile->title, folded, profile->kind->profile, stream);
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

/* The fleet has only sums, so it has only the formats that hold sums. */
static const Exporter *const exporters[] = {&folded_exporter, &pprof_exporter,
                                            &flame_graph_exporter, NULL};

static const Exporter *choose_format(const char *name, const char *path, GError **error)
{
    const Exporter *format = exporter_choose(exporters, name, path, error);
    return format && (!g_str_equal(path, "-") ||
                      exporter_suits_descriptor(format, STDOUT_FILENO, error))
               ? format
               : NULL;
}

static void write_profile(const FleetProfile *profile, const Exporter *format, FILE *stream)
{
    if (format == &folded_exporter)
        write_folded(profile, stream);
    else if (format == &pprof_exporter)
        write_pprof(profile, stream);
    else
        write_flame_graph(profile, stream);
}

static bool export(ClickHouse *clickhouse, FleetProfile profile, const Exporter *format,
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
    write_profile(&profile, format, output_file_stream(file));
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
    const Exporter *format = choose_format(format_name, path, error);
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
