/* The perf events that --event takes, by the names that `perf list` gives them. */
#pragma once

#include "lib/base/error.h"

#include <stdint.h>

/* As in struct perf_event_attr. */
typedef struct PerfEvent {
    uint32_t type;
    uint64_t config;
} PerfEvent;

bool perf_event_parse(const char *name, PerfEvent *event, GError **error);

/* Whether its samples are the ordinary ones, of CPU time. NULL names the clock. */
bool perf_event_is_clock(const char *name);
