#include "cli/selection/times.h"

#include "lib/base/clock.h"
#include "lib/base/units.h"

#define DATE_LENGTH 10

/*
 * Numbers in this range are read as seconds since 1970: the years 2001 to 2096. As a time_ns they
 * would lie in the first seconds of a boot.
 */
#define MAX_EPOCH_SECONDS INT64_C(4000000000)
#define MIN_EPOCH_SECONDS INT64_C(1000000000)

/* "2026-12-25 14:03:07.123456789". Every year that 64 bits of nanoseconds reach has four digits. */
static TimeText format_wall(int64_t wall_ns, bool utc)
{
    int64_t fraction = (wall_ns % (int64_t)NS_PER_S + (int64_t)NS_PER_S) % (int64_t)NS_PER_S;
    time_t seconds = wall_ns / (int64_t)NS_PER_S - (wall_ns < 0 && fraction);
    struct tm parts;
    (utc ? gmtime_r : localtime_r)(&seconds, &parts);

    TimeText result;
    size_t length = strftime(result.text, sizeof(result.text), "%F %T", &parts);
    g_snprintf(result.text + length, sizeof(result.text) - length, ".%09d", (int)fraction);
    return result;
}

static TimeSpan covered_span(const ReaderClock *clock)
{
    return (TimeSpan){(int64_t)reader_clock_span(clock, 0)->start_ns, (int64_t)clock->end_ns};
}

static TimeSpan from_wall(const ReaderClock *clock, TimeSpan wall)
{
    int64_t first_ns = reader_clock_from_wall(clock, wall.first_ns);
    return (TimeSpan){first_ns, MAX(first_ns, reader_clock_from_wall(clock, wall.last_ns))};
}

/* A time_ns, or else a count since 1970 in whichever unit brings it nearest to the source. */
static TimeSpan from_integer(const ReaderClock *clock, int64_t number)
{
    int64_t time_ns = reader_clock_from_monotonic(clock, number), wall_ns;
    TimeSpan covered = covered_span(clock), best = {time_ns, time_ns};
    bool is_seconds = number >= MIN_EPOCH_SECONDS && number < MAX_EPOCH_SECONDS &&
                      time_span_distance(best, covered);
    for (int64_t unit_ns = NS_PER_S; unit_ns; unit_ns /= 1000) {
        if (__builtin_mul_overflow(number, unit_ns, &wall_ns) || wall_ns > INT64_MAX - unit_ns)
            continue;
        TimeSpan span = from_wall(clock, (TimeSpan){wall_ns, wall_ns + unit_ns - 1});
        if (is_seconds)
            return span;
        if (time_span_distance(span, covered) < time_span_distance(best, covered))
            best = span;
    }
    return best;
}

static TimeSpan covered_wall_span(const ReaderClock *clock)
{
    return (TimeSpan){reader_clock_wall_ns(clock, covered_span(clock).first_ns),
                      reader_clock_wall_ns(clock, clock->end_ns)};
}

/*
 * Digits alone may also be a time without its punctuation, such as 064607. A small number that is
 * not is refused: as a time_ns it would lie before the source, and --since would select all of it.
 */
static bool parse_digits(const char *text, int64_t number, const ReaderClock *clock, TimeSpan *span,
                         GError **error)
{
    TimeSpan covered = covered_span(clock), wall;
    *span = from_integer(clock, number);
    __int128 distance_ns = time_span_distance(*span, covered);
    if (!distance_ns || g_str_equal(text, "0"))
        return true;
    bool is_small = number < MIN_EPOCH_SECONDS;
    if (!wall_time_parse(text, covered_wall_span(clock), &wall, is_small ? error : NULL))
        return !is_small;
    if (is_small || time_span_distance(from_wall(clock, wall), covered) < distance_ns)
        *span = from_wall(clock, wall);
    return true;
}

