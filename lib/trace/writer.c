#include "lib/trace/writer.h"

#include "lib/base/clock.h"
#include "lib/trace/checkpoint.h"
#include "lib/trace/columns.h"
#include "lib/trace/digest_block.h"
#include "lib/trace/roles_block.h"

#include <zlib.h>

/* A reader starts at the checkpoint before its window. Many threads make checkpoints rarer. */
#define CHECKPOINT_EVENTS 65536
#define CHECKPOINT_EVENTS_PER_THREAD 64

#define DICTIONARY_BLOCK_BYTES (256 << 10)
#define FULL_DICTIONARY_GROWTH (8 << 20)

/* The two clocks are slewed together, so a smaller change is noise from reading them in turn. */
#define CLOCK_STEP_NS NS_PER_MS

struct TraceWriter {
    TraceSink sink;
    void *context;
    Timeline *timeline;
    WaitClassifier *classifier;
    StallDetector *detector;
    uint64_t time_ns;   /* the latest that the writer was told of */
    uint64_t sealed_ns; /* where the last segment ended, if no event was dropped since; else 0 */

    /* The open segment. The dictionary is NULL if there is none. */
    Dictionary *dictionary;
    ColumnEncoder *encoder;
    BlockPacker *packer;
    GString *output;
    uint32_t salt;
    uint64_t written_ns; /* where the last block ended */
    int64_t wall_offset_ns;
    size_t opening_weight;
    size_t events_since_checkpoint;
};

bool trace_sink_string(void *context, const void *bytes, size_t size, G_GNUC_UNUSED GError **error)
{
    g_string_append_len(context, bytes, (gssize)size);
    return true;
}

static void start_timeline(TraceWriter *writer)
{
    writer->timeline = timeline_new(NULL, NULL, 0);
    writer->detector = stall_detector_new(writer->timeline, writer->classifier);
}

static void free_timeline(TraceWriter *writer)
{
    stall_detector_free(writer->detector);
    timeline_free(writer->timeline);
}

TraceWriter *trace_writer_new(TraceSink sink, void *context)
{
    TraceWriter *writer = g_new(TraceWriter, 1);
    *writer = (TraceWriter){.sink = sink, .context = context, .classifier = wait_classifier_new()};
    start_timeline(writer);
    return writer;
}

static void close_segment(TraceWriter *writer)
{
    g_clear_pointer(&writer->dictionary, dictionary_free);
    g_clear_pointer(&writer->encoder, column_encoder_free);
    g_clear_pointer(&writer->packer, block_packer_free);
    if (writer->output)
        g_string_free(g_steal_pointer(&writer->output), true);
}

void trace_writer_free(TraceWriter *writer)
{
    if (!writer)
        return;
    close_segment(writer);
    free_timeline(writer);
    wait_classifier_free(writer->classifier);
    g_free(writer);
}

/* Hands the packed blocks to the sink, unless packing failed. Either failure ends the segment. */
static bool deliver(TraceWriter *writer, bool packed, GError **error)
{
    if (packed && writer->sink(writer->context, writer->output->str, writer->output->len, error)) {
        g_string_truncate(writer->output, 0);
        return true;
    }
    close_segment(writer);
    return false;
}

/* Packs a block that covers no time. */
static bool pack(TraceWriter *writer, BlockKind kind, const GString *payload, GError **error)
{
    BlockHeader header = {
        .kind = kind, .start_ns = writer->written_ns, .end_ns = writer->written_ns};
    PayloadPart part = {payload, Z_DEFAULT_STRATEGY};
    return block_pack(writer->packer, header, writer->salt, &part, payload ? 1 : 0, writer->output,
                      error);
}

static bool pack_origin(TraceWriter *writer, const TraceOrigin *origin, GError **error)
{
    g_autoptr(GString) payload = g_string_new(NULL);
    put_number(payload, zigzag(writer->wall_offset_ns));
    put_number(payload, writer->sealed_ns);
    put_number(payload, origin->cpu_count);
    put_string(payload, origin->boot_id);
    put_string(payload, origin->session);
    put_string(payload, origin->host);
    put_string(payload, origin->kernel);
    put_string(payload, origin->writer);
    put_string(payload, origin->machine);
    put_string(payload, origin->patterns.idle);
    put_string(payload, origin->patterns.stall);
    return pack(writer, BLOCK_ORIGIN, payload, error);
}

