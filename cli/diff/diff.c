#include "cli/diff/diff.h"

#include "cli/commands.h"
#include "cli/report/report_data.h"
#include "cli/terminal/output.h"

#define DEFAULT_TOP 5

typedef struct Sides {
    TraceReader *sources[SIDE_COUNT];
    Findings *findings[SIDE_COUNT];
    char *base_last;
    char *base_since;
    char *base_until;
} Sides;

static void sides_clear(Sides *sides)
{
    for (Side side = 0; side < SIDE_COUNT; side++) {
        findings_free(sides->findings[side]);
        trace_reader_free(sides->sources[side]);
    }
    g_free(sides->base_last);
    g_free(sides->base_since);
    g_free(sides->base_until);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Sides, sides_clear)

static void take_text(char **to, char **from)
{
    g_free(*to);
    *to = g_steal_pointer(from);
}

/* One selection serves both sides in turn, since they share its filters and its debug files. */
static bool read_side(Sides *sides, Side side, Selection *selection, const Invocation *invocation,
                      GError **error)
{
    const char *name = invocation->arguments[side];
    if (side == SIDE_BASE) {
        take_text(&selection->last, &sides->base_last);
        take_text(&selection->since, &sides->base_since);
        take_text(&selection->until, &sides->base_until);
    }
    if (!selection_open_named(selection, name, invocation->socket_path, error)) {
        g_prefix_error(error, "%s", side == SIDE_BASE ? "in the base: " : "");
        return false;
    }
    sides->findings[side] = selection_findings(selection);
    sides->sources[side] = g_steal_pointer(&selection->reader);
    return summary_recorded_ns(findings_summary(sides->findings[side])) ||
           fail(error, ERROR_NOT_FOUND,
                "%s has no recorded time in that window, so there is nothing to compare; widen it",
                name);
}

static bool run_diff(Invocation *invocation, GError **error)
{
    g_auto(Selection) selection = {0};
    g_auto(Sides) sides = {0};
    g_autofree char *top_text = NULL;
    const GOptionEntry options[] = {
        {"base-last", 0, 0, G_OPTION_ARG_STRING, &sides.base_last, "Like --last, for BASE", "D"},
        {"base-since", 0, 0, G_OPTION_ARG_STRING, &sides.base_since, "Like --since, for BASE",
         "TIME"},
        {"base-until", 0, 0, G_OPTION_ARG_STRING, &sides.base_until, "Like --until, for BASE",
         "TIME"},
        {"top", 0, 0, G_OPTION_ARG_STRING, &top_text,
         "Show this many changes of each sort (default 5)", "N"},
        {0},
    };
    selection_add_options(&selection, invocation);
    invocation_add_options(invocation, options);
    unsigned top = DEFAULT_TOP;
    if (!invocation_parse(invocation, error) || !top_parse(top_text, &top, error) ||
        !read_side(&sides, SIDE_SOURCE, &selection, invocation, error) ||
        !read_side(&sides, SIDE_BASE, &selection, invocation, error))
        return false;

    g_auto(Comparison) comparison =
        comparison_make(sides.findings[SIDE_BASE], sides.findings[SIDE_SOURCE]);
    Diff diff = {&comparison, sides.sources, top};
    if (invocation->json) {
        g_autoptr(json_t) json = diff_json(&diff);
        output_json(json);
    } else {
        diff_print(&diff);
    }
    return true;
}

const Command diff_command = {
    .name = "diff",
    .arguments = "BASE SOURCE",
    .min_arguments = 2,
    .max_arguments = 2,
    .summary = "Show what changed between two traces, or two windows of one",
    .details = SOURCE_HELP
    "\nSo is BASE. --last, --since and --until apply to SOURCE, and filters to both.",
    .example = "dial9ctl diff web web --base-since 13:50 --base-until 14:00 --since 14:03",
    .prints_result = true,
    .run = run_diff,
};
