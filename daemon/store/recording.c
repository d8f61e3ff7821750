#include "daemon/store/recording.h"

#include "lib/base/clock.h"
#include "lib/digest/digester.h"

#include <sys/sysinfo.h>
#include <sys/utsname.h>

/* A generous guess, by which blocks are kept smaller than the segments that they go into. */
#define BYTES_PER_EVENT 16
#define MIN_BLOCK_EVENTS 256

struct Recording {
    Store *store;
    History *history;
    RecordingOptions options;
    RecordingCounts *counts;
    TraceWriter *writer; /* its timeline goes on even while nothing can be written */
    Digester *digester;  /* NULL for a memory ring */
    struct utsname system;
    TraceOrigin origin;
    uint64_t time_ns; /* of the last event or flush */

    uint64_t opening_bytes; /* what the segment took to restate the threads */
    uint64_t block_events;  /* after so many, a flush does not wait for its time */

    GError *problem;         /* while set, nothing is written */
    uint64_t written_ns;     /* the segment is complete up to here */
    uint64_t pending_events; /* since then */
};

static bool append(Recording *recording, const void *bytes, size_t size, GError **error)
{
    if (!store_append(recording->store, recording->history, bytes, size, error))
        return false;
    recording->written_ns = recording->time_ns;
    recording->pending_events = 0;
    recording->history->open->end_ns = (int64_t)recording->time_ns;
    return true;
}

/* The writer's sink. The mark of a gap goes past the queue's limit, so that a loss always shows. */
static bool append_if_room(void *context, const void *bytes, size_t size, GError **error)
{
    Recording *recording = context;
    return store_check_queue(recording->store, recording->history, size, error) &&
           append(recording, bytes, size, error);
}

static void on_interval(void *context, const Interval *interval)
{
    const Recording *recording = context;
    if (recording->digester)
        digester_add_interval(recording->digester, interval);
    if (recording->options.observer)
        recording->options.observer(recording->options.stalls.context, interval);
}

static void on_stall(void *context, const Stall *stall)
{
    const Recording *recording = context;
    const StallSinks *sinks = &recording->options.stalls;
    if (recording->digester)
        digester_add_stall(recording->digester, stall);
    if (sinks->stall)
        sinks->stall(sinks->context, stall);
}

static void on_turn(void *context, const FinishedTurn *turn)
{
    const Recording *recording = context;
    const StallSinks *sinks = &recording->options.stalls;
    if (recording->digester)
        digester_add_turn(recording->digester, turn);
    if (sinks->turn)
        sinks->turn(sinks->context, turn);
}

static bool begin_segment(Recording *recording, GError **error)
{
    History *history = recording->history;
    history_close_segment(history);
    history_open_segment(history, recording->time_ns);
    uint64_t segment_bytes = store_segment_bytes(recording->store, history);
    recording->block_events = MAX(segment_bytes / BYTES_PER_EVENT, MIN_BLOCK_EVENTS);
    recording->origin.patterns = *recording->options.patterns;
    bool has_begun = trace_writer_begin(recording->writer, &recording->origin, recording->time_ns,
                                        wall_offset_now_ns(), error);
    recording->opening_bytes = history->open->size;
    return has_begun;
}

static void count_unwritten(Recording *recording, uint64_t events)
{
    recording->counts->events -= events;
    recording->counts->lost_events += events;
    recording->counts->unwritten_events += events;
}

/* Takes the error. */
static void note_failure(Recording *recording, GError *error)
{
    g_warning("session %s is losing events: %s", recording->history->name, error->message);
    recording->problem = error;
    count_unwritten(recording, recording->pending_events);
}

static void recording_free(Recording *recording)
{
    store_release(recording->store, recording->history);
    trace_writer_free(recording->writer);
    digester_free(recording->digester);
    g_clear_error(&recording->problem);
    g_free(recording);
}

