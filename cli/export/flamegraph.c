/* A flame graph, as a page that works offline. */
#include "cli/export/exporter.h"
#include "cli/page/page.h"

static const char *const titles[PROFILE_KIND_COUNT] = {
    [PROFILE_CPU] = "CPU samples",
    [PROFILE_OFFCPU] = "Time off the CPU",
    [PROFILE_WALL] = "Wall-clock time",
    [PROFILE_MEMORY] = "Memory",
};

static void write_page(Selection *selection, ProfileKind kind, FILE *stream)
{
    g_autofree char *folded = NULL;
    size_t size;
    FILE *memory = open_memstream(&folded, &size);
    if (!memory)
        g_error("out of memory");
    g_autoptr(Profile) profile = folded_write(selection, kind, memory);
    fclose(memory);

    g_autofree char *name = g_path_get_basename(selection->reader->name);
    g_autofree char *title =
        g_strdup_printf("%s of %s", profile_perf_event(profile) ?: titles[kind], name);
    page_write_flame_graph(title, folded, kind, stream);
}

static bool write_flame_graph(Export *export, GError **error)
{
    FILE *stream = export_open(export, error);
    if (stream)
        write_page(export->selection, export->kind, stream);
    return stream != NULL;
}

const Exporter flame_graph_exporter = {
    .name = "flamegraph",
    .endings = {".html"},
    .is_profile = true,
    .is_text = true,
    .write = write_flame_graph,
};
