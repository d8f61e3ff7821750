#include "daemon/sources/uprobes/file_uprobes.h"

#include "daemon/kernel/multi_uprobe.h"
#include "daemon/stacks/mapped_file.h"

#include <bpf/bpf.h>
#include <errno.h>

#define WRITER_REFUSAL "it is open for writing, so it has no probes"

/* Each probe is a descriptor, and each hit asks every probe at its site if it is the one meant. */
#define MAX_SESSION_PROBES 4096
#define MAX_USER_SESSION_PROBES 512

static uint64_t cookie_of(const FileUprobes *probes, unsigned site)
{
    const Request *request = probes->file->request;
    return PROBE_COOKIE(probes->id, site, request->account->index, request->asked.tag);
}

static int usdt_places_fd(const Uprobes *uprobes)
{
    return uprobes->kernel->ops->find_fd(uprobes->kernel, "trap_usdt_places");
}

static void publish_arguments(const FileUprobes *probes, unsigned index)
{
    const ProbeSites *sites = probes->file->sites;
    const ProbeSite *site = &sites->sites[index];
    struct probe_arguments arguments = {.count = site->argument_count};
    memcpy(arguments.each, &sites->arguments[site->first_argument],
           site->argument_count * sizeof *arguments.each);
    bpf_map_update_elem(usdt_places_fd(probes->uprobes), &(uint64_t){cookie_of(probes, index)},
                        &arguments, BPF_ANY);
}

static void file_uprobes_take_out(FileUprobes *probes)
{
    Uprobes *uprobes = probes->uprobes;
    for (unsigned i = 0; probes->job && i < probes->file->sites->count; i++)
        if (probes->file->sites->sites[i].argument_count)
            bpf_map_delete_elem(usdt_places_fd(uprobes), &(uint64_t){cookie_of(probes, i)});

    g_queue_remove(&uprobes->attaching, probes);
    g_clear_pointer(&probes->job, attach_job_free);
    probes->file->request->account->usage.count -= probes->probe_count;
    probes->probe_count = 0;
}

void file_uprobes_free(void *data)
{
    FileUprobes *probes = data;
    file_uprobes_take_out(probes);
    g_hash_table_remove(probes->uprobes->attachments, GUINT_TO_POINTER(probes->id));
    g_free(probes);
}

/* Whether an earlier pattern of the same option has the site, whose hits would count twice. */
static bool is_taken(const FileUprobes *probes, const ProbeSite *site)
{
    const ProbeRequest *own = &probes->file->request->asked;
    for (Request **other = (Request **)probes->uprobes->requests->pdata;
         *other != probes->file->request; other++) {
        const ProbeRequest *asked = &(*other)->asked;
        const File *file = g_hash_table_lookup((*other)->files, probes->file->module);
        if (asked->subscription != own->subscription || asked->option != own->option || !file)
            continue;
        for (unsigned i = 0; file->sites && i < file->sites->count; i++)
            if (file->sites->sites[i].offset == site->offset &&
                file->topics[i] == probes->file->topics[site - probes->file->sites->sites])
                return true;
    }
    return false;
}

static int find_program(const FileUprobes *probes, const char *program, bool is_multi)
{
    Kernel *kernel = probes->uprobes->kernel;
    g_autofree char *name = g_strconcat(program, is_multi ? MULTI_UPROBE_SUFFIX : "", NULL);
    return kernel->ops->find_fd(kernel, name);
}

static int by_program(const void *a, const void *b)
{
    return ((const Uprobe *)a)->program_fd - ((const Uprobe *)b)->program_fd;
}

/* Entries come last, so that a call which is seen to begin is also seen to end. */
static GArray *list_uprobes(const FileUprobes *probes, bool is_multi)
{
    const ProbeSites *sites = probes->file->sites;
    GArray *list = g_array_new(false, false, sizeof(Uprobe));
    g_autoptr(GArray) entries = g_array_new(false, false, sizeof(Uprobe));
    for (unsigned i = 0; i < sites->count; i++) {
        const ProbeSite *site = &sites->sites[i];
        const char *program = probes->file->request->asked.programs[site->role];
        if (!program || is_taken(probes, site))
            continue;
        Uprobe uprobe = {site->offset, site->semaphore, cookie_of(probes, i),
                         find_program(probes, program, is_multi)};
        g_array_append_val(site->role == SITE_ENTRY ? entries : list, uprobe);
    }
    g_array_sort(list, by_program); /* each run of one program can share a link */
    return g_array_append_vals(list, entries->data, entries->len);
}

