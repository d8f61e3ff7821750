#include "daemon/stream/wakeup_source.h"

#include "lib/base/clock.h"

/*
 * One GSource serves the rings, the mappings and the time, so that they make a single call when
 * they coincide. It keeps its own time, since setting GLib's costs the main loop another turn.
 */
struct WakeupSource {
    GSource source;
    uint64_t time_ns;
    void (*wake)(void *context);
    void *context;
    int mapping_fd;
    gpointer mapping_tag;
};

static gboolean prepare(GSource *source, gint *timeout_ms)
{
    uint64_t time_ns = ((WakeupSource *)source)->time_ns, now_ns = monotonic_ns();
    uint64_t left_ns = time_ns - MIN(now_ns, time_ns);
    *timeout_ms = (gint)((MIN(left_ns, 60 * NS_PER_S) + NS_PER_MS - 1) / NS_PER_MS);
    return !left_ns;
}

static gboolean check(GSource *source)
{
    return ((WakeupSource *)source)->time_ns <= monotonic_ns();
}

static gboolean dispatch(GSource *source, G_GNUC_UNUSED GSourceFunc callback,
                         G_GNUC_UNUSED gpointer data)
{
    WakeupSource *wakeup = (WakeupSource *)source;
    wakeup->time_ns = UINT64_MAX;
    wakeup->wake(wakeup->context);
    return G_SOURCE_CONTINUE;
}

WakeupSource *wakeup_source_new(int ring_fd, void (*wake)(void *context), void *context)
{
    static GSourceFuncs functions = {.prepare = prepare, .check = check, .dispatch = dispatch};
    WakeupSource *wakeup = (WakeupSource *)g_source_new(&functions, sizeof *wakeup);
    wakeup->time_ns = UINT64_MAX;
    wakeup->wake = wake;
    wakeup->context = context;
    wakeup->mapping_fd = -1;
    g_source_add_unix_fd(&wakeup->source, ring_fd, G_IO_IN);
    /* It never recurses, but without this GLib removes and re-adds its descriptors at each call. */
    g_source_set_can_recurse(&wakeup->source, true);
    g_source_attach(&wakeup->source, NULL);
    return wakeup;
}

void wakeup_source_free(WakeupSource *wakeup)
{
    if (!wakeup)
        return;
    g_source_destroy(&wakeup->source);
    g_source_unref(&wakeup->source);
}

void wakeup_source_set_mapping_fd(WakeupSource *wakeup, int fd)
{
    if (fd == wakeup->mapping_fd)
        return;
    if (wakeup->mapping_tag)
        g_source_remove_unix_fd(&wakeup->source, wakeup->mapping_tag);
    wakeup->mapping_fd = fd;
    wakeup->mapping_tag = fd < 0 ? NULL : g_source_add_unix_fd(&wakeup->source, fd, G_IO_IN);
}

void wakeup_source_set_time(WakeupSource *wakeup, uint64_t time_ns)
{
    wakeup->time_ns = MIN(wakeup->time_ns, time_ns);
}
