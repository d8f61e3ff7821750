#include "daemon/store/store.h"

#include "daemon/store/durable.h"
#include "daemon/store/retention.h"
#include "daemon/store/write_back.h"
#include "lib/base/clock.h"
#include "lib/base/fd.h"
#include "lib/base/units.h"
#include "lib/config/session_options.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/statvfs.h>

/* These bound the daemon's memory and its work each second, whatever the budget. */
#define MAX_TIER_FILES 100000
#define MAX_HISTORIES 4096
#define AUDITS_PER_TIDY 32
#define MAX_ENDED_RING_BYTES (UINT64_C(64) << 20)

/* Network filesystems give the size of a transfer as their block size. */
#define MAX_BLOCK_BYTES 16384

/* A disk that takes this long over one batch of writes, or one read, is reported. */
#define SLOW_WRITE_NS (2 * NS_PER_S)
#define HUNG_READ_NS (10 * NS_PER_S)

/* Blocks wait for the next flush, which saves wakeups, unless they fill this part of the queue. */
#define EARLY_WRITE_DIVISOR 16

struct Store {
    char *directory;
    int lock_fd;
    StoreLimits limits;
    Volume volume;
    GPtrArray *histories; /* in the order in which they became known */
    GHashTable *by_name;
    WriteBack *write_back;
    DiskQueue *read_queue;
    unsigned disk_recordings;
    bool is_tidied; /* until store_tidy() is first called, nothing goes for its age */
    uint64_t audit_count;
    uint64_t bytes_written;
};

static History *add_history(Store *store, const char *name)
{
    g_autofree char *directory = g_build_filename(store->directory, "sessions", name, NULL);
    History *history = history_new(&store->volume, directory);
    g_ptr_array_add(store->histories, history);
    g_hash_table_insert(store->by_name, history->name, history);
    return history;
}

static bool scan(Store *store, GError **error)
{
    g_autofree char *path = g_build_filename(store->directory, "sessions", NULL);
    struct statvfs filesystem;
    if (!durable_mkdir(path) || statvfs(path, &filesystem) < 0)
        return fail_errno(error, "cannot create %s", path);
    Volume *volume = &store->volume;
    volume->block_bytes = CLAMP(filesystem.f_frsize, 1, MAX_BLOCK_BYTES);
    volume->boot.wall_offset_ns = wall_offset_now_ns();
    if (!g_file_get_contents("/proc/sys/kernel/random/boot_id", &volume->boot.id, NULL, error))
        return false;
    g_strchomp(volume->boot.id);

    g_autoptr(GDir) sessions = g_dir_open(path, 0, error);
    for (const char *name; sessions && (name = g_dir_read_name(sessions));) {
        if (session_name_is_valid(name))
            add_history(store, name);
    }
    store_drain(store);
    return sessions != NULL;
}

