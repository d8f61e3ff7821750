#include "daemon/store/history.h"

#include "daemon/store/sharing.h"
#include "lib/base/clock.h"
#include "lib/base/fd.h"
#include "lib/trace/reader.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

/* A new file can split a block of its directory, and one of the directory's index. */
#define DIRECTORY_GROWTH_BLOCKS 2

static const char *const suffixes[] = {
    [TIER_DETAIL] = SEGMENT_SUFFIX, [TIER_DIGEST] = DIGEST_SUFFIX};

char *history_path(const History *history, Tier tier, uint64_t number)
{
    return g_strdup_printf("%s/%010" PRIu64 "%s", history->directory, number, suffixes[tier]);
}

static uint64_t occupied_bytes(const History *history, Tier tier, uint64_t size)
{
    uint64_t block_bytes = history->volume->block_bytes;
    if (tier == TIER_MEMORY)
        return size ? size + MEMORY_SEGMENT_OVERHEAD_BYTES : 0;
    return (size + block_bytes - 1) / block_bytes * block_bytes;
}

uint64_t history_growth_bytes(const History *history, const SegmentFile *file, size_t size)
{
    uint64_t old_size = file ? file->size : 0;
    return occupied_bytes(history, TIER_DETAIL, old_size + size) -
           occupied_bytes(history, TIER_DETAIL, old_size) +
           (old_size ? 0 : DIRECTORY_GROWTH_BLOCKS * history->volume->block_bytes);
}

/* Growth is modulo 2^64, so that it also subtracts. */
static void count_disk(History *history, uint64_t growth_bytes)
{
    history->bytes += growth_bytes;
    history->volume->bytes += growth_bytes;
}

void history_resize(History *history, Tier tier, SegmentFile *file, uint64_t size)
{
    uint64_t growth_bytes =
        occupied_bytes(history, tier, size) - occupied_bytes(history, tier, file->size);
    file->size = size;
    history->tier_bytes[tier] += growth_bytes;
    history->volume->tier_bytes[tier] += growth_bytes;
    if (tier != TIER_MEMORY)
        count_disk(history, growth_bytes);
}

static SegmentFile *add_file(History *history, Tier tier, SegmentFile description)
{
    SegmentFile *file = g_memdup2(&description, sizeof(description));
    file->size = 0;
    history_resize(history, tier, file, description.size);
    g_queue_push_tail(&history->files[tier], file);
    history->volume->tier_files[tier]++;
    history->last_number = MAX(history->last_number, file->number);
    return file;
}

static void forget_file(History *history, Tier tier, GList *link)
{
    SegmentFile *file = link->data;
    history_resize(history, tier, file, 0);
    history->volume->tier_files[tier]--;
    g_queue_delete_link(&history->files[tier], link);
    g_bytes_unref(file->bytes);
    g_free(file);
}

static bool has_files(const History *history)
{
    return history->tier_bytes[TIER_DETAIL] || history->tier_bytes[TIER_DIGEST] || history->fd >= 0;
}

/* Returns whether the directory has changed since the last look. */
static bool look_at_directory(History *history)
{
    struct stat status = {0};
    uint64_t bytes = stat(history->directory, &status) == 0 ? status.st_blocks * S_BLKSIZE : 0;
    bool has_changed = status.st_mtim.tv_sec != history->directory_time.tv_sec ||
                       status.st_mtim.tv_nsec != history->directory_time.tv_nsec;
    history->directory_time = status.st_mtim;
    count_disk(history, bytes - history->directory_bytes);
    history->directory_bytes = bytes;
    return has_changed;
}

/* These two bracket each change that the daemon makes to the directory. */
static void begin_change(History *history)
{
    history->was_disturbed |= look_at_directory(history);
}

static void end_change(History *history)
{
    if (!has_files(history))
        rmdir(history->directory);
    look_at_directory(history);
}