static bool pack_clock(TraceWriter *writer, int64_t wall_offset_ns, GError **error)
{
    if ((uint64_t)wall_offset_ns - (uint64_t)writer->wall_offset_ns + CLOCK_STEP_NS <
        2 * CLOCK_STEP_NS)
        return true;
    writer->wall_offset_ns = wall_offset_ns;
    g_autoptr(GString) payload = g_string_new(NULL);
    put_number(payload, zigzag(wall_offset_ns));
    return pack(writer, BLOCK_CLOCK, payload, error);
}

/* Packs the new records, in blocks that each end with the record that makes them large enough. */
static bool pack_dictionary(TraceWriter *writer, GError **error)
{
    GString *records = writer->dictionary->records;
    if (writer->dictionary->weight > MAX_DICTIONARY_WEIGHT)
        return fail(error, ERROR_LIMIT, "a segment has more threads and stacks than it can hold");

    Cursor rest = {.next = (uint8_t *)records->str, .end = (uint8_t *)records->str + records->len};
    while (cursor_left(&rest)) {
        const uint8_t *first = rest.next;
        while (cursor_left(&rest) && rest.next - first < DICTIONARY_BLOCK_BYTES) {
            take_number(&rest);
            take_section(&rest);
        }
        GString payload = {.str = (char *)first, .len = rest.next - first};
        if (!pack(writer, BLOCK_DICTIONARY, &payload, error))
            return false;
    }
    g_string_truncate(records, 0);
    return true;
}

static bool pack_checkpoint(TraceWriter *writer, GError **error)
{
    g_auto(Checkpoint) checkpoint = timeline_checkpoint(writer->timeline, writer->written_ns);
    g_autoptr(GString) payload = g_string_new(NULL);
    checkpoint_encode(&checkpoint, writer->dictionary, payload);
    g_autoptr(GString) roles = g_string_new(NULL);
    roles_encode(writer->detector, writer->written_ns, writer->dictionary, roles);
    writer->events_since_checkpoint = 0;
    return pack_dictionary(writer, error) && pack(writer, BLOCK_CHECKPOINT, payload, error) &&
           (!roles->len || pack(writer, BLOCK_ROLES, roles, error));
}

/* Packs the buffered events with the records that they need, and a checkpoint if one is due. */
static bool pack_events(TraceWriter *writer, GError **error)
{
    BlockHeader header = {
        .kind = BLOCK_EVENTS, .start_ns = writer->written_ns, .end_ns = writer->time_ns};
    PayloadPart parts[EVENT_PAYLOAD_PARTS];
    column_encoder_finish(writer->encoder, parts);
    if (!pack_dictionary(writer, error) || !block_pack(writer->packer, header, writer->salt, parts,
                                                       EVENT_PAYLOAD_PARTS, writer->output, error))
        return false;
    writer->written_ns = writer->time_ns;

    size_t thread_count = timeline_thread_count(writer->timeline);
    size_t due = MAX(CHECKPOINT_EVENTS, CHECKPOINT_EVENTS_PER_THREAD * thread_count);
    return writer->events_since_checkpoint < due || pack_checkpoint(writer, error);
}

/* Packs the segment's header and origin. */
static bool open_segment(TraceWriter *writer, const TraceOrigin *origin, uint64_t time_ns,
                         int64_t wall_offset_ns, GError **error)
{
    close_segment(writer);
    writer->dictionary = dictionary_new();
    writer->packer = block_packer_new();
    writer->written_ns = writer->time_ns = MAX(writer->time_ns, time_ns);
    writer->wall_offset_ns = wall_offset_ns;
    writer->salt = crc32(writer->salt, (const uint8_t *)&writer->time_ns, sizeof(writer->time_ns));

    SegmentHeader header = {.version = TRACE_VERSION, .salt = writer->salt};
    memcpy(header.magic, TRACE_MAGIC, TRACE_MAGIC_BYTES);
    writer->output = g_string_new_len((const char *)&header, sizeof(header));
    return pack_origin(writer, origin, error);
}

