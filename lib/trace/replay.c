#include "lib/trace/replay.h"

#include "lib/base/fd.h"
#include "lib/trace/block_file.h"
#include "lib/trace/checkpoint.h"
#include "lib/trace/columns.h"
#include "lib/trace/digest_block.h"
#include "lib/trace/roles_block.h"

#include <pthread.h>

/* With hundreds of threads and stacks, waiting for their objects is most of an event's cost. */
#define PREFETCH_EVENTS 12

/* Playing fewer events than this takes little longer than starting a thread. */
#define MIN_OVERLAPPED_EVENTS 4096

/* A block of events on its way from the file to the consumer. */
typedef struct Batch {
    BlockFile *file;
    const TraceSegment *segment;
    BlockWalk walk;
    const Dictionary *dictionary;
    GArray *events;
    GError *error;
    bool is_due;
} Batch;

/* A consumer's callback for events, listed by type so that each event goes straight there. */
typedef struct EventListener {
    bool (*event)(void *context, const TraceEvent *event);
    void *context;
} EventListener;

#define MAX_CONSUMERS 4

typedef struct Replay {
    TraceReader *reader;
    TraceWindow window;
    const TraceConsumer *consumer;
    EventListener listeners[EVENT_TYPE_COUNT][MAX_CONSUMERS + 1];
    ThreadTest passes; /* or NULL */
    void *test_context;
    Timeline *timeline;
    StallDetector *detector; /* NULL if no consumer needs a verdict */
    bool has_followed;       /* the detector has seen all since some checkpoint */
    BlockFile file;
    /* These two are played, in this order, while the next block of events is decoded. */
    Batch decoded;
    Checkpoint checkpoint;
    GBytes *roles; /* the payload that goes with that checkpoint, or NULL */
    const Dictionary *dictionary;
    GArray *spare_events;

    const TraceSegment *segment; /* of the present or the latest stretch */
    bool in_window;
    bool in_stretch;
    bool stopped;
    bool in_hole;
    TraceHole hole;
    uint64_t digested_ns; /* where the latest digest ended */
} Replay;

#define TELL(replay, callback, ...)                                                                \
    for (const TraceConsumer *each = (replay)->consumer; each; each = each->next)                  \
        if (each->callback)                                                                        \
    each->callback(each->context, __VA_ARGS__)

static inline bool is_wanted(const Replay *replay, const TraceThread *thread)
{
    return !replay->passes || !thread || replay->passes(replay->test_context, thread);
}

static inline void tell_event(Replay *replay, const TraceEvent *event)
{
    if (!is_wanted(replay, event->thread))
        return;
    for (const EventListener *each = replay->listeners[event->type]; each->event; each++)
        if (!each->event(each->context, event))
            replay->stopped = true;
}

static void tell_interval(void *context, const Interval *interval)
{
    const Replay *replay = context;
    if (is_wanted(replay, interval->thread))
        TELL(replay, interval, interval);
}

static void tell_stalled_wait(void *context, const Interval *wait)
{
    const Replay *replay = context;
    Interval clipped = *wait;
    clipped.start_ns = MAX(wait->start_ns, replay->window.since_ns);
    if (clipped.start_ns < wait->end_ns && is_wanted(replay, wait->thread))
        TELL(replay, stalled_wait, &clipped);
}

static void tell_stall(void *context, const Stall *stall)
{
    const Replay *replay = context;
    if (stall->end_ns > replay->window.since_ns && is_wanted(replay, stall->interval.thread))
        TELL(replay, stall, stall);
}

static void tell_turn(void *context, const FinishedTurn *turn)
{
    const Replay *replay = context;
    if (turn->end_ns >= replay->window.since_ns && is_wanted(replay, turn->thread))
        TELL(replay, turn, turn);
}

static void announce_stretch(const Replay *replay, uint64_t time_ns)
{
    TELL(replay, roles, replay->detector);
    for (const TraceConsumer *each = replay->consumer; each; each = each->next) {
        if (!each->stretch_begins)
            continue;
        g_auto(Checkpoint) states = timeline_checkpoint(replay->timeline, time_ns);
        each->stretch_begins(each->context, replay->segment, &states, !replay->in_hole);
    }
}

static void announce_end(const Replay *replay, uint64_t time_ns)
{
    TELL(replay, stretch_ends, time_ns);
}

