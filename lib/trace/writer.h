/* Encodes events as the segments of docs/trace-format.md. It owns no file: bytes go to a sink. */
#pragma once

#include "lib/base/error.h"
#include "lib/digest/digest.h"
#include "lib/events/event.h"
#include "lib/stalls/detector.h"

#define SEGMENT_SUFFIX ".d9"
#define DIGEST_SUFFIX ".digest"

typedef struct TraceWriter TraceWriter;

/* Where and when a segment was recorded. */
typedef struct TraceOrigin {
    const char *session;
    const char *host;
    const char *boot_id;
    const char *kernel;
    const char *writer; /* program and version */
    uint32_t cpu_count;
    WaitPatterns patterns;
    const char *machine; /* as `uname -m` prints it */
} TraceOrigin;

/* Receives the segment header, or one or more whole blocks. */
typedef bool (*TraceSink)(void *context, const void *bytes, size_t size, GError **error);

/* A sink whose context is a GString. */
bool trace_sink_string(void *context, const void *bytes, size_t size, GError **error);

TraceWriter *trace_writer_new(TraceSink sink, void *context);
void trace_writer_free(TraceWriter *writer);

/*
 * Starts a segment that stands alone: it restates the threads and open waits that the writer knows
 * of. `wall_offset_ns` is the wall clock minus the monotonic clock.
 */
bool trace_writer_begin(TraceWriter *writer, const TraceOrigin *origin, uint64_t time_ns,
                        int64_t wall_offset_ns, GError **error);

/*
 * Adds an event, no earlier than the last one, and writes a block when one is full. Once the sink
 * has failed the segment is over, and events are dropped until the next trace_writer_begin().
 */
bool trace_writer_add(TraceWriter *writer, const TraceEvent *event, GError **error);

/* Writes what is buffered, and states that the segment is complete up to `time_ns`. */
bool trace_writer_flush(TraceWriter *writer, uint64_t time_ns, int64_t wall_offset_ns,
                        GError **error);

/* Flushes, marks the segment as sealed, and lets go of its dictionaries. */
bool trace_writer_seal(TraceWriter *writer, uint64_t time_ns, int64_t wall_offset_ns,
                       GError **error);

/* Whether the segment's dictionaries have grown so large that it is time for the next one. */
bool trace_writer_is_full(const TraceWriter *writer);

/* The states that follow from the events so far. It forgets a thread at its exit or EVENT_LEFT. */
Timeline *trace_writer_timeline(const TraceWriter *writer);

/* It observes that timeline, by the patterns of the latest segment's origin. */
StallDetector *trace_writer_detector(const TraceWriter *writer);

/*
 * For a copy that starts in the middle of a recording: sets the states that the next segment will
 * restate. If it does not carry on from the segment just sealed, readers see a hole between them.
 * The timeline and the detector are new ones afterwards.
 */
void trace_writer_restore(TraceWriter *writer, const Checkpoint *checkpoint, bool carries_on);

/* Writes a digest as a sealed segment of its own, which begins at `start_ns` on its boot's clock.
 */
bool trace_write_digest(const Digest *digest, const TraceOrigin *origin, uint64_t start_ns,
                        int64_t wall_offset_ns, TraceSink sink, void *context, GError **error);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(TraceWriter, trace_writer_free)
