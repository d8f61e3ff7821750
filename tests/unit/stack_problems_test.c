#include "cli/analysis/stack_names.h"
#include "cli/analysis/stack_problems.h"

static const TraceProcess *process = &(TraceProcess){.name = "node"};

/* Two frames in one module, at offsets of their own. */
static void add_stacks(StackProblems *problems, unsigned count, TraceModule module,
                       const char *function, TraceStackEnd end)
{
    const TraceModule *interned = trace_module_intern(&module);
    const TraceFrame *frames[2];
    for (size_t i = 0; i < G_N_ELEMENTS(frames); i++)
        frames[i] = trace_frame_intern(
            &(TraceFrame){.function = function, .module = interned, .offset = i});
    const TraceStack *stack = trace_stack_intern(
        &(TraceStack){.end = end, .depth = G_N_ELEMENTS(frames), .frames = frames});
    while (count--)
        stack_problems_add(problems, process, stack);
    trace_unref(stack);
    for (size_t i = 0; i < G_N_ELEMENTS(frames); i++)
        trace_unref(frames[i]);
    trace_unref(interned);
}

static void test_problems_are_counted_by_module_and_cause(void)
{
    StackProblems *problems = stack_problems_new();
    add_stacks(problems, 9, (TraceModule){.path = "fine"}, "main", STACK_WHOLE);
    add_stacks(problems, 3, (TraceModule){.path = "asm"}, "spin", STACK_CUT_NO_RULE);
    add_stacks(problems, 2, (TraceModule){.path = "asm", .bias = 4096}, "spin", STACK_CUT_NO_RULE);
    add_stacks(problems, 8, (TraceModule){.path = "[anon]"}, NULL, STACK_WHOLE);
    add_stacks(problems, 4, (TraceModule){.path = "app", .build_id = "abcd"}, NULL,
               STACK_CUT_DEPTH);
    add_stacks(problems, 2, (TraceModule){.path = "big", .problem = "huge"}, "main", STACK_WHOLE);
    stack_problems_add(problems, process, NULL);

    g_autoptr(GString) text = g_string_new(NULL);
    const GPtrArray *sorted = stack_problems_sorted(problems);
    for (guint i = 0; i < sorted->len; i++) {
        const StackProblem *problem = sorted->pdata[i];
        g_string_append_printf(text, "%u %s %s %s\n", (unsigned)problem->stacks, problem->kind,
                               problem->reason, problem->module ? problem->module->path : "-");
    }
    g_assert_cmpstr(text->str, ==,
                    "5 cut no_unwind_rule asm\n"
                    "4 cut too_deep app\n"
                    "1 missing not_taken -\n"
                    "8 unnamed no_perf_map [anon]\n"
                    "4 unnamed no_symbol app\n"
                    "2 warning module big\n");
    g_assert_nonnull(strstr(((StackProblem *)sorted->pdata[3])->fix, "--perf-basic-prof"));
    g_assert_cmpuint(stack_problems_unnamed(problems), ==, 12);
    stack_problems_free(problems);
}

static void test_advice_fits_the_cause_or_there_is_none(void)
{
    static const struct {
        const char *program;
        TraceModule module;
        const char *function;
        TraceStackEnd end;
        const char *fix; /* a glob, for every problem of the stack */
    } cases[] = {
        {"java", {.path = "/tmp/perf-7.map"}, "run", STACK_CUT_NO_RULE, "*PreserveFramePointer"},
        {"java", {.path = "[anon]"}, NULL, STACK_WHOLE, "run 'jcmd*"},
        {"beam.smp", {.path = "[anon]"}, NULL, STACK_CUT_NO_RULE, "*+JPperf true"},
        {"python3", {.path = "[anon]"}, NULL, STACK_CUT_NO_RULE, ""},
        {"node",
         {.path = "[anon]", .problem = "the perf map is a symbolic link"},
         NULL,
         STACK_WHOLE,
         ""},
        {"old",
         {.path = "old", .problem = "not 64-bit little-endian code"},
         NULL,
         STACK_CUT_NO_FILE,
         ""},
        {"app",
         {.path = "app", .problem = "the file was modified after it was mapped"},
         NULL,
         STACK_CUT_NO_FILE,
         "*by renaming*"},
    };
    const TraceProcess *usual = process;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_test_message("case %zu", i);
        StackProblems *problems = stack_problems_new();
        process = &(TraceProcess){.name = cases[i].program};
        add_stacks(problems, 1, cases[i].module, cases[i].function, cases[i].end);
        const GPtrArray *sorted = stack_problems_sorted(problems);
        g_assert_cmpuint(sorted->len, >, 0);
        for (guint j = 0; j < sorted->len; j++)
            g_assert_true(g_pattern_match_simple(cases[i].fix,
                                                 ((StackProblem *)sorted->pdata[j])->fix ?: ""));
        stack_problems_free(problems);
    }
    process = usual;
}

static void test_long_names_lose_only_their_arguments(void)
{
    static const char *const cases[][2] = {
        {"std::vector<int>::at", "std::vector<int>::at"},
        {"std::map<std::basic_string<char>, std::vector<unsigned long> >::operator<<",
         "std::map<...>::operator<<"},
        {"<core::future::GenFuture<fn() -> app::Reply> as core::future::Future>::poll",
         "<core::future::GenFuture<...> as core::future::Future>::poll"},
        {"a_name_that_was_cut_short<std::basic_string<char>, std::vector<unsigned",
         "a_name_that_was_cut_short<std::basic_string<char>, std::vector<unsigned"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *abridged = abridged_name(cases[i][0]);
        g_assert_cmpstr(abridged, ==, cases[i][1]);
    }
}

/* This would take hours if each byte cost as much as those before it. */
static void test_a_huge_name_is_abridged(void)
{
    g_autofree char *word = g_strnfill(16 << 20, 'a');
    g_autofree char *name = g_strconcat(word, "<int>", NULL);
    g_autofree char *abridged = abridged_name(name);
    g_assert_cmpstr(abridged + strlen(word), ==, "<...>");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/stack_problems/counted_by_module_and_cause",
                    test_problems_are_counted_by_module_and_cause);
    g_test_add_func("/stack_problems/advice_fits_the_cause_or_there_is_none",
                    test_advice_fits_the_cause_or_there_is_none);
    g_test_add_func("/stack_problems/long_names_lose_only_their_arguments",
                    test_long_names_lose_only_their_arguments);
    g_test_add_func("/stack_problems/a_huge_name_is_abridged", test_a_huge_name_is_abridged);
    return g_test_run();
}
