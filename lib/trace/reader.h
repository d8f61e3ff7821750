/*
 * A trace file, or a directory of them, opened for reading: its segments, clocks and faults.
 * Opening reads only headers. lib/trace/replay.h reads the events. Times are in source time.
 */
#pragma once

#include "lib/trace/reader_clock.h"
#include "lib/trace/writer.h"

typedef struct TraceSegment {
    TraceOrigin origin; /* no string is NULL */
    uint64_t start_ns;
    uint64_t end_ns;
    int64_t shift_ns;  /* source time minus its monotonic clock */
    bool carries_on;   /* from the previous segment, with nothing missing in between */
    bool after_reboot; /* since the previous segment */
    bool sealed;
    bool is_digest; /* it holds sums, and no events */

    const char *path;
    uint64_t first_offset; /* of its blocks */
    uint64_t end_offset;
    uint32_t salt;
} TraceSegment;

/* Returns a new reference to what readers get in place of a stored stack. */
typedef struct StackEditor {
    const TraceStack *(*edit)(void *context, const TraceStack *stack);
    void *context;
} StackEditor;

#define MAX_LISTED_FAULTS 20

typedef struct TraceReader {
    char *name;
    int fd;           /* -1 for a directory, whose files are opened one at a time */
    GArray *segments; /* in order; at least one */
    ReaderClock clock;
    uint64_t start_ns;
    uint64_t end_ns;
    GStringChunk *strings;
    WaitClassifier *classifier; /* has the patterns of the segment that was last replayed */
    StackEditor stack_editor;   /* optional; set it before a replay */
    bool uses_second_thread; /* whether a replay may, to decode ahead; callbacks never run on it */

    /* What had to be left out. Reading the events may find more. */
    GPtrArray *faults;    /* a GError for each of the first MAX_LISTED_FAULTS */
    size_t torn_count;    /* segments that end in the middle of a block */
    size_t damaged_count; /* all other faults */
} TraceReader;

/* These fail only if there is no segment that can be read, or a limit is passed. */
TraceReader *trace_reader_open(const char *path, GError **error);
TraceReader *trace_reader_open_fd(int fd, const char *name, GError **error); /* takes over `fd` */
void trace_reader_free(TraceReader *reader);

static inline const TraceSegment *trace_reader_segment(const TraceReader *reader, size_t index)
{
    return index < reader->segments->len ? &g_array_index(reader->segments, TraceSegment, index)
                                         : NULL;
}

/* In source time, and within the source. Events at either end belong to it. */
typedef struct TraceWindow {
    uint64_t since_ns;
    uint64_t until_ns;
} TraceWindow;

/*
 * Narrows a span to the source, and draws in an end that falls between two boots, where no
 * monotonic clock ran. An end that falls within a digest moves out to take in all of it. Returns
 * false if nothing is left.
 */
bool trace_reader_window(const TraceReader *reader, int64_t since_ns, int64_t until_ns,
                         TraceWindow *window);

static inline bool trace_window_has_digest(TraceWindow window, const TraceSegment *segment)
{
    return segment->is_digest && segment->start_ns < window.until_ns &&
           segment->end_ns > window.since_ns;
}

/* The part of a window of which only digests remain. There may be events between two of them. */
typedef struct DigestedTime {
    uint64_t count;
    uint64_t start_ns; /* of the first */
    uint64_t end_ns;   /* of the last */
    uint64_t total_ns;
} DigestedTime;

DigestedTime trace_reader_digested(const TraceReader *reader, TraceWindow window);

/* Takes over the error. */
void trace_reader_add_fault(TraceReader *reader, GError *fault, bool is_torn);

/* Notes a block that cannot be used. */
void trace_reader_add_damage(TraceReader *reader, const char *path, uint64_t offset,
                             const char *reason);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(TraceReader, trace_reader_free)