/* Repeats the event of a gap that began before anything that the consumer has seen. */
static void announce_gap(Replay *replay, uint64_t time_ns)
{
    OpenGap gap = timeline_gap(replay->timeline);
    TraceEvent event = {.type = EVENT_GAP, .time_ns = time_ns, .detail = gap.reason};
    if (gap.exists)
        tell_event(replay, &event);
}

static void enter_window(Replay *replay)
{
    if (replay->in_window)
        return;
    replay->in_window = true;
    announce_stretch(replay, replay->window.since_ns);
    announce_gap(replay, replay->window.since_ns);
    if (!replay->in_stretch)
        announce_end(replay, replay->window.since_ns);
}

/* Comes before anything but an event changes the timeline. */
static void advance(Replay *replay, uint64_t time_ns)
{
    if (time_ns > replay->window.since_ns)
        enter_window(replay);
}

static void end_stretch(Replay *replay, uint64_t time_ns)
{
    advance(replay, time_ns);
    if (replay->in_stretch && replay->in_window)
        announce_end(replay, time_ns);
    replay->in_stretch = false;
}

static void open_hole(Replay *replay, uint64_t time_ns)
{
    end_stretch(replay, time_ns);
    timeline_forget_states(replay->timeline, time_ns);
    if (!replay->in_hole)
        replay->hole = (TraceHole){.start_ns = MAX(time_ns, replay->window.since_ns)};
    replay->in_hole = true;
    replay->has_followed = false;
}

static void close_hole(Replay *replay, uint64_t time_ns)
{
    replay->hole.end_ns = time_ns;
    if (replay->in_hole && replay->hole.start_ns < time_ns)
        TELL(replay, hole, &replay->hole);
    replay->in_hole = false;
}

/* A detector that has followed the events knows what the writer's did, and more. */
static void take_up_roles(Replay *replay, uint64_t time_ns)
{
    if (!replay->detector || replay->has_followed)
        return;
    replay->has_followed = true;
    size_t size = 0;
    const uint8_t *first = replay->roles ? g_bytes_get_data(replay->roles, &size) : NULL;
    Cursor payload = {first, first ? first + size : NULL};
    if (!roles_decode(payload, replay->dictionary, time_ns, replay->detector))
        stall_detector_reset(replay->detector);
}

/* Notes that recorded time goes on from here, with these states if they are known. */
static void resume(Replay *replay, const TraceSegment *segment, uint64_t time_ns,
                   const Checkpoint *checkpoint)
{
    advance(replay, time_ns);
    bool is_gap_new =
        checkpoint && !gap_is_open(timeline_gap(replay->timeline), checkpoint->gap.reason);
    if (checkpoint) {
        timeline_restore(replay->timeline, checkpoint);
        take_up_roles(replay, time_ns);
    }
    replay->segment = segment;
    if (!replay->in_stretch && replay->in_window)
        announce_stretch(replay, time_ns);
    replay->in_stretch = true;
    close_hole(replay, time_ns);
    if (is_gap_new && replay->in_window)
        announce_gap(replay, time_ns);
}

static void play_events(Replay *replay)
{
    const TraceWindow window = replay->window;
    const TraceEvent *event = (const TraceEvent *)replay->decoded.events->data;
    for (guint left = replay->decoded.events->len; left && event->time_ns <= window.until_ns;
         left--, event++) {
        if (left > PREFETCH_EVENTS) {
            __builtin_prefetch(event[PREFETCH_EVENTS].thread);
            __builtin_prefetch(event[PREFETCH_EVENTS].stack);
        }
        if (event->time_ns >= window.since_ns) {
            if (G_UNLIKELY(!replay->in_window))
                enter_window(replay);
            if (!replay->stopped)
                tell_event(replay, event);
            if (replay->stopped)
                return;
        }
        timeline_add(replay->timeline, event);
    }
}

/* Plays what has been decoded. Returns whether the consumer wants more. */
static bool catch_up(Replay *replay, const TraceSegment *segment)
{
    if (replay->decoded.is_due && !replay->stopped) {
        resume(replay, segment, replay->decoded.walk.header.start_ns + segment->shift_ns, NULL);
        play_events(replay);
    }
    if (replay->checkpoint.open && !replay->stopped)
        resume(replay, segment, replay->checkpoint.time_ns, &replay->checkpoint);
    replay->decoded.is_due = false;
    checkpoint_clear(&replay->checkpoint);
    g_clear_pointer(&replay->roles, g_bytes_unref);
    return !replay->stopped;
}