/* `1798207387.25` or `@1798207387`. */
static bool parse_epoch(const char *text, TimeSpan *wall)
{
    if (!g_regex_match_simple("^(@\\d{1,10}(\\.\\d+)?|\\d{10}\\.\\d+)$", text, G_REGEX_RAW, 0))
        return false;
    char *point;
    int64_t seconds = g_ascii_strtoll(text + (*text == '@'), &point, 10), step_ns;
    if (seconds >= MAX_EPOCH_SECONDS)
        return false;
    wall->first_ns =
        seconds * (int64_t)NS_PER_S + fraction_parse(*point ? point + 1 : "", &step_ns);
    wall->last_ns = wall->first_ns + step_ns - 1;
    return true;
}

bool time_span_parse(const char *text, const ReaderClock *clock, TimeSpan *span, GError **error)
{
    guint64 number;
    if (*text == '-') {
        if (!duration_parse(text + 1, &number, error))
            return false;
        span->first_ns = span->last_ns = (int64_t)clock->end_ns - (int64_t)number;
        return true;
    }
    if (g_ascii_string_to_unsigned(text, 10, 0, INT64_MAX, &number, NULL))
        return parse_digits(text, (int64_t)number, clock, span, error);
    TimeSpan wall;
    if (!parse_epoch(text, &wall) && !wall_time_parse(text, covered_wall_span(clock), &wall, error))
        return false;
    *span = from_wall(clock, wall);
    return true;
}

bool time_parse(const char *text, const ReaderClock *clock, int64_t *time_ns, GError **error)
{
    TimeSpan span;
    if (!time_span_parse(text, clock, &span, error))
        return false;
    *time_ns = span.first_ns;
    return true;
}

bool moment_parse(const char *text, const TraceReader *reader, TraceWindow *moment, GError **error)
{
    TimeSpan span;
    if (!time_span_parse(text, &reader->clock, &span, error))
        return false;
    return trace_reader_window(reader, span.first_ns, span.last_ns, moment) ||
           fail_outside(reader, text, error);
}

bool fail_outside(const TraceReader *reader, const char *what, GError **error)
{
    time_t seconds = reader_clock_wall_ns(&reader->clock, reader->end_ns) / (int64_t)NS_PER_S;
    struct tm parts;
    localtime_r(&seconds, &parts);
    return fail(error, ERROR_NOT_FOUND, "%s is outside %s, which covers %s to %s %s", what,
                reader->name, date_time_text(&reader->clock, reader->start_ns).text,
                date_time_text(&reader->clock, reader->end_ns).text, parts.tm_zone);
}

TimeText date_time_text(const ReaderClock *clock, uint64_t time_ns)
{
    TimeText result = format_wall(reader_clock_wall_ns(clock, time_ns), false);
    result.text[DATE_LENGTH + strlen(" 14:03:07.123")] = '\0';
    return result;
}

TimeText time_of_day_text(const ReaderClock *clock, uint64_t time_ns)
{
    TimeText whole = format_wall(reader_clock_wall_ns(clock, time_ns), false), result;
    g_strlcpy(result.text, whole.text + DATE_LENGTH + 1, sizeof(result.text));
    return result;
}

TimeText utc_text(const ReaderClock *clock, uint64_t time_ns)
{
    TimeText wall = format_wall(reader_clock_wall_ns(clock, time_ns), true);
    wall.text[DATE_LENGTH] = 'T';
    g_strlcat(wall.text, "Z", sizeof(wall.text));
    return wall;
}

void json_set_time(json_t *object, const char *field, const char *wall_field,
                   const ReaderClock *clock, uint64_t time_ns)
{
    json_object_set_new(object, field, json_integer(reader_clock_monotonic_ns(clock, time_ns)));
    if (wall_field)
        json_object_set_new(object, wall_field, json_string(utc_text(clock, time_ns).text));
}

char *digested_time_text(const ReaderClock *clock, const DigestedTime *digested)
{
    return g_strdup_printf("%s between %s and %s", duration_text(digested->total_ns).text,
                           date_time_text(clock, digested->start_ns).text,
                           date_time_text(clock, digested->end_ns).text);
}
