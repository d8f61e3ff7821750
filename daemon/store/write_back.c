#include "daemon/store/write_back.h"

#include "daemon/store/syncer.h"
#include "lib/base/units.h"

#include <sys/stat.h>
#include <unistd.h>

#define RETRY_NS (400 * NS_PER_MS)

/* What one history adds to a batch, so that a long backlog is written in steps. */
#define MAX_VISIT_BUFFERS 256

/* What a batch does in one history's directory. It has copies of the files, and updates them. */
typedef struct Visit {
    char *name;
    char *directory;
    uint64_t serial;
    bool is_scanned;
    GArray *to_write;
    GArray *to_date;
    struct timespec directory_time;

    GArray *found; /* the directory's files, if somebody else may have changed it; or NULL */
    guint written_count;
    GError *error; /* about the next file after those */
    uint64_t directory_bytes;
} Visit;

struct WriteBack {
    Volume *volume;
    GHashTable *histories;
    DiskCallback dated;
    void *context;
    DiskQueue *queue;
    Syncer *syncer;
    guint idle_source;
    bool wants_sync;

    /* The batch that is in the queue. `visits` is NULL if there is none. */
    GPtrArray *visits;
    GPtrArray *deletions;
    bool batch_wants_sync;
};

static void visit_free(gpointer pointer)
{
    Visit *visit = pointer;
    g_free(visit->name);
    g_free(visit->directory);
    g_array_unref(visit->to_write);
    g_array_unref(visit->to_date);
    g_clear_pointer(&visit->found, g_array_unref);
    g_clear_error(&visit->error);
    g_free(visit);
}

/* Returns whether the directory has changed since the last look. */
static bool look_at_directory(Visit *visit)
{
    struct stat status = {0};
    visit->directory_bytes =
        stat(visit->directory, &status) == 0 ? status.st_blocks * S_BLKSIZE : 0;
    bool has_changed = status.st_mtim.tv_sec != visit->directory_time.tv_sec ||
                       status.st_mtim.tv_nsec != visit->directory_time.tv_nsec;
    visit->directory_time = status.st_mtim;
    return has_changed;
}

static void run_visit(Visit *visit, bool was_disturbed, const Boot *boot)
{
    if (was_disturbed || !visit->is_scanned)
        visit->found = segment_files_scan(visit->directory, boot);
    /* If a new history's directory has files, the queued ones need other numbers first. */
    bool may_write = visit->is_scanned || !visit->found->len;
    while (may_write && visit->written_count < visit->to_write->len &&
           segment_file_write(visit->directory,
                              &g_array_index(visit->to_write, SegmentFile, visit->written_count),
                              &visit->error))
        visit->written_count++;
    for (guint i = 0; i < visit->to_date->len; i++)
        segment_file_date(visit->directory, &g_array_index(visit->to_date, SegmentFile, i), boot);
    if (visit->found && !visit->found->len && !visit->written_count)
        rmdir(visit->directory);
    look_at_directory(visit);
}

/* On the queue's thread. A directory goes with its last file; until then rmdir() just fails. */
static void run_batch(void *context)
{
    const WriteBack *write_back = context;
    const GPtrArray *visits = write_back->visits;
    g_autofree bool *was_disturbed = g_new(bool, visits->len);
    for (guint i = 0; i < visits->len; i++)
        was_disturbed[i] = look_at_directory(visits->pdata[i]);
    for (guint i = 0; i < write_back->deletions->len; i++) {
        g_autofree char *directory = g_path_get_dirname(write_back->deletions->pdata[i]);
        unlink(write_back->deletions->pdata[i]);
        rmdir(directory);
    }
    for (guint i = 0; i < visits->len; i++)
        run_visit(visits->pdata[i], was_disturbed[i], &write_back->volume->boot);
}

static guint file_hash(gconstpointer file)
{
    return ((const SegmentFile *)file)->number;
}

static gboolean files_equal(gconstpointer a, gconstpointer b)
{
    const SegmentFile *first = a, *second = b;
    return first->number == second->number && first->tier == second->tier;
}

