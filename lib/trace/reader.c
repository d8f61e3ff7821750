#include "lib/trace/reader.h"

#include "lib/base/fd.h"
#include "lib/trace/scan.h"

#include <dirent.h>

static TraceReader *reader_new(const char *name, int fd)
{
    TraceReader *reader = g_new(TraceReader, 1);
    *reader = (TraceReader){
        .name = g_strdup(name),
        .fd = fd,
        .segments = g_array_new(false, false, sizeof(TraceSegment)),
        .clock.spans = g_array_new(false, false, sizeof(ClockSpan)),
        .strings = g_string_chunk_new(1024),
        .classifier = wait_classifier_new(),
        .faults = g_ptr_array_new_with_free_func((GDestroyNotify)g_error_free),
    };
    return reader;
}

void trace_reader_free(TraceReader *reader)
{
    if (!reader)
        return;
    g_free(reader->name);
    fd_close(&reader->fd);
    g_array_unref(reader->segments);
    g_array_unref(reader->clock.spans);
    g_string_chunk_free(reader->strings);
    wait_classifier_free(reader->classifier);
    g_ptr_array_unref(reader->faults);
    g_free(reader);
}

bool trace_reader_window(const TraceReader *reader, int64_t since_ns, int64_t until_ns,
                         TraceWindow *window)
{
    since_ns = MAX(since_ns, (int64_t)reader->start_ns);
    until_ns = MIN(until_ns, (int64_t)reader->end_ns);
    for (guint i = 1; i < reader->segments->len; i++) {
        const TraceSegment *segment = trace_reader_segment(reader, i);
        int64_t down_ns = (int64_t)segment[-1].end_ns, up_ns = (int64_t)segment->start_ns;
        if (segment->after_reboot && since_ns > down_ns && since_ns < up_ns)
            since_ns = up_ns;
        if (segment->after_reboot && until_ns > down_ns && until_ns < up_ns)
            until_ns = down_ns;
    }
    if (since_ns > until_ns)
        return false;
    *window = (TraceWindow){since_ns, until_ns};
    DigestedTime digested = trace_reader_digested(reader, *window);
    if (digested.count)
        *window = (TraceWindow){MIN(window->since_ns, digested.start_ns),
                                MAX(window->until_ns, digested.end_ns)};
    return true;
}

DigestedTime trace_reader_digested(const TraceReader *reader, TraceWindow window)
{
    DigestedTime digested = {0};
    for (guint i = 0; i < reader->segments->len; i++) {
        const TraceSegment *segment = trace_reader_segment(reader, i);
        if (!trace_window_has_digest(window, segment))
            continue;
        if (!digested.count++)
            digested.start_ns = segment->start_ns;
        digested.end_ns = segment->end_ns;
        digested.total_ns += segment->end_ns - segment->start_ns;
    }
    return digested;
}

void trace_reader_add_fault(TraceReader *reader, GError *fault, bool is_torn)
{
    if (is_torn)
        reader->torn_count++;
    else
        reader->damaged_count++;
    if (reader->faults->len < MAX_LISTED_FAULTS)
        g_ptr_array_add(reader->faults, fault);
    else
        g_error_free(fault);
}

void trace_reader_add_damage(TraceReader *reader, const char *path, uint64_t offset,
                             const char *reason)
{
    GError *fault = g_error_new(DIAL9_ERROR, ERROR_CORRUPT,
                                "%s has a damaged block at byte %" G_GUINT64_FORMAT ": %s", path,
                                offset, reason);
    trace_reader_add_fault(reader, fault, false);
}

/* With nothing to read, the first fault is no longer a warning but the reason. */
static bool check_has_segments(const TraceReader *reader, GError **error)
{
    if (reader->segments->len)
        return true;
    if (!reader->faults->len)
        return fail(error, ERROR_NOT_FOUND,
                    "%s holds no trace; name a .d9 file, or a directory of them such as "
                    "/var/lib/dial9/sessions/NAME",
                    reader->name);
    const GError *fault = reader->faults->pdata[0];
    return fail(error, fault->code, "%s%s", fault->message,
                reader->damaged_count ? "" : "; no events come before it");
}

TraceReader *trace_reader_open_fd(int fd, const char *name, GError **error)
{
    g_autoptr(TraceReader) reader = reader_new(name, fd);
    g_auto(BlockFile) file = {0};
    if (!block_file_attach(&file, fd, name, error) || !scan_file(reader, &file, name, error) ||
        !check_has_segments(reader, error))
        return NULL;
    return g_steal_pointer(&reader);
}

/* While the daemon runs, a file may be gone by now, or not yet have its first bytes. */
static bool scan_member(TraceReader *reader, BlockFile *file, const char *name, GError **error)
{
    g_autofree char *path = g_build_filename(reader->name, name, NULL);
    AUTO_FD int fd = open(path, TRACE_OPEN_FLAGS);
    GError *fault = NULL;
    if (fd < 0 && errno == ENOENT)
        return true;
    if (block_file_attach(file, fd, path, &fault))
        return !file->size || scan_file(reader, file, path, error);
    trace_reader_add_fault(reader, fault, false);
    return true;
}

static int is_trace_file(const struct dirent *entry)
{
    return g_str_has_suffix(entry->d_name, SEGMENT_SUFFIX) ||
           g_str_has_suffix(entry->d_name, DIGEST_SUFFIX);
}

/* A digest comes just after the file that it sums up, and is passed over if that could be read. */
static bool is_redundant(const TraceReader *reader, const char *name)
{
    const TraceSegment *last = trace_reader_segment(reader, reader->segments->len - 1);
    if (!last || last->is_digest || !g_str_has_suffix(name, DIGEST_SUFFIX))
        return false;
    g_autofree char *twin =
        g_strdup_printf("/%.*s" SEGMENT_SUFFIX, (int)(strlen(name) - strlen(DIGEST_SUFFIX)), name);
    return g_str_has_suffix(last->path, twin);
}

static TraceReader *open_directory(const char *path, GError **error)
{
    struct dirent **entries;
    int count = scandir(path, &entries, is_trace_file, alphasort);
    if (count < 0) {
        fail_errno(error, "cannot read %s", path);
        return NULL;
    }

    g_autoptr(TraceReader) reader = reader_new(path, -1);
    g_auto(BlockFile) file = {0};
    bool scanned = true;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (scanned && !is_redundant(reader, name))
            scanned = scan_member(reader, &file, name, error);
        free(entries[i]);
    }
    free(entries);
    return scanned && check_has_segments(reader, error) ? g_steal_pointer(&reader) : NULL;
}

TraceReader *trace_reader_open(const char *path, GError **error)
{
    if (g_file_test(path, G_FILE_TEST_IS_DIR))
        return open_directory(path, error);
    int fd = open(path, TRACE_OPEN_FLAGS);
    if (fd >= 0)
        return trace_reader_open_fd(fd, path, error);
    fail_errno(error, "cannot read %s", path);
    return NULL;
}
