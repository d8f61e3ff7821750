#include "lib/events/names_only.h"

#define RECENT_FRAMES 16

const char *module_name(const TraceModule *module)
{
    const char *path = module->path ? module->path : "[unknown]";
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static const TraceFrame *names_only_frame(const TraceFrame *frame)
{
    TraceFrame names_only = {.function = frame->function};
    if (frame->module) {
        const char *path = frame->function ? "" : module_name(frame->module);
        names_only.module = trace_module_intern(&(TraceModule){.path = path});
        names_only.offset = frame->function ? 0 : frame->offset;
    }
    const TraceFrame *interned = trace_frame_intern(&names_only);
    trace_unref(names_only.module);
    return interned;
}

const TraceStack *names_only_stack(const TraceStack *stack)
{
    g_autoptr(GPtrArray) frames = g_ptr_array_new_full(stack->depth, trace_release);
    /* A deep stack is mostly a recursion, so a frame has often been stripped just before. */
    uint32_t last_seen[RECENT_FRAMES] = {0};
    for (uint32_t i = 0; i < stack->depth; i++) {
        const TraceFrame *frame = stack->frames[i];
        uint32_t *last = &last_seen[frame->object.index % RECENT_FRAMES];
        bool is_repeat = i > 0 && stack->frames[*last] == frame;
        g_ptr_array_add(frames, is_repeat ? trace_ref(frames->pdata[*last])
                                          : (void *)names_only_frame(frame));
        *last = i;
    }
    return trace_stack_intern(&(TraceStack){
        .end = stack->end == STACK_WHOLE ? STACK_WHOLE : STACK_CUT_UNKNOWN,
        .depth = stack->depth,
        .frames = (const TraceFrame *const *)frames->pdata,
    });
}
