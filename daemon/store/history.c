#include "daemon/store/history.h"

/* A new file can split a block of its directory, and one of the directory's index. */
#define DIRECTORY_GROWTH_BLOCKS 2

/* A file that is yet to be created also holds the room by which its directory may grow. */
static uint64_t occupied_bytes(const History *history, Tier tier, uint64_t size, bool exists)
{
    uint64_t block_bytes = history->volume->block_bytes;
    if (!size)
        return 0;
    if (tier == TIER_MEMORY)
        return size + BUFFER_OVERHEAD_BYTES;
    return ((size + block_bytes - 1) / block_bytes + (exists ? 0 : DIRECTORY_GROWTH_BLOCKS)) *
           block_bytes;
}

uint64_t history_growth_bytes(const History *history, const SegmentFile *file, size_t size)
{
    uint64_t old_size = file ? file->size : 0;
    bool exists = file && file->written_size;
    return occupied_bytes(history, TIER_DETAIL, old_size + size, exists) -
           occupied_bytes(history, TIER_DETAIL, old_size, exists);
}

/* Growth is modulo 2^64, here and below, so that it also subtracts. */
static void count_disk(History *history, uint64_t growth_bytes)
{
    history->bytes += growth_bytes;
    history->volume->bytes += growth_bytes;
}

static void count_queued(History *history, uint64_t growth_bytes)
{
    history->queued_bytes += growth_bytes;
    history->volume->queued_bytes += growth_bytes;
}

static void set_sizes(History *history, SegmentFile *file, uint64_t size, uint64_t written_size)
{
    uint64_t growth_bytes = occupied_bytes(history, file->tier, size, written_size) -
                            occupied_bytes(history, file->tier, file->size, file->written_size);
    file->size = size;
    file->written_size = written_size;
    history->tier_bytes[file->tier] += growth_bytes;
    history->volume->tier_bytes[file->tier] += growth_bytes;
    if (file->tier != TIER_MEMORY)
        count_disk(history, growth_bytes);
}

static SegmentFile *add_file(History *history, SegmentFile description)
{
    SegmentFile *file = g_memdup2(&description, sizeof(description));
    file->size = file->written_size = 0;
    set_sizes(history, file, description.size, description.written_size);
    GQueue *files = &history->files[file->tier];
    GList *before = files->tail;
    while (before && ((const SegmentFile *)before->data)->number > file->number)
        before = before->prev;
    g_queue_insert_after(files, before, file);
    history->volume->tier_files[file->tier]++;
    history->last_number = MAX(history->last_number, file->number);
    return file;
}

static void queue_bytes(History *history, SegmentFile *file, const void *bytes, size_t size)
{
    if (!file->buffers)
        g_queue_push_tail(&history->queued, file);
    segment_file_add_buffer(file, g_bytes_new(bytes, size));
    count_queued(history, size + BUFFER_OVERHEAD_BYTES);
}

/* Frees the first buffers of a file on disk, which hold `size` bytes or are all that it has. */
static void unqueue_bytes(History *history, SegmentFile *file, uint64_t size)
{
    if (!file->buffers || file->tier == TIER_MEMORY)
        return;
    guint count = 0;
    uint64_t freed = 0;
    while (count < file->buffers->len && freed < size)
        freed += g_bytes_get_size(file->buffers->pdata[count++]);
    g_ptr_array_remove_range(file->buffers, 0, count);
    count_queued(history, -(freed + (uint64_t)count * BUFFER_OVERHEAD_BYTES));
    if (file->buffers->len)
        return;
    g_clear_pointer(&file->buffers, g_ptr_array_unref);
    g_queue_remove(&history->queued, file);
}

static void forget_file(History *history, SegmentFile *file)
{
    GQueue *files = &history->files[file->tier];
    g_queue_delete_link(files, files->tail->data == file ? files->tail : g_queue_find(files, file));
    unqueue_bytes(history, file, UINT64_MAX);
    set_sizes(history, file, 0, 0);
    history->volume->tier_files[file->tier]--;
    g_clear_pointer(&file->buffers, g_ptr_array_unref);
    g_free(file);
}

History *history_new(Volume *volume, const char *directory)
{
    History history = {.name = g_path_get_basename(directory),
                       .directory = g_strdup(directory),
                       .serial = ++volume->last_serial,
                       .volume = volume,
                       .needs_visit = true};
    return g_memdup2(&history, sizeof history);
}

