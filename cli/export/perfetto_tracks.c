#include "cli/export/perfetto_tracks.h"

#include "cli/analysis/long_turns.h"
#include "lib/base/text.h"
#include "lib/events/counter.h"
#include "lib/stalls/stall_words.h"

enum {
    UNIT_NS = 1,
    UNIT_COUNT,
    UNIT_BYTES,
};

/*
 * These replace the event type in a track's key. The first two are parents, which only tie other
 * tracks to a process or a thread.
 */
enum {
    PROCESS_TRACK = EVENT_TYPE_COUNT,
    THREAD_TRACK,
    FIRST_STALL_TRACK, /* one for each StallKind */
};

static uint64_t known_uuid(GHashTable *tracks, TrackKey key)
{
    return GPOINTER_TO_SIZE(g_hash_table_lookup(tracks, &key));
}

static uint64_t define(PerfettoPackets *packets, GHashTable *tracks, TrackKey key,
                       Perfetto__TrackDescriptor descriptor)
{
    descriptor.uuid = FIRST_TRACK_UUID + g_hash_table_size(tracks);
    track_table_add(tracks, key, GSIZE_TO_POINTER(descriptor.uuid));
    perfetto_write(
        packets, (Perfetto__TracePacket){PERFETTO(trace_packet), .track_descriptor = &descriptor});
    return descriptor.uuid;
}

static uint64_t parent_uuid(PerfettoPackets *packets, GHashTable *tracks, const TraceEvent *event)
{
    TrackKey child = annotation_track(event);
    TrackKey key = {child.born_ns, child.id, child.counter ? PROCESS_TRACK : THREAD_TRACK};
    Perfetto__ProcessDescriptor process = {PERFETTO(process_descriptor), key.id};
    Perfetto__ThreadDescriptor thread = {PERFETTO(thread_descriptor), event->thread->process->pid,
                                         key.id};
    Perfetto__TrackDescriptor descriptor = {
        PERFETTO(track_descriptor),
        .process = child.counter ? &process : NULL,
        .thread = child.counter ? NULL : &thread,
    };
    return known_uuid(tracks, key) ?: define(packets, tracks, key, descriptor);
}

static uint32_t unit_of(const TraceTopic *counter)
{
    const char *unit = counter_layouts[counter_kind(counter)].unit;
    return g_str_equal(unit, "ns") ? UNIT_NS : g_str_equal(unit, "bytes") ? UNIT_BYTES : UNIT_COUNT;
}

static uint64_t define_track(PerfettoPackets *packets, GHashTable *tracks, const TraceEvent *event)
{
    TrackKey key = annotation_track(event);
    g_autofree char *title = track_title(key);
    g_autofree char *name = text_printable(title);
    Perfetto__CounterDescriptor counter = {PERFETTO(counter_descriptor),
                                           key.counter ? unit_of(key.counter) : 0};
    return define(packets, tracks, key,
                  (Perfetto__TrackDescriptor){
                      PERFETTO(track_descriptor),
                      .name = name,
                      .has_parent_uuid = event->thread != NULL,
                      .parent_uuid = event->thread ? parent_uuid(packets, tracks, event) : 0,
                      .counter = key.counter ? &counter : NULL,
                  });
}

static void free_argument(void *pointer)
{
    Perfetto__DebugAnnotation *argument = pointer;
    g_free(argument->name);
    g_free(argument->string_value);
    g_free(argument);
}

static GPtrArray *arguments_of(json_t *fields)
{
    GPtrArray *arguments = g_ptr_array_new_with_free_func(free_argument);
    for (void *at = json_object_iter(fields); at; at = json_object_iter_next(fields, at)) {
        const json_t *value = json_object_iter_value(at);
        Perfetto__DebugAnnotation argument = {
            PERFETTO(debug_annotation),
            .name = text_printable(json_object_iter_key(at)),
            .has_int_value = json_is_integer(value),
            .int_value = json_integer_value(value),
            .string_value = json_is_integer(value) ? NULL : annotation_value_text(value),
        };
        g_ptr_array_add(arguments, g_memdup2(&argument, sizeof argument));
    }
    return arguments;
}

static void write_event(PerfettoPackets *packets, uint64_t time_ns, Perfetto__TrackEvent event)
{
    perfetto_write_at(packets, time_ns,
                      (Perfetto__TracePacket){PERFETTO(trace_packet), .track_event = &event});
}

static void write_with_details(PerfettoPackets *packets, uint64_t time_ns,
                               Perfetto__TrackEvent event, json_t *fields, const TraceStack *stack)
{
    g_autoptr(GPtrArray) arguments = arguments_of(fields);
    event.n_debug_annotations = arguments->len;
    event.debug_annotations = (Perfetto__DebugAnnotation **)arguments->pdata;
    event.has_callstack_iid = stack != NULL;
    event.callstack_iid = perfetto_stack_iid(packets, stack);
    write_event(packets, time_ns, event);
}

/* A slice is known only at its end. Perfetto sorts by time, so its beginning can follow late. */
void perfetto_write_annotation(PerfettoPackets *packets, GHashTable *tracks,
                               const TraceEvent *event)
{
    uint64_t uuid =
        known_uuid(tracks, annotation_track(event)) ?: define_track(packets, tracks, event);
    if (event->type == EVENT_COUNTER) {
        write_event(packets, event->time_ns,
                    (Perfetto__TrackEvent){PERFETTO(track_event), COUNTER_VALUE, uuid,
                                           .has_counter_value = true,
                                           .counter_value = (int64_t)event->value});
        return;
    }

    bool is_slice = annotation_is_slice(event);
    g_autofree char *name = text_printable(annotation_name(event));
    json_auto_t *fields = annotation_fields(event);
    write_with_details(
        packets, is_slice ? trace_event_start_ns(event) : event->time_ns,
        (Perfetto__TrackEvent){PERFETTO(track_event), is_slice ? SLICE_BEGIN : INSTANT, uuid, name},
        fields, event->stack);
    if (is_slice)
        write_event(packets, event->time_ns,
                    (Perfetto__TrackEvent){PERFETTO(track_event), SLICE_END, uuid});
}

void perfetto_write_long_turn(PerfettoPackets *packets, GHashTable *tracks, const Stall *turn,
                              uint64_t since_ns)
{
    const TraceThread *thread = turn->interval.thread;
    TrackKey key = {thread->born_ns, thread->tid, FIRST_STALL_TRACK + turn->kind};
    uint64_t uuid = known_uuid(tracks, key);
    if (!uuid)
        uuid =
            define(packets, tracks, key,
                   (Perfetto__TrackDescriptor){
                       PERFETTO(track_descriptor),
                       .name = turn->kind == STALL_TURN ? "Long turns" : "Saturation",
                       .has_parent_uuid = true,
                       .parent_uuid = parent_uuid(packets, tracks, &(TraceEvent){.thread = thread}),
                   });

    g_autofree char *activity = stall_main_activity(turn);
    g_autofree char *name = g_strdup_printf("%s, mostly %s", long_turn_title(turn), activity);
    json_auto_t *fields = json_object();
    if (turn->usual_ns)
        json_object_set_new(fields, "usual_ns", json_integer((json_int_t)turn->usual_ns));
    write_with_details(packets, MAX(stall_start_ns(turn), since_ns),
                       (Perfetto__TrackEvent){PERFETTO(track_event), SLICE_BEGIN, uuid, name},
                       fields, turn->interval.stack);
    write_event(packets, turn->end_ns,
                (Perfetto__TrackEvent){PERFETTO(track_event), SLICE_END, uuid});
}
