#include "lib/trace/reader_clock.h"

#include <stdbool.h>

const ClockSpan *reader_clock_span(const ReaderClock *clock, uint64_t time_ns)
{
    const ClockSpan *spans = (const ClockSpan *)clock->spans->data;
    guint low = 0, high = clock->spans->len;
    while (high - low > 1) {
        guint middle = (low + high) / 2;
        if (spans[middle].start_ns <= time_ns)
            low = middle;
        else
            high = middle;
    }
    return &spans[low];
}

/* Unsigned, since a file may hold any offset and the sum must merely be defined. */
static int64_t reading_ns(const ClockSpan *span, uint64_t time_ns, bool wall)
{
    return (int64_t)(time_ns - span->shift_ns + (wall ? span->wall_offset_ns : 0));
}

int64_t reader_clock_monotonic_ns(const ReaderClock *clock, uint64_t time_ns)
{
    return reading_ns(reader_clock_span(clock, time_ns), time_ns, false);
}

int64_t reader_clock_wall_ns(const ReaderClock *clock, uint64_t time_ns)
{
    return reading_ns(reader_clock_span(clock, time_ns), time_ns, true);
}

static int64_t from_reading(const ReaderClock *clock, int64_t wanted_ns, bool wall)
{
    const ClockSpan *spans = (const ClockSpan *)clock->spans->data;
    __int128 best_ns = 0, best_distance_ns = -1;
    for (guint i = 0; i < clock->spans->len; i++) {
        bool is_last = i + 1 == clock->spans->len;
        __int128 start_ns = spans[i].start_ns;
        __int128 end_ns = is_last ? clock->end_ns : spans[i + 1].start_ns;
        __int128 time_ns = start_ns + wanted_ns - reading_ns(&spans[i], spans[i].start_ns, wall);
        __int128 within_ns = CLAMP(time_ns, start_ns, end_ns);
        __int128 distance_ns = ABS(time_ns - within_ns);
        if (i > 0 && distance_ns > best_distance_ns)
            continue;
        bool is_outside = (i == 0 && time_ns < start_ns) || (is_last && time_ns > end_ns);
        best_ns = is_outside ? time_ns : within_ns;
        best_distance_ns = distance_ns;
    }
    return (int64_t)CLAMP(best_ns, INT64_MIN, INT64_MAX);
}

int64_t reader_clock_from_monotonic(const ReaderClock *clock, int64_t monotonic_ns)
{
    return from_reading(clock, monotonic_ns, false);
}

int64_t reader_clock_from_wall(const ReaderClock *clock, int64_t wall_ns)
{
    return from_reading(clock, wall_ns, true);
}