static bool lock(Store *store, GError **error)
{
    if (durable_mkdir(store->directory))
        store->lock_fd = open(store->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (store->lock_fd < 0)
        return fail_errno(error, "cannot use %s as the data directory", store->directory);
    if (flock(store->lock_fd, LOCK_EX | LOCK_NB) < 0)
        return fail(error, ERROR_FAILED,
                    "another dial9d is using %s; stop it, or choose another --data-dir",
                    store->directory);
    return true;
}

static void drop_until(History *history, Tier tier, int64_t time_ns)
{
    for (SegmentFile *file; (file = history_oldest(history, tier)) &&
                            (time_ns == INT64_MAX || (file->is_dated && file->end_ns < time_ns));)
        history_drop(history, file);
}

/* A file that is not dated stays for now. This is called again once it is. */
static void apply_ages(void *context)
{
    const Store *store = context;
    uint64_t now_ns = monotonic_ns();
    for (guint i = 0; store->is_tidied && i < store->histories->len; i++) {
        for (Tier tier = 0; tier < TIER_COUNT; tier++) {
            uint64_t age_ns =
                tier == TIER_DIGEST ? store->limits.digest_age_ns : store->limits.max_age_ns;
            drop_until(store->histories->pdata[i], tier, (int64_t)(now_ns - age_ns));
        }
    }
}

Store *store_open(const char *directory, GError **error)
{
    g_autoptr(Store) store = g_new(Store, 1);
    *store = (Store){
        .directory = g_canonicalize_filename(directory, NULL),
        .lock_fd = -1,
        .histories = g_ptr_array_new_with_free_func((GDestroyNotify)history_free),
        .by_name = g_hash_table_new(g_str_hash, g_str_equal),
        .volume.deletions = g_ptr_array_new_with_free_func(g_free),
        .read_queue = disk_queue_new("read"),
    };
    store->write_back = write_back_new(&store->volume, store->by_name, apply_ages, store);
    return lock(store, error) && scan(store, error) ? g_steal_pointer(&store) : NULL;
}

void store_free(Store *store)
{
    if (!store)
        return;
    disk_queue_free(store->read_queue);
    write_back_free(store->write_back);
    g_hash_table_unref(store->by_name);
    g_ptr_array_unref(store->histories);
    fd_close(&store->lock_fd);
    g_ptr_array_unref(store->volume.deletions);
    g_free(store->volume.boot.id);
    g_free(store->directory);
    g_free(store);
}

const char *store_directory(const Store *store)
{
    return store->directory;
}

const char *store_boot_id(const Store *store)
{
    return store->volume.boot.id;
}

uint64_t store_bytes(const Store *store)
{
    return store->volume.bytes;
}

uint64_t store_bytes_written(const Store *store)
{
    return store->bytes_written;
}

static gint compare_histories(gconstpointer a, gconstpointer b)
{
    return strcmp(((const History *)a)->name, ((const History *)b)->name);
}

GList *store_histories(const Store *store)
{
    return g_list_sort(g_hash_table_get_values(store->by_name), compare_histories);
}

History *store_find(const Store *store, const char *name)
{
    return g_hash_table_lookup(store->by_name, name);
}

typedef enum Measure {
    BY_BYTES,
    BY_FILES,
} Measure;

/* Drops one file of a tier, if retention can find any. Live rings have limits of their own. */
static bool evict(Store *store, Tier tier, Measure measure)
{
    g_autofree Claim *claims = g_new(Claim, store->histories->len + 1);
    size_t count = 0;
    for (guint i = 0; i < store->histories->len; i++) {
        History *history = store->histories->pdata[i];
        if (!history_oldest(history, tier) || (tier == TIER_MEMORY && history->ring_bytes))
            continue;
        claims[count++] = (Claim){
            .amount = measure == BY_BYTES ? history->tier_bytes[tier] : history->files[tier].length,
            .last_used_ns = history_end_ns(history),
            .has_ended = !history->is_recorded,
            .owner = history,
        };
    }
    const Claim *claim = retention_choose(claims, count);
    if (claim)
        history_drop(claim->owner, history_oldest(claim->owner, tier));
    return claim != NULL;
}

bool store_make_room(Store *store, uint64_t bytes, GError **error)
{
    const Volume *volume = &store->volume;
    uint64_t max_bytes = store->limits.max_bytes;
    for (Tier tier = 0; tier < TIER_COUNT; tier++) {
        while (volume->tier_files[tier] > MAX_TIER_FILES && evict(store, tier, BY_FILES))
            continue;
    }

    /* One write is not worth most of everyone's history. */
    bool can_fit = bytes <= max_bytes / 2;
    while (can_fit && volume->bytes + bytes > max_bytes) {
        can_fit = (retention_takes_digests(volume->tier_bytes[TIER_DIGEST], max_bytes) &&
                   evict(store, TIER_DIGEST, BY_BYTES)) ||
                  evict(store, TIER_DETAIL, BY_BYTES) || evict(store, TIER_DIGEST, BY_BYTES);
    }
    return can_fit || fail(error, ERROR_LIMIT,
                           "the disk budget of %s is too small for what is being recorded; raise "
                           "max-disk in the config",
                           size_text(max_bytes).text);
}

void store_set_limits(Store *store, const StoreLimits *limits)
{
    store->limits = *limits;
}

static uint64_t held_bytes(const History *history)
{
    return history->bytes + history->tier_bytes[TIER_MEMORY];
}

/* The smallest ended history has the least to lose. Of equals, the one known longest goes. */
static void empty_smallest(Store *store)
{
    History *smallest = NULL;
    for (guint i = 0; i < store->histories->len; i++) {
        History *history = store->histories->pdata[i];
        if (!history->is_recorded && !history_is_empty(history) &&
            (!smallest || held_bytes(history) < held_bytes(smallest)))
            smallest = history;
    }
    for (Tier tier = 0; smallest && tier < TIER_COUNT; tier++)
        drop_until(smallest, tier, INT64_MAX);
}

static void forget_empty(Store *store)
{
    for (guint i = store->histories->len; i-- > 0;) {
        const History *history = store->histories->pdata[i];
        if (history->is_recorded || !history_is_empty(history))
            continue;
        g_hash_table_remove(store->by_name, history->name);
        g_ptr_array_remove_index(store->histories, i);
    }
}

void store_discard(Store *store, const char *name)
{
    History *history = store_find(store, name);
    for (Tier tier = 0; history && tier < TIER_COUNT; tier++)
        drop_until(history, tier, INT64_MAX);
    forget_empty(store);
    write_back_schedule(store->write_back);
}

void store_tidy(Store *store)
{
    store_make_room(store, 0, NULL);
    const GPtrArray *histories = store->histories;
    /* Anyone may delete a file, so the directories are looked at in turn. */
    for (guint i = 0; i < MIN(histories->len, AUDITS_PER_TIDY); i++)
        ((History *)histories->pdata[store->audit_count++ % histories->len])->needs_visit = true;

    store->is_tidied = true;
    apply_ages(store);
    forget_empty(store);
    for (guint count = histories->len; count > MAX_HISTORIES; count--)
        empty_smallest(store);
    write_back_schedule(store->write_back);
}

History *store_acquire(Store *store, const char *name, uint64_t ring_bytes)
{
    History *history = store_find(store, name);
    if (!history)
        history = add_history(store, name);
    history->is_recorded = true;
    history->ring_bytes = ring_bytes;
    history->retry_ns = 0;
    store->disk_recordings += !ring_bytes;
    return history;
}

static uint64_t ended_ring_bytes(const Store *store)
{
    uint64_t bytes = 0;
    for (guint i = 0; i < store->histories->len; i++) {
        const History *history = store->histories->pdata[i];
        bytes += history->ring_bytes ? 0 : history->tier_bytes[TIER_MEMORY];
    }
    return bytes;
}

void store_release(Store *store, History *history)
{
    history_close_segment(history);
    store->disk_recordings -= !history->ring_bytes;
    history->is_recorded = false;

    /* The others make way for this ring, while it still passes for a live one. */
    if (history->ring_bytes) {
        while (ended_ring_bytes(store) + history->tier_bytes[TIER_MEMORY] > MAX_ENDED_RING_BYTES &&
               evict(store, TIER_MEMORY, BY_BYTES))
            continue;
    }
    history->ring_bytes = 0;
    if (history_is_empty(history)) {
        g_hash_table_remove(store->by_name, history->name);
        g_ptr_array_remove(store->histories, history);
    }
    write_back_schedule(store->write_back);
}

/* A segment's age counts from its end, so a long one would keep old events past the limit. */
uint64_t store_segment_ns(const Store *store)
{
    return MIN(store->limits.segment_ns, store->limits.max_age_ns / 2);
}

uint64_t store_segment_bytes(const Store *store, const History *history)
{
    uint64_t bytes = history->ring_bytes
                         ? retention_segment_bytes(history->ring_bytes, 1)
                         : retention_segment_bytes(store->limits.max_bytes, store->disk_recordings);
    return MIN(bytes, store->limits.segment_bytes);
}

static bool make_room_in_ring(History *history, size_t size, GError **error)
{
    while (history->tier_bytes[TIER_MEMORY] + size + BUFFER_OVERHEAD_BYTES > history->ring_bytes) {
        SegmentFile *oldest = history_oldest(history, TIER_MEMORY);
        if (!oldest || size > history->ring_bytes / 2)
            return fail(error, ERROR_LIMIT,
                        "a memory ring of %s is too small for this session; raise --in-memory",
                        size_text(history->ring_bytes).text);
        history_drop(history, oldest);
    }
    return true;
}

/*
 * A history may queue only as much as the queue still has free. One alone thus gets half of the
 * queue, and however busy some are, a quiet one finds room.
 */
bool store_check_queue(const Store *store, const History *history, size_t size, GError **error)
{
    uint64_t max_bytes = store->limits.queue_bytes;
    uint64_t free_bytes = max_bytes - MIN(store->volume.queued_bytes, max_bytes);
    if (history->ring_bytes ||
        (history->queued_bytes ? history->queued_bytes + size : 1) <= free_bytes)
        return true;
    g_autofree char *problem = store_write_problem(store, history);
    return fail(error, ERROR_FAILED, "its share of max-write-queue is full: %s",
                problem ?: "the disk is too slow");
}

bool store_append(Store *store, History *history, const void *bytes, size_t size, GError **error)
{
    if (history->ring_bytes
            ? !make_room_in_ring(history, size, error)
            : !store_make_room(store, history_growth_bytes(history, history->open, size), error))
        return false;
    history_append(history, bytes, size);
    if (!history->ring_bytes)
        store->bytes_written += size;
    if (store->volume.queued_bytes >= store->limits.queue_bytes / EARLY_WRITE_DIVISOR)
        store_write_soon(store);
    return true;
}

bool store_add_digest(Store *store, History *history, uint64_t number, const Digest *digest,
                      const TraceOrigin *origin, int64_t wall_offset_ns, GError **error)
{
    g_autoptr(GString) bytes = g_string_new(NULL);
    if (!trace_write_digest(digest, origin, digest->start_ns, wall_offset_ns, trace_sink_string,
                            bytes, error) ||
        !store_make_room(store, history_growth_bytes(history, NULL, bytes->len), error))
        return false;
    SegmentFile file = {.number = number,
                        .start_ns = (int64_t)digest->start_ns,
                        .end_ns = (int64_t)digest->end_ns,
                        .is_dated = g_str_equal(origin->boot_id, store->volume.boot.id)};
    history_add_digest(history, file, bytes->str, bytes->len);
    store->bytes_written += bytes->len;
    write_back_schedule(store->write_back);
    return true;
}

void store_write_soon(Store *store)
{
    write_back_schedule(store->write_back);
}

DiskQueue *store_write_now(Store *store)
{
    return write_back_start(store->write_back);
}

void store_sync_soon(Store *store)
{
    write_back_sync_soon(store->write_back);
}

void store_drain(Store *store)
{
    write_back_drain(store->write_back);
}

char *store_write_problem(const Store *store, const History *history)
{
    uint64_t delay_ns = write_back_delay_ns(store->write_back);
    if (!history->queued_bytes)
        return NULL;
    if (delay_ns >= SLOW_WRITE_NS)
        return g_strdup_printf("the disk of %s has not answered for %s", store->directory,
                               duration_text(delay_ns).text);
    return history->write_error ? g_strdup(history->write_error->message) : NULL;
}

DiskQueue *store_read_queue(const Store *store)
{
    return store->read_queue;
}

bool store_reads_hang(const Store *store)
{
    return disk_queue_delay_ns(store->read_queue) >= HUNG_READ_NS;
}
