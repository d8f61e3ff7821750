/* Writes simulations as traces, and collects what reading them yields. */
#pragma once

#include "lib/trace/replay.h"
#include "tests/unit/simulation.h"

#define WALL_OFFSET_NS INT64_C(1700000000000000000) /* 2023-11-14T22:13:20Z */

extern const TraceOrigin simulated_origin;

typedef struct WritingPlan {
    unsigned flush_every; /* events; 0 for never */
    unsigned rotate_every;
    const TraceOrigin *origin; /* simulated_origin by default */
    int64_t wall_step_ns;      /* added to WALL_OFFSET_NS */
    GArray *flushes;           /* if not NULL, gets a Flush after each flush or seal */
} WritingPlan;

typedef struct Flush {
    size_t bytes;
    unsigned events;
} Flush;

GString *simulation_write(const Simulation *simulation, WritingPlan plan);

TraceReader *source_from_bytes(const void *bytes, size_t size, GError **error);

typedef struct Playback {
    GArray *events;
    GArray *intervals;
    GArray *holes;
    GPtrArray *objects;
} Playback;

Playback *playback_new(void);
void playback_free(Playback *playback);

/* An IntervalSink. */
void playback_add_interval(void *playback, const Interval *interval);

Playback *play_window(TraceReader *reader, TraceWindow window);
Playback *play_all(TraceReader *reader);

bool events_equal(const TraceEvent *a, const TraceEvent *b);
void assert_events(const Playback *playback, const TraceEvent *wanted, guint count);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Playback, playback_free)