bool trace_writer_begin(TraceWriter *writer, const TraceOrigin *origin, uint64_t time_ns,
                        int64_t wall_offset_ns, GError **error)
{
    stall_detector_set_patterns(writer->detector, origin->patterns);
    bool packed = open_segment(writer, origin, time_ns, wall_offset_ns, error) &&
                  pack_checkpoint(writer, error);
    writer->encoder = column_encoder_new();
    writer->sealed_ns = 0;
    writer->opening_weight = writer->dictionary->weight;
    return deliver(writer, packed, error);
}

bool trace_writer_add(TraceWriter *writer, const TraceEvent *event, GError **error)
{
    TraceEvent late;
    if (G_UNLIKELY(event->time_ns < writer->time_ns)) {
        late = *event;
        late.time_ns = writer->time_ns;
        event = &late;
    }
    uint64_t delay_ns = event->time_ns - writer->time_ns;
    writer->time_ns = event->time_ns;
    timeline_add(writer->timeline, event);
    if (G_UNLIKELY(!writer->dictionary)) {
        writer->sealed_ns = 0;
        return true;
    }

    writer->events_since_checkpoint++;
    return !column_encoder_add(writer->encoder, writer->dictionary, event, delay_ns) ||
           deliver(writer, pack_events(writer, error), error);
}

bool trace_writer_flush(TraceWriter *writer, uint64_t time_ns, int64_t wall_offset_ns,
                        GError **error)
{
    writer->time_ns = MAX(writer->time_ns, time_ns);
    if (!writer->dictionary)
        return true;
    bool packed = pack_events(writer, error) && pack_clock(writer, wall_offset_ns, error);
    return deliver(writer, packed, error);
}

bool trace_writer_seal(TraceWriter *writer, uint64_t time_ns, int64_t wall_offset_ns,
                       GError **error)
{
    if (!writer->dictionary)
        return true;
    if (!trace_writer_flush(writer, time_ns, wall_offset_ns, error) ||
        !deliver(writer, pack(writer, BLOCK_SEAL, NULL, error), error))
        return false;
    writer->sealed_ns = writer->time_ns;
    close_segment(writer);
    return true;
}

bool trace_writer_is_full(const TraceWriter *writer)
{
    return writer->dictionary &&
           writer->dictionary->weight - writer->opening_weight >= FULL_DICTIONARY_GROWTH;
}

Timeline *trace_writer_timeline(const TraceWriter *writer)
{
    return writer->timeline;
}

StallDetector *trace_writer_detector(const TraceWriter *writer)
{
    return writer->detector;
}

void trace_writer_restore(TraceWriter *writer, const Checkpoint *checkpoint, bool carries_on)
{
    /* After a reboot the time may be earlier than the old timeline's. */
    free_timeline(writer);
    start_timeline(writer);
    timeline_restore(writer->timeline, checkpoint);
    writer->time_ns = checkpoint->time_ns;
    if (!carries_on)
        writer->sealed_ns = 0;
}

static bool pack_digest(TraceWriter *writer, const Digest *digest, GError **error)
{
    g_autoptr(GString) payload = g_string_new(NULL);
    digest_encode(digest, writer->dictionary, payload);
    if (!pack_dictionary(writer, error))
        return false;
    BlockHeader header = {.kind = BLOCK_DIGEST, .start_ns = writer->written_ns};
    header.end_ns = writer->written_ns += digest->end_ns - digest->start_ns;
    PayloadPart part = {payload, Z_DEFAULT_STRATEGY};
    return block_pack(writer->packer, header, writer->salt, &part, 1, writer->output, error);
}

bool trace_write_digest(const Digest *digest, const TraceOrigin *origin, uint64_t start_ns,
                        int64_t wall_offset_ns, TraceSink sink, void *context, GError **error)
{
    g_autoptr(TraceWriter) writer = trace_writer_new(sink, context);
    writer->salt = BLOCK_DIGEST; /* so that it differs from that of the segment that it sums up */
    bool packed = open_segment(writer, origin, start_ns, wall_offset_ns, error) &&
                  pack_digest(writer, digest, error) && pack(writer, BLOCK_SEAL, NULL, error);
    return deliver(writer, packed, error);
}
