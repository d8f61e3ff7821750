#include "daemon/sources/uprobes/file_uprobes.h"

#include "daemon/stacks/mapped_file.h"

#include <bpf/bpf.h>
#include <errno.h>

/* Each probe is a descriptor, and each hit asks every probe at its site if it is the one meant. */
#define MAX_SESSION_PROBES 4096
#define MAX_USER_SESSION_PROBES 512

static uint64_t cookie_of(const Plot *plot, unsigned site)
{
    const Request *request = plot->file->request;
    return PROBE_COOKIE(plot->id, site, request->account, request->asked.tag);
}

static void publish_arguments(const Plot *plot, unsigned index)
{
    const ProbeSites *sites = plot->file->sites;
    const ProbeSite *site = &sites->sites[index];
    struct probe_arguments arguments = {.count = site->argument_count};
    memcpy(arguments.each, &sites->arguments[site->first_argument],
           site->argument_count * sizeof *arguments.each);
    bpf_map_update_elem(programs_usdt_places_fd(plot->uprobes->targets->programs),
                        &(uint64_t){cookie_of(plot, index)}, &arguments, BPF_ANY);
}

static void plot_abandon(Plot *plot)
{
    Uprobes *uprobes = plot->uprobes;
    for (unsigned i = 0; plot->planting && i < plot->file->sites->count; i++)
        if (plot->file->sites->sites[i].argument_count)
            bpf_map_delete_elem(programs_usdt_places_fd(uprobes->targets->programs),
                                &(uint64_t){cookie_of(plot, i)});
    g_hash_table_remove(uprobes->plots, GUINT_TO_POINTER(plot->id));
    g_queue_remove(&uprobes->planting, plot);
    g_clear_pointer(&plot->planting, planting_free);
    plot->file->request->asked.subscription->probe_count -= plot->probe_count;
    plot->probe_count = 0;
}

void plot_free(void *plot)
{
    plot_abandon(plot);
    g_free(plot);
}

/* Whether an earlier pattern of the same option has the site, whose hits would count twice. */
static bool is_taken(const Plot *plot, const ProbeSite *site)
{
    const ProbeRequest *own = &plot->file->request->asked;
    for (Request **other = (Request **)plot->uprobes->requests->pdata;
         *other != plot->file->request; other++) {
        const ProbeRequest *asked = &(*other)->asked;
        const File *file = g_hash_table_lookup((*other)->files, plot->file->module);
        if (asked->subscription != own->subscription || asked->option != own->option || !file)
            continue;
        for (unsigned i = 0; file->sites && i < file->sites->count; i++)
            if (file->sites->sites[i].offset == site->offset &&
                file->topics[i] == plot->file->topics[site - plot->file->sites->sites])
                return true;
    }
    return false;
}

/* Entries come last, so that a call which is seen to begin is also seen to end. */
static GArray *list_uprobes(const Plot *plot)
{
    const ProbeSites *sites = plot->file->sites;
    GArray *list = g_array_new(false, false, sizeof(Uprobe));
    for (unsigned i = 0; i < sites->count; i++) {
        const ProbeSite *site = &sites->sites[i];
        Uprobe uprobe = {site->offset, site->semaphore, cookie_of(plot, i),
                         plot->file->request->asked.program_fds[site->role]};
        if (uprobe.program_fd && !is_taken(plot, site))
            g_array_insert_val(list, site->role == SITE_ENTRY ? list->len : 0, uprobe);
    }
    return list;
}

static void leave_out(const Plot *plot, const char *reason)
{
    g_autofree char *text = g_strdup_printf("process %d is left out, since %s", plot->pid, reason);
    refuse(plot->file->request, plot->file, text);
}

static void plant(Plot *plot, Probed *probed, const ModulePlace *place)
{
    const File *file = plot->file;
    Subscription *subscription = file->request->asked.subscription;
    unsigned most = subscription->owner.uid ? MAX_USER_SESSION_PROBES : MAX_SESSION_PROBES;
    g_autoptr(GArray) list = list_uprobes(plot);
    if (subscription->probe_count + list->len > most) {
        g_autofree char *reason = g_strdup_printf("this session may have %u probes", most);
        leave_out(plot, reason);
        return;
    }
    /* They go in far faster than they come out, and each holds a descriptor until then. */
    if (planter_backlog() > 2 * most) {
        leave_out(plot, "too many earlier probes are still being taken out");
        return;
    }
    int fd = module_open_file(file->module, place);
    if (fd < 0) {
        leave_out(plot, "the file has changed or gone");
        return;
    }
    for (unsigned i = 0; i < file->sites->count; i++)
        if (file->sites->sites[i].argument_count)
            publish_arguments(plot, i);
    probed->thread = probed->thread ?: process_live_thread(plot->pid);
    plot->probe_count = list->len;
    subscription->probe_count += list->len;
    plot->planting = planting_start(probed->thread, fd, g_steal_pointer(&list));
    g_hash_table_insert(plot->uprobes->plots, GUINT_TO_POINTER(plot->id), plot);
    g_queue_push_tail(&plot->uprobes->planting, plot);
}

Plot *plot_new(Uprobes *uprobes, const File *file, Probed *probed, const ModulePlace *place)
{
    Plot *plot = g_new(Plot, 1);
    *plot = (Plot){uprobes, file, place->pid, ++uprobes->last_id};
    plant(plot, probed, place);
    return plot;
}

void plots_collect(Uprobes *uprobes)
{
    for (Plot *plot;
         (plot = g_queue_peek_head(&uprobes->planting)) && planting_is_done(plot->planting);) {
        g_queue_pop_head(&uprobes->planting);
        int result = planting_result(plot->planting);
        plot->file->request->has_matched |= !result;
        if (result && result != ESRCH) {
            g_autofree char *reason =
                g_strconcat("the kernel refuses a uprobe: ", g_strerror(result), NULL);
            refuse(plot->file->request, plot->file, reason);
        }
        if (result)
            plot_abandon(plot);
    }
}

bool uprobes_identify(const Uprobes *uprobes, uint64_t cookie, pid_t pid, ProbeHit *hit)
{
    const Plot *plot =
        g_hash_table_lookup(uprobes->plots, GUINT_TO_POINTER(COOKIE_PLANTING(cookie)));
    if (!plot || plot->pid != pid)
        return false;
    const File *file = plot->file;
    const ProbeSite *site = &file->sites->sites[COOKIE_SITE(cookie)];
    *hit = (ProbeHit){&file->request->asked, site, &file->sites->arguments[site->first_argument],
                      file->topics[COOKIE_SITE(cookie)], plot->id};
    return true;
}
