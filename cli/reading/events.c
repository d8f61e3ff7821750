/* `dial9ctl events`. What it prints of each type follows from trace_event_layouts. */
#include "cli/analysis/stack_names.h"
#include "cli/commands.h"
#include "cli/selection/selection.h"
#include "cli/selection/times.h"
#include "cli/terminal/output.h"
#include "lib/base/text.h"
#include "lib/events/names_only.h"
#include "lib/events/topic.h"

#include <stdio.h>

typedef struct Listing {
    const ReaderClock *clock;
    bool json;
    gboolean shows_frames;
    bool wanted[EVENT_TYPE_COUNT];
    ObjectCache stacks; /* as JSON or as text */
} Listing;

static void release_json(void *value)
{
    json_decref(value);
}

static json_t *event_stack_json(Listing *listing, const TraceEvent *event)
{
    if (!event->stack)
        return trace_event_needs_stack(event) ? stack_json(NULL) : json_array();
    json_t *array = object_cache_get(&listing->stacks, event->stack);
    if (!array)
        array = object_cache_put(&listing->stacks, event->stack, stack_json(event->stack));
    return json_incref(array);
}

/* Each field is null if there is no such thread. */
static void set_thread(json_t *object, const char *prefix, const TraceThread *thread)
{
    static const char *const suffixes[] = {"pid", "tid", "thread"};
    json_t *values[] = {
        thread ? json_integer(thread->process->pid) : json_null(),
        thread ? json_integer(thread->tid) : json_null(),
        text_json(thread ? thread->name : NULL),
    };
    for (size_t i = 0; i < G_N_ELEMENTS(values); i++) {
        char field[32];
        g_snprintf(field, sizeof(field), "%s%s%s", prefix, *prefix ? "_" : "", suffixes[i]);
        json_object_set_new(object, field, values[i]);
    }
}

static bool has_value(const TraceEvent *event)
{
    const TraceEventLayout *layout = &trace_event_layouts[event->type];
    return layout->value && (event->value || !layout->value_is_optional);
}

/* Whether a softirq delivered a local packet. Scripts rely on a waker being a task. */
static bool has_sender(const TraceEvent *event)
{
    return event->type == EVENT_WAKEUP && event->detail == WAKER_SOFTIRQ && event->other;
}

static void print_json(Listing *listing, const TraceEvent *event)
{
    const TraceEventLayout *layout = &trace_event_layouts[event->type];
    g_autoptr(json_t) object = json_object();
    json_object_set_new(object, "type", json_string(layout->name));
    json_set_time(object, "time_ns", "time", listing->clock, event->time_ns);
    if (layout->has_cpu)
        json_object_set_new(object, "cpu", json_integer(event->cpu));
    if (layout->has_thread)
        set_thread(object, "", event->thread);
    if (layout->detail)
        json_object_set_new(object, layout->detail,
                            json_string(layout->details->names[event->detail]));
    if (layout->other)
        set_thread(object, layout->other, has_sender(event) ? NULL : event->other);
    if (has_sender(event))
        set_thread(object, "sender", event->other);
    if (event->type == EVENT_CPU_HELD)
        json_object_set_new(object, "holder_cgroup",
                            text_json(event->other ? event->other->process->cgroup : NULL));
    if (event->topic) {
        json_object_set_new(object, "name", text_json(event->topic->name));
        json_object_set_new(object, layout->topic_details, trace_topic_details(event->topic));
    }
    if (has_value(event))
        json_object_set_new(object, layout->value, json_integer((json_int_t)event->value));
    if (layout->duration) {
        json_object_set_new(object, layout->duration, json_integer((json_int_t)event->duration_ns));
        if (layout->duration_is_past)
            json_set_time(object, "start_ns", NULL, listing->clock, trace_event_start_ns(event));
        else if (!layout->duration_is_sum)
            json_set_time(object, "end_ns", NULL, listing->clock,
                          event->time_ns + event->duration_ns);
    }
    if (layout->stack && (event->stack || !layout->stack_is_optional)) {
        json_object_set_new(object, layout->stack, event_stack_json(listing, event));
        if (listing->shows_frames)
            json_object_set_new(object, "frames", stack_frames_json(event->stack));
    }
    output_json_line(object);
}

static const char *stack_text(Listing *listing, const TraceStack *stack)
{
    const char *text = stack ? object_cache_get(&listing->stacks, stack) : CUT_NAME;
    if (text)
        return text;
    g_auto(GStrv) names = stack_names(stack);
    g_autofree char *joined = g_strjoinv(" < ", names);
    return object_cache_put(&listing->stacks, stack, text_printable(joined));
}

static void print_thread(const TraceThread *thread)
{
    g_autofree char *name = text_printable(thread_name(thread));
    printf("%s[%u]", name, thread->tid);
}

