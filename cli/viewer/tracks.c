#include "cli/viewer/tracks.h"

#include "cli/analysis/annotations.h"
#include "cli/analysis/stack_names.h"
#include "lib/events/counter.h"

#define MAX_TRACKS 20000
#define MAX_TEXT_BYTES 300
#define MAX_VALUE ((UINT64_C(1) << 52) - 1)

typedef struct Track {
    TrackKey key;
    const TraceThread *thread;
    const CounterLayout *counter;
    uint32_t number;
    bool is_all_zero;
    uint64_t last_ns; /* of a counter */
    uint64_t last_value;
} Track;

/* One annotation on a track. For a counter that is a total, the growth between two readings. */
typedef struct Point {
    TraceEvent event; /* holds its topic and stack, and has no thread */
    uint64_t start_ns;
    uint64_t length_ns;
    uint64_t value;
    uint32_t track;
    uint32_t count; /* how many points this one stands for */
    uint32_t name;
    uint32_t fields;
    uint32_t stack;
} Point;

struct Tracks {
    TraceWindow window;
    unsigned max_points;
    GHashTable *by_key;
    GPtrArray *list;
    GArray *points;
    uint64_t slice_ns; /* 0 while every point is kept */
    uint64_t unlisted_events;
};

static void track_free(void *track)
{
    trace_unref(((Track *)track)->thread);
    g_free(track);
}

static void point_release(const Point *point)
{
    trace_unref(point->event.topic);
    trace_unref(point->event.stack);
}

static Point *point_at(const Tracks *tracks, guint index)
{
    return &g_array_index(tracks->points, Point, index);
}

Tracks *tracks_new(TraceWindow window, unsigned max_points)
{
    Tracks *tracks = g_new(Tracks, 1);
    *tracks = (Tracks){window, max_points, track_table_new(track_free), g_ptr_array_new(),
                       g_array_new(false, false, sizeof(Point))};
    return tracks;
}

void tracks_free(Tracks *tracks)
{
    if (!tracks)
        return;
    for (guint i = 0; i < tracks->points->len; i++)
        point_release(point_at(tracks, i));
    g_array_unref(tracks->points);
    g_ptr_array_unref(tracks->list);
    g_hash_table_unref(tracks->by_key);
    g_free(tracks);
}

/* A span comes before those that it encloses. */
static int in_order(const void *a, const void *b)
{
    const Point *first = a, *second = b;
    if (first->track != second->track)
        return first->track < second->track ? -1 : 1;
    if (first->start_ns != second->start_ns)
        return first->start_ns < second->start_ns ? -1 : 1;
    return (first->length_ns < second->length_ns) - (first->length_ns > second->length_ns);
}

static double greatness(const Point *point)
{
    return annotation_is_slice(&point->event)
               ? (double)point->event.duration_ns
               : (double)point->value / (double)MAX(point->length_ns, 1);
}

static void merge_slices(Tracks *tracks)
{
    guint kept = 0;
    for (guint i = 0; i < tracks->points->len; i++) {
        Point *point = point_at(tracks, i), *last = kept ? point_at(tracks, kept - 1) : NULL;
        if (!last || last->track != point->track ||
            last->start_ns / tracks->slice_ns != point->start_ns / tracks->slice_ns) {
            *point_at(tracks, kept++) = *point;
            continue;
        }
        uint32_t count = last->count + point->count;
        bool is_greater = greatness(point) > greatness(last);
        point_release(is_greater ? last : point);
        if (is_greater)
            *last = *point;
        last->count = count;
    }
    g_array_set_size(tracks->points, kept);
}

static unsigned room(const Tracks *tracks)
{
    return MAX(tracks->max_points, tracks->list->len);
}

static void thin_out(Tracks *tracks)
{
    g_array_sort(tracks->points, in_order);
    if (tracks->slice_ns)
        merge_slices(tracks);
    while (tracks->points->len > room(tracks)) {
        tracks->slice_ns = MAX(2 * tracks->slice_ns, 1000);
        merge_slices(tracks);
    }
}

static Track *track_of(Tracks *tracks, const TraceEvent *event)
{
    TrackKey key = annotation_track(event);
    Track *track = g_hash_table_lookup(tracks->by_key, &key);
    if (track || (tracks->list->len >= MAX_TRACKS && event->thread))
        return track;
    track = track_table_add(tracks->by_key, key, g_new(Track, 1));
    CounterKind kind = key.counter ? counter_kind(key.counter) : COUNTER_UNKNOWN;
    *track = (Track){key, trace_ref(event->thread), key.counter ? &counter_layouts[kind] : NULL,
                     tracks->list->len, .is_all_zero = key.counter && kind != COUNTER_ACCEPT_QUEUE};
    g_ptr_array_add(tracks->list, track);
    return track;
}

