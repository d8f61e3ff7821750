#include "daemon/stacks/runtimes/jit_names.h"

#include "daemon/stacks/runtimes/perf_map.h"
#include "daemon/stacks/runtimes/perf_map_file.h"
#include "lib/base/clock.h"

#define OPEN_PACE_NS (20 * NS_PER_MS)
#define MAX_ADDRESSES 8192
#define MAX_STACKS 1024

/* What the map says of one address. */
typedef struct Naming {
    const TraceFrame *frame; /* NULL if it says nothing */
    uint64_t line_count;     /* when it was looked up */
    uint64_t sure_from_ns;   /* before this, the address may still have had another name */
} Naming;

struct JitNames {
    pid_t pid;
    size_t *line_total;
    char *path;
    PerfMap *map;
    const TraceModule *module; /* the map's, or that of unnamed code with why it was refused */
    bool is_behind;
    uint64_t read_ns;
    uint64_t next_open_ns;
    uint64_t settled_lines; /* read before the latest news, and so before any event to come */
    uint64_t rewritten_ns;
    GHashTable *namings; /* by address */
    GHashTable *stacks;  /* named, by unnamed, until the map changes */
    const TraceStack *last;
};

static bool is_generated(const TraceFrame *frame)
{
    return frame->module && g_str_equal(frame->module->path, GENERATED_CODE);
}

bool stack_has_generated_code(const TraceStack *stack)
{
    for (uint32_t i = 0; i < stack->depth; i++)
        if (is_generated(stack->frames[i]))
            return true;
    return false;
}

static void naming_free(gpointer naming)
{
    trace_unref(((Naming *)naming)->frame);
    g_free(naming);
}

JitNames *jit_names_new(pid_t pid, size_t *line_total)
{
    JitNames *names = g_new(JitNames, 1);
    GDestroyNotify unref = (GDestroyNotify)trace_unref;
    *names = (JitNames){
        .pid = pid,
        .line_total = line_total,
        .namings = g_hash_table_new_full(NULL, NULL, NULL, naming_free),
        .stacks = g_hash_table_new_full(NULL, NULL, unref, unref),
    };
    return names;
}

void jit_names_free(JitNames *names)
{
    if (!names)
        return;
    g_hash_table_unref(names->stacks);
    g_hash_table_unref(names->namings);
    trace_unref(names->last);
    trace_unref(names->module);
    perf_map_free(names->map);
    g_free(names->path);
    g_free(names);
}

static void open_map(JitNames *names)
{
    g_clear_pointer(&names->map, perf_map_free);
    g_hash_table_remove_all(names->namings);
    g_hash_table_remove_all(names->stacks);
    trace_unref(g_steal_pointer(&names->module));
    names->settled_lines = 0;
    names->next_open_ns = monotonic_ns() + OPEN_PACE_NS;

    g_autoptr(GError) error = NULL;
    int fd = perf_map_file_open(names->pid, &names->path, &error);
    if (fd >= 0) {
        names->map = perf_map_new(fd, names->line_total);
        names->module = trace_module_intern(&(TraceModule){.path = names->path});
    } else if (error->code != ERROR_NOT_FOUND) {
        names->module =
            trace_module_intern(&(TraceModule){.path = GENERATED_CODE, .problem = error->message});
    }
}

bool jit_names_catch_up(JitNames *names, uint64_t time_ns)
{
    if (time_ns <= names->read_ns && !names->is_behind)
        return true;
    names->read_ns = monotonic_ns();
    if (!names->map && time_ns >= names->next_open_ns)
        open_map(names);
    if (!names->map)
        return true;

    uint64_t old_count = perf_map_line_count(names->map);
    if (!names->is_behind)
        names->settled_lines = old_count;
    PerfMapState state = perf_map_read(names->map);
    if (state == PERF_MAP_REPLACED) {
        open_map(names);
        state = names->map ? perf_map_read(names->map) : PERF_MAP_CURRENT;
        names->rewritten_ns = names->map ? perf_map_written_ns(names->map) : 0;
    } else if (perf_map_line_count(names->map) != old_count) {
        g_hash_table_remove_all(names->stacks);
    }
    names->is_behind = state == PERF_MAP_BEHIND;
    return !names->is_behind;
}

static const Naming *look_up(JitNames *names, uint64_t address)
{
    Naming *naming = g_hash_table_lookup(names->namings, GSIZE_TO_POINTER(address));
    if (!naming) {
        if (g_hash_table_size(names->namings) >= MAX_ADDRESSES)
            g_hash_table_remove_all(names->namings);
        naming = g_new0(Naming, 1);
        naming->sure_from_ns = names->rewritten_ns;
        g_hash_table_insert(names->namings, GSIZE_TO_POINTER(address), naming);
    }
    uint64_t line = perf_map_find(names->map, address, naming->line_count, UINT64_MAX);
    naming->line_count = perf_map_line_count(names->map);
    if (!line)
        return naming;

    /* Lines bear no time, and the map is read a moment after the events that it is to name. */
    if (line > names->settled_lines &&
        (naming->frame || perf_map_find(names->map, address, 0, line)))
        naming->sure_from_ns = perf_map_written_ns(names->map);
    g_autofree char *function = perf_map_name(names->map, line);
    trace_unref(naming->frame);
    naming->frame =
        function ? trace_frame_intern(&(TraceFrame){.function = function, .module = names->module})
                 : NULL;
    return naming;
}

/* Returns a new reference. Clears `is_final` if a later event could get another frame. */
static const TraceFrame *name_frame(JitNames *names, const TraceFrame *frame, uint64_t time_ns,
                                    bool *is_final)
{
    if (!is_generated(frame))
        return trace_ref(frame);
    if (!names->map)
        return trace_frame_intern(&(TraceFrame){.module = names->module, .offset = frame->offset});
    const Naming *naming = look_up(names, frame->offset);
    bool is_sure = time_ns >= naming->sure_from_ns;
    *is_final &= is_sure;
    return trace_ref(naming->frame && is_sure ? naming->frame : frame);
}

const TraceStack *jit_names_apply(JitNames *names, const TraceStack *stack, uint64_t time_ns)
{
    if (!jit_names_catch_up(names, time_ns) || !names->module)
        return stack;
    const TraceStack *named = g_hash_table_lookup(names->stacks, stack);
    if (named)
        return named;

    const TraceFrame *frames[TRACE_MAX_DEPTH];
    bool is_final = true;
    for (uint32_t i = 0; i < stack->depth; i++)
        frames[i] = name_frame(names, stack->frames[i], time_ns, &is_final);
    named = trace_stack_intern(
        &(TraceStack){.end = stack->end, .depth = stack->depth, .frames = frames});
    for (uint32_t i = 0; i < stack->depth; i++)
        trace_unref(frames[i]);

    if (g_hash_table_size(names->stacks) >= MAX_STACKS)
        g_hash_table_remove_all(names->stacks);
    if (is_final)
        g_hash_table_insert(names->stacks, trace_ref(stack), trace_ref(named));
    trace_unref(names->last);
    names->last = named;
    return named;
}
