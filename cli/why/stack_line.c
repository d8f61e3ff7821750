#include "cli/why/stack_line.h"

#include "cli/analysis/stack_names.h"
#include "lib/stalls/user_code.h"

#define SEPARATOR " < "
#define ELLIPSIS SEPARATOR "..."

/* How much of a stack is shown, from most to least. */
typedef enum Detail {
    DETAIL_ALL,
    DETAIL_PROGRAM,      /* the program's own frames */
    DETAIL_ENTRY_POINTS, /* of those, each that is called from another part of the program */
    DETAIL_COUNT,
} Detail;

/* The namespace, the package or the first word of a name. */
static size_t family_length(const char *name)
{
    const char *scope = g_strrstr(name, "::");
    return scope ? (size_t)(scope - name) : strcspn(name, "._/");
}

static bool is_entry_point(const TraceStack *stack, uint32_t index)
{
    const TraceFrame *frame = stack->frames[index];
    const TraceFrame *caller = index + 1 < stack->depth ? stack->frames[index + 1] : NULL;
    size_t length = family_length(frame->function);
    return !caller || !caller->function || family_length(caller->function) != length ||
           g_ascii_strncasecmp(frame->function, caller->function, length) != 0;
}

static bool is_shown(const TraceStack *stack, uint32_t index, Detail detail)
{
    uint32_t program = program_index(stack);
    if (detail == DETAIL_ALL || index == program || program == stack->depth)
        return true;
    return frame_is_of_program(stack->frames[index]) &&
           (detail == DETAIL_PROGRAM || is_entry_point(stack, index));
}

/* Returns false if the frames towards the root had to be left out. */
static bool write_line(GString *line, const TraceStack *stack, Detail detail, size_t max_bytes)
{
    uint32_t first = call_index(stack), printed = 1;
    bool is_skipping = false;
    append_frame_name(g_string_truncate(line, 0), "", stack->frames[first]);
    for (uint32_t i = first + 1; i < stack->depth; i++) {
        bool was_skipping = is_skipping;
        size_t length = line->len;
        if ((is_skipping = !is_shown(stack, i, detail))) {
            g_string_append(line, was_skipping ? "" : ELLIPSIS);
            continue;
        }
        append_frame_name(line, SEPARATOR, stack->frames[i]);
        if (++printed > 2 && line->len > max_bytes) {
            g_string_append(g_string_truncate(line, length), was_skipping ? "" : ELLIPSIS);
            return false;
        }
    }
    g_string_append(line, stack->end == STACK_WHOLE ? "" : SEPARATOR CUT_NAME);
    return true;
}

char *stack_line(const TraceStack *stack, size_t max_bytes)
{
    if (!stack || !stack->depth)
        return NULL;
    GString *line = g_string_new(NULL);
    /* Frames that are not the program's say little, so they are worth only half the room. */
    if (program_index(stack) == stack->depth)
        max_bytes /= 2;
    for (Detail detail = DETAIL_ALL; detail < DETAIL_COUNT; detail++)
        if (write_line(line, stack, detail, detail == DETAIL_ALL ? max_bytes / 2 : max_bytes))
            break;
    return g_string_free(line, false);
}

char *whole_stack_line(const TraceStack *stack)
{
    g_auto(GStrv) names = stack && stack->depth ? stack_names(stack) : NULL;
    return names ? g_strjoinv(SEPARATOR, names) : NULL;
}
