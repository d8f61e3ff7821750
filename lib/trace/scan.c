#include "lib/trace/scan.h"

#define MAX_CLOCK_SPANS 262144 /* each segment has one, and another for each step */
#define MAX_ORIGIN_STRING_BYTES 255

/* A segment as it was found, with times on its own monotonic clock. */
typedef struct Found {
    TraceSegment segment;
    uint64_t previous_end_ns;
    guint first_span;
    guint span_count;
} Found;

typedef struct Scan {
    TraceReader *reader;
    BlockFile *file;
    const char *path;
    GArray *found;
    GArray *spans; /* of all that were found */

    Found current;
    uint64_t content_offset; /* of its digest or first checkpoint; without one it is of no use */
} Scan;

#define ADD_FAULT(scan, is_torn, code, ...)                                                        \
    trace_reader_add_fault((scan)->reader, g_error_new(DIAL9_ERROR, code, __VA_ARGS__), is_torn)

static void note_torn(const Scan *scan, uint64_t offset)
{
    ADD_FAULT(scan, true, ERROR_CORRUPT,
              "%s is torn: the block at byte %" G_GUINT64_FORMAT " is incomplete, and is left out",
              scan->path, offset);
}

static const char *take_origin_string(Cursor *payload, GStringChunk *strings)
{
    g_autofree char *text = take_string(payload);
    g_autofree char *short_text = g_strndup(text ? text : "", MAX_ORIGIN_STRING_BYTES);
    return g_string_chunk_insert_const(strings, short_text);
}

static const char *take_patterns(Cursor *payload, GStringChunk *strings)
{
    g_autofree char *text = cursor_left(payload) ? take_string(payload) : NULL;
    return g_string_chunk_insert_const(strings, text ?: "");
}

static void take_origin(Scan *scan, Cursor *payload)
{
    TraceOrigin *origin = &scan->current.segment.origin;
    scan->current.previous_end_ns = take_number(payload);
    origin->cpu_count = take_at_most(payload, UINT32_MAX);
    const char **strings[] = {&origin->boot_id, &origin->session, &origin->host, &origin->kernel,
                              &origin->writer};
    for (size_t i = 0; i < G_N_ELEMENTS(strings); i++)
        *strings[i] = take_origin_string(payload, scan->reader->strings);
    /* Version 0.1.0 ended the block here, and ran on one machine only. */
    origin->machine =
        cursor_left(payload) ? take_origin_string(payload, scan->reader->strings) : "x86_64";
    origin->patterns.idle = take_patterns(payload, scan->reader->strings);
    origin->patterns.stall = take_patterns(payload, scan->reader->strings);
}

/* Returns false if the segment cannot go on. */
static bool note_block(Scan *scan, const BlockWalk *walk)
{
    BlockKind kind = walk->header.kind;
    Found *current = &scan->current;
    if ((kind == BLOCK_ORIGIN) != (current->span_count == 0) ||
        current->span_count > MAX_CLOCK_SPANS)
        return false;
    if (scan->content_offset && kind != BLOCK_SEAL && block_kind_is_known(kind) &&
        (kind == BLOCK_DIGEST || current->segment.is_digest))
        return false;
    if ((kind == BLOCK_CHECKPOINT || kind == BLOCK_DIGEST) && !scan->content_offset) {
        scan->content_offset = walk->offset;
        current->segment.is_digest = kind == BLOCK_DIGEST;
    }
    current->segment.sealed = kind == BLOCK_SEAL;
    if (kind != BLOCK_ORIGIN && kind != BLOCK_CLOCK)
        return kind != BLOCK_EVENTS || scan->content_offset;

    Cursor payload;
    if (!block_file_payload(scan->file, walk, &payload, NULL))
        return false;
    ClockSpan span = {walk->header.start_ns, .wall_offset_ns = unzigzag(take_number(&payload))};
    if (kind == BLOCK_ORIGIN)
        take_origin(scan, &payload);
    if (payload.failed)
        return false;
    g_array_append_val(scan->spans, span);
    current->span_count++;
    return true;
}

/*
 * Finds where an unsealed segment ends, and returns the offset of the next. If a torn segment has
 * another after it, its last block looks complete until the checksum is tried.
 */