/* It only borrows from the dictionary, and shares nothing else with the playing of events. */
static void *decode_batch(void *data)
{
    Batch *batch = data;
    const BlockHeader *header = &batch->walk.header;
    int64_t shift_ns = batch->segment->shift_ns;
    Cursor payload;
    if (block_file_payload(batch->file, &batch->walk, &payload, &batch->error))
        columns_decode(payload, batch->dictionary, header->start_ns + shift_ns,
                       header->end_ns + shift_ns, batch->events, &batch->error);
    return NULL;
}

/* Left to the scheduler, a thread that lives for a millisecond often waits for its creator's CPU.
 */
static bool start_on_another_cpu(pthread_t *thread, Batch *batch)
{
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) < 0)
        return false;
    CPU_CLR(sched_getcpu(), &cpus);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    bool has_started = CPU_COUNT(&cpus) &&
                       pthread_attr_setaffinity_np(&attributes, sizeof cpus, &cpus) == 0 &&
                       pthread_create(thread, &attributes, decode_batch, batch) == 0;
    pthread_attr_destroy(&attributes);
    return has_started;
}

static bool take_events(Replay *replay, const TraceSegment *segment, const BlockWalk *walk,
                        const Dictionary *dictionary, GError **error)
{
    Batch next = {&replay->file, segment, *walk, dictionary, replay->spare_events, .is_due = true};
    pthread_t decoder;
    bool overlaps = replay->reader->uses_second_thread && replay->decoded.is_due &&
                    replay->decoded.events->len >= MIN_OVERLAPPED_EVENTS &&
                    start_on_another_cpu(&decoder, &next);
    catch_up(replay, segment);
    if (overlaps)
        pthread_join(decoder, NULL);
    else
        decode_batch(&next);

    if (next.error) {
        g_propagate_error(error, next.error);
        return false;
    }
    replay->spare_events = replay->decoded.events;
    replay->decoded = next;
    return true;
}

/* What comes before a digest ends where that starts. */
static void enter_digest(Replay *replay, const TraceSegment *segment)
{
    end_stretch(replay, segment->start_ns);
    close_hole(replay, segment->start_ns);
    timeline_finish(replay->timeline, segment->start_ns);
    replay->has_followed = false;
    replay->in_window = true;
    replay->segment = segment;
    replay->digested_ns = segment->end_ns;
}

static bool read_dictionary(const Replay *replay, Dictionary *dictionary, Cursor payload,
                            GError **error)
{
    const StackEditor *editor = &replay->reader->stack_editor;
    GPtrArray *stacks = dictionary->objects[OBJECT_STACK];
    guint first_new = stacks->len;
    if (!dictionary_read(dictionary, payload, error))
        return false;
    for (guint id = first_new; editor->edit && id < stacks->len; id++) {
        const TraceStack *stored = stacks->pdata[id];
        stacks->pdata[id] = (void *)editor->edit(editor->context, stored);
        trace_unref(stored);
    }
    return true;
}

static bool play_block(Replay *replay, const TraceSegment *segment, const BlockWalk *walk,
                       Dictionary *dictionary, GError **error)
{
    uint64_t start_ns = walk->header.start_ns + segment->shift_ns;
    uint64_t end_ns = walk->header.end_ns + segment->shift_ns;
    if (walk->header.kind == BLOCK_EVENTS)
        return take_events(replay, segment, walk, dictionary, error);
    Cursor payload;
    if (!block_file_payload(&replay->file, walk, &payload, error))
        return false;

    if (walk->header.kind == BLOCK_DICTIONARY)
        return read_dictionary(replay, dictionary, payload, error);
    if (walk->header.kind == BLOCK_CHECKPOINT) {
        g_auto(Checkpoint) checkpoint = {0};
        if (!checkpoint_decode(payload, dictionary, start_ns, &checkpoint, error))
            return false;
        if (replay->checkpoint.open)
            catch_up(replay, segment);
        replay->checkpoint = checkpoint;
        checkpoint.open = NULL;
    } else if (walk->header.kind == BLOCK_ROLES && replay->checkpoint.open && !replay->roles) {
        replay->roles = g_bytes_new(payload.next, cursor_left(&payload));
    } else if (walk->header.kind == BLOCK_DIGEST && catch_up(replay, segment)) {
        g_autoptr(Digest) digest = digest_decode(payload, dictionary, start_ns, end_ns, error);
        if (!digest)
            return false;
        enter_digest(replay, segment);
        if (replay->passes)
            digest_filter(digest, replay->passes, replay->test_context);
        TELL(replay, digest, segment, digest);
    }
    return true;
}

