#include "cli/naming/debug_files.h"

#include "cli/naming/debug_reader.h"
#include "cli/naming/debug_server.h"
#include "cli/terminal/output.h"

#include <fts.h>

/* What is known of one build id. */
typedef struct Build {
    GPtrArray *paths; /* files with this build id: perhaps a stripped binary and its debug file */
    bool sought_locally;
    bool sought_remotely;
} Build;

struct DebugFiles {
    char **directories;
    DebugReader *reader;
    DebugServer *server; /* or NULL */
    GHashTable *builds;  /* by build id */
    GHashTable *by_name; /* a path for each base name in the directories; NULL until it is needed */
};

static void free_build(void *build)
{
    g_ptr_array_unref(((Build *)build)->paths);
    g_free(build);
}

DebugFiles *debug_files_new(char **directories)
{
    DebugServer *server = debug_server_new();
    if (!directories && !server)
        return NULL;
    DebugFiles *files = g_new(DebugFiles, 1);
    *files = (DebugFiles){
        .directories = directories,
        .reader = debug_reader_new(),
        .server = server,
        .builds = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_build),
    };
    return files;
}

void debug_files_free(DebugFiles *files)
{
    if (!files)
        return;
    debug_reader_free(files->reader);
    debug_server_free(files->server);
    g_hash_table_unref(files->builds);
    g_clear_pointer(&files->by_name, g_hash_table_unref);
    g_free(files);
}

static Build *build_of(DebugFiles *files, const char *build_id)
{
    Build *build = g_hash_table_lookup(files->builds, build_id);
    if (!build) {
        build = g_new0(Build, 1);
        build->paths = g_ptr_array_new_with_free_func(g_free);
        g_hash_table_insert(files->builds, g_strdup(build_id), build);
    }
    return build;
}

/* Adds a file to the module's build if their build ids agree, and warns otherwise. */
static void consider(DebugFiles *files, const TraceModule *module, const char *path)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *build_id = debug_reader_build_id(files->reader, path, &error);
    if (!build_id)
        output_warning("ignoring %s: %s", path, error->message);
    else if (!g_str_equal(build_id, module->build_id))
        output_warning("ignoring %s: it is from another build (%s) than the recorded %s (%s)", path,
                       build_id, module->path, module->build_id);
    else
        g_ptr_array_add(build_of(files, build_id)->paths, g_strdup(path));
}

static void index_file(DebugFiles *files, const FTSENT *entry)
{
    g_hash_table_insert(files->by_name, g_strdup(entry->fts_name), g_strdup(entry->fts_path));
    g_autofree char *build_id = debug_reader_build_id(files->reader, entry->fts_path, NULL);
    if (build_id)
        g_ptr_array_add(build_of(files, build_id)->paths, g_strdup(entry->fts_path));
}

static int in_name_order(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

/* Follows links to files, but not to further directories. */
static void index_directories(DebugFiles *files)
{
    files->by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    FTS *walk =
        fts_open(files->directories, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, in_name_order);
    if (!walk)
        return;
    for (FTSENT *entry; (entry = fts_read(walk));) {
        if (entry->fts_info == FTS_D && entry->fts_level == 1 &&
            g_str_equal(entry->fts_name, ".build-id"))
            fts_set(walk, entry, FTS_SKIP);
        else if (entry->fts_info == FTS_F || entry->fts_info == FTS_SL)
            index_file(files, entry);
        else if (entry->fts_info == FTS_DNR)
            output_warning("cannot read %s: %s", entry->fts_path, g_strerror(entry->fts_errno));
    }
    fts_close(walk);
}

static void seek_locally(DebugFiles *files, const TraceModule *module, const Build *build)
{
    static const char *const suffixes[] = {".debug", ""};
    for (char **directory = files->directories; *directory; directory++) {
        for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
            g_autofree char *path =
                g_strdup_printf("%s/.build-id/%.2s/%s%s", *directory, module->build_id,
                                module->build_id + 2, suffixes[i]);
            if (g_file_test(path, G_FILE_TEST_EXISTS))
                consider(files, module, path);
        }
    }
    if (!files->by_name)
        index_directories(files);

    /*
     * Only a build id selects a file. But the user expects a file of the module's name to be used,
     * and should hear why it is not.
     */
    g_autofree char *base = g_path_get_basename(module->path);
    for (size_t i = 0; i < G_N_ELEMENTS(suffixes) && !build->paths->len; i++) {
        g_autofree char *name = g_strconcat(base, suffixes[i], NULL);
        const char *path = g_hash_table_lookup(files->by_name, name);
        if (path)
            consider(files, module, path);
    }
}

typedef enum Fullness {
    KNOWS_NOTHING,
    KNOWS_FUNCTION,
    KNOWS_SOURCE,
} Fullness;

static Fullness fullness(const GArray *names)
{
    if (!names || !g_array_index(names, CodeName, names->len - 1).function)
        return KNOWS_NOTHING;
    return g_array_index(names, CodeName, 0).file ? KNOWS_SOURCE : KNOWS_FUNCTION;
}

/* Asks the build's files, from `first` on, for better names. Drops a file that fails. */
static void improve(DebugFiles *files, Build *build, guint first, uint64_t address, GArray **best)
{
    for (guint i = first; i < build->paths->len && fullness(*best) < KNOWS_SOURCE;) {
        const char *path = build->paths->pdata[i];
        g_autoptr(GError) error = NULL;
        g_autoptr(GArray) names = debug_reader_names(files->reader, path, address, &error);
        if (!names) {
            output_warning("ignoring %s: %s", path, error->message);
            g_ptr_array_remove_index(build->paths, i);
            continue;
        }
        if (fullness(names) > fullness(*best)) {
            g_clear_pointer(best, g_array_unref);
            *best = g_steal_pointer(&names);
        }
        i++;
    }
}

/* A build id comes from the trace and goes into a path and a URL, so it must be plain hex. */
static bool is_build_id(const char *text)
{
    return text && strlen(text) > 2 && strlen(text) <= 128 &&
           !text[strspn(text, "0123456789abcdef")];
}

GArray *debug_files_names(DebugFiles *files, const TraceFrame *frame)
{
    const TraceModule *module = frame->module;
    if (!module || !module->path || !is_build_id(module->build_id))
        return NULL;
    Build *build = build_of(files, module->build_id);
    if (files->directories && !build->sought_locally)
        seek_locally(files, module, build);
    build->sought_locally = true;

    uint64_t address = frame->offset + module->bias;
    GArray *best = NULL;
    improve(files, build, 0, address, &best);
    if (fullness(best) == KNOWS_SOURCE || !files->server || build->sought_remotely)
        return best;

    build->sought_remotely = true;
    guint local_count = build->paths->len;
    g_autofree char *path = debug_server_fetch(files->server, module->build_id);
    if (path)
        consider(files, module, path);
    improve(files, build, local_count, address, &best);
    return best;
}
