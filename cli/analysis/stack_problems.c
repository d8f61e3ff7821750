#include "cli/analysis/stack_problems.h"

#include "cli/analysis/jit_advice.h"
#include "lib/events/object_cache.h"

typedef struct Advice {
    const char *reason; /* NULL in the table of ends, which have names of their own */
    const char *cause;
    const char *fix;
} Advice;

static const Advice end_advice[STACK_END_COUNT] = {
    [STACK_CUT_DEPTH] = {NULL,
                         "the stack is deeper or larger than dial9d copies; its leaf end is right"},
    [STACK_CUT_NO_RULE] = {NULL, "the code has no usable unwind rule or frame pointer",
                           "build it with -fasynchronous-unwind-tables or -fno-omit-frame-pointer, "
                           "and give assembly CFI directives"},
    [STACK_CUT_UNREADABLE] = {NULL, "a page of the stack was not in memory",
                              "if the host swaps, keep the process in memory"},
    [STACK_CUT_UNMAPPED] = {NULL, "a return address lies in no known mapping, as while code is "
                                  "moved or a stack is switched"},
    [STACK_CUT_NO_FILE] = {NULL, "dial9d could not read the file"},
    [STACK_MISSING_BUDGET] = {NULL, "stack copies came faster than dial9d took them",
                              "lower --freq, or see 'dial9ctl status'"},
    [STACK_MISSING_RACE] = {NULL, "the process changed its mappings at that moment"},
    [STACK_MISSING_TIMEOUT] = {NULL, "dial9d's worker did not read a file in time",
                               "see the daemon's log"},
    [STACK_CUT_UNKNOWN] = {NULL, "the reason is newer than this dial9ctl", "upgrade dial9ctl"},
};

static const Advice not_taken = {"not_taken", "no stack was recorded", "see 'dial9ctl status'"};
static const Advice jit_unwinding = {NULL,
                                     "generated code keeps no frame pointer that can be followed"};
static const Advice no_perf_map = {"no_perf_map", "no perf map names this generated code"};
static const Advice unreadable = {"no_build_id", "dial9d could not read the file"};
static const Advice stripped = {"no_symbol", "the file has no symbol for the code",
                                "pass --debug-dir with its debug file, or set DEBUGINFOD_URLS"};
static const Advice no_build_id = {
    "no_build_id", "no symbol was found, and there is no build id to find a debug file by",
    "record an unstripped binary, or link it with --build-id"};
static const Advice kernel_unnamed = {"no_kernel_symbol", "the kernel gave no name for the code",
                                      "see 'dial9ctl doctor'"};
static const Advice module_warning = {"module", "frames may lack lines and inlined calls",
                                      "if a debug file is missing or too large, pass --debug-dir"};

/* What one stack counts towards. */
typedef struct Verdict {
    bool has_unnamed;
    GPtrArray *problems;
} Verdict;

struct StackProblems {
    GHashTable *by_key;
    GPtrArray *list;
    ObjectCache verdicts;
    StackProblem *not_taken;
    uint64_t unnamed;
};

static void free_problem(void *problem)
{
    trace_unref(((StackProblem *)problem)->module);
    g_free(problem);
}

/* Most stacks share this, which saves a miss in the CPU's cache for each event. */
static Verdict flawless;

static void free_verdict(void *verdict)
{
    if (verdict == &flawless)
        return;
    g_ptr_array_unref(((Verdict *)verdict)->problems);
    g_free(verdict);
}

StackProblems *stack_problems_new(void)
{
    StackProblems *problems = g_new(StackProblems, 1);
    *problems = (StackProblems){
        .by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .list = g_ptr_array_new_with_free_func(free_problem),
        .verdicts = object_cache_make(free_verdict),
    };
    return problems;
}

void stack_problems_free(StackProblems *problems)
{
    if (!problems)
        return;
    object_cache_clear(&problems->verdicts);
    g_hash_table_unref(problems->by_key);
    g_ptr_array_unref(problems->list);
    g_free(problems);
}

static StackProblem *problem_of(StackProblems *problems, const char *kind, Advice advice,
                                const TraceModule *module)
{
    /* The segments of one file may differ in their bias, but are one module to the reader. */
    TraceModule file = module ? *module : (TraceModule){0};
    file.bias = 0;
    const TraceModule *shown = module ? trace_module_intern(&file) : NULL;
    g_autofree char *key = g_strdup_printf("%s %s %p %p", kind, advice.reason, advice.fix, shown);
    StackProblem *problem = g_hash_table_lookup(problems->by_key, key);
    if (!problem) {
        problem = g_new(StackProblem, 1);
        *problem = (StackProblem){kind, advice.reason, advice.cause, advice.fix, trace_ref(shown)};
        g_ptr_array_add(problems->list, problem);
        g_hash_table_insert(problems->by_key, g_steal_pointer(&key), problem);
    }
    trace_unref(shown);
    return problem;
}