void tracks_add(Tracks *tracks, const TraceEvent *event)
{
    if (!event_is_annotation(event))
        return;
    Track *track = track_of(tracks, event);
    if (!track) {
        tracks->unlisted_events++;
        return;
    }
    uint64_t start_ns = annotation_is_slice(event) ? trace_event_start_ns(event) : event->time_ns;
    uint64_t value = event->value;
    if (track->counter && track->counter->is_total) {
        start_ns = track->last_ns;
        value -= MIN(track->last_value, value);
        track->last_ns = event->time_ns;
        track->last_value = event->value;
        if (!start_ns)
            return;
    }
    track->is_all_zero &= !value;

    uint64_t since_ns = tracks->window.since_ns;
    start_ns = MAX(start_ns, since_ns);
    Point point = {
        *event,        start_ns - since_ns, event->time_ns - start_ns, MIN(value, MAX_VALUE),
        track->number, .count = 1};
    point.event.thread = NULL;
    trace_ref(event->topic);
    trace_ref(event->stack);
    g_array_append_val(tracks->points, point);
    if (tracks->points->len >= 2 * room(tracks))
        thin_out(tracks);
}

static const char *shape_of(const Track *track)
{
    if (track->counter)
        return track->counter->is_total ? "rate" : "level";
    return annotation_is_slice(&(TraceEvent){.type = track->key.type}) ? "slices" : "instants";
}

static json_t *track_json(const Track *track, const Contents *contents)
{
    g_autofree char *title = track_title(track->key);
    /* clang-format off */
    return json_pack("{s:o, s:s, s:s, s:o, s:b}",
        "title", page_text(title),
        "shape", shape_of(track),
        "unit", track->counter ? track->counter->unit : "",
        "thread", page_number(thread_list_number(contents->threads, track->thread)),
        "isAllZero", track->is_all_zero);
    /* clang-format on */
}

/* Takes over the text. */
static uint32_t text_number(GHashTable *numbers, json_t *texts, char *text)
{
    if (strlen(text) > MAX_TEXT_BYTES)
        g_strlcpy(text + MAX_TEXT_BYTES - strlen("..."), "...", sizeof "...");
    void *number = g_hash_table_lookup(numbers, text);
    if (!number) {
        json_array_append_new(texts, page_text(text));
        number = GSIZE_TO_POINTER(json_array_size(texts));
    }
    g_hash_table_insert(numbers, text, number);
    return GPOINTER_TO_SIZE(number) - 1;
}

static char *fields_text(const TraceEvent *event)
{
    GString *text = g_string_new(NULL);
    json_auto_t *fields = annotation_fields(event);
    if (event->type == EVENT_COUNTER)
        json_object_del(fields, trace_event_layouts[EVENT_COUNTER].value);
    for (void *at = json_object_iter(fields); at; at = json_object_iter_next(fields, at)) {
        g_autofree char *value = annotation_value_text(json_object_iter_value(at));
        g_string_append_printf(text, "%s%s=%s", text->len ? ", " : "", json_object_iter_key(at),
                               value);
    }
    return g_string_free(text, false);
}

void tracks_put(Tracks *tracks, const Contents *contents)
{
    static const Column columns[] = {
        COLUMN(Point, track, "track", true),
        COLUMN(Point, start_ns, "start", true),
        COLUMN(Point, length_ns, "length", false),
        COLUMN(Point, value, "value", false),
        COLUMN(Point, count, "count", false),
        COLUMN(Point, name, "name", false),
        COLUMN(Point, fields, "fields", false),
        COLUMN(Point, stack, "stack", false),
        {0},
    };
    thin_out(tracks);
    json_t *list = json_array(), *texts = json_array();
    for (guint i = 0; i < tracks->list->len; i++)
        json_array_append_new(list, track_json(tracks->list->pdata[i], contents));

    g_autoptr(GHashTable) numbers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = 0; i < tracks->points->len; i++) {
        Point *point = point_at(tracks, i);
        point->name = text_number(numbers, texts, abridged_name(annotation_name(&point->event)));
        point->fields = text_number(numbers, texts, fields_text(&point->event));
        point->stack = stack_tree_add(contents->stacks, point->event.stack, RANK_ORDINARY);
    }
    page_set(contents->page, "tracks", list);
    page_set(contents->page, "points",
             json_pack("{s:o, s:o, s:o}", "texts", texts, "sliceNs", page_number(tracks->slice_ns),
                       "unlisted", page_number(tracks->unlisted_events)));
    page_set_table(contents->page, "points", columns, tracks->points);
}