static void print_topic(const TraceTopic *topic)
{
    g_autofree char *raw = g_strjoin(" ", topic->name, topic->details, NULL);
    g_autofree char *text = text_printable(raw);
    printf(" %s", text);
}

static void print_frames(const TraceStack *stack)
{
    for (uint32_t i = 0; stack && i < stack->depth; i++) {
        const TraceFrame *frame = stack->frames[i];
        g_autofree char *name = frame_name(frame);
        g_autoptr(GString) line = g_string_new(name);
        if (frame->file)
            g_string_append_printf(line, " at %s:%u", frame->file, frame->line);
        if (frame->inlined)
            g_string_append(line, " (inlined)");
        else if (frame->module && frame->function)
            g_string_append_printf(line, " (%s+0x%" G_GINT64_MODIFIER "x)",
                                   module_name(frame->module), frame->offset);
        output_line("    %s", line->str);
    }
    if (!stack || stack->end != STACK_WHOLE)
        puts("    " CUT_NAME);
}

static void print_text(Listing *listing, const TraceEvent *event)
{
    const TraceEventLayout *layout = &trace_event_layouts[event->type];
    printf("%s %-10s", time_of_day_text(listing->clock, event->time_ns).text, layout->name);
    if (layout->has_thread) {
        putchar(' ');
        print_thread(event->thread);
    }
    if (layout->has_cpu)
        printf(" cpu=%u", event->cpu);
    if (layout->detail)
        printf(" %s=%s", layout->detail, layout->details->names[event->detail]);
    if (event->other) {
        printf(" %s=", has_sender(event) ? "sender" : layout->other);
        print_thread(event->other);
        if (event->other->process->cgroup) {
            g_autofree char *cgroup = text_printable(event->other->process->cgroup);
            printf(" cgroup=%s", cgroup);
        }
    }
    if (event->topic)
        print_topic(event->topic);
    if (has_value(event))
        printf(" %s=%" G_GUINT64_FORMAT, layout->value, event->value);
    if (layout->duration)
        printf(" %s=%" G_GUINT64_FORMAT, layout->duration, event->duration_ns);
    bool has_stack = event->stack || trace_event_needs_stack(event);
    if (has_stack && !listing->shows_frames)
        printf(" %s=%s", layout->stack, stack_text(listing, event->stack));
    putchar('\n');
    if (has_stack && listing->shows_frames)
        print_frames(event->stack);
}

static bool print_event(void *context, const TraceEvent *event)
{
    Listing *listing = context;
    if (listing->wanted[event->type])
        (listing->json ? print_json : print_text)(listing, event);
    return !output_is_closed();
}

static bool choose_types(Listing *listing, char **types, GError **error)
{
    const char *names[EVENT_TYPE_COUNT + 1] = {0};
    for (int type = 0, count = 0; type < EVENT_TYPE_COUNT; type++) {
        const char *name = trace_event_type_name(type);
        if (!g_strv_contains(names, name)) /* both kinds of sample have one name */
            names[count++] = name;
        listing->wanted[type] = !types || g_strv_contains((const char **)types, name);
    }
    for (; types && *types; types++) {
        if (g_strv_contains(names, *types))
            continue;
        g_autofree char *list = g_strjoinv(", ", (char **)names);
        return fail(error, ERROR_USAGE, "'%s' is not a type of event; the types are %s", *types,
                    list);
    }
    return true;
}

static bool run_events(Invocation *invocation, GError **error)
{
    g_auto(Selection) selection = {0};
    g_auto(GStrv) types = NULL;
    Listing listing = {0};
    const GOptionEntry options[] = {
        {"type", 0, 0, G_OPTION_ARG_STRING_ARRAY, &types,
         "Only this type: sample, switch_out, switch_in, wakeup, ...", "TYPE"},
        {"frames", 0, 0, G_OPTION_ARG_NONE, &listing.shows_frames,
         "Show each frame's source position, module and offset", NULL},
        {0},
    };
    invocation_add_options(invocation, options);
    selection_add_options(&selection, invocation);
    if (!invocation_parse(invocation, error) || !choose_types(&listing, types, error) ||
        !selection_open(&selection, invocation, error))
        return false;

    listing.clock = &selection.reader->clock;
    listing.json = invocation->json;
    listing.stacks = object_cache_make(listing.json ? release_json : g_free);
    selection_replay(&selection, &(TraceConsumer){.context = &listing, .event = print_event});
    object_cache_clear(&listing.stacks);
    return true;
}

const Command events_command = {
    .name = "events",
    .arguments = "SOURCE",
    .min_arguments = 1,
    .max_arguments = 1,
    .summary = "List the events of a trace, in time order",
    .details = SOURCE_HELP,
    .example = "dial9ctl events redis.d9 --type wakeup --last 100ms --json",
    .prints_result = true,
    .run = run_events,
};