Recording *recording_open(Store *store, const char *name, const RecordingOptions *options,
                          RecordingCounts *counts, GError **error)
{
    Recording *recording = g_new(Recording, 1);
    *recording = (Recording){
        .store = store,
        .history = store_acquire(store, name, options->memory_bytes),
        .options = *options,
        .counts = counts,
        .writer = trace_writer_new(append_if_room, recording),
        .time_ns = options->start_ns,
        .written_ns = options->start_ns,
    };
    uname(&recording->system);
    recording->origin = (TraceOrigin){
        .session = recording->history->name,
        .host = recording->system.nodename,
        .boot_id = store_boot_id(store),
        .kernel = recording->system.release,
        .writer = "dial9d " DIAL9_VERSION,
        .cpu_count = get_nprocs_conf(),
        .machine = recording->system.machine,
    };
    if (!options->memory_bytes)
        recording->digester = digester_new(options->start_ns);
    timeline_set_sink(trace_writer_timeline(recording->writer), on_interval, recording);
    stall_detector_set_sinks(
        trace_writer_detector(recording->writer),
        (StallSinks){recording, on_stall, on_turn, .shortest_ns = options->stalls.shortest_ns});
    GError *problem = NULL;
    if (begin_segment(recording, &problem))
        return recording;
    if (options->is_unattended) {
        note_failure(recording, problem);
        return recording;
    }
    g_propagate_error(error, problem);
    recording_free(recording);
    return NULL;
}

const Timeline *recording_timeline(const Recording *recording)
{
    return trace_writer_timeline(recording->writer);
}

const StallDetector *recording_detector(const Recording *recording)
{
    return trace_writer_detector(recording->writer);
}

const char *recording_problem(const Recording *recording)
{
    return recording->problem ? recording->problem->message : NULL;
}

/* Sums up the open segment. Of a segment that lasted no time, the next digest takes the counts. */
static bool write_digest(Recording *recording, GError **error)
{
    const SegmentFile *segment = recording->history->open;
    if (!recording->digester || segment->start_ns == (int64_t)recording->time_ns)
        return true;
    g_autoptr(Digest) digest = digester_sum_up(recording->digester, recording_timeline(recording),
                                               recording_detector(recording), recording->time_ns);
    return store_add_digest(recording->store, recording->history, segment->number, digest,
                            &recording->origin, wall_offset_now_ns(), error);
}

static void restart_digest(Recording *recording)
{
    if (recording->digester && recording->history->open->start_ns < (int64_t)recording->time_ns)
        digester_restart(recording->digester);
}

/* A segment for the time since the last good write, in which every thread's state is unknown. */
static void encode_gap(const Recording *recording, GString *bytes)
{
    uint64_t since_ns = recording->written_ns;
    g_auto(Checkpoint) threads = timeline_checkpoint(recording_timeline(recording), since_ns);
    threads.trusted_from_ns = 0;
    threads.gap.exists = false;
    for (guint i = threads.open->len; i-- > 0;) {
        Interval *open = &g_array_index(threads.open, Interval, i);
        *open = (Interval){.thread = open->thread, .entered_ns = since_ns};
        if (open->thread->born_ns > since_ns)
            g_array_remove_index_fast(threads.open, i);
    }

    TraceEvent gap = {.type = EVENT_GAP, .time_ns = since_ns, .detail = GAP_WRITE_FAILED};
    TraceEvent loss = {.type = EVENT_LOST,
                       .time_ns = since_ns,
                       .value = recording->pending_events,
                       .duration_ns = recording->time_ns - since_ns};
    g_autoptr(TraceWriter) writer = trace_writer_new(trace_sink_string, bytes);
    trace_writer_restore(writer, &threads, false);
    trace_writer_begin(writer, &recording->origin, since_ns, wall_offset_now_ns(), NULL);
    trace_writer_add(writer, &gap, NULL);
    if (loss.value)
        trace_writer_add(writer, &loss, NULL);
    trace_writer_seal(writer, recording->time_ns, wall_offset_now_ns(), NULL);
}

/* Ends the open file with a segment that marks the gap, so that it covers the time of its digest.
 */
static bool mark_gap(Recording *recording)
{
    g_autoptr(GString) bytes = g_string_new(NULL);
    encode_gap(recording, bytes);
    if (!append(recording, bytes->str, bytes->len, NULL))
        return false;
    write_digest(recording, NULL);
    return true;
}

