#include "daemon/log.h"

#include "lib/base/text.h"

#include <glib.h>
#include <stdio.h>
#include <systemd/sd-daemon.h>

static void write_line(const char *domain, GLogLevelFlags level, const char *message,
                       gpointer quiet)
{
    bool is_problem = level & (G_LOG_LEVEL_ERROR | G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
    if (g_log_writer_default_would_drop(level, domain) || (quiet && (level & G_LOG_LEVEL_MESSAGE)))
        return;
    const char *prefix = "dial9d: ";
    if (g_log_writer_is_journald(fileno(stderr)))
        prefix = is_problem ? SD_WARNING : SD_INFO;
    /* Debugging output, such as the verifier's log, holds nothing of a target's and keeps its
     * lines. */
    g_autofree char *text =
        level & G_LOG_LEVEL_DEBUG ? g_strchomp(g_strdup(message)) : text_printable(message);
    fprintf(stderr, "%s%s\n", prefix, text);
}

void log_setup(bool quiet)
{
    g_log_set_default_handler(write_line, GINT_TO_POINTER(quiet));
}