/* Moves on within what was there when the source was opened. */
static bool next_block(Replay *replay, const TraceSegment *segment, BlockWalk *walk)
{
    return walk->next_offset < segment->end_offset &&
           block_file_next(&replay->file, walk) == BLOCK_FOUND;
}

/* The offset of the last checkpoint that has no event of the window before it, or 0. */
static uint64_t find_checkpoint(Replay *replay, const TraceSegment *segment)
{
    uint64_t offset = 0;
    BlockWalk walk = {.salt = segment->salt, .next_offset = segment->first_offset};
    while (next_block(replay, segment, &walk) &&
           walk.reached_ns + segment->shift_ns < replay->window.since_ns) {
        if (walk.header.kind == BLOCK_CHECKPOINT)
            offset = walk.offset;
    }
    return offset;
}

/* Returns the time up to which the segment could be read. */
static uint64_t play_blocks(Replay *replay, const TraceSegment *segment, Dictionary *dictionary)
{
    uint64_t first_offset = find_checkpoint(replay, segment);
    uint64_t reached_ns = segment->start_ns;
    BlockWalk walk = {.salt = segment->salt, .next_offset = segment->first_offset};
    while (!replay->stopped && next_block(replay, segment, &walk)) {
        uint64_t start_ns = walk.header.start_ns + segment->shift_ns;
        if (!block_kind_is_known(walk.header.kind))
            continue;
        if (start_ns > replay->window.until_ns)
            return segment->end_ns;
        reached_ns = walk.reached_ns + segment->shift_ns;
        if (walk.offset < first_offset && walk.header.kind != BLOCK_DICTIONARY)
            continue;

        g_autoptr(GError) error = NULL;
        if (play_block(replay, segment, &walk, dictionary, &error) || !catch_up(replay, segment))
            continue;
        trace_reader_add_damage(replay->reader, segment->path, walk.offset, error->message);
        /* Ids count from the segment's start, so without this block later ones mean nothing. */
        if (walk.header.kind == BLOCK_DICTIONARY)
            return start_ns;
        open_hole(replay, start_ns);
    }
    if (replay->stopped || walk.next_offset >= segment->end_offset)
        return segment->end_ns;
    trace_reader_add_damage(replay->reader, segment->path, walk.next_offset,
                            "the file changed while it was being read");
    return reached_ns;
}

static uint64_t play_segment(Replay *replay, const TraceSegment *segment)
{
    bool has_digest = trace_window_has_digest(replay->window, segment);
    if (replay->detector)
        stall_detector_set_patterns(replay->detector, segment->origin.patterns);
    else
        wait_classifier_set_patterns(replay->reader->classifier, segment->origin.patterns);
    if (has_digest && !replay->consumer->digest) {
        enter_digest(replay, segment);
        for (const TraceConsumer *each = replay->consumer->next; each; each = each->next)
            if (each->hole)
                each->hole(each->context, &(TraceHole){segment->start_ns, segment->end_ns});
    }
    if (segment->is_digest && !(has_digest && replay->consumer->digest))
        return segment->end_ns;

    int shared_fd = replay->reader->fd;
    AUTO_FD int fd = shared_fd < 0 ? open(segment->path, TRACE_OPEN_FLAGS) : -1;
    GError *fault = NULL;
    if (!block_file_attach(&replay->file, MAX(fd, shared_fd), segment->path, &fault)) {
        trace_reader_add_fault(replay->reader, fault, false);
        return segment->start_ns;
    }
    g_autoptr(Dictionary) dictionary = dictionary_new();
    replay->dictionary = dictionary;
    uint64_t reached_ns = play_blocks(replay, segment, dictionary);
    catch_up(replay, segment);
    return reached_ns;
}