/* It waits for the queue to empty, or a disk that is merely slow would make a gap at each block. */
static bool resume(Recording *recording)
{
    if (recording->history->queued_bytes || !mark_gap(recording))
        return false;
    restart_digest(recording);
    g_clear_error(&recording->problem);
    if (!begin_segment(recording, &recording->problem))
        return false;
    g_message("session %s is being written again", recording->history->name);
    return true;
}

static bool end_segment(Recording *recording, GError **error)
{
    if (!trace_writer_seal(recording->writer, recording->time_ns, wall_offset_now_ns(), error))
        return false;
    g_autoptr(GError) digest_error = NULL;
    if (!write_digest(recording, &digest_error))
        g_warning("a segment of session %s has no digest: %s", recording->history->name,
                  digest_error->message);
    restart_digest(recording);
    return true;
}

/* A segment that is mostly its opening would be followed by another just like it. */
static bool is_time_to_rotate(const Recording *recording)
{
    const History *history = recording->history;
    uint64_t max_bytes = store_segment_bytes(recording->store, history);
    return recording->time_ns - history->open->start_ns >= store_segment_ns(recording->store) ||
           history->open->size >= MAX(max_bytes, 2 * recording->opening_bytes) ||
           history->open_is_lost || trace_writer_is_full(recording->writer) ||
           memcmp(&recording->origin.patterns, recording->options.patterns, sizeof(WaitPatterns)) !=
               0;
}

static void rotate_if_due(Recording *recording, GError **error)
{
    if (is_time_to_rotate(recording) && end_segment(recording, error))
        begin_segment(recording, error);
}

bool recording_flush(Recording *recording, uint64_t time_ns)
{
    if (!recording->options.memory_bytes)
        store_write_soon(recording->store);
    recording->time_ns = MAX(time_ns, recording->time_ns);
    GError *error = NULL;
    bool has_flushed =
        trace_writer_flush(recording->writer, recording->time_ns, wall_offset_now_ns(), &error);
    if (recording->problem)
        return resume(recording);
    if (has_flushed)
        rotate_if_due(recording, &error);
    if (error)
        note_failure(recording, error);
    return false;
}

static void count(RecordingCounts *counts, const TraceEvent *event)
{
    counts->events++;
    if (event->type == EVENT_LOST)
        counts->lost_events += event->value;
    if (!trace_event_needs_stack(event))
        return;
    if (event->stack && event->stack->end == STACK_WHOLE)
        counts->whole_stacks++;
    else if (!trace_stack_is_missing(event->stack))
        counts->cut_stacks++;
    else if (!trace_stack_is_shed(event->stack))
        counts->missing_stacks++;
}

void recording_add(Recording *recording, const TraceEvent *event)
{
    uint64_t start_ns = recording->options.start_ns;
    TraceEvent clipped;
    if (event->time_ns < start_ns) {
        uint64_t end_ns = event->time_ns + event->duration_ns;
        if (end_ns < start_ns)
            return;
        clipped = *event;
        clipped.time_ns = start_ns;
        clipped.duration_ns = end_ns - start_ns;
        event = &clipped;
    }
    count(recording->counts, event);
    recording->pending_events++;
    recording->time_ns = MAX(event->time_ns, recording->time_ns);
    if (recording->digester)
        digester_add_event(recording->digester, event);

    GError *error = NULL;
    if (!trace_writer_add(recording->writer, event, &error))
        note_failure(recording, error);
    else if (recording->problem)
        count_unwritten(recording, 1);
    else if (recording->pending_events >= recording->block_events ||
             (!recording->pending_events && is_time_to_rotate(recording)))
        recording_flush(recording, recording->time_ns);
}

void recording_close(Recording *recording, uint64_t time_ns)
{
    if (!recording)
        return;
    recording->time_ns = MAX(time_ns, recording->time_ns);
    GError *error = NULL;
    if (!recording->problem && !end_segment(recording, &error))
        note_failure(recording, error);
    if (recording->problem)
        mark_gap(recording);
    recording_free(recording);
}
