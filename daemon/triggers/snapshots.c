#include "daemon/triggers/snapshots.h"

#include "daemon/store/state_dir.h"
#include "daemon/triggers/snapshot_dir.h"
#include "lib/protocol.h"
#include "lib/trace/reader.h"

#define MAX_WAITING 32
#define RETRY_SECONDS 2

struct Snapshots {
    Store *store;
    StateDir *hits;
    DiskQueue *queue;
    SnapshotDir *dir; /* for the queue's jobs alone */
    json_t *listing;  /* of the directory, as the last job left it */
    uint64_t max_bytes;
    GHashTable *pending; /* each PendingSnapshot by the name of its note in `hits` */
    GQueue waiting;      /* those that are gathered whole, and are saved in this order */
    uint64_t failed_count;
    bool is_saving;
    bool is_refreshing;
    guint retry_timer;
};

struct PendingSnapshot {
    Snapshots *snapshots;
    char *name;
    TriggerHit hit;
    BlockRange *range;   /* for jobs alone: first those that gather, then the one that saves */
    int64_t gathered_ns; /* the range is given the segments that end before this */
    bool is_flushed;
    unsigned gather_count; /* jobs in the queue */
    bool is_complete;      /* its last gathering is among them, or done */
    bool has_waited;       /* for a disk that refused it */
};

/* A job in the snapshots' queue: it saves `pending`, or with NULL only keeps to the budget. */
typedef struct DirJob {
    Snapshots *snapshots;
    PendingSnapshot *pending;
    uint64_t max_bytes;

    char *path;
    bool is_cut;
    bool may_retry;
    GError *error;
    json_t *listing;
} DirJob;

/* A job in the store's queue for reading. */
typedef struct GatherJob {
    PendingSnapshot *pending;
    HistoryQuery *query;
    uint64_t max_bytes;
} GatherJob;

static void pending_free(gpointer pointer)
{
    PendingSnapshot *pending = pointer;
    trigger_hit_clear(&pending->hit);
    block_range_free(pending->range);
    g_free(pending->name);
    g_free(pending);
}

/* The range may hold the last descriptor of a deleted segment, and closing that can block. */
static void conclude(PendingSnapshot *pending)
{
    Snapshots *snapshots = pending->snapshots;
    state_dir_remove(snapshots->hits, pending->name);
    g_hash_table_steal(snapshots->pending, pending->name);
    disk_queue_submit(store_read_queue(snapshots->store), pending_free, NULL, pending);
}

static void give_up(PendingSnapshot *pending, const char *problem)
{
    const TriggerHit *hit = &pending->hit;
    g_warning("session %s fired %s: %s; its snapshot is lost: %s", hit->session, hit->rule,
              hit->reason, problem);
    pending->snapshots->failed_count++;
    conclude(pending);
}

static void save(DirJob *job)
{
    const TriggerHit *hit = &job->pending->hit;
    BlockRange *range = job->pending->range;
    if (block_range_end_ns(range) < hit->time_ns + hit->duration_ns) {
        fail(&job->error, ERROR_NOT_FOUND, "the session has no trace of that time");
    } else if (block_range_settle(range, job->max_bytes, &job->error)) {
        job->path = snapshot_dir_save(job->snapshots->dir, hit, range, job->max_bytes, &job->error);
        job->is_cut = block_range_is_cut(range);
        job->may_retry = !g_error_matches(job->error, DIAL9_ERROR, ERROR_CORRUPT);
    }
}

static void run_dir_job(void *context)
{
    DirJob *job = context;
    if (job->pending)
        save(job);
    else
        snapshot_dir_make_room(job->snapshots->dir, job->max_bytes, NULL, 0);
    job->listing = snapshot_dir_describe(job->snapshots->dir);
}

static void save_next(Snapshots *snapshots);

static gboolean retry(gpointer context)
{
    Snapshots *snapshots = context;
    snapshots->retry_timer = 0;
    save_next(snapshots);
    return G_SOURCE_REMOVE;
}

