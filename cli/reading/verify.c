/* `dial9ctl verify`: decodes every block, and says whether all was as it was written. */
#include "cli/commands.h"
#include "cli/selection/selection.h"
#include "cli/selection/times.h"
#include "cli/terminal/output.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

static bool count_event(void *context, const TraceEvent *event G_GNUC_UNUSED)
{
    (*(uint64_t *)context)++;
    return true;
}

/* A replay decodes digests only for a consumer that takes them. */
static void accept_digest(G_GNUC_UNUSED void *context, G_GNUC_UNUSED const TraceSegment *segment,
                          G_GNUC_UNUSED Digest *digest)
{
}

static void print_json(const Selection *selection, bool is_sound, uint64_t event_count)
{
    const TraceReader *reader = selection->reader;
    json_t *faults = json_array();
    for (guint i = 0; i < reader->faults->len; i++)
        json_array_append_new(faults, text_json(((GError *)reader->faults->pdata[i])->message));

    g_autoptr(json_t) result =
        json_pack("{s:b, s:i, s:I, s:b, s:I, s:I, s:o}", "ok", is_sound, "segments",
                  reader->segments->len, "events", (json_int_t)event_count, "sealed",
                  trace_reader_segment(reader, reader->segments->len - 1)->sealed, "torn",
                  (json_int_t)reader->torn_count, "damaged", (json_int_t)reader->damaged_count,
                  "faults", faults);
    json_object_set_new(result, "digests", json_integer((json_int_t)selection->digested.count));
    json_set_time(result, "start_ns", "time", &reader->clock, selection->window.since_ns);
    json_set_time(result, "end_ns", NULL, &reader->clock, selection->window.until_ns);
    output_json(result);
}

static bool run_verify(Invocation *invocation, GError **error)
{
    g_auto(Selection) selection = {0};
    selection_add_options(&selection, invocation);
    if (!invocation_parse(invocation, error) || !selection_open(&selection, invocation, error))
        return false;

    uint64_t event_count = 0;
    selection_replay(
        &selection,
        &(TraceConsumer){.context = &event_count, .event = count_event, .digest = accept_digest});

    /* A daemon that is killed leaves a torn segment, and that is no fault of the store. */
    const TraceReader *reader = selection.reader;
    bool is_sound = !reader->damaged_count && !(selection.is_file && reader->torn_count);
    invocation->exit_status = is_sound ? EXIT_SUCCESS : EXIT_FAILURE;
    if (invocation->json) {
        print_json(&selection, is_sound, event_count);
        return true;
    }
    const char *verdict = is_sound ? "ok" : reader->damaged_count ? "damaged" : "torn";
    output_line("%s: %s; read %s events over %s, in %s segment%s", reader->name, verdict,
                count_text(event_count).text,
                duration_text(selection.window.until_ns - selection.window.since_ns).text,
                count_text(reader->segments->len).text, reader->segments->len == 1 ? "" : "s");
    if (selection.digested.count)
        output_line("Digests stand for %s of these, and %s of that time",
                    count_text(selection.digested.count).text,
                    duration_text(selection.digested.total_ns).text);
    return true;
}

const Command verify_command = {
    .name = "verify",
    .arguments = "SOURCE",
    .min_arguments = 1,
    .max_arguments = 1,
    .summary = "Check that a trace is intact",
    .details = SOURCE_HELP "\nThe exit status is 1 if a block is damaged, or if a file is torn.",
    .example = "dial9ctl verify redis.d9",
    .prints_result = true,
    .run = run_verify,
};
