#include "cli/analysis/coverage.h"

#include "cli/selection/times.h"
#include "cli/terminal/output.h"
#include "lib/base/units.h"

#define MAX_UNKNOWN_STRETCHES 1000

#define REASON_UNKNOWN_STATE "unknown_state"
#define REASON_OUTSIDE "outside"

static const struct {
    const char *reason;
    const char *clause;
} explanations[] = {
    {"lost", "events were lost"},
    {"shed", "the timeline was shed to stay within the cost budget"},
    {"paused", "the session was paused"},
    {"write_failed", "the trace could not be written"},
    {"daemon_stopped", "dial9d was stopped"},
    {"missing", "that part of the trace is missing"},
    {"reboot", "the host was rebooted"},
    {"unknown", "of a gap of a kind that this dial9ctl does not know"},
    {REASON_UNKNOWN_STATE, "a thread's state is unknown: the kernel did not report one of its "
                           "switches, or it had not yet been found after a gap"},
    {REASON_OUTSIDE, "the trace does not reach that far"},
};

Coverage coverage_make(TraceWindow window, uint64_t shortest_ns)
{
    return (Coverage){window, shortest_ns, g_array_new(false, false, sizeof(TraceWindow))};
}

void coverage_clear(Coverage *coverage)
{
    g_clear_pointer(&coverage->unknown, g_array_unref);
}

/* Intervals come in order of their ends, so a new one can only overlap the last few. */
static void add_unknown(Coverage *coverage, TraceWindow added)
{
    GArray *unknown = coverage->unknown;
    while (unknown->len) {
        TraceWindow last = g_array_index(unknown, TraceWindow, unknown->len - 1);
        if (last.until_ns < added.since_ns)
            break;
        added.since_ns = MIN(added.since_ns, last.since_ns);
        g_array_set_size(unknown, unknown->len - 1);
    }
    if (unknown->len < MAX_UNKNOWN_STRETCHES)
        g_array_append_val(unknown, added);
    else
        coverage->unlisted++;
}

void coverage_add_doubtful(Coverage *coverage, const Interval *interval)
{
    uint64_t length_ns = interval_length_ns(interval);
    if (interval->state == THREAD_UNKNOWN) {
        if (length_ns >= coverage->shortest_ns)
            add_unknown(coverage, (TraceWindow){interval->start_ns, interval->end_ns});
    } else if (interval->end_ns > coverage->window.since_ns &&
               interval->start_ns <= coverage->window.until_ns) {
        coverage->stackless_count++;
        coverage->longest_stackless_ns = MAX(coverage->longest_stackless_ns, length_ns);
    }
}

char *coverage_stackless_sentence(const Coverage *coverage)
{
    UnitText longest = duration_text(coverage->longest_stackless_ns);
    if (coverage->stackless_count <= 1)
        return coverage->stackless_count
                   ? g_strdup_printf("The stack of a wait of %s is missing or was shed, so it may "
                                     "have been a stall.",
                                     longest.text)
                   : NULL;
    return g_strdup_printf("The stacks of %s waits of up to %s are missing or were shed, so they "
                           "may have been stalls.",
                           count_text(coverage->stackless_count).text, longest.text);
}

static UnrecordedStretch *stretch_at(const GArray *stretches, guint index)
{
    return &g_array_index(stretches, UnrecordedStretch, index);
}

static int earlier_first(const void *a, const void *b)
{
    const UnrecordedStretch *first = a, *second = b;
    return (first->start_ns > second->start_ns) - (first->start_ns < second->start_ns);
}

/* Appends what of a stretch lies after the last one. */
static void append_stretch(GArray *stretches, UnrecordedStretch added)
{
    UnrecordedStretch *last = stretches->len ? stretch_at(stretches, stretches->len - 1) : NULL;
    added.start_ns = MAX(added.start_ns, last ? last->end_ns : 0);
    if (added.start_ns >= added.end_ns)
        return;
    if (last && last->end_ns == added.start_ns && g_str_equal(last->reason, added.reason))
        last->end_ns = added.end_ns;
    else
        g_array_append_val(stretches, added);
}

static UnrecordedStretch clipped(uint64_t start_ns, uint64_t end_ns, const char *reason,
                                 TraceWindow window)
{
    return (UnrecordedStretch){MAX(start_ns, window.since_ns), MIN(end_ns, window.until_ns),
                               reason};
}

/* The losses of several CPUs overlap, and may fall within a time that was shed. */
static GArray *gap_stretches(const IncidentList *list, TraceWindow window)
{
    g_autoptr(GArray) all = g_array_new(false, false, sizeof(UnrecordedStretch));
    for (guint i = 0; i < list->listed->len; i++) {
        const TraceEvent *gap = incident_at(list, i);
        UnrecordedStretch stretch = clipped(gap->time_ns, gap->time_ns + gap->duration_ns,
                                            incident_gap_reason(gap), window);
        g_array_append_val(all, stretch);
    }
    g_array_sort(all, earlier_first);
    GArray *apart = g_array_new(false, false, sizeof(UnrecordedStretch));
    for (guint i = 0; i < all->len; i++)
        append_stretch(apart, *stretch_at(all, i));
    return apart;
}

