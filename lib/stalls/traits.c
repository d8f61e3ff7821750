#include "lib/stalls/traits.h"

#include "lib/events/names_only.h"
#include "lib/events/object_cache.h"

G_STATIC_ASSERT(TRAIT_COUNT <= 64);

static const RuntimeTable *const tables[] = {
    &linux_functions,      &libc_functions,    &rust_functions,    &tokio_functions,
    &go_functions,         &cpython_functions, &hotspot_functions, &v8_functions,
    &postgresql_functions, &redis_functions,   &sqlite_functions,
};

#define MAX_RULES_OF_FRAME 7

typedef struct CompiledRule {
    const FrameRule *rule;
    GPtrArray *functions;
    GPtrArray *callers;
} CompiledRule;

typedef struct FrameMatch {
    Traits traits;
    unsigned runtimes; /* a bit for each table that owns the function's name */
    bool is_of_system_library;
    uint8_t rule_count;
    uint16_t rules[MAX_RULES_OF_FRAME]; /* those that fit and have conditions or a reason */
} FrameMatch;

typedef struct StackMatch {
    Traits traits;
    const Reason *reason; /* of the first rule that fits and has one, or NULL */
} StackMatch;

static struct {
    GArray *rules;
    GRegex *own_functions[G_N_ELEMENTS(tables)];
    GPtrArray *own_modules;
    GRegex *suffix;
    ObjectCache frames;
    ObjectCache stacks;
} matcher;

GPtrArray *function_patterns_new(const char *globs, const char *separator)
{
    GPtrArray *patterns = g_ptr_array_new_with_free_func((GDestroyNotify)g_pattern_spec_free);
    g_autofree char *valid = g_utf8_make_valid(globs ?: "", -1);
    g_auto(GStrv) words = g_strsplit(valid, separator, 0);
    for (char **word = words; *word; word++) {
        /* People paste the names of kernel functions as reports print them. */
        if (g_str_has_suffix(*word, "_[k]"))
            (*word)[strlen(*word) - strlen("_[k]")] = '\0';
        g_ptr_array_add(patterns, g_pattern_spec_new(*word));
    }
    return patterns;
}

static void compile_table(size_t index)
{
    const RuntimeTable *table = tables[index];
    for (const FrameRule *rule = table->rules; rule->functions; rule++) {
        CompiledRule compiled = {rule, function_patterns_new(rule->functions, " "),
                                 function_patterns_new(rule->callers, " ")};
        g_array_append_val(matcher.rules, compiled);
    }
    if (table->own_functions)
        matcher.own_functions[index] = g_regex_new(table->own_functions, G_REGEX_ANCHORED, 0, NULL);
    g_ptr_array_extend_and_steal(matcher.own_modules,
                                 function_patterns_new(table->own_modules, " "));
}

