#include "cli/why/why.h"

#include "cli/commands.h"
#include "cli/selection/times.h"
#include "cli/terminal/output.h"
#include "cli/why/caveats.h"
#include "cli/why/chain_fold.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

#define DEFAULT_TOP 3
#define MAX_TOP 10000
#define DEFAULT_SHORTEST_NS NS_PER_MS

/* A log's line is written after the stall that it tells of, and its clock is rounded. */
#define NEARBY_NS NS_PER_S

/* A stall that touches the window may have begun long before it. */
#define LEAD_IN_NS (60 * NS_PER_S)

typedef struct WhyOptions {
    char *at;
    char *top;
    char *shortest;
    char *span;
    gboolean idle;
    gboolean each;
    gboolean full;
} WhyOptions;

static void why_options_clear(WhyOptions *options)
{
    g_free(options->at);
    g_free(options->top);
    g_free(options->shortest);
    g_free(options->span);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(WhyOptions, why_options_clear)

static bool parse_query(const WhyOptions *options, StallQuery *query, GError **error)
{
    guint64 top = DEFAULT_TOP;
    if (options->top && !g_ascii_string_to_unsigned(options->top, 10, 1, MAX_TOP, &top, NULL))
        return fail(error, ERROR_USAGE, "--top takes a number from 1 to %d, not '%s'", MAX_TOP,
                    options->top);
    query->limit = top;
    query->wants_idle = options->idle;
    query->span = options->span;
    query->shortest_ns = options->span ? 0 : DEFAULT_SHORTEST_NS;
    return !options->shortest || duration_parse(options->shortest, &query->shortest_ns, error);
}

static TraceWindow overlap(TraceWindow a, TraceWindow b)
{
    return (TraceWindow){MAX(a.since_ns, b.since_ns), MIN(a.until_ns, b.until_ns)};
}

static bool narrow_to_moment(Selection *selection, const char *at, TraceWindow *during,
                             GError **error)
{
    TraceWindow moment;
    if (!moment_parse(at, selection->reader, &moment, error) ||
        !selection_ask_at(selection, at, error))
        return false;
    *during = overlap(moment, selection->window);
    return during->since_ns <= during->until_ns ||
           fail(error, ERROR_USAGE,
                "--at %s lies outside the window that --last, --since or "
                "--until gives; leave those out",
                at);
}

static TraceWindow nearby(const Selection *selection, TraceWindow during)
{
    during.since_ns -= MIN(during.since_ns, NEARBY_NS);
    during.until_ns += NEARBY_NS;
    return overlap(during, selection->window);
}

static GPtrArray *choose_nearby(Selection *selection, StallQuery query)
{
    query.during = nearby(selection, query.during);
    return chains_choose(selection, query);
}

static bool is_wholly_recorded(const Answer *answer)
{
    return unrecorded_is_empty(answer->unrecorded) && !answer->coverage->stackless_count;
}

static void note_nearby_gaps(const Selection *selection, TraceWindow during, const Caveats *caveats,
                             GPtrArray *notes)
{
    g_auto(Unrecorded) unrecorded =
        unrecorded_find(&caveats->coverage, &caveats->incidents, nearby(selection, during));
    unrecorded_describe(&unrecorded, &selection->reader->clock, "Not recorded, close to that time",
                        notes);
}

/* Waits without stacks are of no account beside stalls that are all longer. */
static void note_unrecorded(const Answer *answer)
{
    unrecorded_describe(answer->unrecorded, answer->clock, "Not recorded", answer->notes);
    bool is_notable = !answer->chains->len;
    for (guint i = 0; i < answer->chains->len; i++)
        is_notable |=
            answer->coverage->longest_stackless_ns >= chain_duration_ns(answer->chains->pdata[i]);
    char *sentence = is_notable ? coverage_stackless_sentence(answer->coverage) : NULL;
    if (sentence)
        g_ptr_array_add(answer->notes, sentence);
}

static void note_blind_spots(const Selection *selection, StallQuery query, GPtrArray *notes)
{
    g_autoptr(GPtrArray) blind_spots = blind_spot_sentences(*query.runtimes);
    for (guint i = 0; i < blind_spots->len; i++)
        g_ptr_array_add(notes, g_strdup(blind_spots->pdata[i]));

    DigestedTime digested = trace_reader_digested(selection->reader, query.during);
    if (digested.count) {
        g_autofree char *span = digested_time_text(&selection->reader->clock, &digested);
        g_ptr_array_add(notes, g_strdup_printf("Only digests remain of %s. They list the longest "
                                               "waits, without chains, and no waits for a CPU.",
                                               span));
    }
}

/* The filter is applied to digests only for a consumer that takes them. */
static void skip_digest(G_GNUC_UNUSED void *context, G_GNUC_UNUSED const TraceSegment *segment,
                        G_GNUC_UNUSED Digest *digest)
{
}

static char *nothing_found(Selection *selection, StallQuery query, const Answer *answer)
{
    if (answer->unrecorded->is_all)
        return g_strdup("That time was not recorded, so there is no telling what happened in it.");
    if (!thread_filter_is_empty(&selection->filter) &&
        !selection_replay_quietly(selection, &(TraceConsumer){.digest = skip_digest}))
        return g_strdup("No thread in the window matches. A report without filters lists them.");
    if (query.span)
        return g_strdup(
            "No span or poll matches. `dial9ctl report` lists those that were recorded.");
    const char *thread = thread_filter_is_empty(&selection->filter) ? "thread" : "matching thread";
    const char *verb = query.wants_idle ? "waited" : "was held up";
    const char *hint = query.wants_idle ? "" : " --idle also explains waits that look idle.";
    UnitText shortest = duration_text(query.shortest_ns);
    if (is_wholly_recorded(answer) && !trace_reader_digested(selection->reader, query.during).count)
        return g_strdup_printf("No %s %s for %s or more.%s", thread, verb, shortest.text, hint);
    return g_strdup_printf("The record of that time is incomplete. What there is shows no %s that "
                           "%s for %s or more.%s",
                           thread, verb, shortest.text, hint);
}

static json_t *answer_json(const Answer *answer)
{
    json_t *stalls = json_array(), *notes = json_array();
    for (guint i = 0; i < answer->chains->len; i++)
        json_array_append_new(stalls, chain_json(answer->chains->pdata[i], answer->clock));
    for (guint i = 0; i < answer->notes->len; i++)
        json_array_append_new(notes, text_json(answer->notes->pdata[i]));
    json_t *root = json_pack("{s:o, s:o}", "stalls", stalls, "notes", notes);
    json_object_update_new(root,
                           unrecorded_json(answer->unrecorded, answer->coverage, answer->clock));
    return root;
}

static void answer_query(Selection *selection, StallQuery query, const WhyOptions *given,
                         bool as_json)
{
    const char *at = given->at;
    unsigned limit = query.limit;
    bool folds = !given->each && !query.span;
    query.limit += folds ? MAX_FOLDED : 0;
    unsigned runtimes = 0;
    query.runtimes = &runtimes;
    bool has_spans = false;
    query.has_spans = &has_spans;
    g_autoptr(GPtrArray) notes = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) chains = chains_choose(selection, query);
    g_auto(Caveats) caveats = caveats_read(selection, query.during, query.shortest_ns);
    g_auto(Unrecorded) unrecorded =
        unrecorded_find(&caveats.coverage, &caveats.incidents, query.during);
    unrecorded_add_outside(&unrecorded, query.during, selection->asked);
    Answer answer = {&selection->reader->clock, chains, notes, given->full, &unrecorded,
                     &caveats.coverage};
    selection_warn_of_faults(selection);
    bool looks_nearby = at && !chains->len;
    if (looks_nearby) {
        g_ptr_array_extend_and_steal(chains, choose_nearby(selection, query));
        if (chains->len)
            g_ptr_array_add(notes,
                            g_strdup_printf("%s at %s, so these are the stalls within %s of it.",
                                            is_wholly_recorded(&answer) ? "Nothing was stalled"
                                                                        : "No stall was recorded",
                                            at, duration_text(NEARBY_NS).text));
    }
    if (!chains->len)
        g_ptr_array_add(notes, nothing_found(selection, query, &answer));
    if (looks_nearby && unrecorded_is_empty(&unrecorded))
        note_nearby_gaps(selection, query.during, &caveats, notes);
    if (folds)
        chains_explain_and_fold(selection->reader, chains, limit);
    else
        chains_explain(selection->reader, chains);
    note_unrecorded(&answer);
    char *steal = caveats_steal_sentence(&caveats, chains, answer.clock);
    if (steal)
        g_ptr_array_add(notes, steal);
    if (has_spans)
        g_ptr_array_add(notes, g_strdup("--span '*' explains the slowest spans and polls."));
    note_blind_spots(selection, query, notes);

    if (as_json) {
        g_autoptr(json_t) json = answer_json(&answer);
        output_json(json);
    } else {
        answer_print(&answer);
    }
}

