#include "daemon/sources/uprobes/uprobes.h"

#include "daemon/sources/uprobes/file_uprobes.h"
#include "lib/events/topic.h"

#include <bpf/bpf.h>
#include <glib-unix.h>

/* Files */

static void file_free(void *data)
{
    File *file = data;
    for (unsigned i = 0; file->sites && i < file->sites->count; i++)
        trace_unref(file->topics[i]);
    g_free(file->topics);
    g_free(file->sites);
    module_unref(file->module);
    g_free(file);
}

static void on_found(void *context, const ProbeSites *sites)
{
    Uprobes *uprobes = context;
    File *file = g_steal_pointer(&uprobes->searched);
    uprobes->is_searching = false;
    uprobes->needs_review = true;
    if (!file)
        return;
    file->is_searched = file->request->has_searched = true;
    if (*sites->refusal)
        refuse(file->request, file, sites->refusal);
    if (!sites->count)
        return;
    file->sites = g_memdup2(sites, sizeof *sites);
    file->topics = g_new(const TraceTopic *, sites->count);
    for (unsigned i = 0; i < sites->count; i++)
        file->topics[i] = trace_topic_intern(&(TraceTopic){
            .name = sites->text + sites->sites[i].name,
            .details = sites->sites[i].role == SITE_TAIL_CALL ? SPAN_ENDS_AT_TAIL_CALL : NULL,
        });
}

/* The other patterns for the same file come first, since each file costs a new worker. */
static File *take_unsearched(Uprobes *uprobes)
{
    for (GList *link = uprobes->unsearched.head; link; link = link->next) {
        File *file = link->data;
        if (site_finder_is_ready_for(uprobes->finder, file->module)) {
            g_queue_delete_link(&uprobes->unsearched, link);
            return file;
        }
    }
    return g_queue_pop_head(&uprobes->unsearched);
}

static void search_next(Uprobes *uprobes)
{
    while (!uprobes->is_searching && uprobes->unsearched.length) {
        uprobes->finder = uprobes->finder ?: site_finder_new(on_found, uprobes);
        File *file = take_unsearched(uprobes);
        g_autoptr(GError) error = NULL;
        uprobes->is_searching =
            site_finder_search(uprobes->finder, file->module, &file->place,
                               file->request->asked.search, file->request->pattern, &error);
        if (error)
            refuse(file->request, file, error->message);
        uprobes->searched = uprobes->is_searching ? file : NULL;
        file->is_searched = !uprobes->is_searching;
    }
}

/* Processes */

typedef struct Visit {
    Uprobes *uprobes;
    Request *request;
    Probed *probed;
    uint64_t space;
} Visit;

static void visit_module(void *context, Module *module, const ModulePlace *place)
{
    const Visit *visit = context;
    const Preview *preview = &visit->request->account->preview;
    if (visit->space == preview->space && place->start - preview->start >= preview->size)
        return;
    File *file = g_hash_table_lookup(visit->request->files, module);
    if (!file) {
        file = g_new(File, 1);
        *file = (File){.request = visit->request, .module = module_ref(module), .place = *place};
        g_hash_table_insert(visit->request->files, module, file);
        g_queue_push_tail(&visit->uprobes->unsearched, file);
    }
    visit->probed->has_new_files |= !file->is_searched;
    if (file->sites && !file->has_writer && !file->is_overwritten &&
        !g_hash_table_contains(visit->probed->attachments, file))
        g_hash_table_insert(visit->probed->attachments, file,
                            file_uprobes_new(visit->uprobes, file, visit->probed, place));
}

static void probed_free(void *data)
{
    Probed *probed = data;
    g_hash_table_unref(probed->attachments);
    g_free(probed);
}

static gboolean has_left(void *pid, void *probed, void *context)
{
    const Visit *visit = context;
    const Process *process =
        thread_table_find_process(visit->uprobes->threads, GPOINTER_TO_INT(pid));
    return !visit->request->is_on || !process_has(process, visit->request->asked.subscription) ||
           process->born_ns != ((const Probed *)probed)->born_ns;
}

static void review_request(Uprobes *uprobes, Request *request)
{
    g_hash_table_foreach_remove(request->processes, has_left, &(Visit){uprobes, request});
    g_autoptr(GPtrArray) processes = thread_table_processes(uprobes->threads);
    for (guint i = 0; request->is_on && i < processes->len; i++) {
        const Process *process = processes->pdata[i];
        if (!process_has(process, request->asked.subscription))
            continue;
        Probed *probed = g_hash_table_lookup(request->processes, GINT_TO_POINTER(process->pid));
        if (!probed) {
            probed = g_new(Probed, 1);
            *probed =
                (Probed){.born_ns = process->born_ns,
                         .has_new_files = true,
                         .attachments = g_hash_table_new_full(NULL, NULL, NULL, file_uprobes_free)};
            g_hash_table_insert(request->processes, GINT_TO_POINTER(process->pid), probed);
        }
        const AddressSpace *space = resolver_space(uprobes->resolver, process->space);
        if (space && probed->has_new_files) {
            probed->has_new_files = false;
            address_space_each_module(space, visit_module,
                                      &(Visit){uprobes, request, probed, process->space});
        }
    }
}