/* A thread's state stays unknown for a moment after each gap, which is not worth a stretch. */
static void add_unknown_between(GArray *stretches, const Coverage *coverage, const GArray *gaps,
                                TraceWindow window)
{
    guint next = 0;
    for (guint i = 0; i < coverage->unknown->len; i++) {
        TraceWindow left = g_array_index(coverage->unknown, TraceWindow, i);
        while (left.since_ns < left.until_ns) {
            while (next < gaps->len && stretch_at(gaps, next)->end_ns <= left.since_ns)
                next++;
            const UnrecordedStretch *gap = next < gaps->len ? stretch_at(gaps, next) : NULL;
            uint64_t end_ns = gap ? MIN(gap->start_ns, left.until_ns) : left.until_ns;
            if (end_ns >= left.since_ns + coverage->shortest_ns)
                append_stretch(stretches,
                               clipped(left.since_ns, end_ns, REASON_UNKNOWN_STATE, window));
            left.since_ns = gap ? gap->end_ns : left.until_ns;
        }
    }
}

Unrecorded unrecorded_find(const Coverage *coverage, const Incidents *incidents, TraceWindow window)
{
    /* A window of no length stands for its one nanosecond. */
    window.until_ns = MAX(window.until_ns, window.since_ns + 1);
    const IncidentList *list = &incidents->lists[INCIDENT_GAP];
    Unrecorded unrecorded = {g_array_new(false, false, sizeof(UnrecordedStretch)),
                             list->unlisted + coverage->unlisted};
    g_autoptr(GArray) all_gaps = gap_stretches(list, (TraceWindow){0, UINT64_MAX});
    add_unknown_between(unrecorded.stretches, coverage, all_gaps, window);

    g_autoptr(GArray) gaps = gap_stretches(list, window);
    uint64_t gaps_ns = 0;
    for (guint i = 0; i < gaps->len; i++)
        gaps_ns += stretch_at(gaps, i)->end_ns - stretch_at(gaps, i)->start_ns;
    unrecorded.is_all = gaps_ns == window.until_ns - window.since_ns;
    g_array_append_vals(unrecorded.stretches, gaps->data, gaps->len);
    g_array_sort(unrecorded.stretches, earlier_first);
    return unrecorded;
}

void unrecorded_clear(Unrecorded *unrecorded)
{
    g_clear_pointer(&unrecorded->stretches, g_array_unref);
}

void unrecorded_add_outside(Unrecorded *unrecorded, TraceWindow window, TimeSpan asked)
{
    /* Source time starts with the host's clock, so it cannot name an earlier moment. */
    UnrecordedStretch before = {MAX(asked.first_ns, 0), window.since_ns, REASON_OUTSIDE};
    if (asked.first_ns != INT64_MIN && before.start_ns < before.end_ns)
        g_array_prepend_val(unrecorded->stretches, before);
    if (asked.last_ns != INT64_MAX && asked.last_ns > (int64_t)window.until_ns)
        append_stretch(unrecorded->stretches,
                       (UnrecordedStretch){window.until_ns, asked.last_ns, REASON_OUTSIDE});
}

static uint64_t length_ns(const UnrecordedStretch *stretch)
{
    return stretch->end_ns - stretch->start_ns;
}

/* Says how much time has that reason, and when. NULL if none has. */
static char *extent_text(const GArray *stretches, const char *reason, const ReaderClock *clock)
{
    const UnrecordedStretch *longest = NULL;
    uint64_t count = 0, total_ns = 0;
    for (guint i = 0; i < stretches->len; i++) {
        const UnrecordedStretch *stretch = stretch_at(stretches, i);
        if (!g_str_equal(stretch->reason, reason))
            continue;
        count++;
        total_ns += length_ns(stretch);
        longest = longest && length_ns(longest) >= length_ns(stretch) ? longest : stretch;
    }
    if (!longest)
        return NULL;
    TimeText start = date_time_text(clock, longest->start_ns);
    if (count == 1)
        return g_strdup_printf("%s from %s", duration_text(total_ns).text, start.text);
    return g_strdup_printf("%s in %s stretches, the longest %s from %s",
                           duration_text(total_ns).text, count_text(count).text,
                           duration_text(length_ns(longest)).text, start.text);
}

void unrecorded_describe(const Unrecorded *unrecorded, const ReaderClock *clock, const char *label,
                         GPtrArray *sentences)
{
    for (size_t i = 0; i < G_N_ELEMENTS(explanations); i++) {
        g_autofree char *extent = extent_text(unrecorded->stretches, explanations[i].reason, clock);
        if (extent)
            g_ptr_array_add(sentences, g_strdup_printf("%s: %s, because %s.", label, extent,
                                                       explanations[i].clause));
    }
    if (unrecorded->unlisted)
        g_ptr_array_add(sentences,
                        g_strdup_printf("%s: up to %s further stretches; narrow the window.", label,
                                        count_text(unrecorded->unlisted).text));
}

json_t *unrecorded_json(const Unrecorded *unrecorded, const Coverage *coverage,
                        const ReaderClock *clock)
{
    json_t *array = json_array();
    for (guint i = 0; i < unrecorded->stretches->len; i++) {
        const UnrecordedStretch *stretch = stretch_at(unrecorded->stretches, i);
        json_t *object = json_pack("{s:s, s:I}", "reason", stretch->reason, "duration_ns",
                                   (json_int_t)length_ns(stretch));
        json_set_time(object, "start_ns", "time", clock, stretch->start_ns);
        json_array_append_new(array, object);
    }
    uint64_t count = unrecorded->stretches->len + unrecorded->unlisted;
    return json_pack("{s:o, s:I, s:{s:I, s:I}}", "unrecorded", array, "unrecorded_count",
                     (json_int_t)count, "stackless_waits", "count",
                     (json_int_t)coverage->stackless_count, "longest_ns",
                     (json_int_t)coverage->longest_stackless_ns);
}
