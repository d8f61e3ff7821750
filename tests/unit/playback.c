#include "tests/unit/playback.h"

#include <sys/mman.h>
#include <unistd.h>

const TraceOrigin simulated_origin = {"server", "example", "boot-1", "6.1.0", "test", 3};

GString *simulation_write(const Simulation *simulation, WritingPlan plan)
{
    GString *bytes = g_string_new(NULL);
    g_autoptr(TraceWriter) writer = trace_writer_new(trace_sink_string, bytes);
    const TraceOrigin *origin = plan.origin ? plan.origin : &simulated_origin;
    int64_t offset_ns = WALL_OFFSET_NS + plan.wall_step_ns;
    g_assert_true(trace_writer_begin(writer, origin, simulation->start_ns, offset_ns, NULL));

    for (guint count = 1; count <= simulation->events->len; count++) {
        const TraceEvent *event = &g_array_index(simulation->events, TraceEvent, count - 1);
        g_assert_true(trace_writer_add(writer, event, NULL));
        bool is_last = count == simulation->events->len;
        bool seals = is_last || (plan.rotate_every && count % plan.rotate_every == 0);
        if (!seals && !(plan.flush_every && count % plan.flush_every == 0))
            continue;

        uint64_t time_ns = is_last ? simulation->end_ns : event->time_ns;
        g_assert_true(trace_writer_flush(writer, time_ns, offset_ns, NULL));
        if (plan.flushes)
            g_array_append_val(plan.flushes, ((Flush){bytes->len, count}));
        if (seals)
            g_assert_true(trace_writer_seal(writer, time_ns, offset_ns, NULL));
        if (seals && !is_last)
            g_assert_true(trace_writer_begin(writer, origin, event[1].time_ns, offset_ns, NULL));
    }
    return bytes;
}

TraceReader *source_from_bytes(const void *bytes, size_t size, GError **error)
{
    int fd = memfd_create("trace", MFD_CLOEXEC);
    g_assert_cmpint(write(fd, bytes, size), ==, size);
    TraceReader *reader = trace_reader_open_fd(fd, "memory.d9", error);
    if (reader)
        reader->uses_second_thread = true;
    return reader;
}

Playback *playback_new(void)
{
    Playback *playback = g_new(Playback, 1);
    *playback = (Playback){
        .events = g_array_new(false, false, sizeof(TraceEvent)),
        .intervals = g_array_new(false, false, sizeof(Interval)),
        .holes = g_array_new(false, false, sizeof(TraceHole)),
        .objects = g_ptr_array_new_with_free_func(trace_release),
    };
    return playback;
}

void playback_free(Playback *playback)
{
    g_array_unref(playback->events);
    g_array_unref(playback->intervals);
    g_array_unref(playback->holes);
    g_ptr_array_unref(playback->objects);
    g_free(playback);
}

static void keep_all(Playback *playback, const void *const *objects, size_t count)
{
    for (size_t i = 0; i < count; i++)
        g_ptr_array_add(playback->objects, trace_ref(objects[i]));
}

static bool add_event(void *context, const TraceEvent *event)
{
    Playback *playback = context;
    keep_all(playback, (const void *[]){event->thread, event->other, event->stack, event->topic},
             4);
    g_array_append_vals(playback->events, event, 1);
    return true;
}

void playback_add_interval(void *playback, const Interval *interval)
{
    const void *objects[] = {interval->thread, interval->stack, interval->waker,
                             interval->waker_stack, interval->cpu_held_by};
    keep_all(playback, objects, G_N_ELEMENTS(objects));
    g_array_append_vals(((Playback *)playback)->intervals, interval, 1);
}

static void add_hole(void *playback, const TraceHole *hole)
{
    g_array_append_vals(((Playback *)playback)->holes, hole, 1);
}

Playback *play_window(TraceReader *reader, TraceWindow window)
{
    Playback *playback = playback_new();
    TraceConsumer consumer = {playback, add_event, playback_add_interval, .hole = add_hole};
    trace_replay(reader, window, &consumer);
    return playback;
}

Playback *play_all(TraceReader *reader)
{
    return play_window(reader, (TraceWindow){reader->start_ns, reader->end_ns});
}

bool events_equal(const TraceEvent *a, const TraceEvent *b)
{
    return a->time_ns == b->time_ns && a->type == b->type && a->detail == b->detail &&
           a->cpu == b->cpu && a->thread == b->thread && a->other == b->other &&
           a->stack == b->stack && a->topic == b->topic && a->value == b->value &&
           a->duration_ns == b->duration_ns;
}

void assert_events(const Playback *playback, const TraceEvent *wanted, guint count)
{
    g_assert_cmpuint(playback->events->len, ==, count);
    for (guint i = 0; i < count; i++)
        g_assert_true(events_equal(&g_array_index(playback->events, TraceEvent, i), &wanted[i]));
}
