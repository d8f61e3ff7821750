#include "cli/commands.h"
#include "cli/export/exporter.h"
#include "cli/files/signal_cleanup.h"
#include "cli/selection/times.h"
#include "cli/terminal/output.h"

#include <unistd.h>

static const Exporter *const all_exporters[] = {&folded_exporter,
                                                &flame_graph_exporter,
                                                &pprof_exporter,
                                                &perfetto_exporter,
                                                &ctf_exporter,
                                                &dial9_exporter,
                                                NULL};

static const char *const kind_names[PROFILE_KIND_COUNT + 1] = {
    [PROFILE_CPU] = "cpu",
    [PROFILE_OFFCPU] = "offcpu",
    [PROFILE_WALL] = "wall",
    [PROFILE_MEMORY] = "memory",
};

/* `names` ends in NULL. */
static bool choose(const char *option, const char *typed, const char *const *names, size_t *index,
                   GError **error)
{
    for (size_t i = 0; typed && names[i]; i++) {
        if (g_str_equal(typed, names[i])) {
            *index = i;
            return true;
        }
    }
    g_autofree char *list = g_strjoinv(", ", (char **)names);
    if (!typed)
        return fail(error, ERROR_USAGE, "export needs --%s, with one of: %s", option, list);
    return fail(error, ERROR_USAGE, "unknown %s '%s'; choose one of: %s", option, typed, list);
}

static const char *format_implied_by(const Exporter *const *exporters, const char *path)
{
    g_autofree char *name = g_path_get_basename(path);
    for (; *exporters; exporters++)
        for (const char *const *ending = (*exporters)->endings; *ending; ending++)
            if (g_str_has_suffix(name, *ending))
                return (*exporters)->name;
    return NULL;
}

const Exporter *exporter_choose(const Exporter *const *exporters, const char *format_name,
                                const char *path, GError **error)
{
    const char *names[G_N_ELEMENTS(all_exporters)] = {0};
    for (size_t i = 0; exporters[i]; i++)
        names[i] = exporters[i]->name;
    size_t index = 0;
    return choose("format", format_name ?: format_implied_by(exporters, path), names, &index, error)
               ? exporters[index]
               : NULL;
}

static bool choose_format(Export *export, const char *format_name, const char *kind_name,
                          GError **error)
{
    size_t kind = PROFILE_CPU;
    export->exporter = exporter_choose(all_exporters, format_name, export->path, error);
    if (!export->exporter || (kind_name && !choose("kind", kind_name, kind_names, &kind, error)))
        return false;
    export->kind = kind;
    return !kind_name || export->exporter->is_profile ||
           fail(error, ERROR_USAGE, "%s holds events, not sums; leave out --kind, or use pprof",
                export->exporter->name);
}

bool exporter_suits_descriptor(const Exporter *exporter, int fd, GError **error)
{
    return exporter->is_text || !isatty(fd) ||
           fail(error, ERROR_USAGE, "%s is binary, and would garble the terminal; give -o FILE",
                exporter->name);
}

static bool check_destination(const Export *export, GError **error)
{
    const Exporter *exporter = export->exporter;
    if (g_str_equal(export->path, "-") && exporter->is_directory)
        return fail(error, ERROR_USAGE, "%s is a directory of files; give -o DIRECTORY",
                    exporter->name);
    if (g_str_equal(export->path, "-"))
        return exporter_suits_descriptor(exporter, STDOUT_FILENO, error);
    return selection_check_output(export->selection, export->path, error) &&
           (exporter->is_directory || output_file_check(export->path, error));
}

static bool check_digests(const Export *export, GError **error)
{
    const Selection *selection = export->selection;
    if (!selection->digested.count)
        return true;
    g_autofree char *span = digested_time_text(&selection->reader->clock, &selection->digested);
    if (export->kind == PROFILE_MEMORY) {
        output_warning("the memory samples of %s are gone, since digests keep none", span);
        return true;
    }
    if (export->exporter->is_profile) {
        output_message("from digests, since the events are gone: %s", span);
        return true;
    }

    for (guint i = 0; i < selection->reader->segments->len; i++) {
        const TraceSegment *segment = trace_reader_segment(selection->reader, i);
        if (!segment->is_digest && segment->start_ns < selection->window.until_ns &&
            segment->end_ns > selection->window.since_ns) {
            output_warning("the events of %s are gone, and show as a gap; --format pprof can read "
                           "the digests that remain",
                           span);
            return true;
        }
    }
    return fail(error, ERROR_NOT_FOUND,
                "%s needs events, and those of %s are gone; --format pprof can read the digests "
                "that remain",
                export->exporter->name, span);
}

FILE *export_open(Export *export, GError **error)
{
    export->file = output_file_open(export->path, error);
    FILE *stream = export->file ? output_file_stream(export->file) : NULL;
    return stream && exporter_suits_descriptor(export->exporter, fileno(stream), error) ? stream
                                                                                        : NULL;
}

const GPtrArray *export_finish_profile(Profile *profile, ProfileKind kind)
{
    const GPtrArray *totals = profile_finish(profile);
    if (kind == PROFILE_MEMORY && !totals->len)
        output_warning("no memory was gained or left allocated here, or the recording had no "
                       "--memory");
    return totals;
}

static bool run_export(Invocation *invocation, GError **error)
{
    g_auto(Selection) selection = {0};
    g_autofree char *format_name = NULL;
    g_autofree char *kind_name = NULL;
    g_autofree char *path = NULL;
    const GOptionEntry options[] = {
        {"format", 0, 0, G_OPTION_ARG_STRING, &format_name,
         "folded, flamegraph, pprof, perfetto, ctf or dial9", "FORMAT"},
        {"kind", 0, 0, G_OPTION_ARG_STRING, &kind_name,
         "What to add up: cpu (the default), offcpu, wall or memory", "KIND"},
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &path, "Write here, not to standard output",
         "PATH"},
        {0},
    };
    invocation_add_options(invocation, options);
    selection_add_options(&selection, invocation);
    if (!invocation_parse(invocation, error))
        return false;

    signal_cleanup_start();
    Export export = {.selection = &selection, .path = path ? path : "-"};
    bool written = choose_format(&export, format_name, kind_name, error) &&
                   selection_open(&selection, invocation, error) &&
                   check_destination(&export, error) && check_digests(&export, error) &&
                   export.exporter->write(&export, error) &&
                   (!export.file || output_file_commit(export.file, error));
    output_file_free(export.file);
    return written;
}

const Command export_command = {
    .name = "export",
    .arguments = "SOURCE",
    .min_arguments = 1,
    .max_arguments = 1,
    .summary = "Convert a trace for other tools",
    .details = SOURCE_HELP
    "\nWithout --format, PATH's ending decides: .folded, .html, .pprof, .pftrace, .ctf or .dial9.",
    .example = "dial9ctl export redis.d9 --kind offcpu -o waits.pprof",
    .run = run_export,
};
