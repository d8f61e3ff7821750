#include "lib/stalls/wait_classifier.h"

#define MAX_CACHED 32768

typedef enum Override {
    OVERRIDE_NONE,
    OVERRIDE_IDLE,
    OVERRIDE_STALL
} Override;

/* What the patterns make of one frame, or of a whole stack. */
typedef struct Match {
    uint64_t rules; /* a bit for each of wait_rules that fits */
    Override override;
} Match;

struct WaitClassifier {
    GPtrArray *functions; /* for each of wait_rules, an array of GPatternSpec */
    GPtrArray *callers;   /* the same */
    GPtrArray *idle;
    GPtrArray *stall;
    GHashTable *matches; /* by frame or stack, each of which it keeps alive */
};

static GPtrArray *compile(char *const *globs)
{
    GPtrArray *patterns = g_ptr_array_new_with_free_func((GDestroyNotify)g_pattern_spec_free);
    for (; globs && *globs; globs++) {
        /* People paste the names of kernel functions as reports print them. */
        size_t mark_size = g_str_has_suffix(*globs, "_[k]") ? strlen("_[k]") : 0;
        g_autofree char *glob = g_utf8_make_valid(*globs, (gssize)(strlen(*globs) - mark_size));
        g_ptr_array_add(patterns, g_pattern_spec_new(glob));
    }
    return patterns;
}

static GPtrArray *compile_words(const char *words)
{
    g_auto(GStrv) globs = words ? g_strsplit(words, " ", 0) : NULL;
    return compile(globs);
}

WaitClassifier *wait_classifier_new(void)
{
    WaitClassifier *rules = g_new(WaitClassifier, 1);
    *rules = (WaitClassifier){
        .functions = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref),
        .callers = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref),
        .idle = compile(NULL),
        .stall = compile(NULL),
        .matches = g_hash_table_new_full(NULL, NULL, trace_release, g_free),
    };
    for (size_t i = 0; i < wait_rule_count; i++) {
        g_ptr_array_add(rules->functions, compile_words(wait_rules[i].functions));
        g_ptr_array_add(rules->callers, compile_words(wait_rules[i].callers));
    }
    return rules;
}

void wait_classifier_free(WaitClassifier *rules)
{
    if (!rules)
        return;
    g_ptr_array_unref(rules->functions);
    g_ptr_array_unref(rules->callers);
    g_ptr_array_unref(rules->idle);
    g_ptr_array_unref(rules->stall);
    g_hash_table_unref(rules->matches);
    g_free(rules);
}

void wait_classifier_set_patterns(WaitClassifier *rules, char *const *idle, char *const *stall)
{
    g_ptr_array_unref(rules->idle);
    g_ptr_array_unref(rules->stall);
    rules->idle = compile(idle);
    rules->stall = compile(stall);
    g_hash_table_remove_all(rules->matches);
}

/* GLib's patterns abort on what is not UTF-8, and a target's names may hold any bytes. */
static char *matchable_name(const TraceFrame *frame)
{
    return g_utf8_make_valid(frame->function ? frame->function : "", -1);
}

static bool any_fits(const GPtrArray *patterns, const char *function)
{
    size_t length = strlen(function);
    for (guint i = 0; i < patterns->len; i++)
        if (g_pattern_spec_match(patterns->pdata[i], length, function, NULL))
            return true;
    return false;
}

static Match remember(WaitClassifier *rules, const void *object, Match match)
{
    if (g_hash_table_size(rules->matches) >= MAX_CACHED)
        g_hash_table_remove_all(rules->matches);
    g_hash_table_insert(rules->matches, trace_ref(object), g_memdup2(&match, sizeof match));
    return match;
}

