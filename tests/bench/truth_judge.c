/* Holds the unwinder against a shadow stack in a running thread, and prints the verdicts as JSON.
 */
#include "daemon/worker/worker_main.h"
#include "tests/unit/shadow_stack.h"

#include <jansson.h>

static int thread, bursts = 1, steps = 20000, stride = 10, questions;

static const GOptionEntry options[] = {
    {"thread", .arg = G_OPTION_ARG_INT, &thread, "The thread to step"},
    {"bursts", .arg = G_OPTION_ARG_INT, &bursts, "How often to interrupt it"},
    {"steps", .arg = G_OPTION_ARG_INT, &steps,
     "Instructions in a burst, after half as many unjudged"},
    {"stride", .arg = G_OPTION_ARG_INT, &stride, "One in this many is judged"},
    {"questions", .arg = G_OPTION_ARG_INT, &questions,
     "Cut stacks to show gdb, if over 1% are cut"},
    {0},
};

static bool gdb_reaches_root(void)
{
    g_autofree char *id = g_strdup_printf("%d", thread);
    g_autofree char *output = NULL;
    char *command[] = {"gdb", "-nx",       "-batch", "-readnever",
                       "-p",  id,          "-ex",    "set backtrace past-main",
                       "-ex", "backtrace", NULL};
    g_assert_true(g_spawn_sync(NULL, command, NULL,
                               G_SPAWN_SEARCH_PATH | G_SPAWN_STDERR_TO_DEV_NULL, NULL, NULL,
                               &output, NULL, NULL, NULL));
    g_assert_nonnull(strstr(output, "#0"));
    /* gdb guesses its way past code without rules, and often arrives, by way of stack addresses. */
    return g_regex_match_simple(
               "__libc_start_main|start_thread|clone3?\\b|__start_context|make_fcontext", output, 0,
               0) &&
           !g_regex_match_simple("^#[0-9]+ +0x0000(0000|7ff[c-f])[0-9a-f]{8} in \\?\\? \\(\\)$",
                                 output, G_REGEX_MULTILINE, 0);
}

/* The thread runs freely for a moment afterwards, so that the next burst is elsewhere. */
static bool step(Unwinding *unwinding, Stepping stepping, Verdicts *verdicts)
{
    bool is_stopped = shadow_stack_judge(unwinding, thread, stepping, verdicts);
    g_usleep(g_random_int_range(10000, 30000));
    return is_stopped;
}

static json_t *examples_json(GHashTable *examples)
{
    json_t *counts = json_object();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, examples);
    for (void *text, *count; g_hash_table_iter_next(&iterator, &text, &count);)
        json_object_set_new(counts, text, json_integer(GPOINTER_TO_UINT(count)));
    return counts;
}

int main(int argc, char **argv)
{
    if (argc == 2 && g_str_equal(argv[1], WORKER_ARGUMENT))
        return worker_main();
    g_autoptr(GOptionContext) usage = g_option_context_new(NULL);
    g_option_context_add_main_entries(usage, options, NULL);
    g_assert_true(g_option_context_parse(usage, &argc, &argv, NULL));

    Unwinding unwinding = {0};
    unwinding_set_up(&unwinding, NULL);
    g_autoptr(GHashTable) examples = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Verdicts verdicts = {.examples = examples};
    for (int i = 0; i < bursts; i++)
        step(&unwinding, (Stepping){steps / 2, steps, stride}, &verdicts);

    int asked = 0, whole_for_gdb = 0;
    for (int i = 0; i < questions && verdicts.cut * 100 > verdicts.right + verdicts.cut; i++) {
        if (step(&unwinding, (Stepping){0, steps, stride, .stops_at_cut = true}, &(Verdicts){0})) {
            asked++;
            whole_for_gdb += gdb_reaches_root();
            kill(thread, SIGCONT);
        }
    }
    unwinding_tear_down(&unwinding, NULL);

    json_t *result = json_pack("{s:i, s:i, s:i, s:i, s:i, s:o}", "right", verdicts.right, "cut",
                               verdicts.cut, "wrong", verdicts.wrong, "cuts_shown_to_gdb", asked,
                               "whole_for_gdb", whole_for_gdb, "examples", examples_json(examples));
    json_dumpf(result, stdout, 0);
    json_decref(result);
    return 0;
}
