#include "cli/analysis/stack_names.h"

#include "lib/base/text.h"

char **stack_names(const TraceStack *stack)
{
    uint32_t depth = stack ? stack->depth : 0;
    char **names = g_new0(char *, depth + 2);
    for (uint32_t i = 0; i < depth; i++)
        names[i] = frame_name(stack->frames[i]);
    if (!stack || stack->end != STACK_WHOLE)
        names[depth] = g_strdup(CUT_NAME);
    return names;
}

json_t *stack_json(const TraceStack *stack)
{
    g_auto(GStrv) names = stack_names(stack);
    json_t *array = json_array();
    for (char **name = names; *name; name++)
        json_array_append_new(array, text_json(*name));
    return array;
}

static json_t *frame_json(const TraceFrame *frame)
{
    const TraceModule *module = frame->module;
    /* clang-format off */
    return json_pack("{s:o, s:o, s:o, s:o, s:o, s:o, s:b}",
                     "function", text_json(frame->function),
                     "module", text_json(module ? module->path : NULL),
                     "build_id", text_json(module ? module->build_id : NULL),
                     "offset", module ? json_integer((json_int_t)frame->offset) : json_null(),
                     "file", text_json(frame->file),
                     "line", frame->line ? json_integer(frame->line) : json_null(),
                     "inlined", frame->inlined);
    /* clang-format on */
}

json_t *stack_frames_json(const TraceStack *stack)
{
    json_t *array = json_array();
    for (uint32_t i = 0; stack && i < stack->depth; i++)
        json_array_append_new(array, frame_json(stack->frames[i]));
    return array;
}

char *folded_name(const char *name)
{
    return g_strdelimit(text_printable(*name ? name : "[unnamed]"), ";", ':');
}
