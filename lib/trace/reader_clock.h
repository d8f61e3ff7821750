/*
 * A source may span reboots, so readers put its events on one axis of their own: source time. In
 * the first boot that is the monotonic clock; each later boot is shifted to follow the one before.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

/* How the clocks relate from `start_ns`, in source time, until the next span. */
typedef struct ClockSpan {
    uint64_t start_ns;
    int64_t shift_ns;       /* source time minus the monotonic clock */
    int64_t wall_offset_ns; /* the wall clock minus the monotonic clock */
} ClockSpan;

typedef struct ReaderClock {
    GArray *spans; /* in order; at least one */
    uint64_t end_ns;
} ReaderClock;

const ClockSpan *reader_clock_span(const ReaderClock *clock, uint64_t time_ns);
int64_t reader_clock_monotonic_ns(const ReaderClock *clock, uint64_t time_ns);
int64_t reader_clock_wall_ns(const ReaderClock *clock, uint64_t time_ns);

/* The reverse. Of a reading that occurred twice they take the later. It may lie outside the source.
 */
int64_t reader_clock_from_monotonic(const ReaderClock *clock, int64_t monotonic_ns);
int64_t reader_clock_from_wall(const ReaderClock *clock, int64_t wall_ns);
