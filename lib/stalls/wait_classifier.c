#include "lib/stalls/wait_classifier.h"

#include "lib/events/object_cache.h"
#include "lib/timeline/timeline.h"

typedef enum Declaration {
    DECLARED_NOTHING = 1, /* an ObjectCache takes 0 for no value */
    DECLARED_IDLE,
    DECLARED_STALL,
} Declaration;

struct WaitClassifier {
    char *idle_text;
    char *stall_text;
    GPtrArray *idle;
    GPtrArray *stall;
    ObjectCache declarations; /* by frame */
};

static WaitClassifier classifier_make(WaitPatterns patterns)
{
    return (WaitClassifier){
        .idle_text = g_strdup(patterns.idle ?: ""),
        .stall_text = g_strdup(patterns.stall ?: ""),
        .idle = function_patterns_new(patterns.idle, "\n"),
        .stall = function_patterns_new(patterns.stall, "\n"),
        .declarations = object_cache_make(NULL),
    };
}

static void classifier_clear(WaitClassifier *classifier)
{
    g_free(classifier->idle_text);
    g_free(classifier->stall_text);
    g_ptr_array_unref(classifier->idle);
    g_ptr_array_unref(classifier->stall);
    object_cache_clear(&classifier->declarations);
}

WaitClassifier *wait_classifier_new(void)
{
    WaitClassifier *classifier = g_new(WaitClassifier, 1);
    *classifier = classifier_make((WaitPatterns){0});
    return classifier;
}

void wait_classifier_free(WaitClassifier *classifier)
{
    if (classifier)
        classifier_clear(classifier);
    g_free(classifier);
}

bool wait_classifier_set_patterns(WaitClassifier *classifier, WaitPatterns patterns)
{
    if (g_str_equal(classifier->idle_text, patterns.idle ?: "") &&
        g_str_equal(classifier->stall_text, patterns.stall ?: ""))
        return false;
    WaitClassifier next = classifier_make(patterns);
    classifier_clear(classifier);
    *classifier = next;
    return true;
}

WaitPatterns wait_classifier_patterns(const WaitClassifier *classifier)
{
    return (WaitPatterns){classifier->idle_text, classifier->stall_text};
}

static Declaration declaration_of_frame(WaitClassifier *classifier, const TraceFrame *frame)
{
    Declaration known = GPOINTER_TO_UINT(object_cache_get(&classifier->declarations, frame));
    if (known)
        return known;
    Declaration declaration = DECLARED_NOTHING;
    if (function_patterns_fit(classifier->stall, frame->function))
        declaration = DECLARED_STALL;
    else if (function_patterns_fit(classifier->idle, frame->function))
        declaration = DECLARED_IDLE;
    object_cache_put(&classifier->declarations, frame, GUINT_TO_POINTER(declaration));
    return declaration;
}

/* The frame nearest the leaf decides. */
static Declaration declaration_of_stack(WaitClassifier *classifier, const TraceStack *stack)
{
    Declaration declaration = DECLARED_NOTHING;
    if (!stack || (!classifier->idle->len && !classifier->stall->len))
        return declaration;
    for (uint32_t i = 0; i < stack->depth && declaration == DECLARED_NOTHING; i++)
        declaration = declaration_of_frame(classifier, stack->frames[i]);
    return declaration;
}

WaitKind wait_kind_of(ThreadState state, Traits traits)
{
    if (!thread_state_is_wait(state))
        return WAIT_UNKNOWN;
    if (state == THREAD_STOPPED)
        return WAIT_STOPPED;
    WaitKind best = state == THREAD_BLOCKED ? WAIT_UNINTERRUPTIBLE : WAIT_UNKNOWN;
    for (WaitKind kind = 0; kind < WAIT_KIND_COUNT; kind++) {
        bool fits = kind == WAIT_IN_ASYNC_TASK ? is_in_async_task(traits) : has_trait(traits, kind);
        if (fits && wait_kinds[kind].precedence > wait_kinds[best].precedence)
            best = kind;
    }
    return best;
}

WaitClass wait_classify(WaitClassifier *classifier, ThreadState state, const TraceStack *stack)
{
    if (!thread_state_is_wait(state))
        return (WaitClass){WAIT_UNKNOWN};
    Traits traits = stack_traits(stack);
    WaitKind kind = wait_kind_of(state, traits);
    Declaration declaration = declaration_of_stack(classifier, stack);
    bool is_declared = declaration != DECLARED_NOTHING;
    return (WaitClass){kind, is_declared ? declaration == DECLARED_STALL : wait_kind_is_stall(kind),
                       is_declared, traits};
}

/* Workers run in the same pool, so what tells a job is that it has no scheduler. */
bool is_blocking_job(const TraceStack *stack)
{
    Traits traits = stack_traits(stack);
    return has_trait(traits, TRAIT_BLOCKING_POOL) && stack->end == STACK_WHOLE &&
           !has_trait(traits, TRAIT_ASYNC_SCHEDULER);
}

bool stack_is_background(const TraceStack *stack)
{
    return stack_has_trait(stack, TRAIT_BACKGROUND) || is_blocking_job(stack);
}
