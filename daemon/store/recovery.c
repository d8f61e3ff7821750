#include "daemon/store/recovery.h"

#include "daemon/store/durable.h"
#include "lib/base/fd.h"
#include "lib/trace/block_file.h"
#include "lib/trace/digest_events.h"

/* A loss of power can tear any file that was written in the last seconds, and not only the last. */
#define UNSYNCED_NS (10 * NS_PER_S)

static const TraceSegment *last_segment(const TraceReader *reader)
{
    return trace_reader_segment(reader, reader->segments->len - 1);
}

/* After a loss of power, a file may have its full length and not all of its contents. */
static BlockWalk find_last_intact_block(BlockFile *block_file, const TraceSegment *segment)
{
    BlockWalk walk = {.salt = segment->salt, .next_offset = segment->first_offset}, intact = walk;
    while (walk.next_offset < segment->end_offset &&
           block_file_next(block_file, &walk) == BLOCK_FOUND) {
        if (block_file_is_intact(block_file, &walk))
            intact = walk;
    }
    return intact;
}

static bool seal(History *history, SegmentFile *file, const TraceSegment *segment, GError **error)
{
    AUTO_FD int fd = open(segment->path, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    g_auto(BlockFile) block_file = {0};
    if (!block_file_attach(&block_file, fd, segment->path, error))
        return false;
    BlockWalk walk = find_last_intact_block(&block_file, segment);
    if (ftruncate(fd, (off_t)walk.next_offset) < 0)
        return fail_errno(error, "cannot shorten %s", segment->path);
    history_note_resized(history, file, walk.next_offset);
    if (walk.header.kind == BLOCK_SEAL)
        return true;

    BlockHeader header = block_seal(walk.reached_ns, segment->salt);
    if (pwrite(fd, &header, sizeof(header), (off_t)file->size) != sizeof(header))
        return fail_errno(error, "cannot seal %s", segment->path);
    history_note_resized(history, file, file->size + sizeof(header));
    return durable_sync(segment->path) || fail_errno(error, "cannot sync %s", segment->path);
}

/* Opens a segment, sealed if that can be done. One that holds nothing is dropped. */
static TraceReader *mend_segment(History *history, SegmentFile *file)
{
    g_autofree char *path = segment_file_path(history->directory, file);
    g_autoptr(GError) error = NULL;
    g_autoptr(TraceReader) reader = trace_reader_open(path, &error);
    if (!reader && g_error_matches(error, DIAL9_ERROR, ERROR_CORRUPT)) {
        g_message("deleting a segment in which nothing can be read: %s", error->message);
        history_drop(history, file);
        return NULL;
    }
    if (reader && last_segment(reader)->sealed && !reader->torn_count)
        return g_steal_pointer(&reader);
    if (reader && seal(history, file, last_segment(reader), &error))
        g_message("recovered %s, which was left open", path);
    else
        g_warning("cannot recover a segment: %s", error->message);
    file->is_dated = false;
    return trace_reader_open(path, NULL);
}

static void rebuild_digest(Store *store, History *history, uint64_t number, TraceReader *reader)
{
    g_autoptr(Digest) digest = trace_digest_events(reader);
    g_autoptr(GError) error = NULL;
    if (!store_add_digest(store, history, number, digest, &last_segment(reader)->origin,
                          reader_clock_span(&reader->clock, reader->end_ns)->wall_offset_ns,
                          &error))
        g_warning("%s has no digest: %s", reader->name, error->message);
}

/* Checks the digests from `number` on, and on down to the first that is sound. */
static void drop_torn_digests(History *history, uint64_t number)
{
    for (const GList *link = history->files[TIER_DIGEST].tail; link;) {
        SegmentFile *file = link->data;
        link = link->prev;
        g_autofree char *path = segment_file_path(history->directory, file);
        g_autoptr(GError) error = NULL;
        g_autoptr(TraceReader) reader = trace_reader_open(path, &error);
        if (reader ? !last_segment(reader)->sealed
                   : g_error_matches(error, DIAL9_ERROR, ERROR_CORRUPT))
            history_drop(history, file);
        else if (file->number <= number)
            return;
    }
}

/* Returns the numbers of the segments that ended within UNSYNCED_NS of the last, newest first. */
static GArray *mend_last_segments(History *history)
{
    GArray *numbers = g_array_new(false, false, sizeof(uint64_t));
    uint64_t last_ns = 0;
    for (const GList *link = history->files[TIER_DETAIL].tail; link;) {
        SegmentFile *file = link->data;
        link = link->prev;
        g_autoptr(TraceReader) reader = mend_segment(history, file);
        if (!reader)
            continue;
        last_ns = last_ns ?: reader->end_ns;
        g_array_append_val(numbers, file->number);
        if (last_ns - reader->end_ns > UNSYNCED_NS) /* or it is of another boot, and later */
            break;
    }
    return numbers;
}

static void recover_history(Store *store, History *history)
{
    store_make_room(store, history->volume->block_bytes, NULL);
    g_autoptr(GArray) numbers = mend_last_segments(history);
    drop_torn_digests(history, numbers->len ? g_array_index(numbers, uint64_t, numbers->len - 1)
                                            : UINT64_MAX);
    for (guint i = numbers->len; i-- > 0;) {
        uint64_t number = g_array_index(numbers, uint64_t, i);
        const SegmentFile *file = history_find(history, TIER_DETAIL, number);
        if (!file || history_find(history, TIER_DIGEST, number))
            continue;
        g_autofree char *path = segment_file_path(history->directory, file);
        g_autoptr(TraceReader) reader = trace_reader_open(path, NULL);
        if (reader && reader->end_ns > reader->start_ns)
            rebuild_digest(store, history, number, reader);
    }
}

void recover_store(Store *store)
{
    g_autoptr(GList) histories = store_histories(store);
    for (const GList *link = histories; link; link = link->next)
        recover_history(store, link->data);
}
