#include "cli/out_of_memory.h"

#include "cli/files/signal_cleanup.h"

#include <glib.h>
#include <jansson.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#define PROBE_BYTES (2 << 20)

static pid_t main_pid;

/* Returns only in a child that parses debug files, whose parent reports its failures. */
static void give_up(void)
{
    static const char message[] = "dial9ctl: out of memory; read less at a time, with --last, "
                                  "--since, --until, --pid or --thread\n";
    if (getpid() != main_pid)
        return;
    signal_cleanup_run();
    (void)!write(STDERR_FILENO, message, sizeof(message) - 1);
    _exit(EXIT_FAILURE);
}

static void on_glib_error(const char *domain, GLogLevelFlags level, const char *message, void *data)
{
    if (strstr(message, "failed to allocate"))
        give_up();
    g_log_default_handler(domain, level, message, data);
}

/* With too little memory even to format its error, GLib aborts without calling the log handler. */
static void on_abort(int number)
{
    if (mmap(NULL, PROBE_BYTES, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED)
        give_up();
    signal(number, SIG_DFL);
    raise(number);
}

void out_of_memory_catch(void)
{
    main_pid = getpid();
    g_log_set_handler("GLib", G_LOG_LEVEL_ERROR | G_LOG_FLAG_FATAL, on_glib_error, NULL);
    sigaction(SIGABRT, &(struct sigaction){.sa_handler = on_abort}, NULL);
    /* Jansson would return NULL, and the output would silently lack that value. */
    json_set_alloc_funcs(g_malloc, g_free);
}
