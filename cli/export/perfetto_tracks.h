/* Writes annotations and long turns as track events, beside their threads and processes. */
#pragma once

#include "cli/analysis/annotations.h"
#include "cli/export/perfetto_packets.h"
#include "lib/stalls/stall.h"

enum {
    SLICE_BEGIN = 1,
    SLICE_END,
    INSTANT,
    COUNTER_VALUE,
};

/* The caller may use lower UUIDs for tracks of its own. */
#define FIRST_TRACK_UUID 256

/* For both, `tracks` is from track_table_new(NULL). */
void perfetto_write_long_turn(PerfettoPackets *packets, GHashTable *tracks, const Stall *turn,
                              uint64_t since_ns);
void perfetto_write_annotation(PerfettoPackets *packets, GHashTable *tracks,
                               const TraceEvent *event);
