#include "daemon/store/segment_file.h"

#include "daemon/store/durable.h"
#include "daemon/store/sharing.h"
#include "lib/base/fd.h"
#include "lib/trace/reader.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

static void file_clear(gpointer pointer)
{
    g_clear_pointer(&((SegmentFile *)pointer)->buffers, g_ptr_array_unref);
}

GArray *segment_files_new(void)
{
    GArray *files = g_array_new(false, false, sizeof(SegmentFile));
    g_array_set_clear_func(files, file_clear);
    return files;
}

void segment_file_add_buffer(SegmentFile *file, GBytes *bytes)
{
    if (!file->buffers)
        file->buffers = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    g_ptr_array_add(file->buffers, bytes);
}

void segment_files_add_copy(GArray *files, const SegmentFile *file, guint max_buffers)
{
    SegmentFile copy = *file;
    copy.buffers = NULL;
    for (guint i = 0; file->buffers && i < MIN(file->buffers->len, max_buffers); i++)
        segment_file_add_buffer(&copy, g_bytes_ref(file->buffers->pdata[i]));
    g_array_append_val(files, copy);
}

char *segment_file_path(const char *directory, const SegmentFile *file)
{
    return g_strdup_printf("%s/%010" PRIu64 "%s", directory, file->number,
                           file->tier == TIER_DIGEST ? DIGEST_SUFFIX : SEGMENT_SUFFIX);
}

static void scan_file(const char *directory, const char *name, const Boot *boot, GArray *files)
{
    SegmentFile file = {g_str_has_suffix(name, DIGEST_SUFFIX) ? TIER_DIGEST : TIER_DETAIL,
                        g_ascii_strtoull(name, NULL, 10)};
    g_autofree char *path = segment_file_path(directory, &file);
    struct stat status;
    if (!g_str_equal(strrchr(path, '/') + 1, name) || lstat(path, &status) < 0 ||
        !S_ISREG(status.st_mode))
        return;
    if (!status.st_size) {
        unlink(path);
        return;
    }
    int64_t wall_ns = status.st_mtim.tv_sec * (int64_t)NS_PER_S + status.st_mtim.tv_nsec;
    file.start_ns = file.end_ns = MIN(wall_ns - boot->wall_offset_ns, (int64_t)monotonic_ns());
    file.size = file.written_size = status.st_size;
    g_array_append_val(files, file);
}

static gint by_number(gconstpointer a, gconstpointer b)
{
    uint64_t first = ((const SegmentFile *)a)->number, second = ((const SegmentFile *)b)->number;
    return (first > second) - (first < second);
}

GArray *segment_files_scan(const char *directory, const Boot *boot)
{
    GArray *files = segment_files_new();
    g_autoptr(GDir) entries = g_dir_open(directory, 0, NULL);
    for (const char *name; entries && (name = g_dir_read_name(entries));)
        scan_file(directory, name, boot, files);
    g_array_sort(files, by_number);
    return files;
}

/* Only the wall clock relates an earlier boot to this one, which began at 0. */
void segment_file_date(const char *directory, SegmentFile *file, const Boot *boot)
{
    if (file->is_dated)
        return;
    file->is_dated = true;
    g_autofree char *path = segment_file_path(directory, file);
    g_autoptr(TraceReader) reader = trace_reader_open(path, NULL);
    if (!reader)
        return;
    file->end_ns = (int64_t)reader->end_ns;
    if (!g_str_equal(trace_reader_segment(reader, 0)->origin.boot_id, boot->id)) {
        __int128 wall_ns = reader_clock_wall_ns(&reader->clock, reader->end_ns);
        file->end_ns = CLAMP(wall_ns - boot->wall_offset_ns, INT64_MIN / 4, 0);
    }
    file->start_ns = file->end_ns - (int64_t)(reader->end_ns - reader->start_ns);
}

bool segment_file_is_whole(const char *directory, const SegmentFile *file)
{
    if (!file->written_size)
        return true;
    g_autofree char *path = segment_file_path(directory, file);
    struct stat status;
    return lstat(path, &status) == 0 && (uint64_t)status.st_size >= file->written_size;
}

static int create(const char *directory, const char *path)
{
    if (g_mkdir_with_parents(directory, STORE_DIRECTORY_MODE) < 0)
        return -1;
    sharing_inherit(directory);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, STORE_FILE_MODE);
    if (fd >= 0)
        sharing_inherit(path);
    return fd;
}

bool segment_file_write(const char *directory, SegmentFile *file, GError **error)
{
    g_autofree char *path = segment_file_path(directory, file);
    AUTO_FD int fd = file->written_size ? open(path, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)
                                        : create(directory, path);
    struct stat status;
    if (fd < 0 ? file->written_size && errno == ENOENT
               : fstat(fd, &status) == 0 && (uint64_t)status.st_size < file->written_size)
        return fail(error, ERROR_CORRUPT, "%s was deleted or cut short", path);
    if (fd < 0)
        return fail_errno(error, "cannot %s %s", file->written_size ? "open" : "create", path);

    for (guint i = 0; i < file->buffers->len; i++) {
        size_t size;
        const void *bytes = g_bytes_get_data(file->buffers->pdata[i], &size);
        if (!write_all_at(fd, file->written_size, bytes, size)) {
            fail_errno(error, "cannot write to %s", directory);
            /* If this fails too, readers skip the torn block, and the next try overwrites it. */
            G_GNUC_UNUSED int ignored =
                file->written_size ? ftruncate(fd, (off_t)file->written_size) : unlink(path);
            return false;
        }
        file->written_size += size;
    }
    return true;
}
