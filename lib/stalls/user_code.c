#include "lib/stalls/user_code.h"

uint32_t program_index(const TraceStack *stack)
{
    for (uint32_t i = 0; i < stack->depth; i++) {
        if (frame_is_of_program(stack->frames[i]))
            return i;
        if (has_trait(frame_traits(stack->frames[i]), TRAIT_TASK_ROOT))
            break;
    }
    return stack->depth;
}

const char *program_function(const TraceStack *stack)
{
    uint32_t index = stack ? program_index(stack) : 0;
    return stack && index < stack->depth ? stack->frames[index]->function : NULL;
}

/* Where a stripped program or an interpreter entered libc, which says more than libc's insides. */
static uint32_t library_entry_index(const TraceStack *stack, uint32_t first_user)
{
    uint32_t end = first_user;
    while (end < stack->depth && frame_is_of_system_library(stack->frames[end]))
        end++;
    bool is_known = end > first_user && end < stack->depth && stack->frames[end - 1]->function;
    return is_known ? end - 1 : first_user;
}

uint32_t call_index(const TraceStack *stack)
{
    uint32_t first_user = 0, program = program_index(stack);
    while (first_user < stack->depth && !stack->frames[first_user]->module)
        first_user++;
    if (program == stack->depth)
        return first_user < stack->depth ? library_entry_index(stack, first_user) : 0;
    if (program > first_user && stack->frames[program - 1]->function)
        return program - 1;
    uint32_t entry = library_entry_index(stack, first_user);
    return stack->frames[entry]->function ? entry : program;
}

const TraceFrame *known_frame(const TraceStack *stack)
{
    if (trace_stack_is_missing(stack) || !stack->depth)
        return NULL;
    uint32_t index = program_index(stack);
    const TraceFrame *frame = stack->frames[index < stack->depth ? index : call_index(stack)];
    return frame->module ? frame : NULL;
}

/* rustc names the body of `async fn f` as a closure within f. */
const TraceFrame *stack_async_function(const TraceStack *stack)
{
    for (uint32_t i = 0; stack && i < stack->depth; i++) {
        const TraceFrame *frame = stack->frames[i];
        if (has_trait(frame_traits(frame), TRAIT_TASK_ROOT))
            break;
        if (frame_is_of_program(frame) &&
            (strstr(frame->function, "{closure") || strstr(frame->function, "{async_")))
            return frame;
    }
    return NULL;
}

char *async_function(const TraceStack *stack)
{
    const TraceFrame *frame = stack_async_function(stack);
    if (!frame)
        return g_strdup(program_function(stack));
    const char *body = strstr(frame->function, "::{");
    return body ? g_strndup(frame->function, body - frame->function) : g_strdup(frame->function);
}

/* An unnamed function has many offsets, so all those of one module pass for the same. */
bool frames_look_alike(const TraceFrame *a, const TraceFrame *b)
{
    return a == b || (!g_strcmp0(a->function, b->function) &&
                      (a->function ? !a->module == !b->module : a->module == b->module));
}

char *pool_name(const TraceThread *thread)
{
    GString *name = g_string_new(NULL);
    for (const char *at = thread_name(thread); *at; at++) {
        if (!g_ascii_isdigit(*at))
            g_string_append_c(name, *at);
        else if (!g_ascii_isdigit(at[1]))
            g_string_append_c(name, '*');
    }
    return g_string_free(name, false);
}
