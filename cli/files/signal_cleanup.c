#include "cli/files/signal_cleanup.h"

#include <glib.h>
#include <signal.h>
#include <unistd.h>

/* The list only grows, at its head, so the handler may walk it at any moment. */
static GSList *_Atomic paths;
static pid_t watcher;

void signal_cleanup_run(void)
{
    /* A child that parses debug files inherits the handlers that call this. */
    for (const GSList *path = getpid() == watcher ? paths : NULL; path; path = path->next)
        if (unlink(path->data) < 0)
            rmdir(path->data);
}

static void remove_and_die(int number)
{
    signal_cleanup_run();
    signal(number, SIG_DFL);
    raise(number);
}

void signal_cleanup_start(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    watcher = getpid();
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        if (signal(numbers[i], remove_and_die) == SIG_IGN)
            signal(numbers[i], SIG_IGN);
    /* With SIGXFSZ ignored, passing the limit on file size is a failed write like any other. */
    signal(SIGXFSZ, SIG_IGN);
}

void signal_cleanup_add(const char *path)
{
    if (watcher)
        paths = g_slist_prepend(paths, g_strdup(path));
}