static gint by_number(gconstpointer a, gconstpointer b, G_GNUC_UNUSED gpointer context)
{
    uint64_t first = ((const SegmentFile *)a)->number, second = ((const SegmentFile *)b)->number;
    return (first > second) - (first < second);
}

static void take_in_file(History *history, const char *name)
{
    uint64_t number = g_ascii_strtoull(name, NULL, 10);
    Tier tier = g_str_has_suffix(name, DIGEST_SUFFIX) ? TIER_DIGEST : TIER_DETAIL;
    g_autofree char *path = history_path(history, tier, number);
    struct stat status;
    if (!g_str_equal(strrchr(path, '/') + 1, name) || lstat(path, &status) < 0 ||
        !S_ISREG(status.st_mode))
        return;
    if (!status.st_size) {
        unlink(path);
        return;
    }
    /* The time of the last write stands if the file turns out to be unreadable. */
    int64_t end_ns = status.st_mtim.tv_sec * (int64_t)NS_PER_S + status.st_mtim.tv_nsec -
                     history->volume->wall_offset_ns;
    end_ns = MIN(end_ns, (int64_t)monotonic_ns());
    add_file(history, tier, (SegmentFile){number, status.st_size, end_ns, end_ns});
}

History *history_new(Volume *volume, const char *directory)
{
    History *history = g_new(History, 1);
    *history = (History){
        .name = g_path_get_basename(directory),
        .directory = g_strdup(directory),
        .volume = volume,
        .fd = -1,
    };
    g_autoptr(GDir) entries = g_dir_open(directory, 0, NULL);
    for (const char *name; entries && (name = g_dir_read_name(entries));)
        take_in_file(history, name);
    g_queue_sort(&history->files[TIER_DETAIL], by_number, NULL);
    g_queue_sort(&history->files[TIER_DIGEST], by_number, NULL);
    end_change(history);
    return history;
}

void history_free(History *history)
{
    if (!history)
        return;
    history_close_segment(history);
    for (Tier tier = 0; tier < TIER_COUNT; tier++) {
        while (history->files[tier].head)
            forget_file(history, tier, history->files[tier].head);
    }
    count_disk(history, -history->directory_bytes);
    g_free(history->name);
    g_free(history->directory);
    g_free(history);
}

bool history_is_empty(const History *history)
{
    return !history->files[TIER_DETAIL].head && !history->files[TIER_DIGEST].head &&
           !history->files[TIER_MEMORY].head;
}

SegmentFile *history_oldest(History *history, Tier tier)
{
    SegmentFile *file = g_queue_peek_head(&history->files[tier]);
    return file == history->open ? NULL : file;
}

/* Only the wall clock relates an earlier boot to this one, which began at 0. */
const SegmentFile *history_date(const History *history, Tier tier, SegmentFile *file)
{
    if (file->is_dated)
        return file;
    file->is_dated = true;
    g_autofree char *path = history_path(history, tier, file->number);
    g_autoptr(TraceReader) reader = trace_reader_open(path, NULL);
    if (!reader)
        return file;
    file->end_ns = (int64_t)reader->end_ns;
    if (!g_str_equal(trace_reader_segment(reader, 0)->origin.boot_id, history->volume->boot_id)) {
        __int128 wall_ns = reader_clock_wall_ns(&reader->clock, reader->end_ns);
        file->end_ns = CLAMP(wall_ns - history->volume->wall_offset_ns, INT64_MIN / 4, 0);
    }
    file->start_ns = file->end_ns - (int64_t)(reader->end_ns - reader->start_ns);
    return file;
}

void history_drop(History *history, Tier tier, SegmentFile *file)
{
    GQueue *files = &history->files[tier];
    GList *link = files->tail->data == file ? files->tail : g_queue_find(files, file);
    if (tier == TIER_MEMORY) {
        forget_file(history, tier, link);
        return;
    }
    g_autofree char *path = history_path(history, tier, file->number);
    begin_change(history);
    unlink(path);
    forget_file(history, tier, link);
    end_change(history);
}

