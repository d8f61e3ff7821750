#include "daemon/sources/uprobes/site_finder.h"

#include "daemon/worker/file_reader.h"

struct SiteFinder {
    SitesFound found;
    void *context;
    FileReader *reader;
    TargetFile file; /* the one that the reader is for */
    Module *module;  /* while it is searched */
};

static void on_answer(void *context, const WorkerAnswer *answer, const char *failure)
{
    SiteFinder *finder = context;
    g_clear_pointer(&finder->module, module_unref);
    g_autofree ProbeSites *none = answer ? NULL : g_new0(ProbeSites, 1);
    if (none)
        g_snprintf(none->refusal, sizeof none->refusal, "cannot search the file: %s", failure);
    finder->found(finder->context, none ?: &((const SitesAnswer *)answer)->sites);
}

SiteFinder *site_finder_new(SitesFound found, void *context)
{
    return g_memdup2(&(SiteFinder){.found = found,
                                   .context = context,
                                   .file = target_file_make(0, NULL, NO_HELD_FILE)},
                     sizeof(SiteFinder));
}

void site_finder_free(SiteFinder *finder)
{
    if (!finder)
        return;
    file_reader_free(finder->reader);
    target_file_clear(&finder->file);
    module_unref(finder->module);
    g_free(finder);
}

/*
 * An answer decides which bytes of a process are changed, and the daemon cannot check it. So no
 * file gets the chance to take over the worker that answers for another.
 */
static bool ensure_own_worker(SiteFinder *finder, const Module *module, GError **error)
{
    if (!site_finder_is_ready_for(finder, module)) {
        file_reader_free(finder->reader);
        target_file_clear(&finder->file);
        finder->file = target_file_make(module_id(module), module_path(module), NO_HELD_FILE);
        finder->reader = file_reader_new(on_answer, finder, error);
    }
    return finder->reader;
}

bool site_finder_is_ready_for(const SiteFinder *finder, const Module *module)
{
    return finder->reader && finder->file.id == module_id(module);
}

bool site_finder_search(SiteFinder *finder, Module *module, const ModulePlace *place,
                        SiteSearch search, const char *pattern, GError **error)
{
    AUTO_HANDLE int handle = module_open_file(module, place);
    if (handle < 0 || !ensure_own_worker(finder, module, error))
        return false;
    file_handle_close(&finder->file.held.handle);
    finder->file.held = (HeldFile){g_steal_fd(&handle), *module_status(module)};
    if (target_file_is_stalled(&finder->file))
        return fail(error, ERROR_FAILED, STALLED_FILESYSTEM);
    finder->module = module_ref(module);
    WorkerRequest question = {.kind = REQUEST_FIND_SITES, .search = search};
    g_strlcpy(question.pattern, pattern, sizeof question.pattern);
    file_reader_ask(finder->reader, &finder->file, place->pid, &question);
    return true;
}
