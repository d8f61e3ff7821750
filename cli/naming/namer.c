#include "cli/naming/namer.h"

#include "lib/base/fd.h"

#include <fcntl.h>

void namer_add_options(Namer *namer, Invocation *invocation)
{
    const GOptionEntry options[] = {
        {"debug-dir", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &namer->directories,
         "Name frames from the binaries and debug files below here", "DIR"},
        {0},
    };
    invocation_add_options(invocation, options);
}

bool namer_check(const Namer *namer, GError **error)
{
    for (char **directory = namer->directories; directory && *directory; directory++) {
        AUTO_FD int fd = open(*directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0)
            return fail_errno(error, "cannot read --debug-dir %s", *directory);
    }
    return true;
}

void namer_clear(Namer *namer)
{
    debug_files_free(namer->files);
    g_clear_pointer(&namer->replacements, g_hash_table_unref);
    g_strfreev(namer->directories);
}

static GPtrArray *look_up(Namer *namer, const TraceFrame *frame)
{
    GPtrArray *frames = g_ptr_array_new_with_free_func(trace_release);
    g_autoptr(GArray) names = debug_files_names(namer->files, frame);
    /* A name from the recording is replaced only by one that has a source position. */
    if (!names || (frame->function && !g_array_index(names, CodeName, 0).file)) {
        g_ptr_array_add(frames, trace_ref(frame));
        return frames;
    }
    for (guint i = 0; i < names->len; i++) {
        const CodeName *name = &g_array_index(names, CodeName, i);
        bool is_inlined = i + 1 < names->len;
        TraceFrame named = {
            /* A debug file may know the function by another alias, or by its name in the source. */
            .function = frame->function && !is_inlined ? frame->function : name->function,
            .module = frame->module,
            .offset = frame->offset,
            .file = name->file,
            .line = name->line,
            .inlined = is_inlined,
        };
        g_ptr_array_add(frames, (void *)trace_frame_intern(&named));
    }
    return frames;
}

static GPtrArray *replacement_of(Namer *namer, const TraceFrame *frame)
{
    GPtrArray *frames = g_hash_table_lookup(namer->replacements, frame);
    if (!frames) {
        frames = look_up(namer, frame);
        g_hash_table_insert(namer->replacements, trace_ref(frame), frames);
    }
    return frames;
}

/* Whether the frame was named from DWARF or the like already. */
static bool is_complete(const TraceStack *stack, uint32_t index)
{
    const TraceFrame *frame = stack->frames[index];
    return (frame->function && frame->file) || frame->inlined ||
           (index > 0 && stack->frames[index - 1]->inlined);
}

static const TraceStack *name_stack(void *context, const TraceStack *stack)
{
    g_autoptr(GPtrArray) frames = g_ptr_array_sized_new(stack->depth);
    for (uint32_t i = 0; i < stack->depth; i++) {
        if (is_complete(stack, i))
            g_ptr_array_add(frames, (void *)stack->frames[i]);
        else
            g_ptr_array_extend(frames, replacement_of(context, stack->frames[i]), NULL, NULL);
    }
    return trace_stack_intern(&(TraceStack){
        .end = frames->len > TRACE_MAX_DEPTH ? STACK_CUT_DEPTH : stack->end,
        .depth = MIN(frames->len, TRACE_MAX_DEPTH),
        .frames = (const TraceFrame *const *)frames->pdata,
    });
}

void namer_serve(Namer *namer, TraceReader *reader)
{
    if (!namer->files && (namer->files = debug_files_new(namer->directories)))
        namer->replacements =
            g_hash_table_new_full(NULL, NULL, trace_release, (GDestroyNotify)g_ptr_array_unref);
    if (namer->files)
        reader->stack_editor = (StackEditor){name_stack, namer};
}