static uint64_t find_end(Scan *scan, BlockWalk *walk, const BlockWalk *before, BlockStatus status)
{
    BlockFile *file = scan->file;
    if (walk->offset && !block_file_is_intact(file, walk)) {
        uint64_t next = block_file_find_magic(file, walk->offset + 1);
        if (next < walk->next_offset) {
            note_torn(scan, walk->offset);
            *walk = *before;
            return next;
        }
    }

    uint64_t offset = walk->next_offset;
    uint64_t next = block_file_find_magic(file, offset);
    BlockWalk trial = *walk;
    bool runs_into_next = block_file_next(file, &trial) == BLOCK_FOUND
                              ? next < trial.next_offset
                              : next < offset + sizeof(BlockHeader);
    if (next > offset && status != BLOCK_TORN && !runs_into_next)
        trace_reader_add_damage(scan->reader, scan->path, offset,
                                "the rest of its segment cannot be found");
    else if (next > offset || !scan->content_offset)
        note_torn(scan, offset);
    return next;
}

/* Returns the offset of whatever follows the segment. */
static uint64_t scan_blocks(Scan *scan, uint64_t offset, uint32_t salt)
{
    scan->current = (Found){
        .segment = {.path = scan->path, .first_offset = offset, .salt = salt},
        .first_span = scan->spans->len,
    };
    TraceSegment *segment = &scan->current.segment;
    scan->content_offset = 0;

    BlockWalk walk = {.salt = salt, .next_offset = offset}, before = walk;
    BlockStatus status = BLOCK_FOUND;
    while (status == BLOCK_FOUND && !segment->sealed) {
        BlockWalk next = walk;
        status = block_file_next(scan->file, &next);
        if (status == BLOCK_FOUND && !note_block(scan, &next))
            status = BLOCK_INVALID;
        if (status == BLOCK_FOUND) {
            before = walk;
            walk = next;
        }
    }

    offset = status == BLOCK_FOUND ? walk.next_offset : find_end(scan, &walk, &before, status);
    if (scan->content_offset && scan->content_offset < walk.next_offset) {
        segment->start_ns =
            g_array_index(scan->spans, ClockSpan, scan->current.first_span).start_ns;
        segment->end_ns = walk.reached_ns;
        segment->end_offset = walk.next_offset;
        g_array_append_val(scan->found, scan->current);
    }
    return offset;
}

static uint64_t scan_segment(Scan *scan, uint64_t offset)
{
    SegmentHeader header;
    size_t size = block_file_read(scan->file, offset, &header, sizeof(header));
    bool has_magic = size && memcmp(header.magic, TRACE_MAGIC, MIN(size, TRACE_MAGIC_BYTES)) == 0;

    /* A header that the next segment's cuts short may look like one of another version. */
    uint64_t next = offset + 1;
    uint8_t ahead[sizeof(header) + TRACE_MAGIC_BYTES - 2];
    size_t ahead_size = block_file_read(scan->file, next, ahead, sizeof(ahead));
    bool is_torn = (has_magic && size < sizeof(header)) ||
                   memmem(ahead, ahead_size, TRACE_MAGIC, TRACE_MAGIC_BYTES);
    if (!has_magic && !is_torn && offset == 0) {
        ADD_FAULT(scan, false, ERROR_CORRUPT,
                  "%s is not a dial9 trace; make one with 'dial9ctl record' or 'dial9ctl snapshot'",
                  scan->path);
        return scan->file->size;
    }

    if (is_torn)
        note_torn(scan, offset);
    else if (!has_magic || header.version == 0)
        trace_reader_add_damage(scan->reader, scan->path, offset, "no segment starts there");
    else if (header.version > TRACE_VERSION)
        ADD_FAULT(scan, false, ERROR_UNSUPPORTED,
                  "%s is in version %u of the trace format, which is newer than this program's "
                  "(%d); upgrade dial9ctl",
                  scan->path, header.version, TRACE_VERSION);
    else
        return scan_blocks(scan, offset + sizeof(header), header.salt);
    return block_file_find_magic(scan->file, next);
}