/* Files that are written to */

static void give_way_to_writer(G_GNUC_UNUSED void *id, void *data, G_GNUC_UNUSED void *context)
{
    FileUprobes *probes = data;
    if (probes->job && attach_job_has_writer(probes->job))
        file_uprobes_give_way(probes);
}

static gboolean on_lease_signal(void *context)
{
    Uprobes *uprobes = context;
    g_hash_table_foreach(uprobes->attachments, give_way_to_writer, NULL);
    return G_SOURCE_CONTINUE;
}

static void forget_file(G_GNUC_UNUSED void *pid, void *data, void *file)
{
    Probed *probed = data;
    g_hash_table_remove(probed->attachments, file);
    probed->has_new_files = true;
}

/*
 * A writer that has changed nothing may have gone, so its file is tried again. Where there are no
 * leases, this is also the first that is known of a change.
 */
static void review_file(void *module, void *data, void *uprobes)
{
    File *file = data;
    if (!file->sites || file->is_overwritten)
        return;
    file->is_overwritten = module_has_changed(module);
    if (file->is_overwritten)
        refuse(file->request, file, "it was overwritten, so its probes were taken out");
    if (file->is_overwritten || file->has_writer) {
        g_hash_table_foreach(file->request->processes, forget_file, file);
        ((Uprobes *)uprobes)->needs_review = true;
    }
    file->has_writer = false;
}

/* Keeping up */

void uprobes_review(Uprobes *uprobes)
{
    for (guint i = 0; i < uprobes->requests->len; i++) {
        Request *request = uprobes->requests->pdata[i];
        const Subscription *subscription = request->asked.subscription;
        bool is_on =
            !subscription->paused && !subscription->has_ended && !subscription->sheds_probes;
        bool has_changed =
            is_on != request->is_on || request->seen_changes != subscription->process_changes ||
            (is_on && g_hash_table_size(request->processes) != subscription->process_count);
        request->is_on = is_on;
        request->seen_changes = subscription->process_changes;
        if (has_changed || uprobes->needs_review)
            review_request(uprobes, request);
    }
    uprobes->needs_review = false;
    search_next(uprobes);
    file_uprobes_collect(uprobes);
}

void uprobes_note_mapping(Uprobes *uprobes, pid_t pid)
{
    for (guint i = 0; i < uprobes->requests->len; i++) {
        const Request *request = uprobes->requests->pdata[i];
        Probed *probed = g_hash_table_lookup(request->processes, GINT_TO_POINTER(pid));
        if (probed)
            uprobes->needs_review = probed->has_new_files = true;
    }
}

static gboolean has_lost_thread(G_GNUC_UNUSED void *pid, void *data, void *threads)
{
    const Probed *probed = data;
    return probed->thread && !thread_table_find(threads, probed->thread);
}

/* A file that is held open keeps its disk space, even once it is deleted. */
static gboolean is_unused(void *module, void *data, void *request_count)
{
    const File *file = data;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, file->request->processes);
    for (void *probed; file->sites && g_hash_table_iter_next(&iterator, NULL, &probed);)
        if (g_hash_table_contains(((Probed *)probed)->attachments, file))
            return false;
    return file->is_searched && module_references(module) <= GPOINTER_TO_UINT(request_count);
}

void uprobes_tidy(Uprobes *uprobes)
{
    for (guint i = 0; i < uprobes->requests->len; i++) {
        const Request *request = uprobes->requests->pdata[i];
        g_hash_table_foreach_remove(request->processes, has_lost_thread, (void *)uprobes->threads);
        g_hash_table_foreach(request->files, review_file, uprobes);
        g_hash_table_foreach_remove(request->files, is_unused,
                                    GUINT_TO_POINTER(uprobes->requests->len));
    }
    if (!uprobes_are_busy(uprobes))
        g_clear_pointer(&uprobes->finder, site_finder_free);
}

static uint64_t read_hits(const Uprobes *uprobes, uint32_t index)
{
    Kernel *kernel = uprobes->kernel;
    g_autofree uint64_t *by_cpu = g_new0(uint64_t, kernel->cpu_count);
    bpf_map_lookup_elem(kernel->ops->find_fd(kernel, "probe_hits"), &index, by_cpu);
    uint64_t hits = 0;
    for (unsigned cpu = 0; cpu < kernel->cpu_count; cpu++)
        hits += by_cpu[cpu];
    return hits;
}

static void count_hits(G_GNUC_UNUSED void *subscription, void *data, void *uprobes)
{
    Account *account = data;
    uint64_t hits = read_hits(uprobes, account->index);
    account->usage.hits += hits - account->counted_hits;
    account->counted_hits = hits;
}

