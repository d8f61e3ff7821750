#include "lib/trace/extract.h"

#include "lib/trace/roles_block.h"

/* Each stretch becomes a segment, so holes, reboots and the size of dictionaries carry over. */
typedef struct Extraction {
    const ReaderClock *clock;
    TraceSink sink;
    void *context;
    TraceWriter *writer;
    const StallDetector *detector; /* the replay's */
    int64_t shift_ns;
    const ClockSpan *span;
    uint64_t event_count;
    GError *error;
} Extraction;

static void note_roles(void *extraction, const StallDetector *detector)
{
    ((Extraction *)extraction)->detector = detector;
}

static void begin_segment(void *context, const TraceSegment *segment, const Checkpoint *states,
                          bool carries_on)
{
    Extraction *extraction = context;
    if (extraction->error)
        return;
    extraction->shift_ns = segment->shift_ns;
    extraction->span = reader_clock_span(extraction->clock, states->time_ns);

    g_auto(Checkpoint) shifted = {
        .time_ns = states->time_ns - segment->shift_ns,
        .trusted_from_ns = MAX(states->trusted_from_ns, states->time_ns) - segment->shift_ns,
        .open = g_array_copy(states->open),
        .gap = states->gap,
    };
    for (guint i = 0; i < shifted.open->len; i++)
        g_array_index(shifted.open, Interval, i).entered_ns -= segment->shift_ns;
    trace_writer_restore(extraction->writer, &shifted, carries_on);
    StallDetector *detector = trace_writer_detector(extraction->writer);
    stall_detector_set_patterns(detector, segment->origin.patterns);
    roles_copy(extraction->detector, states->time_ns, detector, shifted.time_ns);
    trace_writer_begin(extraction->writer, &segment->origin, shifted.time_ns,
                       extraction->span->wall_offset_ns, &extraction->error);
}

/* Copies the steps of the wall clock up to `time_ns`. Returns false after any failure. */
static bool follow_clock(Extraction *extraction, uint64_t time_ns)
{
    const GArray *spans = extraction->clock->spans;
    const ClockSpan *last = &g_array_index(spans, ClockSpan, spans->len - 1);
    while (!extraction->error && extraction->span < last &&
           extraction->span[1].start_ns <= time_ns) {
        const ClockSpan *span = ++extraction->span;
        trace_writer_flush(extraction->writer, span->start_ns - extraction->shift_ns,
                           span->wall_offset_ns, &extraction->error);
    }
    return !extraction->error;
}

static bool copy_event(void *context, const TraceEvent *event)
{
    Extraction *extraction = context;
    TraceEvent shifted = *event;
    shifted.time_ns -= extraction->shift_ns;
    extraction->event_count++;
    /* A gap from before the window is in the checkpoint already. */
    if (event->type == EVENT_GAP &&
        gap_is_open(timeline_gap(trace_writer_timeline(extraction->writer)), event->detail))
        return true;
    return follow_clock(extraction, event->time_ns) &&
           trace_writer_add(extraction->writer, &shifted, &extraction->error);
}

static void seal_segment(void *context, uint64_t time_ns)
{
    Extraction *extraction = context;
    if (follow_clock(extraction, time_ns))
        trace_writer_seal(extraction->writer, time_ns - extraction->shift_ns,
                          extraction->span->wall_offset_ns, &extraction->error);
}

static void copy_digest(void *context, const TraceSegment *segment, Digest *digest)
{
    Extraction *extraction = context;
    if (!extraction->error)
        trace_write_digest(digest, &segment->origin, digest->start_ns - segment->shift_ns,
                           reader_clock_span(extraction->clock, digest->start_ns)->wall_offset_ns,
                           extraction->sink, extraction->context, &extraction->error);
}

bool trace_extract(TraceReader *reader, TraceWindow window, TraceSink sink, void *context,
                   uint64_t *event_count, GError **error)
{
    g_autoptr(TraceWriter) writer = trace_writer_new(sink, context);
    Extraction extraction = {
        .clock = &reader->clock, .sink = sink, .context = context, .writer = writer};
    TraceConsumer consumer = {
        .context = &extraction,
        .event = copy_event,
        .digest = copy_digest,
        .stretch_begins = begin_segment,
        .stretch_ends = seal_segment,
        .roles = note_roles,
    };
    trace_replay(reader, window, &consumer);
    if (extraction.error) {
        g_propagate_error(error, extraction.error);
        return false;
    }
    *event_count = extraction.event_count;
    return true;
}
