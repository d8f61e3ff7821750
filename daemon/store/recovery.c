#include "daemon/store/recovery.h"

#include "lib/base/fd.h"
#include "lib/trace/block_file.h"
#include "lib/trace/digest_events.h"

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
    history_resize(history, TIER_DETAIL, file, walk.next_offset);
    if (walk.header.kind == BLOCK_SEAL)
        return true;

    BlockHeader header = block_seal(walk.reached_ns, segment->salt);
    if (pwrite(fd, &header, sizeof(header), (off_t)file->size) != sizeof(header))
        return fail_errno(error, "cannot seal %s", segment->path);
    history_resize(history, TIER_DETAIL, file, file->size + sizeof(header));
    return true;
}

/* The last segment that holds anything, sealed if that can be done; or NULL. */
static TraceReader *mend_last_segment(History *history, uint64_t *number)
{
    for (SegmentFile *file; (file = g_queue_peek_tail(&history->files[TIER_DETAIL]));) {
        g_autofree char *path = history_path(history, TIER_DETAIL, file->number);
        g_autoptr(GError) error = NULL;
        g_autoptr(TraceReader) reader = trace_reader_open(path, &error);
        *number = file->number;
        if (!reader && g_error_matches(error, DIAL9_ERROR, ERROR_CORRUPT)) {
            g_message("deleting a segment in which nothing can be read: %s", error->message);
            history_drop(history, TIER_DETAIL, file);
            continue;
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
    return NULL;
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

/* Returns the number of the last digest that remains, or 0. */
static uint64_t drop_torn_digest(History *history)
{
    for (SegmentFile *file; (file = g_queue_peek_tail(&history->files[TIER_DIGEST]));) {
        g_autofree char *path = history_path(history, TIER_DIGEST, file->number);
        g_autoptr(GError) error = NULL;
        g_autoptr(TraceReader) reader = trace_reader_open(path, &error);
        if (reader ? last_segment(reader)->sealed
                   : !g_error_matches(error, DIAL9_ERROR, ERROR_CORRUPT))
            return file->number;
        history_drop(history, TIER_DIGEST, file);
    }
    return 0;
}

static void recover_history(Store *store, History *history)
{
    store_make_room(store, history->volume->block_bytes, NULL);
    uint64_t digest_number = drop_torn_digest(history), number = 0;
    g_autoptr(TraceReader) reader = mend_last_segment(history, &number);
    if (reader && number > digest_number && reader->end_ns > reader->start_ns)
        rebuild_digest(store, history, number, reader);
}

void recover_store(Store *store)
{
    g_autoptr(GList) histories = store_histories(store);
    for (const GList *link = histories; link; link = link->next)
        recover_history(store, link->data);
}