static bool is_generated(const TraceModule *module)
{
    const char *path = module && module->path ? module->path : "";
    return g_str_equal(path, "[anon]") ||
           (g_str_has_prefix(path, "/tmp/perf-") && g_str_has_suffix(path, ".map"));
}

/* The daemon's words are shown in any case. Only a file that changed has a known fix. */
static const char *fix_for_unreadable(const TraceModule *module)
{
    bool has_changed = module && module->problem && strstr(module->problem, "modified");
    return has_changed ? "replace binaries by renaming, not in place" : NULL;
}

static StackProblem *end_problem(StackProblems *problems, const TraceProcess *process,
                                 const TraceStack *stack)
{
    bool is_missing = trace_stack_is_missing(stack);
    const TraceModule *module =
        !is_missing && stack->depth ? stack->frames[stack->depth - 1]->module : NULL;
    Advice advice = end_advice[stack->end];
    if (stack->end == STACK_CUT_NO_RULE && is_generated(module)) {
        advice = jit_unwinding;
        advice.fix = jit_advice(process, stack).for_unwinding;
    } else if (stack->end == STACK_CUT_NO_FILE) {
        advice.fix = fix_for_unreadable(module);
    }
    advice.reason = trace_stack_end_name(stack->end);
    return problem_of(problems, is_missing ? "missing" : "cut", advice, module);
}

static Advice naming_advice(const TraceModule *module, JitAdvice jit)
{
    if (!module)
        return kernel_unnamed;
    /* With a problem, there is a perf map that the daemon refused, and no flag would help. */
    if (is_generated(module))
        return (Advice){no_perf_map.reason, no_perf_map.cause,
                        module->problem ? NULL : jit.for_names};
    if (module->build_id)
        return stripped;
    return module->problem
               ? (Advice){unreadable.reason, unreadable.cause, fix_for_unreadable(module)}
               : no_build_id;
}

static Verdict *judge(StackProblems *problems, const TraceProcess *process, const TraceStack *stack)
{
    Verdict *verdict = g_new0(Verdict, 1);
    verdict->problems = g_ptr_array_new();
    if (stack->end != STACK_WHOLE && !trace_stack_is_shed(stack))
        g_ptr_array_add(verdict->problems, end_problem(problems, process, stack));

    JitAdvice jit = {0};
    for (uint32_t i = 0; i < stack->depth; i++) {
        const TraceFrame *frame = stack->frames[i];
        StackProblem *problem = NULL;
        if (!frame->function && !verdict->has_unnamed)
            jit = jit_advice(process, stack);
        if (!frame->function)
            problem =
                problem_of(problems, "unnamed", naming_advice(frame->module, jit), frame->module);
        else if (frame->module && frame->module->problem && !frame->file)
            problem = problem_of(problems, "warning", module_warning, frame->module);
        if (problem && !g_ptr_array_find(verdict->problems, problem, NULL))
            g_ptr_array_add(verdict->problems, problem);
        verdict->has_unnamed |= !frame->function;
    }
    if (verdict->problems->len)
        return verdict;
    free_verdict(verdict);
    return &flawless;
}

void stack_problems_add(StackProblems *problems, const TraceProcess *process,
                        const TraceStack *stack)
{
    if (!stack) {
        if (!problems->not_taken)
            problems->not_taken = problem_of(problems, "missing", not_taken, NULL);
        problems->not_taken->stacks++;
        return;
    }
    const Verdict *verdict = object_cache_get(&problems->verdicts, stack);
    if (!verdict)
        verdict = object_cache_put(&problems->verdicts, stack, judge(problems, process, stack));
    if (verdict == &flawless)
        return;
    problems->unnamed += verdict->has_unnamed;
    for (guint i = 0; i < verdict->problems->len; i++)
        ((StackProblem *)verdict->problems->pdata[i])->stacks++;
}

static bool loses_frames(const StackProblem *problem)
{
    return g_str_equal(problem->kind, "cut") || g_str_equal(problem->kind, "missing");
}

static int worse_first(const void *a, const void *b)
{
    const StackProblem *first = *(void *const *)a, *second = *(void *const *)b;
    if (loses_frames(first) != loses_frames(second))
        return loses_frames(first) ? -1 : 1;
    return (first->stacks < second->stacks) - (first->stacks > second->stacks);
}

const GPtrArray *stack_problems_sorted(StackProblems *problems)
{
    g_ptr_array_sort(problems->list, worse_first);
    return problems->list;
}

uint64_t stack_problems_unnamed(const StackProblems *problems)
{
    return problems->unnamed;
}
