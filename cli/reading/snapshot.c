/* `dial9ctl snapshot`: saves a window of a session, or of any source, as one file. */
#include "cli/commands.h"
#include "cli/files/output_file.h"
#include "cli/reading/next.h"
#include "cli/selection/times.h"
#include "cli/terminal/output.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/trace/extract.h"

#include <unistd.h>

typedef struct Snapshot {
    const char *path;
    FILE *stream;
    uint64_t bytes;
    uint64_t events;
} Snapshot;

static bool write_bytes(void *context, const void *bytes, size_t size, GError **error)
{
    Snapshot *snapshot = context;
    snapshot->bytes += size;
    return fwrite(bytes, 1, size, snapshot->stream) == size ||
           fail_errno(error, "cannot write %s", snapshot->path);
}

static bool save(Snapshot *snapshot, const Selection *selection, GError **error)
{
    g_autoptr(OutputFile) file = output_file_open(snapshot->path, error);
    if (!file)
        return false;
    snapshot->stream = output_file_stream(file);
    return trace_extract(selection->reader, selection->window, write_bytes, snapshot,
                         &snapshot->events, error) &&
           output_file_commit(file, error);
}

static void print_result(const Snapshot *snapshot, const Selection *selection, bool as_json)
{
    TraceWindow window = selection->window;
    if (!as_json) {
        output_message("wrote %s events over %s to %s (%s)", count_text(snapshot->events).text,
                       duration_text(window.until_ns - window.since_ns).text, snapshot->path,
                       size_text(snapshot->bytes).text);
        return;
    }
    g_autoptr(json_t) result =
        json_pack("{s:o, s:I, s:I}", "path", text_json(snapshot->path), "bytes",
                  (json_int_t)snapshot->bytes, "events", (json_int_t)snapshot->events);
    json_set_time(result, "start_ns", "time", &selection->reader->clock, window.since_ns);
    json_set_time(result, "end_ns", NULL, &selection->reader->clock, window.until_ns);
    output_json(result);
}

static bool run_snapshot(Invocation *invocation, GError **error)
{
    g_auto(Selection) selection = {0};
    g_autofree char *path = NULL;
    g_autofree char *next = NULL;
    const GOptionEntry options[] = {
        {"next", 0, 0, G_OPTION_ARG_STRING, &next,
         "Wait this long, and save what happens meanwhile", "D"},
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &path, "Write the trace to this file", "FILE"},
        {0},
    };
    invocation_add_options(invocation, options);
    selection_add_source_options(&selection, invocation);
    if (!invocation_parse(invocation, error))
        return false;
    if (!path)
        return fail(error, ERROR_USAGE, "snapshot needs -o FILE");
    if (g_str_equal(path, "-") && (invocation->json || isatty(STDOUT_FILENO)))
        return fail(error, ERROR_USAGE,
                    "-o - needs a pipe or a file as standard output, and no --json");

    Snapshot snapshot = {.path = path};
    if (!output_file_check(path, error) ||
        !(next ? selection_open_next(&selection, invocation, next, error)
               : selection_open(&selection, invocation, error)) ||
        !save(&snapshot, &selection, error))
        return false;
    selection_warn_of_faults(&selection);
    print_result(&snapshot, &selection, invocation->json);
    return true;
}

const Command snapshot_command = {
    .name = "snapshot",
    .arguments = "SESSION -o FILE",
    .min_arguments = 1,
    .max_arguments = 1,
    .summary = "Save a session, up to this moment, as a file that opens anywhere",
    .details =
        "With --next, --last counts back from the call; Ctrl-C saves what there is so far.\n"
        "In place of a session, a triggered snapshot, a trace file or a directory of segments\n"
        "is cut to the window.",
    .example = "sudo dial9ctl snapshot redis-server --last 30s -o stall.d9",
    .prints_result = true,
    .run = run_snapshot,
};