void uprobes_count_hits(Uprobes *uprobes)
{
    g_hash_table_foreach(uprobes->accounts, count_hits, uprobes);
}

ProbeUsage *uprobes_usage(const Uprobes *uprobes, const Subscription *subscription)
{
    Account *account = g_hash_table_lookup(uprobes->accounts, subscription);
    return account ? &account->usage : NULL;
}

void uprobes_set_preview(Uprobes *uprobes, const Subscription *subscription, pid_t pid,
                         uint64_t start, uint64_t size)
{
    Account *account = g_hash_table_lookup(uprobes->accounts, subscription);
    const Process *process = thread_table_find_process(uprobes->threads, pid);
    if (account && process)
        account->preview = (Preview){process->space, start, size};
}

bool uprobes_are_wanted(const Uprobes *uprobes)
{
    return uprobes->requests->len > 0;
}

bool uprobes_are_busy(const Uprobes *uprobes)
{
    return uprobes->is_searching || uprobes->needs_review || uprobes->attaching.length;
}

/* Requests */

static void request_free(void *data)
{
    Request *request = data;
    g_hash_table_unref(request->processes);
    g_hash_table_unref(request->files);
    g_free(request->pattern);
    g_free(request->refusal);
    g_free(request);
}

static gboolean has_index(G_GNUC_UNUSED void *subscription, void *account, void *index)
{
    return ((const Account *)account)->index == GPOINTER_TO_UINT(index);
}

/* Indexes are taken in turn, since the probes of an ended session may fire for a while yet. */
static Account *account_of(Uprobes *uprobes, Subscription *subscription)
{
    Account *account = g_hash_table_lookup(uprobes->accounts, subscription);
    if (account)
        return account;
    uint32_t index = uprobes->last_account_index;
    for (unsigned tries = 0; tries < PROBE_ACCOUNTS; tries++) {
        index = (index + 1) % PROBE_ACCOUNTS;
        if (!g_hash_table_find(uprobes->accounts, has_index, GUINT_TO_POINTER(index)))
            break;
    }
    uprobes->last_account_index = index;
    account = g_memdup2(&(Account){index, read_hits(uprobes, index)}, sizeof *account);
    g_hash_table_insert(uprobes->accounts, subscription, account);
    return account;
}

void uprobes_add(Uprobes *uprobes, const ProbeRequest *asked)
{
    Request *request = g_new(Request, 1);
    *request = (Request){
        .asked = *asked,
        .account = account_of(uprobes, asked->subscription),
        .pattern = g_strdup(asked->pattern ?: ""),
        .files = g_hash_table_new_full(NULL, NULL, NULL, file_free),
        .processes = g_hash_table_new_full(NULL, NULL, NULL, probed_free),
    };
    request->asked.pattern = request->pattern;
    g_ptr_array_add(uprobes->requests, request);
    kernel_watch(uprobes->kernel, WATCH_CHILDREN, WATCH_CHILDREN);
    uprobes->needs_review = true;
}

void uprobes_remove(Uprobes *uprobes, const Subscription *subscription)
{
    if (uprobes->searched && uprobes->searched->request->asked.subscription == subscription)
        uprobes->searched = NULL;
    for (GList *link = uprobes->unsearched.head, *next; link; link = next) {
        next = link->next;
        if (((File *)link->data)->request->asked.subscription == subscription)
            g_queue_delete_link(&uprobes->unsearched, link);
    }
    for (guint i = uprobes->requests->len; i-- > 0;)
        if (((Request *)uprobes->requests->pdata[i])->asked.subscription == subscription)
            g_ptr_array_remove_index(uprobes->requests, i);
    g_hash_table_remove(uprobes->accounts, subscription);
    if (!uprobes_are_wanted(uprobes))
        kernel_watch(uprobes->kernel, WATCH_CHILDREN, 0);
}

Uprobes *uprobes_new(Kernel *kernel, const ThreadTable *threads, const Resolver *resolver)
{
    Uprobes *uprobes = g_new(Uprobes, 1);
    *uprobes = (Uprobes){
        .kernel = kernel,
        .threads = threads,
        .resolver = resolver,
        .accounts = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .requests = g_ptr_array_new_with_free_func(request_free),
        .attachments = g_hash_table_new(NULL, NULL),
    };
    uprobes->lease_signal = g_unix_signal_add(LEASE_SIGNAL, on_lease_signal, uprobes);
    return uprobes;
}

void uprobes_free(Uprobes *uprobes)
{
    if (!uprobes)
        return;
    g_source_remove(uprobes->lease_signal);
    site_finder_free(uprobes->finder);
    g_ptr_array_unref(uprobes->requests);
    g_hash_table_unref(uprobes->attachments);
    g_hash_table_unref(uprobes->accounts);
    g_queue_clear(&uprobes->unsearched);
    g_free(uprobes);
}