static void note_missing_files(History *history, const GArray *found)
{
    g_autoptr(GHashTable) on_disk = g_hash_table_new(file_hash, files_equal);
    for (guint i = 0; i < found->len; i++)
        g_hash_table_add(on_disk, &g_array_index(found, SegmentFile, i));
    for (Tier tier = 0; tier < TIER_COUNT; tier++) {
        for (const GList *link = history->files[tier].head; link;) {
            SegmentFile *file = link->data;
            link = link->next;
            const SegmentFile *actual = g_hash_table_lookup(on_disk, file);
            if ((actual ? actual->size : 0) < file->written_size)
                history_note_lost(history, file);
        }
    }
}

/* `history` is NULL if it has been forgotten. Retention may also have dropped just the file. */
static void take_write(WriteBack *write_back, const Visit *visit, History *history, guint index)
{
    const SegmentFile *result = &g_array_index(visit->to_write, SegmentFile, index);
    SegmentFile *file = history ? history_find(history, result->tier, result->number) : NULL;
    if (result->written_size == (file ? file->written_size : 0))
        return;
    g_autofree char *path = segment_file_path(visit->directory, result);
    if (!file) {
        g_ptr_array_add(write_back->volume->deletions, g_steal_pointer(&path));
        return;
    }
    syncer_add(write_back->syncer, path);
    if (!file->written_size) {
        g_autofree char *parent = g_path_get_dirname(visit->directory);
        syncer_add(write_back->syncer, visit->directory);
        syncer_add(write_back->syncer, parent);
    }
    history_note_written(history, file, result->written_size);
}

static void take_error(History *history, Visit *visit)
{
    if (g_error_matches(visit->error, DIAL9_ERROR, ERROR_CORRUPT)) {
        const SegmentFile *lost =
            &g_array_index(visit->to_write, SegmentFile, visit->written_count);
        SegmentFile *file = history_find(history, lost->tier, lost->number);
        if (file)
            history_note_lost(history, file);
        g_clear_error(&visit->error);
    }
    if (visit->error && !history->write_error)
        g_warning("session %s waits in memory: %s", history->name, visit->error->message);
    else if (!visit->error && history->write_error)
        g_message("session %s is reaching the disk again", history->name);
    g_clear_error(&history->write_error);
    history->write_error = g_steal_pointer(&visit->error);
    history->retry_ns = history->write_error ? monotonic_ns() + RETRY_NS : 0;
}

static void take_visit(WriteBack *write_back, Visit *visit)
{
    History *history = g_hash_table_lookup(write_back->histories, visit->name);
    if (history && history->serial != visit->serial)
        history = NULL;
    if (history && visit->is_scanned && visit->found)
        note_missing_files(history, visit->found);
    for (guint i = 0; i < visit->to_write->len; i++)
        take_write(write_back, visit, history, i);
    if (!history)
        return;
    if (visit->to_write->len)
        take_error(history, visit);
    for (guint i = 0; i < visit->to_date->len; i++) {
        const SegmentFile *dated = &g_array_index(visit->to_date, SegmentFile, i);
        SegmentFile *file = history_find(history, dated->tier, dated->number);
        if (file) {
            file->start_ns = dated->start_ns;
            file->end_ns = dated->end_ns;
            file->is_dated = true;
        }
    }
    if (!visit->is_scanned)
        history_adopt(history, visit->found);
    history->directory_time = visit->directory_time;
    history_note_directory(history, visit->directory_bytes);
}

static void take_batch(void *context)
{
    WriteBack *write_back = context;
    g_autoptr(GPtrArray) visits = g_steal_pointer(&write_back->visits);
    g_clear_pointer(&write_back->deletions, g_ptr_array_unref);
    bool has_dated = false;
    for (guint i = 0; i < visits->len; i++) {
        Visit *visit = visits->pdata[i];
        take_visit(write_back, visit);
        has_dated |= visit->to_date->len > 0;
    }
    if (has_dated)
        write_back->dated(write_back->context);
    syncer_poll(write_back->syncer, write_back->batch_wants_sync);
    write_back_start(write_back);
}

static bool is_datable(const GList *link)
{
    const SegmentFile *file = link ? link->data : NULL;
    return file && !file->is_dated && !file->buffers;
}

/* Ages and reach follow from the two ends of each tier, so only those have to be dated. */
static bool has_undated_end(const History *history)
{
    for (Tier tier = 0; tier < TIER_COUNT; tier++) {
        if (is_datable(history->files[tier].head) || is_datable(history->files[tier].tail))
            return true;
    }
    return false;
}