static void take_outcome(const DirJob *job)
{
    Snapshots *snapshots = job->snapshots;
    PendingSnapshot *pending = job->pending;
    const TriggerHit *hit = &pending->hit;
    if (job->path) {
        g_message("session %s fired %s: %s; saved %s%s", hit->session, hit->rule, hit->reason,
                  job->path, job->is_cut ? ", cut to fit max-snapshot-disk" : "");
        conclude(pending);
    } else if (!job->may_retry) {
        give_up(pending, job->error->message);
    } else {
        if (!pending->has_waited)
            g_warning("session %s fired %s: %s; its snapshot has to wait: %s", hit->session,
                      hit->rule, hit->reason, job->error->message);
        pending->has_waited = true;
        /* At the back, so that one that is too large for the room holds up no smaller one. */
        g_queue_push_tail(&snapshots->waiting, pending);
        snapshots->retry_timer = g_timeout_add_seconds(RETRY_SECONDS, retry, snapshots);
    }
}

static void finish_dir_job(void *context)
{
    g_autofree DirJob *job = context;
    Snapshots *snapshots = job->snapshots;
    json_decref(snapshots->listing);
    snapshots->listing = job->listing;
    if (job->pending) {
        snapshots->is_saving = false;
        take_outcome(job);
        save_next(snapshots);
    } else {
        snapshots->is_refreshing = false;
        if (job->max_bytes != snapshots->max_bytes)
            snapshots_refresh(snapshots);
    }
    g_free(job->path);
    g_clear_error(&job->error);
}

static void submit_dir_job(Snapshots *snapshots, PendingSnapshot *pending)
{
    DirJob job = {snapshots, pending, snapshots->max_bytes};
    disk_queue_submit(snapshots->queue, run_dir_job, finish_dir_job, g_memdup2(&job, sizeof job));
}

static void save_next(Snapshots *snapshots)
{
    if (snapshots->is_saving || snapshots->retry_timer || !snapshots->waiting.length)
        return;
    snapshots->is_saving = true;
    submit_dir_job(snapshots, g_queue_pop_head(&snapshots->waiting));
}

static void enqueue(PendingSnapshot *pending)
{
    Snapshots *snapshots = pending->snapshots;
    if (snapshots->waiting.length >= MAX_WAITING) {
        give_up(pending, G_STRINGIFY(MAX_WAITING) " others wait for the disk");
        return;
    }
    g_queue_push_tail(&snapshots->waiting, pending);
    save_next(snapshots);
}

static void run_gather_job(void *context)
{
    const GatherJob *job = context;
    g_autoptr(GPtrArray) chunks = history_query_run(job->query);
    block_range_extend(job->pending->range, chunks, job->max_bytes);
}

static void finish_gather_job(void *context)
{
    g_autofree GatherJob *job = context;
    history_query_free(job->query);
    if (!--job->pending->gather_count && job->pending->is_complete)
        enqueue(job->pending);
}

/* Jobs for a disk that cannot even be read must not pile up. */
static bool is_backed_up(const Snapshots *snapshots)
{
    return g_hash_table_size(snapshots->pending) > MAX_WAITING &&
           store_reads_hang(snapshots->store);
}

static void gather(PendingSnapshot *pending)
{
    const Snapshots *snapshots = pending->snapshots;
    if (!pending->is_flushed)
        store_sync_soon(snapshots->store);
    pending->is_flushed = true;
    const History *history = store_find(snapshots->store, pending->hit.session);
    if (!history)
        return;
    GatherJob job = {pending, history_query_new(history, pending->gathered_ns, false),
                     snapshots->max_bytes};
    pending->gathered_ns = MAX(pending->gathered_ns, history_end_ns(history));
    pending->gather_count++;
    disk_queue_submit(store_read_queue(snapshots->store), run_gather_job, finish_gather_job,
                      g_memdup2(&job, sizeof job));
}

void pending_snapshot_gather(PendingSnapshot *pending)
{
    if (!pending->gather_count && !is_backed_up(pending->snapshots))
        gather(pending);
}

void pending_snapshot_save(PendingSnapshot *pending)
{
    pending->is_complete = true;
    if (!pending->gather_count && is_backed_up(pending->snapshots)) {
        give_up(pending, "the disk does not answer");
        return;
    }
    gather(pending);
    if (!pending->gather_count)
        enqueue(pending);
}

