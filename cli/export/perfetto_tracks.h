/* Writes annotations as Perfetto's track events, on tracks beside their threads and processes. */
#pragma once

#include "cli/analysis/annotations.h"
#include "cli/export/perfetto_packets.h"

enum {
    SLICE_BEGIN = 1,
    SLICE_END,
    INSTANT,
    COUNTER_VALUE,
};

/* The caller may use lower UUIDs for tracks of its own. */
#define FIRST_TRACK_UUID 256

/* `tracks` is from track_table_new(NULL). */
void perfetto_write_annotation(PerfettoPackets *packets, GHashTable *tracks,
                               const TraceEvent *event);
