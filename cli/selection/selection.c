#include "cli/selection/selection.h"

#include "cli/client/client.h"
#include "cli/selection/times.h"
#include "cli/terminal/output.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "lib/config/session_options.h"

#include <sys/stat.h>

#define SHORTEST_MOMENT_NS NS_PER_S

void selection_add_source_options(Selection *selection, Invocation *invocation)
{
    const GOptionEntry options[] = {
        {"last", 0, 0, G_OPTION_ARG_STRING, &selection->last, "Only this much before the end", "D"},
        {"since", 0, 0, G_OPTION_ARG_STRING, &selection->since,
         "Start at 14:03:07, a time from a log, -5m or a time_ns", "TIME"},
        {"until", 0, 0, G_OPTION_ARG_STRING, &selection->until, "Stop at this time", "TIME"},
        {0},
    };
    invocation_add_options(invocation, options);
    namer_add_options(&selection->namer, invocation);
}

void selection_add_options(Selection *selection, Invocation *invocation)
{
    selection_add_source_options(selection, invocation);
    thread_filter_add_options(&selection->filter, invocation);
}

void selection_add_at_option(Selection *selection, Invocation *invocation)
{
    const GOptionEntry options[] = {
        {"at", 0, 0, G_OPTION_ARG_STRING, &selection->at,
         "Only this minute or second, or the second around a finer time", "TIME"},
        {0},
    };
    invocation_add_options(invocation, options);
}

void selection_clear(Selection *selection)
{
    g_free(selection->last);
    g_free(selection->since);
    g_free(selection->until);
    g_free(selection->at);
    thread_filter_clear(&selection->filter);
    namer_clear(&selection->namer);
    trace_reader_free(selection->reader);
}

/* How far before the source's end the window starts; 0 if it was not given that way. */
static bool parse_look_back(const Selection *selection, uint64_t *last_ns, GError **error)
{
    if (selection->last && selection->since)
        return fail(error, ERROR_USAGE, "--last and --since both say where to start; give one");
    const char *text = selection->last;
    if (selection->since && *selection->since == '-')
        text = selection->since + 1;
    if (text && !duration_parse(text, last_ns, error))
        return false;
    return !selection->last || *last_ns || fail(error, ERROR_USAGE, "--last must be more than 0");
}

static bool may_be_in_daemon(const char *name)
{
    if (!g_str_has_suffix(name, SEGMENT_SUFFIX))
        return session_name_is_valid(name);
    return !strchr(name, '/') && g_pattern_match_simple("*-????????T??????Z-*", name);
}

/* A path comes first. But ./redis-server or ./test may well exist and be no trace. */
static bool open_source(Selection *selection, const char *name, const char *socket_path,
                        uint64_t last_ns, GError **error)
{
    g_autoptr(GError) path_error = NULL;
    selection->unusual_socket = NULL;
    selection->reader = trace_reader_open(name, &path_error);
    selection->is_file = selection->reader && selection->reader->fd >= 0;
    if (selection->reader)
        return true;

    if (may_be_in_daemon(name)) {
        g_autoptr(GError) session_error = NULL;
        uint64_t copied_ns = last_ns ? MIN(last_ns + selection->lead_in_ns, INT64_MAX) : 0;
        int fd = client_spool_session(socket_path, name, copied_ns, NULL, &session_error);
        if (fd >= 0 && !g_str_equal(socket_path, protocol_socket_path(NULL)))
            selection->unusual_socket = socket_path;
        if (fd >= 0)
            return (selection->reader = trace_reader_open_fd(fd, name, error)) != NULL;
        if (!g_file_test(name, G_FILE_TEST_EXISTS))
            return fail(error, session_error->code, "%s is not a file, and %s", name,
                        session_error->message);
    }
    g_propagate_error(error, g_steal_pointer(&path_error));
    return false;
}

bool selection_ask_at(Selection *selection, const char *at, GError **error)
{
    TimeSpan span, *asked = &selection->asked;
    if (!time_span_parse(at, &selection->reader->clock, &span, error))
        return false;
    *asked = (TimeSpan){MAX(asked->first_ns, span.first_ns), MIN(asked->last_ns, span.last_ns)};
    return true;
}

static bool narrow_to_at(Selection *selection, GError **error)
{
    TraceWindow moment, *window = &selection->window;
    TimeSpan span;
    if (!moment_parse(selection->at, selection->reader, &moment, error) ||
        !selection_ask_at(selection, selection->at, error) ||
        !time_span_parse(selection->at, &selection->reader->clock, &span, error))
        return false;
    if (moment.until_ns < window->since_ns || moment.since_ns > window->until_ns)
        return fail(error, ERROR_USAGE,
                    "--at %s lies outside the window that --last, --since or "
                    "--until gives; leave those out",
                    selection->at);
    int64_t margin_ns =
        MAX((int64_t)SHORTEST_MOMENT_NS - (span.last_ns + 1 - span.first_ns), 0) / 2;
    return trace_reader_window(
               selection->reader, MAX(span.first_ns - margin_ns, (int64_t)window->since_ns),
               MIN(span.last_ns + 1 + margin_ns, (int64_t)window->until_ns), window) ||
           fail_outside(selection->reader, selection->at, error);
}

