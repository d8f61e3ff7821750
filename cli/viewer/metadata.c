#include "cli/viewer/metadata.h"

#include "cli/analysis/stack_names.h"
#include "cli/report/report_data.h"
#include "cli/terminal/output.h"
#include "cli/terminal/shell.h"
#include "lib/base/clock.h"

#include <time.h>

#define MAX_PAGE_FINDINGS 200

/* How the commands that the page suggests name the source. */
static char *source_words(const Selection *selection)
{
    const char *name = selection->reader->name;
    g_autofree char *operand = g_strconcat(*name == '-' ? "./" : "", name, NULL);
    GString *words = g_string_new(NULL);
    shell_append_word(words, operand);
    if (selection->unusual_socket) {
        shell_append_word(words, "--socket");
        shell_append_word(words, selection->unusual_socket);
    }
    return g_strchug(g_string_free(words, false));
}

/* The options that chose the threads. */
static char *filter_words(const ThreadFilter *filter)
{
    const struct {
        const char *flag;
        char **values;
    } options[] = {
        {"--pid", filter->pids},
        {"--tid", filter->tids},
        {"--thread", filter->globs},
        {"--label", filter->labels},
    };
    GString *words = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(options); i++) {
        for (char **value = options[i].values; value && *value; value++) {
            shell_append_word(words, options[i].flag);
            shell_append_word(words, *value);
        }
    }
    return g_strchug(g_string_free(words, false));
}

static json_t *metadata_json(const Selection *selection, Summary *summary)
{
    const TraceReader *reader = selection->reader;
    const TraceOrigin *origin = report_origin(&(Report){.reader = reader, .summary = summary});
    StackCounts stacks = summary_all_stacks(summary);
    g_autofree char *name = source_words(selection);
    g_autofree char *filters = filter_words(&selection->filter);
    json_t *faults = json_array();
    for (guint i = 0; i < reader->faults->len; i++)
        json_array_append_new(faults, page_text(((GError *)reader->faults->pdata[i])->message));
    /* clang-format off */
    return json_pack("{s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o}",
        "session", page_text(origin->session),
        "host", page_text(origin->host),
        "kernel", page_text(origin->kernel),
        "source", page_text(name),
        "filters", page_text(filters),
        "durationNs", page_number(summary->window.until_ns - summary->window.since_ns),
        "events", page_number(summary->events),
        "lostEvents", page_number(summary->incidents.lost_events),
        "gaps", page_number(incident_count(&summary->incidents.lists[INCIDENT_GAP])),
        "stacks", page_number(stacks.whole + stacks.cut + stacks.missing),
        "wholeStacks", page_number(stacks.whole),
        "missingStacks", page_number(stacks.missing),
        "faults", faults);
    /* clang-format on */
}

static json_t *reading_json(const Contents *contents, const ReaderClock *clock, uint64_t time_ns)
{
    int64_t wall_ns = reader_clock_wall_ns(clock, time_ns);
    time_t seconds = wall_ns / (int64_t)NS_PER_S;
    struct tm local;
    localtime_r(&seconds, &local);
    /* clang-format off */
    return json_pack("{s:o, s:I, s:I, s:I, s:o}",
                     "start", page_number(contents_time(contents, time_ns)),
                     "seconds", (json_int_t)seconds,
                     "nanos", (json_int_t)(wall_ns % (int64_t)NS_PER_S),
                     "utcOffset", (json_int_t)local.tm_gmtoff,
                     "zone", page_text(local.tm_zone));
    /* clang-format on */
}

static json_t *clock_json(const Contents *contents, const ReaderClock *clock)
{
    TraceWindow window = contents->window;
    json_t *readings = json_pack("[o]", reading_json(contents, clock, window.since_ns));
    for (guint i = 0; i < clock->spans->len; i++) {
        uint64_t start_ns = g_array_index(clock->spans, ClockSpan, i).start_ns;
        if (start_ns > window.since_ns && start_ns <= window.until_ns)
            json_array_append_new(readings, reading_json(contents, clock, start_ns));
    }
    return readings;
}

