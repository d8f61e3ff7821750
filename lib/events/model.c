#include "lib/events/model.h"

#include "lib/events/fields.h"

#include <string.h>

#define FIELD(type_, owner, member) .type = (type_), .offset = offsetof(owner, member)

const ObjectLayout object_layouts[OBJECT_KIND_COUNT] = {
    [OBJECT_PROCESS] = {sizeof(TraceProcess),
                        6,
                        {{FIELD(FIELD_U32, TraceProcess, pid)},
                         {FIELD(FIELD_U64, TraceProcess, born_ns)},
                         {FIELD(FIELD_STRING, TraceProcess, name)},
                         {FIELD(FIELD_STRING, TraceProcess, labels)},
                         {FIELD(FIELD_BOOL, TraceProcess, is_copy), .is_optional = true},
                         {FIELD(FIELD_STRING, TraceProcess, cgroup), .is_optional = true}}},
    [OBJECT_THREAD] = {sizeof(TraceThread),
                       4,
                       {{FIELD(FIELD_OBJECT, TraceThread, process), .kind = OBJECT_PROCESS},
                        {FIELD(FIELD_U32, TraceThread, tid)},
                        {FIELD(FIELD_U64, TraceThread, born_ns)},
                        {FIELD(FIELD_STRING, TraceThread, name)}}},
    [OBJECT_MODULE] = {sizeof(TraceModule),
                       4,
                       {{FIELD(FIELD_STRING, TraceModule, path)},
                        {FIELD(FIELD_STRING, TraceModule, build_id)},
                        {FIELD(FIELD_STRING, TraceModule, problem)},
                        {FIELD(FIELD_U64, TraceModule, bias), .is_optional = true}}},
    [OBJECT_FRAME] = {sizeof(TraceFrame),
                      6,
                      {{FIELD(FIELD_STRING, TraceFrame, function)},
                       {FIELD(FIELD_OBJECT, TraceFrame, module), .kind = OBJECT_MODULE},
                       {FIELD(FIELD_U64, TraceFrame, offset)},
                       {FIELD(FIELD_STRING, TraceFrame, file)},
                       {FIELD(FIELD_U32, TraceFrame, line)},
                       {FIELD(FIELD_BOOL, TraceFrame, inlined)}}},
    [OBJECT_STACK] = {sizeof(TraceStack),
                      2,
                      {{FIELD(FIELD_U32, TraceStack, end)},
                       {FIELD(FIELD_FRAMES, TraceStack, frames)}}},
    [OBJECT_TOPIC] = {sizeof(TraceTopic),
                      2,
                      {{FIELD(FIELD_STRING, TraceTopic, name)},
                       {FIELD(FIELD_STRING, TraceTopic, details)}}},
};

G_STATIC_ASSERT(sizeof(TraceStackEnd) == sizeof(uint32_t));

/* The live objects of one kind. */
typedef struct Pool {
    GHashTable *objects;
    GArray *free_indexes;
} Pool;

static Pool pools[OBJECT_KIND_COUNT];

static uint32_t compute_hash(const AnyObject *any)
{
    const ObjectLayout *layout = &object_layouts[any->object.kind];
    uint64_t hash = 0;
    for (const Field *field = layout->fields; field < layout->fields + layout->field_count;
         field++) {
        if (field->type == FIELD_STRING) {
            const char *text = FIELD_OF(const char *, any, field);
            hash = hash_mix(hash, text ? g_str_hash(text) : 0);
        } else if (field->type == FIELD_FRAMES) {
            for (uint32_t i = 0; i < any->stack.depth; i++)
                hash = hash_mix(hash, (uintptr_t)any->stack.frames[i]);
        } else {
            hash = hash_mix(hash, field_number(any, field));
        }
    }
    return hash >> 32;
}

static guint stored_hash(const void *object)
{
    return ((const TraceObject *)object)->hash;
}

static bool fields_equal(const AnyObject *a, const AnyObject *b, const Field *field)
{
    switch (field->type) {
    case FIELD_STRING:
        return g_strcmp0(FIELD_OF(const char *, a, field), FIELD_OF(const char *, b, field)) == 0;
    case FIELD_FRAMES:
        return a->stack.depth == b->stack.depth &&
               (!a->stack.depth ||
                memcmp(a->stack.frames, b->stack.frames, a->stack.depth * sizeof(void *)) == 0);
    default:
        return field_number(a, field) == field_number(b, field);
    }
}

static gboolean objects_equal(const void *a, const void *b)
{
    const ObjectLayout *layout = &object_layouts[((const TraceObject *)a)->kind];
    for (size_t i = 0; a != b && i < layout->field_count; i++) {
        if (!fields_equal(a, b, &layout->fields[i]))
            return false;
    }
    return true;
}

/* Makes a field of a copied description the object's own. Frames of one function share its name. */
static void acquire_field(void *object, const Field *field)
{
    if (field->type == FIELD_STRING && FIELD_OF(char *, object, field)) {
        FIELD_OF(char *, object, field) = g_ref_string_new_intern(FIELD_OF(char *, object, field));
    } else if (field->type == FIELD_OBJECT) {
        trace_ref(FIELD_OF(const void *, object, field));
    } else if (field->type == FIELD_FRAMES) {
        TraceStack *stack = object;
        stack->frames = g_memdup2(stack->frames, stack->depth * sizeof(void *));
        for (uint32_t i = 0; i < stack->depth; i++)
            trace_ref(stack->frames[i]);
    }
}