static int create_file(History *history, Tier tier, uint64_t number, GError **error)
{
    g_autofree char *path = history_path(history, tier, number);
    begin_change(history);
    int fd = -1;
    if (g_mkdir_with_parents(history->directory, STORE_DIRECTORY_MODE) == 0) {
        sharing_inherit(history->directory);
        fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, STORE_FILE_MODE);
    }
    if (fd < 0)
        fail_errno(error, "cannot create %s", path);
    else
        sharing_inherit(path);
    look_at_directory(history);
    return fd;
}

static bool write_at(const History *history, int fd, uint64_t offset, const char *bytes,
                     size_t size, GError **error)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pwrite(fd, bytes + done, size - done, (off_t)(offset + done));
        if (count < 0) {
            fail_errno(error, "cannot write to %s", history->directory);
            /* If this fails too, readers skip the torn block. */
            G_GNUC_UNUSED int ignored = ftruncate(fd, (off_t)offset);
            return false;
        }
        done += count;
    }
    return true;
}

void history_open_segment(History *history, uint64_t start_ns)
{
    SegmentFile file = {history->last_number + 1, 0, (int64_t)start_ns, (int64_t)start_ns, true};
    history->open = add_file(history, history_open_tier(history), file);
    history->open_is_lost = false;
    if (history->ring_bytes)
        history->buffer = g_byte_array_new();
}

static bool append_to_file(History *history, const void *bytes, size_t size, GError **error)
{
    const SegmentFile *file = history->open;
    if (history->fd < 0 &&
        (history->fd = create_file(history, TIER_DETAIL, file->number, error)) < 0)
        return false;
    struct stat status;
    if (fstat(history->fd, &status) == 0 &&
        (!status.st_nlink || (uint64_t)status.st_size < file->size))
        history->open_is_lost = true;
    return history->open_is_lost || write_at(history, history->fd, file->size, bytes, size, error);
}

bool history_append(History *history, const void *bytes, size_t size, GError **error)
{
    if (history->buffer)
        g_byte_array_append(history->buffer, bytes, size);
    else if (!append_to_file(history, bytes, size, error))
        return false;
    history_resize(history, history_open_tier(history), history->open, history->open->size + size);
    return true;
}

void history_close_segment(History *history)
{
    SegmentFile *file = g_steal_pointer(&history->open);
    if (!file)
        return;
    fd_close(&history->fd);
    if (history->buffer) {
        uint8_t *bytes = g_byte_array_free(g_steal_pointer(&history->buffer), false);
        file->bytes = g_bytes_new_take(g_realloc(bytes, file->size), file->size);
    }
    if (!file->size || history->open_is_lost)
        history_drop(history, history_open_tier(history), file);
}

bool history_add_digest(History *history, const SegmentFile *digest, const void *bytes,
                        GError **error)
{
    AUTO_FD int fd = create_file(history, TIER_DIGEST, digest->number, error);
    if (fd < 0)
        return false;
    SegmentFile *file = add_file(history, TIER_DIGEST, *digest);
    if (write_at(history, fd, 0, bytes, digest->size, error))
        return true;
    history_drop(history, TIER_DIGEST, file);
    return false;
}

bool history_still_has(const History *history, Tier tier, const SegmentFile *file)
{
    if (tier == TIER_MEMORY)
        return true;
    g_autofree char *path = history_path(history, tier, file->number);
    struct stat status;
    return lstat(path, &status) == 0 && (uint64_t)status.st_size >= file->size;
}

void history_audit(History *history)
{
    begin_change(history);
    if (!history->was_disturbed)
        return;
    history->was_disturbed = false;
    for (Tier tier = 0; tier < TIER_COUNT; tier++) {
        for (GList *link = history->files[tier].head, *next; link; link = next) {
            next = link->next;
            if (link->data != history->open && !history_still_has(history, tier, link->data))
                forget_file(history, tier, link);
        }
    }
    end_change(history);
}