/* Takes the name and the hit's strings. */
static PendingSnapshot *add_pending(Snapshots *snapshots, char *name, TriggerHit hit,
                                    uint64_t since_ns, uint64_t until_ns)
{
    PendingSnapshot *pending = g_new(PendingSnapshot, 1);
    *pending = (PendingSnapshot){snapshots, name, hit, block_range_new(since_ns, until_ns),
                                 (int64_t)since_ns};
    g_hash_table_insert(snapshots->pending, name, pending);
    return pending;
}

/* Names are reused, which bounds the changes that can wait for a disk that is stuck. */
static char *unused_name(const Snapshots *snapshots)
{
    for (unsigned number = 1;; number++) {
        g_autofree char *name = g_strdup_printf("%u", number);
        if (!g_hash_table_contains(snapshots->pending, name))
            return g_steal_pointer(&name);
    }
}

PendingSnapshot *pending_snapshot_new(Snapshots *snapshots, TriggerHit hit, uint64_t since_ns,
                                      uint64_t until_ns)
{
    PendingSnapshot *pending =
        add_pending(snapshots, unused_name(snapshots), hit, since_ns, until_ns);
    g_autoptr(json_t) note = json_pack("{s:o, s:s, s:I, s:I}", "hit", trigger_hit_json(&hit),
                                       "boot_id", store_boot_id(snapshots->store), "since_ns",
                                       (json_int_t)since_ns, "until_ns", (json_int_t)until_ns);
    state_dir_put(snapshots->hits, pending->name, note, true);
    return pending;
}

bool snapshots_await_flush(const Snapshots *snapshots, const char *session)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, snapshots->pending);
    for (PendingSnapshot *pending; g_hash_table_iter_next(&iterator, NULL, (gpointer *)&pending);) {
        if (!pending->is_flushed && g_str_equal(pending->hit.session, session))
            return true;
    }
    return false;
}

/* A daemon may have died between saving a snapshot and removing the note of its hit. */
static bool is_saved(const Snapshots *snapshots, const json_t *hit)
{
    for (size_t i = 0; i < json_array_size(snapshots->listing); i++) {
        json_t *listed = json_array_get(snapshots->listing, i);
        g_autoptr(json_t) with_hit = json_copy(listed);
        json_object_update(with_hit, (json_t *)hit);
        if (json_equal(listed, with_hit))
            return true;
    }
    return false;
}

/* The hit's times are on the clock of its own boot, so that boot's segments are picked by hand. */
static void gather_from_boot(PendingSnapshot *pending, const char *boot_id, uint64_t since_ns)
{
    const Snapshots *snapshots = pending->snapshots;
    const History *history = store_find(snapshots->store, pending->hit.session);
    for (const GList *link = history ? history->files[TIER_DETAIL].tail : NULL; link;
         link = link->prev) {
        const SegmentFile *file = link->data;
        g_autofree char *path = segment_file_path(history->directory, file);
        g_autoptr(TraceReader) reader = trace_reader_open(path, NULL);
        if (!reader || !g_str_equal(trace_reader_segment(reader, 0)->origin.boot_id, boot_id))
            continue;
        if (reader->end_ns < since_ns)
            return;
        g_autoptr(GPtrArray) chunks = trace_chunks_new();
        trace_chunks_add(chunks, path, file->written_size, NULL);
        block_range_extend(pending->range, chunks, snapshots->max_bytes);
    }
}

static void recover(Snapshots *snapshots, const char *name)
{
    g_autofree char *path = state_dir_path(snapshots->hits, name);
    g_autoptr(json_t) note = json_load_file(path, 0, NULL);
    json_t *fields;
    const char *boot_id;
    json_int_t since_ns, until_ns;
    TriggerHit hit;
    if (json_unpack(note, "{s:o, s:s, s:I, s:I}", "hit", &fields, "boot_id", &boot_id, "since_ns",
                    &since_ns, "until_ns", &until_ns) < 0 ||
        !trigger_hit_parse(fields, &hit)) {
        g_warning("a trigger's snapshot is lost: cannot read %s", path);
        snapshots->failed_count++;
        state_dir_remove(snapshots->hits, name);
        return;
    }
    PendingSnapshot *pending = add_pending(snapshots, g_strdup(name), hit, since_ns, until_ns);
    pending->is_flushed = pending->is_complete = true;
    if (is_saved(snapshots, fields)) {
        conclude(pending);
        return;
    }
    gather_from_boot(pending, boot_id, since_ns);
    /* These do not count against MAX_WAITING: a daemon had that many looking forward at once. */
    g_queue_push_tail(&snapshots->waiting, pending);
}