static void release_field(void *object, const Field *field)
{
    if (field->type == FIELD_STRING && FIELD_OF(char *, object, field)) {
        g_ref_string_release(FIELD_OF(char *, object, field));
    } else if (field->type == FIELD_OBJECT) {
        trace_unref(FIELD_OF(const void *, object, field));
    } else if (field->type == FIELD_FRAMES) {
        TraceStack *stack = object;
        for (uint32_t i = 0; i < stack->depth; i++)
            trace_unref(stack->frames[i]);
        g_free((void *)stack->frames);
    }
}

static uint32_t take_index(Pool *pool)
{
    GArray *unused = pool->free_indexes;
    if (!unused->len)
        return g_hash_table_size(pool->objects);
    uint32_t index = g_array_index(unused, uint32_t, unused->len - 1);
    g_array_set_size(unused, unused->len - 1);
    return index;
}

const void *trace_intern(TraceObjectKind kind, const void *description)
{
    const ObjectLayout *layout = &object_layouts[kind];
    Pool *pool = &pools[kind];
    if (!pool->objects) {
        pool->objects = g_hash_table_new(stored_hash, objects_equal);
        pool->free_indexes = g_array_new(false, false, sizeof(uint32_t));
    }

    AnyObject wanted;
    memcpy(&wanted, description, layout->size);
    wanted.object = (TraceObject){.references = 1, .kind = kind};
    wanted.object.hash = compute_hash(&wanted);
    TraceObject *object = g_hash_table_lookup(pool->objects, &wanted);
    if (object)
        return trace_ref(object);

    wanted.object.index = take_index(pool);
    object = g_memdup2(&wanted, layout->size);
    for (size_t i = 0; i < layout->field_count; i++)
        acquire_field(object, &layout->fields[i]);
    g_hash_table_add(pool->objects, object);
    return object;
}

G_GNUC_NO_INLINE void trace_destroy(TraceObject *object)
{
    const ObjectLayout *layout = &object_layouts[object->kind];
    Pool *pool = &pools[object->kind];
    g_hash_table_remove(pool->objects, object);
    g_array_append_val(pool->free_indexes, object->index);
    for (size_t i = 0; i < layout->field_count; i++)
        release_field(object, &layout->fields[i]);
    g_free(object);
}

void trace_release(void *object)
{
    trace_unref(object);
}

const TraceProcess *trace_process_intern(const TraceProcess *description)
{
    return trace_intern(OBJECT_PROCESS, description);
}

const TraceThread *trace_thread_intern(const TraceThread *description)
{
    return trace_intern(OBJECT_THREAD, description);
}

const TraceModule *trace_module_intern(const TraceModule *description)
{
    return trace_intern(OBJECT_MODULE, description);
}

const TraceFrame *trace_frame_intern(const TraceFrame *description)
{
    return trace_intern(OBJECT_FRAME, description);
}

const TraceStack *trace_stack_intern(const TraceStack *description)
{
    return trace_intern(OBJECT_STACK, description);
}

const TraceTopic *trace_topic_intern(const TraceTopic *description)
{
    return trace_intern(OBJECT_TOPIC, description);
}

static size_t interned_length(const char *text)
{
    return text ? g_ref_string_length((char *)text) : 0;
}

size_t trace_frame_text_bytes(const TraceFrame *frame)
{
    return interned_length(frame->function) + interned_length(frame->file) +
           interned_length(frame->module ? frame->module->path : NULL);
}

bool trace_stack_is_missing(const TraceStack *stack)
{
    return !stack || (stack->end >= STACK_MISSING_BUDGET && stack->end <= STACK_MISSING_SHED);
}

const char *trace_stack_end_name(TraceStackEnd end)
{
    static const char *const names[STACK_END_COUNT] = {
        [STACK_WHOLE] = "whole",
        [STACK_CUT_DEPTH] = "too_deep",
        [STACK_CUT_NO_RULE] = "no_unwind_rule",
        [STACK_CUT_UNREADABLE] = "absent_page",
        [STACK_CUT_UNMAPPED] = "unmapped_address",
        [STACK_CUT_NO_FILE] = "unreadable_file",
        [STACK_MISSING_BUDGET] = "stack_budget",
        [STACK_MISSING_RACE] = "stack_race",
        [STACK_MISSING_TIMEOUT] = "stack_timeout",
        [STACK_MISSING_SHED] = "shed",
        [STACK_CUT_UNKNOWN] = "unknown",
    };
    return names[end < STACK_END_COUNT ? end : STACK_CUT_UNKNOWN];
}

guint trace_thread_identity_hash(const void *thread)
{
    const TraceThread *identity = thread;
    return hash_mix(identity->born_ns, identity->tid) >> 32;
}

gboolean trace_thread_identity_equal(const void *a, const void *b)
{
    const TraceThread *first = a, *second = b;
    return first->tid == second->tid && first->born_ns == second->born_ns;
}