static bool choose_window(Selection *selection, uint64_t last_ns, GError **error)
{
    const TraceReader *reader = selection->reader;
    const ReaderClock *clock = &reader->clock;
    int64_t end_ns = (int64_t)reader->end_ns;
    int64_t since_ns = last_ns ? end_ns - (int64_t)last_ns : INT64_MIN, until_ns = INT64_MAX;
    if ((selection->since && !time_parse(selection->since, clock, &since_ns, error)) ||
        (selection->until && !time_parse(selection->until, clock, &until_ns, error)))
        return false;
    if (since_ns > until_ns)
        return fail(error, ERROR_USAGE, "the window ends before it starts");
    selection->asked = (TimeSpan){since_ns, until_ns};
    if (!trace_reader_window(reader, since_ns, until_ns, &selection->window))
        return fail_outside(reader, "that window", error);
    if (selection->at && !narrow_to_at(selection, error))
        return false;
    if (selection->window.since_ns == selection->window.until_ns &&
        reader->start_ns < reader->end_ns)
        return fail(error, ERROR_USAGE, "the window has no length: it starts and ends at %s",
                    date_time_text(clock, selection->window.since_ns).text);
    selection->digested = trace_reader_digested(reader, selection->window);
    return true;
}

bool selection_open_named(Selection *selection, const char *name, const char *socket_path,
                          GError **error)
{
    uint64_t last_ns = 0;
    if (!thread_filter_check(&selection->filter, error) || !namer_check(&selection->namer, error) ||
        !parse_look_back(selection, &last_ns, error) ||
        !open_source(selection, name, socket_path, last_ns, error))
        return false;
    namer_serve(&selection->namer, selection->reader);
    selection->reader->uses_second_thread = true;
    return choose_window(selection, last_ns, error);
}

bool selection_open(Selection *selection, const Invocation *invocation, GError **error)
{
    return selection_open_named(selection, invocation->arguments[0], invocation->socket_path,
                                error);
}

bool selection_check_output(const Selection *selection, const char *path, GError **error)
{
    struct stat trace, output;
    bool is_the_trace = selection->is_file && fstat(selection->reader->fd, &trace) == 0 &&
                        stat(path, &output) == 0 && trace.st_dev == output.st_dev &&
                        trace.st_ino == output.st_ino;
    return !is_the_trace ||
           fail(error, ERROR_USAGE, "%s is the trace itself; give -o another path", path);
}

void selection_warn_of_faults(const Selection *selection)
{
    const TraceReader *reader = selection->reader;
    for (guint i = 0; i < reader->faults->len; i++)
        output_warning("%s", ((const GError *)reader->faults->pdata[i])->message);
    size_t unlisted = reader->torn_count + reader->damaged_count - reader->faults->len;
    if (unlisted)
        output_warning("%s has %s more faults", reader->name, count_text(unlisted).text);

    if (selection->is_file && !reader->faults->len &&
        !trace_reader_segment(reader, reader->segments->len - 1)->sealed)
        output_warning("%s is not sealed: it is still being written, or was truncated",
                       reader->name);
}

typedef struct Matching {
    ThreadFilter *filter;
    bool has_matched;
} Matching;

static bool passes(void *context, const TraceThread *thread)
{
    Matching *matching = context;
    bool matches = thread_filter_matches(matching->filter, thread);
    matching->has_matched |= matches;
    return matches;
}

static void skip_interval(G_GNUC_UNUSED void *context, G_GNUC_UNUSED const Interval *interval)
{
}

bool selection_replay_quietly(Selection *selection, const TraceConsumer *consumer)
{
    if (thread_filter_is_empty(&selection->filter)) {
        trace_replay(selection->reader, selection->window, consumer);
        return true;
    }
    /* A thread that waits throughout the window shows only as an interval. */
    TraceConsumer first = *consumer;
    first.interval = first.interval ?: skip_interval;
    Matching matching = {&selection->filter};
    trace_replay_some(selection->reader, selection->window, &first, passes, &matching);
    return matching.has_matched;
}

void selection_replay(Selection *selection, const TraceConsumer *consumer)
{
    bool has_matched = selection_replay_quietly(selection, consumer);
    selection_warn_of_faults(selection);
    if (selection->digested.count && !consumer->digest) {
        g_autofree char *span = digested_time_text(&selection->reader->clock, &selection->digested);
        output_warning("the events of %s are gone; 'dial9ctl report' and 'export' can read the "
                       "digests that remain",
                       span);
    }
    if (!has_matched)
        output_warning("no thread in the window matches; a report without --pid, --tid, --thread "
                       "and --label lists them");
}
