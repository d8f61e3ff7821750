/* Streams a window of a source, as events and as thread-state intervals, in bounded memory. */
#pragma once

#include "lib/trace/reader.h"

/* Time that the source does not cover: retention, a crash, damage or a reboot took it. */
typedef struct TraceHole {
    uint64_t start_ns;
    uint64_t end_ns;
    bool is_reboot;
} TraceHole;

/* Any callback may be NULL. Objects are borrowed for the call; trace_ref() keeps one. */
typedef struct TraceConsumer {
    void *context;
    /* In time order, and before the intervals that the event ends. False stops the replay. */
    bool (*event)(void *context, const TraceEvent *event);
    IntervalSink interval; /* in order of their ends */
    void (*hole)(void *context, const TraceHole *hole);

    /* Stands for the events and intervals of its time. The callback may change it. */
    void (*digest)(void *context, const TraceSegment *segment, Digest *digest);

    /*
     * These two bracket each stretch of recorded time that lies in one segment. If the window
     * starts or ends in a hole, an empty stretch stands there.
     */
    void (*stretch_begins)(void *context, const TraceSegment *segment, const Checkpoint *states,
                           bool carries_on);
    void (*stretch_ends)(void *context, uint64_t time_ns);

    /*
     * Those that touch the window, whole, as far as the replay has seen them. One that is under way
     * at the window's end is not finished. The first consumer's two settings hold for all.
     */
    StallSink stall;
    uint64_t shortest_stall_ns; /* see StallSinks */
    bool wants_idle;
    TurnSink turn; /* those that end in the window */

    /* Comes just before stretch_begins, with what has been learnt of the threads by then. */
    void (*roles)(void *context, const StallDetector *detector);

    /* The intervals that are stalled waits, however short, for one that needs no others. */
    IntervalSink stalled_wait;
    uint64_t event_types; /* a bit for each that `event` needs, or 0 for all */

    /*
     * One more that gets it all, after this. If the first takes no digests, the others are told of
     * a hole in place of each.
     */
    const struct TraceConsumer *next;
} TraceConsumer;

/* What cannot be read becomes a hole, and a fault of the source. */
void trace_replay(TraceReader *reader, TraceWindow window, const TraceConsumer *consumer);

typedef bool (*ThreadTest)(void *context, const TraceThread *thread);

/* The same for the threads that pass, and the events that have no thread. */
void trace_replay_some(TraceReader *reader, TraceWindow window, const TraceConsumer *consumer,
                       ThreadTest passes, void *context);
