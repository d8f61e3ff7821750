/* `dial9ctl view`. It reads the window to learn how much fits a page, and again to fill it. */
#include "cli/commands.h"
#include "cli/files/output_file.h"
#include "cli/terminal/output.h"
#include "cli/viewer/chains.h"
#include "cli/viewer/lanes.h"
#include "cli/viewer/metadata.h"
#include "cli/viewer/tracks.h"
#include "lib/base/units.h"

#define MAX_EXACT_INTERVALS 600000
#define MAX_PAGE_TURNS 10000

/* The first reading feeds the findings and the tracks too. */
typedef struct FirstPass {
    Findings *findings;
    Tracks *tracks;
    LengthHistogram lengths;
} FirstPass;

static bool has_too_many_threads(const FirstPass *pass)
{
    return findings_summary(pass->findings)->threads->len > MAX_PAGE_THREADS;
}

static bool first_pass_event(void *context, const TraceEvent *event)
{
    FirstPass *pass = context;
    pass->lengths.samples += event->type == EVENT_SAMPLE;
    tracks_add(pass->tracks, event);
    return event->type != EVENT_BORN || !has_too_many_threads(pass);
}

static void first_pass_interval(void *context, const Interval *interval)
{
    FirstPass *pass = context;
    length_histogram_add(&pass->lengths, interval_display_state(interval),
                         interval_length_ns(interval));
}

static void first_pass_stalls(FirstPass *pass, const StallList *stalls)
{
    for (guint i = 0; i < stalls->stalls->len; i++)
        length_histogram_add(&pass->lengths, DISPLAY_STALLED,
                             interval_length_ns(&stall_at(stalls, i)->interval));
}

static void first_pass_digest(void *context, G_GNUC_UNUSED const TraceSegment *segment,
                              Digest *digest)
{
    FirstPass *pass = context;
    first_pass_stalls(pass, &digest->finished_stalls);
    first_pass_stalls(pass, &digest->unfinished_stalls);
}

static void fill_lanes(const Contents *contents, Selection *selection, Exactness exactness,
                       LongTurns *turns)
{
    g_autoptr(Lanes) lanes = lanes_new(contents, exactness, selection->digested.count);
    TraceConsumer consumer = lanes_consumer(lanes), collector = long_turns_consumer(turns);
    consumer.next = &collector;
    selection_replay_quietly(selection, &consumer);
    lanes_put(lanes, long_turns_finish(turns));
}

static void announce(Exactness exactness)
{
    uint64_t exact_ns = MAX(exactness.stall_ns, exactness.other_ns);
    if (exact_ns)
        output_message(
            "the trace is large: waits of %s or more stay exact, and others may be summed",
            duration_text(exact_ns).text);
}

static bool fill_page(Page *page, Selection *selection, uint64_t max_exact, GError **error)
{
    g_autoptr(Findings) findings = findings_new(selection->reader, selection->window);
    findings_set_socket(findings, selection->unusual_socket);
    g_autoptr(Tracks) tracks = tracks_new(selection->window, MIN(max_exact, MAX_PAGE_POINTS));
    FirstPass pass = {findings, tracks};
    TraceConsumer finder = findings_consumer(findings);
    selection_replay(selection, &(TraceConsumer){.context = &pass,
                                                 .event = first_pass_event,
                                                 .interval = first_pass_interval,
                                                 .digest = first_pass_digest,
                                                 .next = &finder});
    if (has_too_many_threads(&pass))
        return fail(error, ERROR_LIMIT,
                    "cannot view more than %s threads; choose fewer with --last, --since, --pid "
                    "or --thread",
                    count_text(MAX_PAGE_THREADS).text);

    g_autoptr(ThreadList) threads = thread_list_new(findings_summary(findings));
    g_autoptr(StackTree) stacks = stack_tree_new();
    Contents contents = {page, selection->window, selection->reader->classifier, threads, stacks};
    metadata_put_findings(&contents, findings_finish(findings));
    metadata_put(&contents, selection, findings_summary(findings));
    g_clear_pointer(&findings, findings_free);

    Exactness exactness = length_histogram_exactness(&pass.lengths, max_exact);
    announce(exactness);
    g_autoptr(LongTurns) turns = long_turns_new(MAX_PAGE_TURNS);
    fill_lanes(&contents, selection, exactness, turns);
    chains_put(&contents, selection, exactness.stall_ns, turns);
    tracks_put(tracks, &contents);
    thread_list_put(threads, page);
    stack_tree_put(stacks, page);
    return true;
}

/* In the current directory. */
static char *default_path(const char *source)
{
    g_autofree char *whole = g_canonicalize_filename(source, NULL);
    g_autofree char *name = g_path_get_basename(whole);
    if (g_str_has_suffix(name, SEGMENT_SUFFIX))
        name[strlen(name) - strlen(SEGMENT_SUFFIX)] = '\0';
    return g_strconcat(name, ".html", NULL);
}

static bool run_view(Invocation *invocation, GError **error)
{
    g_auto(Selection) selection = {0};
    g_autofree char *path = NULL;
    g_autofree char *exact_text = NULL;
    const GOptionEntry options[] = {
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &path,
         "Write here (default: the source's name with .html)", "FILE"},
        {"max-exact", 0, 0, G_OPTION_ARG_STRING, &exact_text,
         "Keep at most this many intervals exactly (default " G_STRINGIFY(MAX_EXACT_INTERVALS) ")",
         "N"},
        {0},
    };
    invocation_add_options(invocation, options);
    selection_add_options(&selection, invocation);
    if (!invocation_parse(invocation, error))
        return false;
    guint64 max_exact = MAX_EXACT_INTERVALS;
    if (exact_text && !g_ascii_string_to_unsigned(exact_text, 10, 1, 5000000, &max_exact, NULL))
        return fail(error, ERROR_USAGE, "--max-exact takes a number from 1 to 5000000, not '%s'",
                    exact_text);
    if (!path)
        path = default_path(invocation->arguments[0]);

    g_autoptr(Page) page = page_new(PAGE_TIMELINE);
    if (!output_file_check(path, error) || !selection_open(&selection, invocation, error) ||
        !selection_check_output(&selection, path, error) ||
        !fill_page(page, &selection, max_exact, error))
        return false;
    g_autoptr(OutputFile) file = output_file_open(path, error);
    if (!file)
        return false;
    page_write(page, output_file_stream(file));
    if (!output_file_commit(file, error))
        return false;
    if (!g_str_equal(path, "-"))
        output_message("wrote %s; open it in a browser", path);
    return true;
}

const Command view_command = {
    .name = "view",
    .arguments = "SOURCE",
    .min_arguments = 1,
    .max_arguments = 1,
    .summary = "Write a timeline and flame graphs as one HTML file",
    .details = SOURCE_HELP,
    .example = "dial9ctl view redis-server --last 30s -o spike.html",
    .run = run_view,
};
