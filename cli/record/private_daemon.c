#include "cli/record/private_daemon.h"

#include "lib/base/clock.h"
#include "lib/base/fd.h"
#include "lib/base/process_wait.h"
#include "lib/base/units.h"
#include "lib/config/config.h"
#include "lib/protocol.h"

#include <ftw.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#define START_TIMEOUT_NS (30 * NS_PER_S)
#define STOP_TIMEOUT_NS (10 * NS_PER_S)

struct PrivateDaemon {
    char *directory;
    char *config_path;
    char *data_directory;
    char *socket_path;
    bool keep_directory;
    pid_t pid; /* 0 unless there is a child to reap */
    int pidfd;
};

static char *find_program(GError **error)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *directory = self ? g_path_get_dirname(self) : NULL;
    for (const char **near = (const char *[]){"dial9d", "../sbin/dial9d", NULL}; self && *near;
         near++) {
        g_autofree char *path = g_build_filename(directory, *near, NULL);
        if (g_file_test(path, G_FILE_TEST_IS_EXECUTABLE))
            return g_steal_pointer(&path);
    }
    char *path = g_find_program_in_path("dial9d");
    if (!path)
        fail(error, ERROR_FAILED,
             "cannot find dial9d beside dial9ctl, in ../sbin or on PATH; install the two together");
    return path;
}

static bool make_directory(PrivateDaemon *daemon, GError **error)
{
    g_autofree char *path = g_build_filename(g_get_tmp_dir(), "dial9-record-XXXXXX", NULL);
    if (!g_mkdtemp(path))
        return fail_errno(error, "cannot make a directory in %s (TMPDIR names another place)",
                          g_get_tmp_dir());
    daemon->directory = g_canonicalize_filename(path, NULL);
    daemon->config_path = g_build_filename(daemon->directory, "config", NULL);
    daemon->data_directory = g_build_filename(daemon->directory, "data", NULL);
    daemon->socket_path = g_build_filename(daemon->directory, "socket", NULL);
    return true;
}

static uint64_t largest(const char *key)
{
    return option_find(daemon_option_table, key)->maximum;
}

/*
 * The config keeps retention from deleting anything. Drop-ins are looked for beside it, so the
 * host's do not apply.
 */
static bool write_config(const PrivateDaemon *daemon, GError **error)
{
    g_autofree char *text = g_strdup_printf(
        "[daemon]\nmax-disk = %" PRIu64 "\nmax-age = %" PRIu64 "ns\ndigest-age = %" PRIu64 "ns\n",
        largest("max-disk"), largest("max-age"), largest("digest-age"));
    return g_file_set_contents(daemon->config_path, text, -1, error);
}

static bool bind_notify_socket(int fd, const char *path, GError **error)
{
    struct sockaddr_un address;
    if (!protocol_socket_address(path, &address, NULL))
        return fail(error, ERROR_FAILED, "%s is too long a path for a socket; set a shorter TMPDIR",
                    path);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return fail_errno(error, "cannot make the socket %s", path);
    return true;
}

/* Runs in the child. Away from the terminal, the daemon outlives a Ctrl-C and can be read. */
static void prepare_child(void *parent_pid)
{
    setsid();
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGTERM, SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != GPOINTER_TO_INT(parent_pid))
        _exit(EXIT_FAILURE);
}

static bool spawn(PrivateDaemon *daemon, char *program, const char *notify_path, GError **error)
{
    char *arguments[] = {
        program,    "--quiet",           "--config",   daemon->config_path,
        "--socket", daemon->socket_path, "--data-dir", daemon->data_directory,
        NULL,
    };
    g_auto(GStrv) environment =
        g_environ_setenv(g_get_environ(), "NOTIFY_SOCKET", notify_path, true);
    if (!g_spawn_async(NULL, arguments, environment,
                       G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDOUT_TO_DEV_NULL, prepare_child,
                       GINT_TO_POINTER(getpid()), &daemon->pid, error))
        return false;
    daemon->pidfd = pidfd_open(daemon->pid, 0);
    return daemon->pidfd >= 0 || fail_errno(error, "cannot watch dial9d with pidfd_open");
}

/* The daemon announces itself as it does to systemd: see sd_notify(3). */
static bool wait_until_ready(PrivateDaemon *daemon, int notify_fd, GError **error)
{
    uint64_t deadline_ns = monotonic_ns() + START_TIMEOUT_NS;
    int ready;
    while ((ready = wait_for_readable((int[]){notify_fd, daemon->pidfd}, 2, deadline_ns)) == 0) {
        char message[1024] = "";
        if (recv(notify_fd, message, sizeof message - 1, 0) > 0 && strstr(message, "READY=1"))
            return true;
    }
    if (ready < 0)
        return fail(error, ERROR_FAILED, "dial9d did not start within %s",
                    duration_text(START_TIMEOUT_NS).text);
    int status = process_reap(daemon->pid);
    daemon->pid = 0;
    return fail(error, ERROR_FAILED, "cannot record: dial9d exited with status %d as it started%s",
                status, geteuid() == 0 ? "" : "; run this as root, with sudo");
}

PrivateDaemon *private_daemon_start(GError **error)
{
    g_autoptr(PrivateDaemon) daemon = g_new0(PrivateDaemon, 1);
    daemon->pidfd = -1;
    g_autofree char *program = find_program(error);
    if (!program || !make_directory(daemon, error) || !write_config(daemon, error))
        return NULL;

    g_autofree char *notify_path = g_build_filename(daemon->directory, "notify", NULL);
    AUTO_FD int notify_fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (!bind_notify_socket(notify_fd, notify_path, error) ||
        !spawn(daemon, program, notify_path, error) || !wait_until_ready(daemon, notify_fd, error))
        return NULL;
    return g_steal_pointer(&daemon);
}

static void stop(const PrivateDaemon *daemon)
{
    kill(daemon->pid, SIGTERM);
    if (wait_for_readable(&daemon->pidfd, 1, monotonic_ns() + STOP_TIMEOUT_NS) < 0)
        kill(daemon->pid, SIGKILL);
    process_reap(daemon->pid);
}

static int remove_entry(const char *path, G_GNUC_UNUSED const struct stat *status,
                        G_GNUC_UNUSED int type, G_GNUC_UNUSED struct FTW *position)
{
    return remove(path);
}

void private_daemon_free(PrivateDaemon *daemon)
{
    if (!daemon)
        return;
    if (daemon->pid)
        stop(daemon);
    if (daemon->directory && !daemon->keep_directory)
        nftw(daemon->directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    fd_close(&daemon->pidfd);
    g_free(daemon->directory);
    g_free(daemon->config_path);
    g_free(daemon->data_directory);
    g_free(daemon->socket_path);
    g_free(daemon);
}

const char *private_daemon_socket(const PrivateDaemon *daemon)
{
    return daemon->socket_path;
}

int private_daemon_pidfd(const PrivateDaemon *daemon)
{
    return daemon->pidfd;
}

char *private_daemon_keep_session(PrivateDaemon *daemon, const char *session)
{
    g_autofree char *path = g_build_filename(daemon->data_directory, "sessions", session, NULL);
    g_autoptr(GDir) segments = g_dir_open(path, 0, NULL);
    daemon->keep_directory = segments && g_dir_read_name(segments);
    return daemon->keep_directory ? g_steal_pointer(&path) : NULL;
}
