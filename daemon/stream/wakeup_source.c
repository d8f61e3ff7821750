#include "daemon/stream/wakeup_source.h"

#include "lib/base/clock.h"

/*
 * One source for all three, so that they make a single call when they coincide. It keeps its own
 * time, since setting GLib's costs the main loop another turn.
 */
struct Alarm {
    GSource source;
    uint64_t time_ns;
    void (*ring)(void *context);
    void *context;
    int mapping_fd;
    gpointer mapping_tag;
};

static gboolean prepare(GSource *source, gint *timeout_ms)
{
    uint64_t time_ns = ((Alarm *)source)->time_ns, now_ns = monotonic_ns();
    uint64_t left_ns = time_ns - MIN(now_ns, time_ns);
    *timeout_ms = (gint)((MIN(left_ns, 60 * NS_PER_S) + NS_PER_MS - 1) / NS_PER_MS);
    return !left_ns;
}

static gboolean check(GSource *source)
{
    return ((Alarm *)source)->time_ns <= monotonic_ns();
}

static gboolean dispatch(GSource *source, G_GNUC_UNUSED GSourceFunc callback,
                         G_GNUC_UNUSED gpointer data)
{
    Alarm *alarm = (Alarm *)source;
    alarm->time_ns = UINT64_MAX;
    alarm->ring(alarm->context);
    return G_SOURCE_CONTINUE;
}

Alarm *alarm_new(int ring_fd, void (*ring)(void *context), void *context)
{
    static GSourceFuncs functions = {.prepare = prepare, .check = check, .dispatch = dispatch};
    Alarm *alarm = (Alarm *)g_source_new(&functions, sizeof *alarm);
    alarm->time_ns = UINT64_MAX;
    alarm->ring = ring;
    alarm->context = context;
    alarm->mapping_fd = -1;
    g_source_add_unix_fd(&alarm->source, ring_fd, G_IO_IN);
    /* It never does, but otherwise GLib takes its descriptors out and puts them back at each call.
     */
    g_source_set_can_recurse(&alarm->source, true);
    g_source_attach(&alarm->source, NULL);
    return alarm;
}

void alarm_free(Alarm *alarm)
{
    if (!alarm)
        return;
    g_source_destroy(&alarm->source);
    g_source_unref(&alarm->source);
}

void alarm_set_mapping_fd(Alarm *alarm, int fd)
{
    if (fd == alarm->mapping_fd)
        return;
    if (alarm->mapping_tag)
        g_source_remove_unix_fd(&alarm->source, alarm->mapping_tag);
    alarm->mapping_fd = fd;
    alarm->mapping_tag = fd < 0 ? NULL : g_source_add_unix_fd(&alarm->source, fd, G_IO_IN);
}

void alarm_set(Alarm *alarm, uint64_t time_ns)
{
    alarm->time_ns = MIN(alarm->time_ns, time_ns);
}