static void leave_out(const FileUprobes *probes, const char *reason)
{
    g_autofree char *text =
        g_strdup_printf("process %d is left out, since %s", probes->pid, reason);
    refuse(probes->file->request, probes->file, text);
}

static void attach(FileUprobes *probes, Probed *probed, const ModulePlace *place)
{
    const File *file = probes->file;
    const Subscription *subscription = file->request->asked.subscription;
    ProbeUsage *usage = &file->request->account->usage;
    unsigned most = subscription->owner.uid ? MAX_USER_SESSION_PROBES : MAX_SESSION_PROBES;
    probed->thread = probed->thread ?: process_live_thread(probes->pid);
    /* A child inherits the breakpoints. Only a perf event takes them out of one that is no target.
     */
    bool is_multi = probed->thread == probes->pid && !subscription->options->no_children &&
                    multi_uprobe_is_supported();
    g_autoptr(GArray) list = list_uprobes(probes, is_multi);
    if (usage->count + list->len > most) {
        g_autofree char *reason = g_strdup_printf("this session may have %u probes", most);
        leave_out(probes, reason);
        return;
    }
    /* Probes go in far faster than they come out, and each holds a descriptor until then. */
    if (attach_jobs_backlog() > 2 * most) {
        leave_out(probes, "too many earlier probes are still being taken out");
        return;
    }
    int fd = module_open_file(file->module, place);
    if (fd < 0) {
        leave_out(probes, "the file has changed or gone");
        return;
    }
    for (unsigned i = 0; i < file->sites->count; i++)
        if (file->sites->sites[i].argument_count)
            publish_arguments(probes, i);
    probes->probe_count = list->len;
    usage->count += list->len;
    probes->job = attach_job_start(probed->thread, fd, module_status(file->module),
                                   g_steal_pointer(&list), is_multi);
    g_hash_table_insert(probes->uprobes->attachments, GUINT_TO_POINTER(probes->id), probes);
    g_queue_push_tail(&probes->uprobes->attaching, probes);
}

FileUprobes *file_uprobes_new(Uprobes *uprobes, File *file, Probed *probed,
                              const ModulePlace *place)
{
    FileUprobes *probes = g_new(FileUprobes, 1);
    *probes = (FileUprobes){uprobes, file, place->pid, ++uprobes->last_id};
    attach(probes, probed, place);
    return probes;
}

void file_uprobes_give_way(FileUprobes *probes)
{
    file_uprobes_take_out(probes);
    probes->file->has_writer = true;
    refuse(probes->file->request, probes->file, WRITER_REFUSAL);
}

void file_uprobes_collect(Uprobes *uprobes)
{
    for (FileUprobes *probes;
         (probes = g_queue_peek_head(&uprobes->attaching)) && attach_job_is_done(probes->job);) {
        g_queue_pop_head(&uprobes->attaching);
        int result = attach_job_result(probes->job);
        Request *request = probes->file->request;
        request->has_matched |= !result;
        if (!result && request->refusal && g_str_has_suffix(request->refusal, WRITER_REFUSAL) &&
            g_str_has_prefix(request->refusal, module_path(probes->file->module)))
            g_clear_pointer(&request->refusal, g_free);
        if (result == ETXTBSY || attach_job_has_writer(probes->job)) {
            file_uprobes_give_way(probes);
        } else if (result && result != ESRCH) {
            g_autofree char *reason =
                g_strconcat("the kernel refuses a uprobe: ", g_strerror(result), NULL);
            refuse(request, probes->file, reason);
        }
        if (result)
            file_uprobes_take_out(probes);
    }
}

bool uprobes_identify(const Uprobes *uprobes, uint64_t cookie, pid_t pid, ProbeHit *hit)
{
    const FileUprobes *probes =
        g_hash_table_lookup(uprobes->attachments, GUINT_TO_POINTER(COOKIE_ATTACHMENT(cookie)));
    if (!probes || probes->pid != pid)
        return false;
    const File *file = probes->file;
    const ProbeSite *site = &file->sites->sites[COOKIE_SITE(cookie)];
    *hit = (ProbeHit){&file->request->asked,
                      &file->request->account->usage,
                      site,
                      &file->sites->arguments[site->first_argument],
                      file->topics[COOKIE_SITE(cookie)],
                      probes->id};
    return true;
}
