/* The counters that the daemon reads. A trace knows each by its name; docs/sources.md has them. */
#pragma once

#include "lib/events/model.h"

typedef enum CounterKind {
    COUNTER_CPU,
    COUNTER_RSS,
    COUNTER_THREADS,
    COUNTER_MINOR_FAULTS,
    COUNTER_MAJOR_FAULTS,
    COUNTER_READ,
    COUNTER_WRITTEN,
    COUNTER_DISK_READ,
    COUNTER_DISK_WRITTEN,
    COUNTER_THROTTLED,
    COUNTER_THROTTLED_PERIODS,
    COUNTER_ACCEPT_QUEUE,
    COUNTER_ACCEPT_DROPS,
    COUNTER_STEAL,
    COUNTER_UNKNOWN, /* what a reader makes of one that is newer than itself */
    COUNTER_KIND_COUNT,
} CounterKind;

typedef struct CounterLayout {
    const char *name;
    const char *title;
    const char *unit;    /* "ns", "bytes" or "" */
    bool is_total;       /* so it only grows, and what matters is by how much */
    const char *subject; /* the label that says what it is of, if not of the process itself */
} CounterLayout;

extern const CounterLayout counter_layouts[COUNTER_KIND_COUNT];

CounterKind counter_kind(const TraceTopic *topic);

/* Like "Accept queue 0.0.0.0:80", in raw bytes. */
char *counter_title(const TraceTopic *topic);
