/* dial9d: reads its config, then serves until SIGTERM. */

#include "daemon/arguments.h"
#include "daemon/base/log.h"
#include "daemon/control/config_sessions.h"
#include "daemon/control/server.h"
#include "daemon/worker/worker_main.h"
#include "lib/protocol.h"

#include <glib-unix.h>
#include <locale.h>
#include <malloc.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#define NICENESS (-10)

typedef struct Daemon {
    const Arguments *arguments;
    GMainLoop *loop;
    Service *service;
} Daemon;

static void prepare_process(void)
{
    /* The daemon's memory holds copies of targets' stacks, which must never reach a file. */
    prctl(PR_SET_DUMPABLE, 0);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    umask(022);

    /* Recording matters most on a host that is overloaded. An operator's own choice stands. */
    if (getpriority(PRIO_PROCESS, 0) == 0)
        setpriority(PRIO_PROCESS, 0, NICENESS);

    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* Otherwise glibc raises the threshold, and large buffers stay resident once they are freed. */
    mallopt(M_MMAP_THRESHOLD, 256 * 1024);
}

static Config *load_config(const Arguments *arguments, GError **error)
{
    Config *config = config_load(arguments->config_path, arguments->overrides, error);
    for (guint i = 0; config && i < config->warnings->len; i++)
        g_warning("%s", (const char *)config->warnings->pdata[i]);
    return config;
}

static bool check_config(const Arguments *arguments, GError **error)
{
    g_autoptr(Config) config = load_config(arguments, error);
    if (config && config->warnings->len)
        return fail(error, ERROR_USAGE, "correct or remove those; dial9d.conf(5) lists the keys");
    if (config)
        printf("The config is good. Standing rules: %zu\n", json_array_size(config->sessions));
    return config != NULL;
}

static void reload(void *context)
{
    const Daemon *daemon = context;
    Service *service = daemon->service;
    g_autoptr(GError) error = NULL;
    Config *config = load_config(daemon->arguments, &error);
    g_clear_pointer(&service->config_error, g_free);
    if (config) {
        service_set_config(service, config);
        config_sessions_apply(service);
        g_message("reloaded the config");
    } else {
        service->config_error = g_strdup(error->message);
        g_warning("the old config stays in force: %s", error->message);
    }
}

static gboolean on_reload_signal(gpointer context)
{
    const Daemon *daemon = context;
    if (!daemon->service->is_stopping)
        service_catch_up(daemon->service, reload, context);
    return G_SOURCE_CONTINUE;
}

static gboolean on_stop_signal(gpointer context)
{
    const Daemon *daemon = context;
    if (!daemon->service->is_stopping) {
        sd_notify(0, "STOPPING=1");
        daemon->service->is_stopping = true;
        service_catch_up(daemon->service, (CaptureCallback)g_main_loop_quit, daemon->loop);
    }
    return G_SOURCE_CONTINUE;
}

static gboolean feed_watchdog(G_GNUC_UNUSED gpointer context)
{
    sd_notify(0, "WATCHDOG=1");
    return G_SOURCE_CONTINUE;
}

static bool serve(const Arguments *arguments, GError **error)
{
    prepare_process();
    log_start_thread();
    g_autoptr(GMainLoop) loop = g_main_loop_new(NULL, false);
    Daemon daemon = {.arguments = arguments, .loop = loop};
    g_unix_signal_add(SIGTERM, on_stop_signal, &daemon);
    g_unix_signal_add(SIGINT, on_stop_signal, &daemon);
    g_unix_signal_add(SIGHUP, on_reload_signal, &daemon);

    Config *config = load_config(arguments, error);
    if (!config)
        return false;
    g_autoptr(Service) service = daemon.service =
        service_new(config, arguments->cross_check, error);
    const char *path = service ? protocol_socket_path(config->daemon.socket) : NULL;
    g_autoptr(Server) server = service ? server_listen(path, service, error) : NULL;
    if (!server)
        return false;
    resume_saved_sessions(service);
    config_sessions_apply(service);

    uint64_t watchdog_us;
    if (sd_watchdog_enabled(0, &watchdog_us) > 0)
        g_timeout_add(watchdog_us / 1000 / 3, feed_watchdog, NULL);
    g_message("listening on %s", path);
    sd_notify(0, "READY=1");
    g_main_loop_run(loop);
    return true;
}

int main(int argc, char **argv)
{
    if (argc == 2 && g_str_equal(argv[1], WORKER_ARGUMENT))
        return worker_main();

    setlocale(LC_CTYPE, "");
    g_auto(Arguments) arguments = {0};
    g_autoptr(GError) error = NULL;
    bool is_usable = arguments_parse(&arguments, argc, argv, &error);
    log_setup(arguments.quiet);
    if (!is_usable) {
        g_warning("%s; see dial9d --help", error->message);
        return 2;
    }
    if (arguments.version)
        return puts("dial9d " DIAL9_VERSION) < 0;
    if (!(arguments.check_config ? check_config(&arguments, &error) : serve(&arguments, &error)))
        g_warning("%s", error->message);
    log_flush();
    return error != NULL;
}