void history_free(History *history)
{
    if (!history)
        return;
    history_close_segment(history);
    for (Tier tier = 0; tier < TIER_COUNT; tier++) {
        while (history->files[tier].head)
            forget_file(history, history->files[tier].head->data);
    }
    history_note_directory(history, 0);
    g_clear_error(&history->write_error);
    g_free(history->name);
    g_free(history->directory);
    g_free(history);
}

void history_adopt(History *history, const GArray *files)
{
    uint64_t highest = files->len ? g_array_index(files, SegmentFile, files->len - 1).number : 0;
    for (Tier tier = 0; tier < TIER_COUNT; tier++) {
        for (const GList *link = history->files[tier].head; link; link = link->next)
            ((SegmentFile *)link->data)->number += highest;
    }
    history->last_number += highest;
    for (guint i = 0; i < files->len; i++)
        add_file(history, g_array_index(files, SegmentFile, i));
    history->is_scanned = true;
}

bool history_is_empty(const History *history)
{
    return !history->files[TIER_DETAIL].head && !history->files[TIER_DIGEST].head &&
           !history->files[TIER_MEMORY].head;
}

/* The files that are asked for lie near one end or the other. */
SegmentFile *history_find(const History *history, Tier tier, uint64_t number)
{
    const GQueue *files = &history->files[tier];
    for (const GList *first = files->head, *last = files->tail; first;
         first = first->next, last = last->prev) {
        SegmentFile *low = first->data, *high = last->data;
        if (low->number == number || high->number == number)
            return low->number == number ? low : high;
        if (number < low->number || number > high->number)
            break;
    }
    return NULL;
}

SegmentFile *history_oldest(History *history, Tier tier)
{
    SegmentFile *file = g_queue_peek_head(&history->files[tier]);
    return file == history->open ? NULL : file;
}

void history_drop(History *history, SegmentFile *file)
{
    if (file->written_size) {
        g_ptr_array_add(history->volume->deletions, segment_file_path(history->directory, file));
        history->needs_visit = true;
    }
    forget_file(history, file);
}

void history_open_segment(History *history, uint64_t start_ns)
{
    history->open =
        add_file(history, (SegmentFile){history_open_tier(history), history->last_number + 1,
                                        .start_ns = (int64_t)start_ns, .end_ns = (int64_t)start_ns,
                                        .is_dated = true});
    history->open_is_lost = false;
    if (history->ring_bytes)
        history->buffer = g_byte_array_new();
}

void history_append(History *history, const void *bytes, size_t size)
{
    SegmentFile *file = history->open;
    if (history->buffer)
        g_byte_array_append(history->buffer, bytes, size);
    else if (!history->open_is_lost)
        queue_bytes(history, file, bytes, size);
    set_sizes(history, file, file->size + size, file->written_size);
}

void history_close_segment(History *history)
{
    SegmentFile *file = g_steal_pointer(&history->open);
    if (!file)
        return;
    if (history->buffer) {
        uint8_t *bytes = g_byte_array_free(g_steal_pointer(&history->buffer), false);
        segment_file_add_buffer(file, g_bytes_new_take(g_realloc(bytes, file->size), file->size));
    }
    if (!file->size || history->open_is_lost)
        history_drop(history, file);
}

void history_add_digest(History *history, SegmentFile digest, const void *bytes, size_t size)
{
    digest.tier = TIER_DIGEST;
    digest.size = size;
    queue_bytes(history, add_file(history, digest), bytes, size);
}

void history_note_written(History *history, SegmentFile *file, uint64_t written_size)
{
    unqueue_bytes(history, file, written_size - file->written_size);
    set_sizes(history, file, file->size, written_size);
}

void history_note_resized(History *history, SegmentFile *file, uint64_t size)
{
    set_sizes(history, file, size, size);
}

void history_note_lost(History *history, SegmentFile *file)
{
    if (file != history->open) {
        history_drop(history, file);
        return;
    }
    unqueue_bytes(history, file, UINT64_MAX);
    history->open_is_lost = true;
}

void history_note_directory(History *history, uint64_t bytes)
{
    count_disk(history, bytes - history->directory_bytes);
    history->directory_bytes = bytes;
}
