#include "lib/trace/replay.h"

#include "lib/base/fd.h"
#include "lib/trace/block_file.h"
#include "lib/trace/checkpoint.h"
#include "lib/trace/columns.h"
#include "lib/trace/digest_block.h"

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

typedef struct Replay {
    TraceReader *reader;
    TraceWindow window;
    const TraceConsumer *consumer;
    Timeline *timeline;
    BlockFile file;
    /* These two are played, in this order, while the next block of events is decoded. */
    Batch decoded;
    Checkpoint checkpoint;
    GArray *spare_events;

    const TraceSegment *segment; /* of the present or the latest stretch */
    bool in_window;
    bool in_stretch;
    bool stopped;
    bool in_hole;
    TraceHole hole;
    uint64_t digested_ns; /* where the latest digest ended */
} Replay;

static void announce_stretch(const Replay *replay, uint64_t time_ns)
{
    const TraceConsumer *consumer = replay->consumer;
    if (!consumer->stretch_begins)
        return;
    g_auto(Checkpoint) states = timeline_checkpoint(replay->timeline, time_ns);
    consumer->stretch_begins(consumer->context, replay->segment, &states, !replay->in_hole);
}

static void announce_end(const Replay *replay, uint64_t time_ns)
{
    if (replay->consumer->stretch_ends)
        replay->consumer->stretch_ends(replay->consumer->context, time_ns);
}

/* Repeats the event of a gap that began before anything that the consumer has seen. */
static void announce_gap(Replay *replay, uint64_t time_ns)
{
    const TraceConsumer *consumer = replay->consumer;
    OpenGap gap = timeline_gap(replay->timeline);
    TraceEvent event = {.type = EVENT_GAP, .time_ns = time_ns, .detail = gap.reason};
    if (gap.exists && consumer->event && !consumer->event(consumer->context, &event))
        replay->stopped = true;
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
}

static void close_hole(Replay *replay, uint64_t time_ns)
{
    replay->hole.end_ns = time_ns;
    if (replay->in_hole && replay->hole.start_ns < time_ns && replay->consumer->hole)
        replay->consumer->hole(replay->consumer->context, &replay->hole);
    replay->in_hole = false;
}

/* Notes that recorded time goes on from here, with these states if they are known. */
static void resume(Replay *replay, const TraceSegment *segment, uint64_t time_ns,
                   const Checkpoint *checkpoint)
{
    advance(replay, time_ns);
    bool is_gap_new =
        checkpoint && !gap_is_open(timeline_gap(replay->timeline), checkpoint->gap.reason);
    if (checkpoint)
        timeline_restore(replay->timeline, checkpoint);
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
    const TraceConsumer *consumer = replay->consumer;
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
            if (replay->stopped ||
                (consumer->event && !consumer->event(consumer->context, event))) {
                replay->stopped = true;
                return;
            }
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
    } else if (walk->header.kind == BLOCK_DIGEST && catch_up(replay, segment)) {
        g_autoptr(Digest) digest = digest_decode(payload, dictionary, start_ns, end_ns, error);
        if (!digest)
            return false;
        enter_digest(replay, segment);
        replay->consumer->digest(replay->consumer->context, segment, digest);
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
    if (has_digest && !replay->consumer->digest)
        enter_digest(replay, segment);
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

void trace_replay(TraceReader *reader, TraceWindow window, const TraceConsumer *consumer)
{
    size_t first = reader->segments->len - 1;
    while (first > 0 && trace_reader_segment(reader, first)->start_ns >= window.since_ns)
        first--;

    Replay replay = {
        .reader = reader,
        .window = window,
        .consumer = consumer,
        .timeline = timeline_new(consumer->interval, consumer->context, window.since_ns),
        .decoded.events = g_array_new(false, false, sizeof(TraceEvent)),
        .spare_events = g_array_new(false, false, sizeof(TraceEvent)),
        .segment = trace_reader_segment(reader, first),
    };
    play_segments(&replay, first);
    if (!replay.stopped)
        finish(&replay);

    timeline_free(replay.timeline);
    block_file_clear(&replay.file);
    g_array_unref(replay.decoded.events);
    g_array_unref(replay.spare_events);
}