void snapshots_recover(Snapshots *snapshots)
{
    g_auto(GStrv) names = state_dir_list(snapshots->hits);
    for (char **name = names; *name; name++)
        recover(snapshots, *name);
    save_next(snapshots);
}

Snapshots *snapshots_open(Store *store, uint64_t max_bytes, GError **error)
{
    g_autofree char *directory = g_build_filename(store_directory(store), "snapshots", NULL);
    g_autofree char *hits = g_build_filename(store_directory(store), "state", "hits", NULL);
    SnapshotDir *dir = snapshot_dir_open(directory, error);
    if (!dir)
        return NULL;
    snapshot_dir_make_room(dir, max_bytes, NULL, 0);
    Snapshots *snapshots = g_new(Snapshots, 1);
    *snapshots = (Snapshots){
        .store = store,
        .hits = state_dir_new(hits, "hits"),
        .queue = disk_queue_new("snapshots"),
        .dir = dir,
        .listing = snapshot_dir_describe(dir),
        .max_bytes = max_bytes,
        .pending = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, pending_free),
    };
    return snapshots;
}

/* A snapshot that still cannot be saved keeps its note, for the next daemon. */
void snapshots_free(Snapshots *snapshots)
{
    if (!snapshots)
        return;
    disk_queue_drain(store_read_queue(snapshots->store));
    disk_queue_drain(snapshots->queue);
    for (guint tries = snapshots->waiting.length; tries > 0; tries--) {
        g_clear_handle_id(&snapshots->retry_timer, g_source_remove);
        save_next(snapshots);
        disk_queue_drain(snapshots->queue);
    }
    g_clear_handle_id(&snapshots->retry_timer, g_source_remove);
    disk_queue_free(snapshots->queue);
    g_queue_clear(&snapshots->waiting);
    g_hash_table_unref(snapshots->pending);
    state_dir_free(snapshots->hits);
    snapshot_dir_free(snapshots->dir);
    json_decref(snapshots->listing);
    g_free(snapshots);
}

DiskQueue *snapshots_refresh(Snapshots *snapshots)
{
    if (!snapshots->is_refreshing)
        submit_dir_job(snapshots, NULL);
    snapshots->is_refreshing = true;
    return snapshots->queue;
}

DiskQueue *snapshots_hit_queue(const Snapshots *snapshots)
{
    return state_dir_queue(snapshots->hits);
}

void snapshots_set_budget(Snapshots *snapshots, uint64_t max_bytes)
{
    bool has_changed = max_bytes != snapshots->max_bytes;
    snapshots->max_bytes = max_bytes;
    if (has_changed)
        snapshots_refresh(snapshots);
}

static uint64_t listed_bytes(const json_t *listed)
{
    return json_integer_value(json_object_get(listed, "bytes"));
}

SnapshotCounts snapshots_counts(const Snapshots *snapshots)
{
    SnapshotCounts counts = {0, g_hash_table_size(snapshots->pending), snapshots->failed_count};
    for (size_t i = 0; i < json_array_size(snapshots->listing); i++)
        counts.bytes += listed_bytes(json_array_get(snapshots->listing, i));
    return counts;
}

json_t *snapshots_describe(const Snapshots *snapshots, uid_t reader)
{
    json_t *list = json_array();
    for (size_t i = 0; i < json_array_size(snapshots->listing); i++) {
        json_t *listed = json_array_get(snapshots->listing, i);
        if (reader == 0 || reader == json_integer_value(json_object_get(listed, "owner")))
            json_array_append(list, listed);
    }
    return list;
}

GPtrArray *snapshots_chunks(const Snapshots *snapshots, const char *name, uid_t reader)
{
    g_autoptr(json_t) list = snapshots_describe(snapshots, reader);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *listed = json_array_get(list, i);
        if (!g_str_equal(json_string_value(json_object_get(listed, "name")), name))
            continue;
        g_autofree char *path =
            g_build_filename(store_directory(snapshots->store), "snapshots", name, NULL);
        GPtrArray *chunks = trace_chunks_new();
        trace_chunks_add(chunks, path, listed_bytes(listed), NULL);
        return chunks;
    }
    return NULL;
}