static void plan_dates(const GQueue *files, GArray *to_date)
{
    if (is_datable(files->head))
        segment_files_add_copy(to_date, files->head->data, 0);
    if (files->length > 1 && is_datable(files->tail))
        segment_files_add_copy(to_date, files->tail->data, 0);
}

static Visit *plan_visit(History *history, bool may_write)
{
    Visit visit = {g_strdup(history->name), g_strdup(history->directory), history->serial,
                   history->is_scanned,     segment_files_new(),          segment_files_new(),
                   history->directory_time};
    guint room = may_write ? MAX_VISIT_BUFFERS : 0;
    for (const GList *link = history->queued.head; link && room; link = link->next) {
        const SegmentFile *file = link->data;
        segment_files_add_copy(visit.to_write, file, room);
        room -= MIN(room, file->buffers->len);
    }
    for (Tier tier = 0; tier < TIER_COUNT; tier++)
        plan_dates(&history->files[tier], visit.to_date);
    history->needs_visit = false;
    return g_memdup2(&visit, sizeof visit);
}

DiskQueue *write_back_start(WriteBack *write_back)
{
    g_clear_handle_id(&write_back->idle_source, g_source_remove);
    if (write_back->visits)
        return write_back->queue;

    g_autoptr(GPtrArray) visits = g_ptr_array_new_with_free_func(visit_free);
    uint64_t now_ns = monotonic_ns();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, write_back->histories);
    for (History *history; g_hash_table_iter_next(&iterator, NULL, (gpointer *)&history);) {
        bool may_write = history->queued.length && now_ns >= history->retry_ns;
        if (may_write || history->needs_visit || has_undated_end(history))
            g_ptr_array_add(visits, plan_visit(history, may_write));
    }
    write_back->batch_wants_sync = write_back->wants_sync;
    write_back->wants_sync = false;
    Volume *volume = write_back->volume;
    if (!visits->len && !volume->deletions->len) {
        syncer_poll(write_back->syncer, write_back->batch_wants_sync);
        return write_back->queue;
    }
    write_back->visits = g_steal_pointer(&visits);
    write_back->deletions = volume->deletions;
    volume->deletions = g_ptr_array_new_with_free_func(g_free);
    disk_queue_submit(write_back->queue, run_batch, take_batch, write_back);
    return write_back->queue;
}

static gboolean start_when_idle(gpointer write_back)
{
    write_back_start(write_back);
    return G_SOURCE_REMOVE;
}

/* At this priority it takes turns with the rings. At a lower one, a busy host would starve it. */
void write_back_schedule(WriteBack *write_back)
{
    if (!write_back->idle_source && !write_back->visits)
        write_back->idle_source =
            g_idle_add_full(G_PRIORITY_DEFAULT, start_when_idle, write_back, NULL);
}

void write_back_sync_soon(WriteBack *write_back)
{
    write_back->wants_sync = true;
    write_back_schedule(write_back);
}

void write_back_drain(WriteBack *write_back)
{
    disk_queue_drain(write_back->queue);
    g_autoptr(GList) histories = g_hash_table_get_values(write_back->histories);
    for (const GList *link = histories; link; link = link->next)
        ((History *)link->data)->retry_ns = 0;
    disk_queue_drain(write_back_start(write_back));
}

uint64_t write_back_delay_ns(const WriteBack *write_back)
{
    return disk_queue_delay_ns(write_back->queue);
}

WriteBack *write_back_new(Volume *volume, GHashTable *histories, DiskCallback dated, void *context)
{
    WriteBack write_back = {volume,      histories, dated, context, disk_queue_new("write"),
                            syncer_new()};
    return g_memdup2(&write_back, sizeof write_back);
}

void write_back_free(WriteBack *write_back)
{
    if (!write_back)
        return;
    write_back_drain(write_back);
    g_autoptr(GList) histories = g_hash_table_get_values(write_back->histories);
    for (const GList *link = histories; link; link = link->next) {
        const History *history = link->data;
        if (history->queued_bytes && history->write_error)
            g_warning("session %s loses its last %s: %s", history->name,
                      size_text(history->queued_bytes).text, history->write_error->message);
    }
    disk_queue_free(write_back->queue);
    syncer_free(write_back->syncer);
    g_free(write_back);
}