static void compile_tables(void)
{
    matcher.rules = g_array_new(false, false, sizeof(CompiledRule));
    matcher.own_modules = g_ptr_array_new();
    matcher.frames = object_cache_make(g_free);
    matcher.stacks = object_cache_make(g_free);
    matcher.suffix = g_regex_new(
        "@| \\[clone |\\.(?:lto_priv|isra|constprop|part|cold|llvm|localalias|abi0|__uniq)\\b", 0,
        0, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
        compile_table(i);
}

/* GLib's patterns abort on what is not UTF-8, and a target's names may hold any bytes. */
static char *bare_name(const char *function)
{
    if (G_UNLIKELY(!matcher.rules))
        compile_tables();
    char *name = g_utf8_make_valid(function ?: "", -1);
    g_autoptr(GMatchInfo) found = NULL;
    int start;
    if (g_regex_match(matcher.suffix, name, 0, &found) &&
        g_match_info_fetch_pos(found, 0, &start, NULL))
        name[start] = '\0';
    return name;
}

static bool any_fits(const GPtrArray *patterns, const char *name)
{
    size_t length = strlen(name);
    for (guint i = 0; i < patterns->len; i++)
        if (g_pattern_spec_match(patterns->pdata[i], length, name, NULL))
            return true;
    return false;
}

bool function_patterns_fit(const GPtrArray *patterns, const char *function)
{
    if (!patterns->len || !function)
        return false;
    g_autofree char *printed = g_utf8_make_valid(function, -1), *bare = bare_name(function);
    return any_fits(patterns, printed) || any_fits(patterns, bare);
}

static const CompiledRule *rule_at(unsigned index)
{
    return &g_array_index(matcher.rules, CompiledRule, index);
}

static bool has_conditions(const FrameRule *rule)
{
    return rule->callers || rule->needs || rule->unless;
}

static void match_rules(FrameMatch *match, const TraceFrame *frame, const char *name)
{
    for (guint i = 0; i < matcher.rules->len; i++) {
        const FrameRule *rule = rule_at(i)->rule;
        if (rule->space != (frame->module ? IN_USER : IN_KERNEL) ||
            (frame->inlined && (rule->trait < WAIT_KIND_COUNT || rule->trait == TRAIT_HOME)) ||
            !any_fits(rule_at(i)->functions, name))
            continue;
        if (!has_conditions(rule))
            match->traits |= (Traits)1 << rule->trait;
        if ((has_conditions(rule) || rule->reason.sentence) &&
            match->rule_count < MAX_RULES_OF_FRAME)
            match->rules[match->rule_count++] = i;
    }
}

static const FrameMatch *match_anew(const TraceFrame *frame)
{
    FrameMatch *match = g_new0(FrameMatch, 1);
    g_autofree char *name = bare_name(frame->function);
    if (frame->function)
        match_rules(match, frame, name);
    if (frame->module) {
        g_autofree char *module = g_utf8_make_valid(module_name(frame->module), -1);
        match->is_of_system_library = any_fits(matcher.own_modules, module);
        for (size_t i = 0; frame->function && i < G_N_ELEMENTS(tables); i++)
            if (matcher.own_functions[i] && g_regex_match(matcher.own_functions[i], name, 0, NULL))
                match->runtimes |= 1U << i;
    }
    return object_cache_put(&matcher.frames, frame, match);
}

/* The result is borrowed until the next call. */
static inline const FrameMatch *match_frame(const TraceFrame *frame)
{
    const FrameMatch *known = matcher.rules ? object_cache_get(&matcher.frames, frame) : NULL;
    return known ?: match_anew(frame);
}

static bool callers_fit(const GPtrArray *callers, const TraceStack *stack, uint32_t index)
{
    for (guint i = 0; i < callers->len; i++) {
        do
            index++;
        while (index < stack->depth && stack->frames[index]->inlined);
        if (index == stack->depth)
            return false;
        g_autofree char *name = bare_name(stack->frames[index]->function);
        if (!g_pattern_spec_match_string(callers->pdata[i], name))
            return false;
    }
    return true;
}

static Traits plain_traits(const TraceStack *stack)
{
    Traits traits = 0;
    for (uint32_t i = 0; i < stack->depth; i++)
        traits |= match_frame(stack->frames[i])->traits;
    return traits;
}

static bool conditions_hold(const CompiledRule *compiled, const TraceStack *stack, uint32_t index)
{
    const FrameRule *rule = compiled->rule;
    Traits others = rule->needs || rule->unless ? plain_traits(stack) : 0;
    return (!rule->needs || has_trait(others, rule->needs)) &&
           (!rule->unless || !has_trait(others, rule->unless)) &&
           callers_fit(compiled->callers, stack, index);
}

static StackMatch match_stack_anew(const TraceStack *stack)
{
    Traits traits = 0;
    unsigned first_reason = G_MAXUINT;
    for (uint32_t i = 0; i < stack->depth; i++) {
        FrameMatch match = *match_frame(stack->frames[i]);
        traits |= match.traits;
        for (unsigned j = 0; j < match.rule_count; j++) {
            const CompiledRule *compiled = rule_at(match.rules[j]);
            if (!conditions_hold(compiled, stack, i))
                continue;
            traits |= (Traits)1 << compiled->rule->trait;
            if (compiled->rule->reason.sentence)
                first_reason = MIN(first_reason, match.rules[j]);
        }
    }
    StackMatch match = {traits,
                        first_reason == G_MAXUINT ? NULL : &rule_at(first_reason)->rule->reason};
    object_cache_put(&matcher.stacks, stack, g_memdup2(&match, sizeof match));
    return match;
}

static inline StackMatch match_stack(const TraceStack *stack)
{
    if (!stack || !stack->depth)
        return (StackMatch){0};
    const StackMatch *known = matcher.rules ? object_cache_get(&matcher.stacks, stack) : NULL;
    return known ? *known : match_stack_anew(stack);
}

Traits stack_traits(const TraceStack *stack)
{
    return match_stack(stack).traits;
}

Traits frame_traits(const TraceFrame *frame)
{
    return match_frame(frame)->traits;
}

const Reason *stack_reason(const TraceStack *stack)
{
    return match_stack(stack).reason;
}

const char *reason_operation(const Reason *reason, const TraceStack *stack)
{
    g_autoptr(GPtrArray) patterns = function_patterns_new(reason->operations, " ");
    for (uint32_t i = 0; stack && i < stack->depth; i++)
        if (function_patterns_fit(patterns, stack->frames[i]->function))
            return stack->frames[i]->function;
    return NULL;
}

bool frame_is_of_system_library(const TraceFrame *frame)
{
    return match_frame(frame)->is_of_system_library;
}

bool frame_is_of_program(const TraceFrame *frame)
{
    const FrameMatch *match = match_frame(frame);
    return frame->module && frame->function && !match->is_of_system_library && !match->runtimes;
}

unsigned stack_runtimes(const TraceStack *stack)
{
    unsigned runtimes = 0;
    for (uint32_t i = 0; stack && i < stack->depth; i++)
        runtimes |= match_frame(stack->frames[i])->runtimes;
    return runtimes;
}

GPtrArray *blind_spot_sentences(unsigned runtimes)
{
    GPtrArray *sentences = g_ptr_array_new();
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
        if (runtimes >> i & 1 && tables[i]->blind_spot)
            g_ptr_array_add(sentences, (void *)tables[i]->blind_spot);
    return sentences;
}