static void play_segments(Replay *replay, size_t index)
{
    const TraceSegment *segment = trace_reader_segment(replay->reader, index);
    while (segment && segment->start_ns <= replay->window.until_ns) {
        const TraceSegment *next = trace_reader_segment(replay->reader, ++index);
        uint64_t reached_ns = play_segment(replay, segment);
        if (replay->stopped || reached_ns > replay->window.until_ns ||
            (!next && reached_ns == segment->end_ns))
            return;

        if (next && next->carries_on && reached_ns == segment->end_ns)
            end_stretch(replay, reached_ns);
        else
            open_hole(replay, reached_ns);
        if (next && next->after_reboot) {
            timeline_finish(replay->timeline, MIN(segment->end_ns, replay->window.until_ns));
            replay->hole.is_reboot = true;
        }
        segment = next;
    }
}

static void finish(Replay *replay)
{
    uint64_t until_ns = replay->window.until_ns;
    enter_window(replay);
    bool ends_in_hole =
        !replay->in_stretch && (!replay->digested_ns || replay->digested_ns < until_ns);
    if (ends_in_hole)
        announce_stretch(replay, until_ns);
    if (ends_in_hole || replay->in_stretch)
        announce_end(replay, until_ns);
    close_hole(replay, until_ns);
    timeline_finish(replay->timeline, until_ns);
}

static void list_listeners(Replay *replay)
{
    for (unsigned type = 0; type < EVENT_TYPE_COUNT; type++) {
        EventListener *next = replay->listeners[type];
        for (const TraceConsumer *each = replay->consumer; each; each = each->next) {
            g_assert(next < replay->listeners[type] + MAX_CONSUMERS);
            if (each->event && (!each->event_types || each->event_types >> type & 1))
                *next++ = (EventListener){each->event, each->context};
        }
    }
}

static void start_timeline(Replay *replay)
{
    const TraceConsumer *first = replay->consumer;
    StallSinks sinks = {replay, .shortest_ns = first->shortest_stall_ns,
                        .wants_idle = first->wants_idle};
    IntervalSink sink = NULL;
    void *context = replay;
    bool wants_roles = false;
    for (const TraceConsumer *each = first; each; each = each->next) {
        if (each->interval) {
            bool is_direct = !sink && !replay->passes;
            sink = is_direct ? each->interval : tell_interval;
            context = is_direct ? each->context : replay;
        }
        sinks.stalled_wait = each->stalled_wait ? tell_stalled_wait : sinks.stalled_wait;
        wants_roles |= each->roles != NULL;
        sinks.stall = each->stall ? tell_stall : sinks.stall;
        sinks.turn = each->turn ? tell_turn : sinks.turn;
    }
    replay->timeline = timeline_new(sink, context, replay->window.since_ns);
    if (!sink && !wants_roles && !sinks.stalled_wait && !sinks.stall && !sinks.turn)
        return;
    replay->detector = stall_detector_new(replay->timeline, replay->reader->classifier);
    stall_detector_set_sinks(replay->detector, sinks);
}

void trace_replay_some(TraceReader *reader, TraceWindow window, const TraceConsumer *consumer,
                       ThreadTest passes, void *context)
{
    size_t first = reader->segments->len - 1;
    while (first > 0 && trace_reader_segment(reader, first)->start_ns >= window.since_ns)
        first--;

    Replay replay = {
        .reader = reader,
        .window = window,
        .consumer = consumer,
        .passes = passes,
        .test_context = context,
        .decoded.events = g_array_new(false, false, sizeof(TraceEvent)),
        .spare_events = g_array_new(false, false, sizeof(TraceEvent)),
        .segment = trace_reader_segment(reader, first),
    };
    list_listeners(&replay);
    start_timeline(&replay);
    play_segments(&replay, first);
    if (!replay.stopped)
        finish(&replay);

    stall_detector_free(replay.detector);
    timeline_free(replay.timeline);
    block_file_clear(&replay.file);
    g_array_unref(replay.decoded.events);
    g_array_unref(replay.spare_events);
}

void trace_replay(TraceReader *reader, TraceWindow window, const TraceConsumer *consumer)
{
    trace_replay_some(reader, window, consumer, NULL, NULL);
}
