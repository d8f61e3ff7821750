/* Runs the user's program on each file. No shell is involved, so no name is ever interpreted. */
#include "cli/ship/destination.h"
#include "lib/base/clock.h"
#include "lib/base/fd.h"
#include "lib/base/process_wait.h"
#include "lib/base/units.h"

#include <signal.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>

typedef struct Program {
    char **words;
    uint64_t timeout_ns;
} Program;

static void program_free(void *context)
{
    Program *program = context;
    g_strfreev(program->words);
    g_free(program);
}

static char **environment_for(const ShipFile *file)
{
    const char *const variables[][2] = {
        {"DIAL9_KIND", file->kind == SHIP_SNAPSHOT ? "snapshot" : "segment"},
        {"DIAL9_KEY", file->key},
        {"DIAL9_SESSION", file->session},
        {"DIAL9_SERVICE", file->service},
        {"DIAL9_HOST", file->host},
    };
    char **environment = g_get_environ();
    for (size_t i = 0; i < G_N_ELEMENTS(variables); i++)
        environment = g_environ_setenv(environment, variables[i][0], variables[i][1], true);
    return environment;
}

/* The program has a process group of its own, so that a timeout also ends what it has started. */
static void prepare_child(G_GNUC_UNUSED void *context)
{
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGPIPE, SIG_DFL);
}

/* The program's output goes to stderr, since stdout is for the shipper's result. */
static bool spawn(const Program *program, const ShipFile *file, GPid *pid, GError **error)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_addv(builder, (const char **)program->words);
    g_strv_builder_add(builder, file->path);
    g_auto(GStrv) arguments = g_strv_builder_end(builder);
    g_auto(GStrv) environment = environment_for(file);
    return g_spawn_async_with_fds(NULL, arguments, environment,
                                  G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_SEARCH_PATH, prepare_child,
                                  NULL, pid, -1, STDERR_FILENO, -1, error);
}

static bool run(void *context, const GPtrArray *files, GError **error)
{
    const Program *program = context;
    const ShipFile *file = files->pdata[0];
    GPid pid;
    if (!spawn(program, file, &pid, error))
        return false;
    AUTO_FD int pidfd = pidfd_open(pid, 0);
    bool is_late = wait_for_readable(&pidfd, 1, monotonic_ns() + program->timeout_ns) < 0;
    if (is_late)
        kill(-pid, SIGKILL);
    int status = process_reap(pid);
    if (status && is_late)
        return fail(error, ERROR_LIMIT,
                    "%s was killed after %s on %s; raise --exec-timeout if it needs longer",
                    *program->words, duration_text(program->timeout_ns).text, file->path);
    return !status || fail(error, ERROR_FAILED,
                           "%s ended with status %d on %s; it gets that file until it exits with 0",
                           *program->words, status, file->path);
}

static bool check(void *context, GError **error)
{
    const char *name = *((Program *)context)->words;
    g_autofree char *path = g_find_program_in_path(name);
    return path || fail(error, ERROR_NOT_FOUND,
                        "'%s' is no program that this user can run; correct --exec", name);
}

static char **split_command(const char *command, GError **error)
{
    char **words = NULL;
    if (strchr(command, '/') && g_file_test(command, G_FILE_TEST_IS_REGULAR))
        return g_strdupv((char *[]){(char *)command, NULL});
    if (!g_shell_parse_argv(command, NULL, &words, NULL))
        fail(error, ERROR_USAGE, "--exec is blank, or has a quote that is not closed");
    return words;
}

/* The arguments may hold a secret, so only a hash of them is shown. */
static char *address_of(char **words)
{
    g_autofree char *arguments = g_strjoinv("\n", words + 1);
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, arguments, -1);
    return words[1] ? g_strdup_printf("%s (%.8s)", *words, hash) : g_strdup(*words);
}

bool program_destination_open(Destination *destination, const ShipSettings *settings,
                              GError **error)
{
    if (!settings->exec)
        return true;
    Program program = {split_command(settings->exec, error), settings->exec_timeout_ns};
    if (!program.words)
        return false;
    *destination = (Destination){
        .name = "exec",
        .address = address_of(program.words),
        .takes = {[SHIP_SNAPSHOT] = true, [SHIP_SEGMENT] = true},
        .max_batch = 1,
        .context = g_memdup2(&program, sizeof(program)),
        .deliver = run,
        .check = check,
        .free_context = program_free,
    };
    return true;
}
