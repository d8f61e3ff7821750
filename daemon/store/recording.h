/* Writes one session's events as a run of segments, and carries on when writing has failed. */
#pragma once

#include "daemon/store/store.h"

typedef struct Recording Recording;

typedef struct RecordingCounts {
    uint64_t events;
    uint64_t lost_events; /* for any reason */
    uint64_t unwritten_events;
    uint64_t whole_stacks;
    uint64_t cut_stacks;
    uint64_t missing_stacks;
} RecordingCounts;

typedef struct RecordingOptions {
    uint64_t start_ns;     /* earlier events are none of its business */
    uint64_t memory_bytes; /* if not 0, keep this much of the latest in memory, and write no file */
    const WaitPatterns *patterns; /* of interned strings; a change to it begins a new segment */

    /* Its sinks get every stall and turn, and `observer` every interval, written or not. */
    StallSinks stalls;
    IntervalSink observer;
    bool is_unattended; /* nobody awaits an error, so if it cannot write yet it keeps trying */
} RecordingOptions;

/* Records to the history of that name, and adds to `counts` for as long as it lives. */
Recording *recording_open(Store *store, const char *name, const RecordingOptions *options,
                          RecordingCounts *counts, GError **error);

/* The states that follow from the events so far, and the judge of those. */
const Timeline *recording_timeline(const Recording *recording);
const StallDetector *recording_detector(const Recording *recording);

/* Seals the last segment. */
void recording_close(Recording *recording, uint64_t time_ns);

void recording_add(Recording *recording, const TraceEvent *event);

/*
 * Writes out every event up to `time_ns`, and starts a new segment if it is time for one. Returns
 * true if writing has just resumed after a failure.
 */
bool recording_flush(Recording *recording, uint64_t time_ns);

/* Why events are being lost at present, or NULL. */
const char *recording_problem(const Recording *recording);
