/*
 * The events that tell no thread's state: counters, marks, and all that the optional sources yield.
 * The viewer and the exports show them alike, by what trace_event_layouts says of each type.
 */
#pragma once

#include "lib/events/event.h"

#include <jansson.h>

static inline bool event_is_annotation(const TraceEvent *event)
{
    return trace_event_layouts[event->type].is_annotation;
}

/* Whether it covers the time from trace_event_start_ns(). A free has an age, but is an instant. */
static inline bool annotation_is_slice(const TraceEvent *event)
{
    return trace_event_layouts[event->type].duration_is_past && event->type != EVENT_FREE;
}

/* Raw bytes. */
static inline const char *annotation_name(const TraceEvent *event)
{
    return event->topic ? event->topic->name : trace_event_type_name(event->type);
}

/* An object of its arguments or labels, and of its other fields but the stack. */
json_t *annotation_fields(const TraceEvent *event);

/* Its topic's details as JSON in printable ASCII, and {} if it has none. */
char *annotation_details_text(const TraceEvent *event);

/* Printable: the text of a JSON value, or a string as it is. */
char *annotation_value_text(const json_t *value);

/* A row that annotations share: one for the marks, each counter, and each type on each thread. */
typedef struct TrackKey {
    uint64_t born_ns; /* of its thread, or of a counter's process */
    uint32_t id;
    uint8_t type;
    const TraceTopic *counter;
} TrackKey;

TrackKey annotation_track(const TraceEvent *event);

/* Raw bytes. */
char *track_title(TrackKey key);

/* By TrackKey. track_table_add() copies the key, and returns the value. */
GHashTable *track_table_new(GDestroyNotify free_value);
void *track_table_add(GHashTable *table, TrackKey key, void *value);