static Match match_frame(WaitClassifier *rules, const TraceFrame *frame)
{
    Match match = {0};
    if (!frame->function)
        return match;
    const Match *known = g_hash_table_lookup(rules->matches, frame);
    if (known)
        return *known;

    g_autofree char *function = matchable_name(frame);
    /* The built-in rules pass over inlined calls, so that DWARF makes no difference to them. */
    for (size_t i = 0; i < wait_rule_count && !frame->inlined; i++)
        if (wait_rules[i].space == (frame->module ? IN_USER : IN_KERNEL) &&
            any_fits(rules->functions->pdata[i], function))
            match.rules |= UINT64_C(1) << i;
    if (any_fits(rules->stall, function))
        match.override = OVERRIDE_STALL;
    else if (any_fits(rules->idle, function))
        match.override = OVERRIDE_IDLE;
    return remember(rules, frame, match);
}

static bool callers_fit(const GPtrArray *callers, const TraceStack *stack, uint32_t index)
{
    for (guint i = 0; i < callers->len; i++) {
        do
            index++;
        while (index < stack->depth && stack->frames[index]->inlined);
        if (index == stack->depth)
            return false;
        g_autofree char *function = matchable_name(stack->frames[index]);
        if (!g_pattern_spec_match_string(callers->pdata[i], function))
            return false;
    }
    return true;
}

static Match match_stack(WaitClassifier *rules, const TraceStack *stack)
{
    Match match = {0};
    if (!stack)
        return match;
    const Match *known = g_hash_table_lookup(rules->matches, stack);
    if (known)
        return *known;

    for (uint32_t i = 0; i < stack->depth; i++) {
        Match frame = match_frame(rules, stack->frames[i]);
        for (uint64_t left = frame.rules; left; left &= left - 1)
            if (callers_fit(rules->callers->pdata[__builtin_ctzll(left)], stack, i))
                match.rules |= left & -left;
        if (match.override == OVERRIDE_NONE)
            match.override = frame.override;
    }
    return remember(rules, stack, match);
}

static WaitKind kind_of(Match match, ThreadState state)
{
    if (state == THREAD_STOPPED)
        return WAIT_STOPPED;
    WaitKind kind = match.rules ? wait_rules[__builtin_ctzll(match.rules)].kind : WAIT_UNKNOWN;
    return state == THREAD_BLOCKED && !wait_kind_is_stall(kind) ? WAIT_UNINTERRUPTIBLE : kind;
}

WaitKind interval_wait_kind(WaitClassifier *rules, const Interval *interval)
{
    if (!thread_state_is_wait(interval->state))
        return WAIT_UNKNOWN;
    return kind_of(match_stack(rules, interval->stack), interval->state);
}

bool interval_is_stall(WaitClassifier *rules, const Interval *interval)
{
    if (!thread_state_is_wait(interval->state))
        return false;
    Match match = match_stack(rules, interval->stack);
    if (match.override != OVERRIDE_NONE)
        return match.override == OVERRIDE_STALL;
    return wait_kind_is_stall(kind_of(match, interval->state));
}

bool stack_is_in_async_task(WaitClassifier *rules, const TraceStack *stack)
{
    for (uint64_t left = match_stack(rules, stack).rules; left; left &= left - 1) {
        WaitKind kind = wait_rules[__builtin_ctzll(left)].kind;
        if (kind == WAIT_UNKNOWN || kind == WAIT_IN_ASYNC_TASK)
            return kind == WAIT_IN_ASYNC_TASK;
    }
    return false;
}

static bool is_of_rust_runtime(const char *function)
{
    static const char *const crates[] = {"std::", "core::", "alloc::", "tokio::", "futures"};
    function += strspn(function, "<&");
    for (size_t i = 0; i < G_N_ELEMENTS(crates); i++)
        if (g_str_has_prefix(function, crates[i]))
            return true;
    return false;
}

/* rustc names the body of `async fn f` as a closure within f. */
const TraceFrame *stack_async_function(const TraceStack *stack)
{
    for (uint32_t i = 0; stack && i < stack->depth; i++) {
        const char *function = stack->frames[i]->function;
        if (function && g_pattern_match_simple("*tokio::*::Harness*::poll", function))
            break;
        if (function && !is_of_rust_runtime(function) &&
            (strstr(function, "{closure") || strstr(function, "{async_")))
            return stack->frames[i];
    }
    return NULL;
}
