#include "daemon/base/log.h"

#include "lib/base/text.h"

#include <glib.h>
#include <stdio.h>
#include <systemd/sd-daemon.h>

#define MAX_QUEUED_BYTES (1 << 20)

/* A line is normally out before its caller goes on, so a crash does not take the last words. */
#define PATIENCE_US (10 * G_TIME_SPAN_MILLISECOND)

/* GLib has one default handler for the whole process, so there is one of these too. */
static struct {
    GMutex mutex;
    GCond changed;
    bool has_thread;
    GString *queued;
    size_t dropped_count;
    bool is_writing;
} lines;

static const char *prefix_of(bool is_problem)
{
    if (g_log_writer_is_journald(fileno(stderr)))
        return is_problem ? SD_WARNING : SD_INFO;
    return "dial9d: ";
}

static bool is_all_written(void)
{
    return !lines.is_writing && !lines.queued->len && !lines.dropped_count;
}

static G_NORETURN gpointer write_lines(G_GNUC_UNUSED gpointer context)
{
    for (;;) {
        g_mutex_lock(&lines.mutex);
        lines.is_writing = false;
        g_cond_broadcast(&lines.changed);
        while (is_all_written())
            g_cond_wait(&lines.changed, &lines.mutex);
        if (lines.dropped_count)
            g_string_append_printf(lines.queued,
                                   "%s%zu lines are missing: the log could not be written\n",
                                   prefix_of(true), lines.dropped_count);
        g_autofree char *text = g_string_free(lines.queued, false);
        lines.queued = g_string_new(NULL);
        lines.dropped_count = 0;
        lines.is_writing = true;
        g_mutex_unlock(&lines.mutex);
        fputs(text, stderr);
    }
}

/* Only a line that finds the thread idle waits for it, so a stuck log costs one wait in all. */
static void queue_line(const char *line)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lines.mutex);
    bool waits = is_all_written();
    if (lines.queued->len < MAX_QUEUED_BYTES)
        g_string_append(lines.queued, line);
    else
        lines.dropped_count++;
    g_cond_broadcast(&lines.changed);
    gint64 deadline_us = g_get_monotonic_time() + PATIENCE_US;
    while (waits && !is_all_written())
        waits = g_cond_wait_until(&lines.changed, &lines.mutex, deadline_us);
}

static void log_line(const char *domain, GLogLevelFlags level, const char *message, gpointer quiet)
{
    bool is_problem = level & (G_LOG_LEVEL_ERROR | G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
    if (g_log_writer_default_would_drop(level, domain) || (quiet && (level & G_LOG_LEVEL_MESSAGE)))
        return;
    /* Debugging output, such as the verifier's log, has nothing of a target's and keeps its lines.
     */
    g_autofree char *text =
        level & G_LOG_LEVEL_DEBUG ? g_strchomp(g_strdup(message)) : text_printable(message);
    g_autofree char *line = g_strconcat(prefix_of(is_problem), text, "\n", NULL);
    if (lines.has_thread && !(level & G_LOG_FLAG_FATAL))
        queue_line(line);
    else
        fputs(line, stderr);
}

void log_setup(bool quiet)
{
    g_log_set_default_handler(log_line, GINT_TO_POINTER(quiet));
}

void log_start_thread(void)
{
    lines.queued = g_string_new(NULL);
    lines.has_thread = true;
    g_thread_unref(g_thread_new("log", write_lines, NULL));
}

void log_flush(void)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lines.mutex);
    while (lines.has_thread && !is_all_written())
        g_cond_wait(&lines.changed, &lines.mutex);
}