/* Shifts a new boot so that it follows the last by the time that the wall clock says has passed. */
static int64_t shift_after_reboot(const TraceReader *reader, const ClockSpan *first)
{
    __int128 down_ns = (__int128)first->start_ns + first->wall_offset_ns -
                       reader_clock_wall_ns(&reader->clock, reader->end_ns);
    return (int64_t)(reader->end_ns + (uint64_t)CLAMP(down_ns, 1, MAX_TIME_NS) - first->start_ns);
}

static void add_segment(const Scan *scan, Found *found)
{
    TraceReader *reader = scan->reader;
    TraceSegment *segment = &found->segment;
    const ClockSpan *spans = &g_array_index(scan->spans, ClockSpan, found->first_span);
    TraceSegment *previous =
        (TraceSegment *)trace_reader_segment(reader, reader->segments->len - 1);
    if (previous) {
        segment->after_reboot = previous->origin.boot_id != segment->origin.boot_id;
        segment->shift_ns =
            segment->after_reboot ? shift_after_reboot(reader, spans) : previous->shift_ns;
        segment->carries_on = !segment->after_reboot && previous->sealed &&
                              found->previous_end_ns &&
                              found->previous_end_ns + segment->shift_ns == previous->end_ns;
    }
    segment->start_ns += segment->shift_ns;
    segment->end_ns += segment->shift_ns;
    if (segment->start_ns < reader->end_ns ||
        MAX(segment->start_ns, segment->end_ns) >= MAX_TIME_NS) {
        ADD_FAULT(scan, false, ERROR_CORRUPT,
                  "%s has a segment that does not follow the one before in time, which is left "
                  "out; read each session by itself",
                  scan->path);
        return;
    }

    if (previous && segment->carries_on)
        previous->end_ns = segment->start_ns;
    if (!previous)
        reader->start_ns = segment->start_ns;
    reader->end_ns = reader->clock.end_ns = segment->end_ns;
    g_array_append_val(reader->segments, *segment);
    for (guint i = 0; i < found->span_count; i++) {
        ClockSpan span = spans[i];
        span.start_ns += segment->shift_ns;
        span.shift_ns = segment->shift_ns;
        g_array_append_val(reader->clock.spans, span);
    }
}

static guint hash_start(const void *segment)
{
    return g_int64_hash(&((const TraceSegment *)segment)->start_ns);
}

static gboolean same_start(const void *a, const void *b)
{
    const TraceSegment *first = a, *second = b;
    return first->start_ns == second->start_ns && first->origin.boot_id == second->origin.boot_id;
}

/* A digest starts when its segment does. */
static void add_segments(const Scan *scan)
{
    g_autoptr(GHashTable) details = g_hash_table_new(hash_start, same_start);
    for (guint i = 0; i < scan->found->len; i++) {
        TraceSegment *segment = &g_array_index(scan->found, Found, i).segment;
        if (!segment->is_digest && segment->end_ns > segment->start_ns)
            g_hash_table_add(details, segment);
    }
    for (guint i = 0; i < scan->found->len; i++) {
        Found found = g_array_index(scan->found, Found, i);
        if (!found.segment.is_digest || !g_hash_table_contains(details, &found.segment))
            add_segment(scan, &found);
    }
}

bool scan_file(TraceReader *reader, BlockFile *file, const char *path, GError **error)
{
    g_autoptr(GArray) spans = g_array_new(false, false, sizeof(ClockSpan));
    g_autoptr(GArray) found = g_array_new(false, false, sizeof(Found));
    Scan scan = {
        .reader = reader,
        .file = file,
        .path = g_string_chunk_insert(reader->strings, path),
        .found = found,
        .spans = spans,
    };
    uint64_t offset = 0;
    do {
        offset = scan_segment(&scan, offset);
        if (reader->clock.spans->len + spans->len > MAX_CLOCK_SPANS ||
            reader->torn_count + reader->damaged_count > MAX_CLOCK_SPANS)
            return fail(error, ERROR_LIMIT,
                        "%s has more than %d segments; read a part of it at a time", reader->name,
                        MAX_CLOCK_SPANS);
    } while (offset < file->size && !file->failure);
    add_segments(&scan);

    if (file->failure)
        ADD_FAULT(&scan, false, ERROR_FAILED, "cannot read all of %s: %s", path,
                  g_strerror(file->failure));
    return true;
}