static json_t *vocabulary_json(void)
{
    json_t *states = json_array(), *kinds = json_array(), *contexts = json_array();
    for (ThreadState state = 0; state < THREAD_STATE_COUNT; state++)
        json_array_append_new(states, json_string(thread_state_name(state)));
    for (WaitKind kind = 0; kind < WAIT_KIND_COUNT; kind++)
        json_array_append_new(kinds, json_string(wait_kind_name(kind)));
    for (WakerContext context = 0; context < WAKER_CONTEXT_COUNT; context++)
        json_array_append_new(contexts, json_string(waker_context_name(context)));
    return json_pack("{s:o, s:o, s:o}", "states", states, "kinds", kinds, "contexts", contexts);
}

static char *incident_text(const TraceEvent *incident)
{
    switch (incident->type) {
    case EVENT_LOST:
        return g_strdup_printf("Gap: %s events lost", count_text(incident->value).text);
    case EVENT_GAP:
        return g_strdelimit(g_strdup_printf("Gap: %s", incident_gap_reason(incident)), "_", ' ');
    case EVENT_SHED:
        return g_strdelimit(g_strdup_printf("Shed: %s", shedding_name(incident->detail)), "_", ' ');
    case EVENT_CRASH:
        return g_strdup_printf("%s [%u] crashed with signal %u", thread_name(incident->thread),
                               incident->thread->tid, (unsigned)incident->value);
    default:
        return g_strdup_printf("%s [%u] was killed for lack of memory",
                               thread_name(incident->thread), incident->thread->tid);
    }
}

static json_t *range_json(const Contents *contents, uint64_t start_ns, uint64_t length_ns)
{
    return json_pack("{s:o, s:o}", "start", page_number(contents_time(contents, start_ns)), "end",
                     page_number(contents_time(contents, start_ns + length_ns)));
}

static json_t *incidents_json(const Contents *contents, const Incidents *incidents)
{
    static const char *const types[INCIDENT_KIND_COUNT] = {
        [INCIDENT_GAP] = "gap", [INCIDENT_SHED] = "shed", [INCIDENT_DEATH] = "death"};
    json_t *array = json_array();
    for (IncidentKind kind = 0; kind < INCIDENT_KIND_COUNT; kind++) {
        for (guint i = 0; i < incidents->lists[kind].listed->len; i++) {
            const TraceEvent *incident = incident_at(&incidents->lists[kind], i);
            g_autofree char *text = incident_text(incident);
            json_t *object = range_json(contents, incident->time_ns, incident->duration_ns);
            json_object_set_new(object, "type", json_string(types[kind]));
            json_object_set_new(object, "text", page_text(text));
            json_array_append_new(array, object);
        }
    }
    return array;
}

void metadata_put(const Contents *contents, const Selection *selection, Summary *summary)
{
    page_set(contents->page, "metadata", metadata_json(selection, summary));
    page_set(contents->page, "clock", clock_json(contents, &selection->reader->clock));
    page_set(contents->page, "vocabulary", vocabulary_json());
    page_set(contents->page, "incidents", incidents_json(contents, &summary->incidents));
}

void metadata_put_findings(const Contents *contents, const GPtrArray *findings)
{
    json_t *array = json_array();
    for (guint i = 0; i < MIN(findings->len, MAX_PAGE_FINDINGS); i++) {
        const Finding *finding = findings->pdata[i];
        json_t *object = range_json(contents, finding->time_ns, finding->longest_ns);
        /* clang-format off */
        json_object_update_new(object, json_pack("{s:s, s:s, s:o, s:o, s:o, s:o}",
            "kind", finding->kind,
            "severity", severity_name(finding->severity),
            "message", page_text(finding->message),
            "command", page_text(finding->command),
            "lostNs", page_number(finding->lost_ns),
            "thread", page_number(thread_list_number(contents->threads, finding->thread))));
        /* clang-format on */
        json_array_append_new(array, object);
    }
    page_set(contents->page, "findings", array);
}
