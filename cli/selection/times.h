/* Moments in a source, as people type them and as output shows them. */
#pragma once

#include "cli/selection/wall_time.h"
#include "lib/trace/reader.h"

#include <jansson.h>

/*
 * Takes a time_ns, `-5m` back from the source's end, or a wall-clock time in one of the forms that
 * docs/reading.md lists. Yields source time, which may lie outside the source.
 */
bool time_parse(const char *text, const ReaderClock *clock, int64_t *time_ns, GError **error);

/* Like time_parse(), but yields all the time that the text stands for. */
bool time_span_parse(const char *text, const ReaderClock *clock, TimeSpan *span, GError **error);

/* For --at: all that the text stands for, so a minute for `14:03`. It must touch the source. */
bool moment_parse(const char *text, const TraceReader *reader, TraceWindow *moment, GError **error);

/* Says that `what` lies outside the source, and what that covers. Returns false. */
bool fail_outside(const TraceReader *reader, const char *what, GError **error);

/* Returned by value, like UnitText. */
typedef struct TimeText {
    char text[48];
} TimeText;

/* In the local zone: "2026-12-25 14:03:07.123", and "14:03:07.123456789". */
TimeText date_time_text(const ReaderClock *clock, uint64_t time_ns);
TimeText time_of_day_text(const ReaderClock *clock, uint64_t time_ns);

/* RFC 3339, which means the same in any zone. */
TimeText utc_text(const ReaderClock *clock, uint64_t time_ns);

/* Sets `field` to the monotonic clock and, unless it is NULL, `wall_field` to RFC 3339. */
void json_set_time(json_t *object, const char *field, const char *wall_field,
                   const ReaderClock *clock, uint64_t time_ns);

/* Says how much time only digests cover, and from when to when. */
char *digested_time_text(const ReaderClock *clock, const DigestedTime *digested);
