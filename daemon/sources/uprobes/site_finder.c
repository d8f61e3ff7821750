#include "daemon/sources/uprobes/site_finder.h"

#include "daemon/stacks/debug_file.h"
#include "daemon/worker/worker.h"
#include "lib/base/fd.h"

struct SiteFinder {
    SitesFound found;
    void *context;
    Worker *worker;

    /* Of the search that is under way. */
    WorkerRequest question;
    Module *module;
    pid_t pid;
    int fd;
    DebugSearch *debug_search;
};

static void end_search(SiteFinder *finder)
{
    g_clear_pointer(&finder->debug_search, debug_search_free);
    g_clear_pointer(&finder->module, module_unref);
    fd_close(&finder->fd);
}

static void offer_debug_file(SiteFinder *finder, const WorkerAnswer *answer)
{
    if (!finder->debug_search)
        finder->debug_search = debug_search_new(
            &(StrippedFile){finder->pid, module_path(finder->module), module_status(finder->module),
                            answer->build_id, answer->debug_link});
    int candidate = debug_search_next(finder->debug_search);
    finder->question.offer = candidate < 0 ? OFFER_NO_MORE : OFFER_CANDIDATE;
    worker_describe(finder->worker, finder->question, (RequestFiles){finder->fd, candidate});
}

static void on_answer(void *context, const WorkerAnswer *answer, const char *failure)
{
    SiteFinder *finder = context;
    if (answer && answer->wants_debug_file && finder->question.offer != OFFER_NO_MORE) {
        offer_debug_file(finder, answer);
        return;
    }
    end_search(finder);
    g_autofree ProbeSites *none = answer ? NULL : g_new0(ProbeSites, 1);
    if (none)
        g_snprintf(none->refusal, sizeof none->refusal, "cannot search the file: %s", failure);
    finder->found(finder->context, none ?: &((const SitesAnswer *)answer)->sites);
}

SiteFinder *site_finder_new(SitesFound found, void *context)
{
    return g_memdup2(&(SiteFinder){.found = found, .context = context, .fd = -1},
                     sizeof(SiteFinder));
}

void site_finder_free(SiteFinder *finder)
{
    if (!finder)
        return;
    worker_free(finder->worker);
    end_search(finder);
    g_free(finder);
}

/*
 * An answer decides which bytes of a process are changed, and the daemon cannot check it. So no
 * file gets the chance to take over the worker that answers for another.
 */
static bool ensure_own_worker(SiteFinder *finder, const Module *module, GError **error)
{
    if (!site_finder_is_ready_for(finder, module)) {
        worker_free(finder->worker);
        finder->worker = worker_new(on_answer, finder, error);
    }
    return finder->worker;
}

bool site_finder_is_ready_for(const SiteFinder *finder, const Module *module)
{
    return finder->worker && finder->question.file_id == module_id(module);
}

bool site_finder_search(SiteFinder *finder, Module *module, const ModulePlace *place,
                        SiteSearch search, const char *pattern, GError **error)
{
    AUTO_FD int fd = module_open_file(module, place);
    if (fd < 0 || !ensure_own_worker(finder, module, error))
        return false;
    finder->fd = g_steal_fd(&fd);
    finder->module = module_ref(module);
    finder->pid = place->pid;
    finder->question =
        (WorkerRequest){.kind = REQUEST_FIND_SITES, .file_id = module_id(module), .search = search};
    g_strlcpy(finder->question.pattern, pattern, sizeof finder->question.pattern);
    worker_describe(finder->worker, finder->question, (RequestFiles){finder->fd, -1});
    return true;
}