static bool run_why(Invocation *invocation, GError **error)
{
    g_auto(Selection) selection = {.lead_in_ns = LEAD_IN_NS};
    g_auto(WhyOptions) given = {0};
    const GOptionEntry options[] = {
        {"at", 0, 0, G_OPTION_ARG_STRING, &given.at, "Only stalls under way at this time", "TIME"},
        {"top", 0, 0, G_OPTION_ARG_STRING, &given.top, "Explain this many (default 3)", "N"},
        {"min", 0, 0, G_OPTION_ARG_STRING, &given.shortest, "Ignore shorter waits (default 1ms)",
         "D"},
        {"span", 0, 0, G_OPTION_ARG_STRING, &given.span,
         "Explain the slowest spans or polls of this name instead", "GLOB"},
        {"idle", 0, 0, G_OPTION_ARG_NONE, &given.idle, "List idle waits too, after the stalls"},
        {"each", 0, 0, G_OPTION_ARG_NONE, &given.each, "List the victims of one cause singly"},
        {"full", 0, 0, G_OPTION_ARG_NONE, &given.full, "Print whole stacks"},
        {0},
    };
    invocation_add_options(invocation, options);
    selection_add_options(&selection, invocation);
    StallQuery query = {0};
    if (!invocation_parse(invocation, error) || !parse_query(&given, &query, error) ||
        !selection_open(&selection, invocation, error))
        return false;
    query.during = selection.window;
    if (given.at && !narrow_to_moment(&selection, given.at, &query.during, error))
        return false;
    answer_query(&selection, query, &given, invocation->json);
    return true;
}

const Command why_command = {
    .name = "why",
    .arguments = "SOURCE",
    .min_arguments = 1,
    .max_arguments = 1,
    .summary = "Explain the worst stalls, by following their wakeups",
    .details = SOURCE_HELP "\nThe window and the filters choose the stalls. Their chains may lead "
                           "to any thread.",
    .example = "dial9ctl why postgres --at 14:03",
    .prints_result = true,
    .run = run_why,
};
