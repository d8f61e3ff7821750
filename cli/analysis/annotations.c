#include "cli/analysis/annotations.h"

#include "lib/base/text.h"
#include "lib/events/counter.h"
#include "lib/events/topic.h"

static const char *const titles[EVENT_TYPE_COUNT] = {
    [EVENT_MARK] = "Marks",
    [EVENT_PROBE] = "Probes",
    [EVENT_SPAN] = "Spans",
    [EVENT_POLL] = "Polls",
    [EVENT_TASK_WAKE] = "Task wakes",
    [EVENT_FAULT] = "Page faults",
    [EVENT_ALLOCATION] = "Allocations",
    [EVENT_FREE] = "Frees",
    [EVENT_INTERRUPT] = "Interrupts",
    [EVENT_PERF_SAMPLE] = "Event samples",
};

json_t *annotation_fields(const TraceEvent *event)
{
    const TraceEventLayout *layout = &trace_event_layouts[event->type];
    json_t *fields = event->topic ? trace_topic_details(event->topic) : json_object();
    if (!json_is_object(fields))
        fields = json_pack("{s:o}", layout->topic_details, fields);
    if (layout->detail)
        json_object_set_new(fields, layout->detail,
                            json_string(layout->details->names[event->detail]));
    if (layout->value)
        json_object_set_new(fields, layout->value, json_integer((json_int_t)event->value));
    if (layout->duration && !annotation_is_slice(event))
        json_object_set_new(fields, layout->duration, json_integer((json_int_t)event->duration_ns));
    return fields;
}

char *annotation_details_text(const TraceEvent *event)
{
    if (!event->topic || !event->topic->details)
        return g_strdup("{}");
    json_t *details = trace_topic_details(event->topic);
    g_autofree char *dumped = json_dumps(details, JSON_COMPACT | JSON_ENSURE_ASCII);
    json_decref(details);
    GString *text = g_string_new(dumped);
    g_string_replace(text, "\x7f", "\\u007f", 0);
    return g_string_free(text, false);
}

char *annotation_value_text(const json_t *value)
{
    g_autofree char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
    return text_printable(json_string_value(value) ?: text ?: "");
}

TrackKey annotation_track(const TraceEvent *event)
{
    const TraceThread *thread = event->thread;
    if (event->type == EVENT_COUNTER)
        return (TrackKey){thread->process->born_ns, thread->process->pid, event->type,
                          event->topic};
    return (TrackKey){thread ? thread->born_ns : 0, thread ? thread->tid : 0, event->type};
}

char *track_title(TrackKey key)
{
    return key.counter ? counter_title(key.counter)
                       : g_strdup(titles[key.type] ?: trace_event_type_name(key.type));
}

static guint key_hash(const void *pointer)
{
    const TrackKey *key = pointer;
    return (key->id * 31 + key->type) * 31 + (key->counter ? key->counter->object.hash : 0);
}

static gboolean key_equal(const void *a, const void *b)
{
    const TrackKey *first = a, *second = b;
    return first->born_ns == second->born_ns && first->id == second->id &&
           first->type == second->type && first->counter == second->counter;
}

static void key_free(void *key)
{
    trace_unref(((TrackKey *)key)->counter);
    g_free(key);
}

GHashTable *track_table_new(GDestroyNotify free_value)
{
    return g_hash_table_new_full(key_hash, key_equal, key_free, free_value);
}

void *track_table_add(GHashTable *table, TrackKey key, void *value)
{
    trace_ref(key.counter);
    g_hash_table_insert(table, g_memdup2(&key, sizeof key), value);
    return value;
}
