/* dial9ctl ship: gives each destination a process, so that one that hangs holds up no other. */
#include "cli/commands.h"
#include "cli/ship/progress.h"
#include "cli/ship/uploader.h"
#include "cli/terminal/output.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define SERVICE_STATE_DIRECTORY "/var/lib/dial9-ship"

static DestinationOpener *const openers[] = {
    s3_destination_open,
    clickhouse_destination_open,
    program_destination_open,
};

typedef struct Shipper {
    const ShipSettings *settings;
    bool is_once;
    Route routes[G_N_ELEMENTS(openers)];
    pid_t uploaders[G_N_ELEMENTS(openers)]; /* 0 unless it is running */
    size_t count;
} Shipper;

static void shipper_clear(Shipper *shipper)
{
    for (size_t i = 0; i < shipper->count; i++) {
        const Destination *destination = &shipper->routes[i].destination;
        if (shipper->uploaders[i] > 0) {
            kill(shipper->uploaders[i], SIGKILL);
            waitpid(shipper->uploaders[i], NULL, 0);
        }
        destination->free_context(destination->context);
        g_free(destination->address);
        ship_state_free(shipper->routes[i].state);
    }
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Shipper, shipper_clear)

static bool open_routes(Shipper *shipper, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(openers); i++) {
        Destination *destination = &shipper->routes[shipper->count].destination;
        if (!openers[i](destination, shipper->settings, error))
            return false;
        shipper->count += destination->deliver != NULL;
    }
    for (Route *route = shipper->routes; route < shipper->routes + shipper->count; route++) {
        if (!(route->state = ship_state_open(shipper->settings, &route->destination, error)))
            return false;
    }
    return shipper->count || fail(error, ERROR_USAGE,
                                  "there is nowhere to ship to; give --s3, --clickhouse or --exec, "
                                  "or set one under [ship] in the config");
}

G_NORETURN static void be_uploader(const Shipper *shipper, const Route *route, pid_t parent)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(EXIT_FAILURE);
    if (!shipper->is_once) {
        output_message("%s: shipping %s to %s", route->destination.name,
                       shipper->settings->data_directory, route->destination.address);
        uploader_run_always(route, shipper->settings);
    }
    GError *error = NULL;
    if (!uploader_run_once(route, shipper->settings, &error))
        output_message("%s: %s", route->destination.name, error->message);
    _exit(error ? EXIT_FAILURE : EXIT_SUCCESS);
}

/* Returns how many still run, or -1 if one was killed. One that fails has said why itself. */
static int reap_uploaders(Shipper *shipper, int *exit_status, GError **error)
{
    int running = 0;
    for (size_t i = 0; i < shipper->count; i++) {
        int status = 0;
        if (shipper->uploaders[i] && waitpid(shipper->uploaders[i], &status, WNOHANG) > 0)
            shipper->uploaders[i] = 0;
        running += shipper->uploaders[i] != 0;
        if (status)
            *exit_status = EXIT_FAILURE;
        if (WIFSIGNALED(status)) {
            fail(error, ERROR_FAILED, "%s: its process ended: %s; start the shipper again",
                 shipper->routes[i].destination.name, strsignal(WTERMSIG(status)));
            return -1;
        }
    }
    return running;
}

/* Uploaders can be killed at any moment, so that is also how they are stopped. */
static bool run_uploaders(Shipper *shipper, int *exit_status, GError **error)
{
    sigset_t awaited, usual;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    if (!shipper->is_once) {
        sigaddset(&awaited, SIGTERM);
        sigaddset(&awaited, SIGINT);
    }
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &awaited, &usual);
    pid_t parent = getpid();
    for (size_t i = 0; i < shipper->count; i++) {
        if ((shipper->uploaders[i] = fork()) < 0)
            return fail_errno(error, "cannot start a process");
        if (!shipper->uploaders[i]) {
            sigprocmask(SIG_SETMASK, &usual, NULL);
            be_uploader(shipper, &shipper->routes[i], parent);
        }
    }
    /* The lowest pending signal comes first, so SIGTERM is seen before the SIGCHLDs it causes. */
    int running = (int)shipper->count;
    for (int number; running > 0 && sigwait(&awaited, &number) == 0 && number == SIGCHLD;)
        running = reap_uploaders(shipper, exit_status, error);
    return running >= 0;
}

static char *default_state_directory(void)
{
    const char *given = g_getenv("STATE_DIRECTORY");
    if (given && *given)
        return g_strndup(given, strcspn(given, ":"));
    return geteuid() ? g_build_filename(g_get_user_state_dir(), "dial9-ship", NULL)
                     : g_strdup(SERVICE_STATE_DIRECTORY);
}

static Config *load_settings(const char *path, const json_t *flags, GError **error)
{
    g_autoptr(Config) config = config_load(path, NULL, error);
    if (!config || !options_read(ship_option_table, &config->ship, flags, error))
        return NULL;
    for (guint i = 0; i < config->warnings->len; i++)
        output_warning("%s", (const char *)config->warnings->pdata[i]);

    ShipSettings *settings = &config->ship;
    g_autofree char *given = settings->data_directory;
    settings->data_directory =
        g_canonicalize_filename(given ?: config->daemon.data_directory, NULL);
    if (!settings->state_directory)
        settings->state_directory = default_state_directory();
    return g_steal_pointer(&config);
}

static bool run_ship(Invocation *invocation, GError **error)
{
    g_autofree char *config_path = NULL;
    gboolean is_once = false, wants_status = false;
    const GOptionEntry entries[] = {
        {"config", 0, 0, G_OPTION_ARG_FILENAME, &config_path, "Read this config", "FILE"},
        {"once", 0, 0, G_OPTION_ARG_NONE, &is_once, "Ship what is there, and exit", NULL},
        {"status", 0, 0, G_OPTION_ARG_NONE, &wants_status, "Only show how far shipping is", NULL},
        {0},
    };
    invocation_add_option_table(invocation, ship_option_table);
    invocation_add_options(invocation, entries);
    if (!invocation_parse(invocation, error))
        return false;
    g_autoptr(Config) config = load_settings(config_path, invocation->request, error);
    if (!config)
        return false;
    if (wants_status)
        return progress_print_all(config->ship.state_directory, invocation->json, error);

    g_auto(Shipper) shipper = {&config->ship, is_once};
    if (!open_routes(&shipper, error) || !run_uploaders(&shipper, &invocation->exit_status, error))
        return false;
    const char *paths[G_N_ELEMENTS(openers) + 1] = {0};
    for (size_t i = 0; i < shipper.count; i++)
        paths[i] = shipper.routes[i].state->path;
    if (!invocation->exit_status)
        progress_print(paths, invocation->json);
    return true;
}

const Command ship_command = {
    .name = "ship",
    .summary = "Send traces to S3 or a program, and digests to ClickHouse",
    .details = "Options override the keys of the same names under [ship] in the config.\n"
               "S3's credentials come from the AWS variables or the AWS credentials file.",
    .example = "sudo -E dial9ctl ship --s3 s3://traces/prod --all-segments --once",
    .prints_result = true,
    .has_own_daemon = true,
    .run = run_ship,
};
