/* The record command: one session of a private daemon, from the attach to the trace file. */
#include "cli/client/client.h"
#include "cli/commands.h"
#include "cli/files/output_file.h"
#include "cli/record/held_command.h"
#include "cli/record/preview.h"
#include "cli/record/private_daemon.h"
#include "cli/terminal/output.h"
#include "lib/base/clock.h"
#include "lib/base/fd.h"
#include "lib/base/process_wait.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/config/session_options.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127
#define EXIT_SIGNAL(number) (128 + (number))
#define READER_POLL_NS (50 * NS_PER_MS)

/* Why a recording ended. The values index the descriptors that wait_for_end() watches. */
typedef enum Ending {
    ENDING_DURATION = -1,
    ENDING_TARGET,
    ENDING_SIGNAL,
    ENDING_DAEMON,
} Ending;

typedef struct Recording {
    char *output_path;
    bool json;
    pid_t pid;
    HeldCommand *command; /* NULL with -p */
    PrivateDaemon *daemon;
    char *session;
    uint64_t duration_ns; /* 0 for no limit */
    uint64_t start_ns;
    int pidfd; /* -1 if the target ended as soon as it was attached */
    int signal_fd;
} Recording;

static void recording_clear(Recording *recording)
{
    private_daemon_free(recording->daemon);
    held_command_free(recording->command);
    fd_close(&recording->pidfd);
    fd_close(&recording->signal_fd);
    g_free(recording->session);
    g_free(recording->output_path);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Recording, recording_clear)

static bool parse_arguments(Recording *recording, Invocation *invocation, GError **error)
{
    g_auto(GStrv) pids = NULL;
    const GOptionEntry options[] = {
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &recording->output_path,
         "Write the trace to this file", "FILE"},
        {"pid", 'p', 0, G_OPTION_ARG_STRING_ARRAY, &pids, "Record a running process", "PID"},
        {0},
    };
    invocation_add_options(invocation, options);
    invocation_add_session_options(invocation, NULL);
    if (!invocation_parse(invocation, error))
        return false;

    if (!recording->output_path)
        return fail(error, ERROR_USAGE, "record needs -o FILE, ahead of any command");
    if ((pids ? g_strv_length(pids) : 0) + (invocation->argument_count > 0) != 1)
        return fail(error, ERROR_USAGE, "record needs either one -p PID or -- COMMAND");
    if (g_str_equal(recording->output_path, "-") && (!pids || isatty(STDOUT_FILENO)))
        return fail(error, ERROR_USAGE, "-o - needs -p, and a pipe or a file as standard output");
    recording->json = invocation->json;
    recording->duration_ns = reply_count(invocation->request, "duration_ns");
    return !pids || pid_parse(pids[0], &recording->pid, error);
}

/* Until its exec the command is called dial9ctl, which the daemon would name the session. */
static void name_session(json_t *request, const char *program)
{
    g_autofree char *name = g_path_get_basename(program);
    if (!json_object_get(request, "session"))
        json_object_set_new(request, "session",
                            json_string(session_name_is_valid(name) ? name : "command"));
}

/* Call this after the fork of the command, which must not inherit these signal settings. */
static bool catch_signals(Recording *recording, GError **error)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGQUIT);
    sigaddset(&signals, SIGTERM);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* not nohup */
        sigaddset(&signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &signals, NULL);

    signal(SIGCHLD, SIG_DFL); /* the kernel discards exit statuses while SIGCHLD is ignored */
    signal(SIGXFSZ, SIG_IGN);
    recording->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    return recording->signal_fd >= 0 || fail_errno(error, "cannot catch signals");
}

/* Passes a pending signal on to the command, and returns its number; 0 if there is none. */
static int take_signal(const Recording *recording)
{
    struct signalfd_siginfo info;
    if (read(recording->signal_fd, &info, sizeof info) != sizeof info)
        return 0;
    /* The terminal sends Ctrl-C and Ctrl-\ to the whole process group, the command included. */
    bool typed = info.ssi_code == SI_KERNEL && info.ssi_signo != SIGHUP;
    if (recording->command && !typed)
        kill(recording->pid, (int)info.ssi_signo);
    return (int)info.ssi_signo;
}

static bool attach(Recording *recording, json_t *request, GError **error)
{
    json_object_set_new(request, "pids", json_pack("[i]", recording->pid));
    g_autoptr(json_t) reply =
        client_request(private_daemon_socket(recording->daemon), "attach", request, error);
    if (!reply)
        return false;
    recording->session = g_strdup(reply_text(json_object_get(reply, "session"), "name"));
    recording->start_ns = monotonic_ns();
    recording->pidfd = pidfd_open(recording->pid, 0);
    return recording->pidfd >= 0 || errno == ESRCH ||
           fail_errno(error, "cannot watch process %d", recording->pid);
}

static HeldCommand *hold_command(const Invocation *invocation, GError **error)
{
    g_auto(SessionOptions) options = {0};
    Preview preview = {0};
    if (session_options_read(&options, invocation->request, NULL) &&
        session_options_need_probes(&options)) {
        preview = preview_map(invocation->arguments[0]);
        json_object_set_new(
            invocation->request, "preview",
            json_pack("[I, I]", (json_int_t)preview.start, (json_int_t)preview.size));
    }
    HeldCommand *command = held_command_fork(invocation->arguments, error);
    preview_unmap(&preview);
    return command;
}

static bool start(Recording *recording, const Invocation *invocation, GError **error)
{
    if (invocation->argument_count > 0) {
        recording->command = hold_command(invocation, error);
        if (!recording->command)
            return false;
        recording->pid = held_command_pid(recording->command);
        json_object_set_new(invocation->request, "held", json_true());
        name_session(invocation->request, invocation->arguments[0]);
    }
    if (!catch_signals(recording, error))
        return false;
    recording->daemon = private_daemon_start(error);
    return recording->daemon && attach(recording, invocation->request, error);
}

/* Returns 0 if the command is now running, and otherwise the status to exit with. */
static int release_command(const Recording *recording)
{
    int number = take_signal(recording);
    if (number)
        return EXIT_SIGNAL(number);
    g_autoptr(GError) error = NULL;
    if (held_command_release(recording->command, &error))
        return 0;
    output_message("%s", error->message);
    return error->code == ERROR_NOT_FOUND ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static Ending wait_for_end(const Recording *recording)
{
    if (recording->pidfd < 0)
        return ENDING_TARGET;
    if (!recording->command && isatty(STDERR_FILENO))
        output_message("recording %s (PID %d); Ctrl-C stops", recording->session, recording->pid);

    int fds[] = {
        [ENDING_TARGET] = recording->pidfd,
        [ENDING_SIGNAL] = recording->signal_fd,
        [ENDING_DAEMON] = private_daemon_pidfd(recording->daemon),
    };
    uint64_t deadline_ns =
        recording->duration_ns ? recording->start_ns + recording->duration_ns : NO_DEADLINE;
    Ending ending = wait_for_readable(fds, G_N_ELEMENTS(fds), deadline_ns);
    take_signal(recording);
    return ending;
}

/* Returns the daemon's list of sessions, in which this is the only one. */
static json_t *end_session(const Recording *recording, GError **error)
{
    const char *socket_path = private_daemon_socket(recording->daemon);
    g_autoptr(json_t) fields = json_pack("{s:s}", "session", recording->session);
    /* This may fail, since a session also ends by itself, with its processes or its duration. */
    json_decref(client_request(socket_path, "detach", fields, NULL));
    return client_request(socket_path, "list", NULL, error);
}

static void print_json(const Recording *recording, const json_t *session, uint64_t bytes)
{
    g_autoptr(json_t) result =
        json_pack("{s:o, s:I, s:I, s:I, s:O?}", "path", text_json(recording->output_path), "bytes",
                  bytes, "events", reply_count(session, "events"), "lost_events",
                  reply_count(session, "lost_events"), "error", json_object_get(session, "error"));
    bool is_stdout_taken = recording->command || g_str_equal(recording->output_path, "-");
    output_json_line_to(is_stdout_taken ? stderr : stdout, result);
}

static void print_summary(const Recording *recording, const json_t *session, uint64_t elapsed_ns,
                          uint64_t bytes)
{
    const char *path = recording->output_path;
    if (*reply_text(session, "error"))
        output_warning("the trace is incomplete: %s", reply_text(session, "error"));
    output_message("recorded %s events in %s, %s lost; wrote %s to %s",
                   count_text(reply_count(session, "events")).text, duration_text(elapsed_ns).text,
                   count_text(reply_count(session, "lost_events")).text, size_text(bytes).text,
                   path);

    bool plain = !path[strspn(path, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "/._-+@")];
    g_autofree char *word = plain ? g_strdup(path) : g_shell_quote(path);
    if (g_file_test(path, G_FILE_TEST_IS_REGULAR))
        output_message("read it with: dial9ctl report %s", word);
}

/*
 * A plain open of a FIFO would wait for a reader with the signals blocked. The caller holds `fd`
 * until it has opened the FIFO itself, or else the reader would meet the end of its input.
 */
static bool wait_for_reader(const Recording *recording, int *fd, GError **error)
{
    const char *path = recording->output_path;
    struct stat status;
    if (g_str_equal(path, "-") || stat(path, &status) < 0 || !S_ISFIFO(status.st_mode))
        return true;
    for (bool is_first = true;
         (*fd = open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC)) < 0 && errno == ENXIO;
         is_first = false) {
        if (is_first)
            output_message("waiting for a reader of %s; Ctrl-C gives up", path);
        wait_for_readable(&recording->signal_fd, 1, monotonic_ns() + READER_POLL_NS);
        if (take_signal(recording))
            return fail(error, ERROR_FAILED, "cannot write %s: nothing reads this FIFO", path);
    }
    return true;
}

static bool save_trace(const Recording *recording, Ending ending, GError **error)
{
    if (ending == ENDING_DAEMON)
        return fail(error, ERROR_FAILED, "dial9d ended in the middle of the recording");
    uint64_t elapsed_ns = monotonic_ns() - recording->start_ns;
    g_autoptr(json_t) list = end_session(recording, error);
    AUTO_FD int fifo_fd = -1;
    if (!list || !wait_for_reader(recording, &fifo_fd, error))
        return false;

    uint64_t bytes;
    g_autoptr(OutputFile) file = output_file_open(recording->output_path, error);
    if (!file ||
        !client_copy_session(private_daemon_socket(recording->daemon), recording->session,
                             output_file_stream(file), &bytes, error) ||
        !output_file_commit(file, error))
        return false;
    const json_t *session = json_array_get(json_object_get(list, "sessions"), 0);
    reply_warn_of_probes(session);
    if (recording->json)
        print_json(recording, session, bytes);
    else
        print_summary(recording, session, elapsed_ns, bytes);
    return true;
}

/* Saves the trace. It reports a failure at once, since the command may run on for long. */
static bool finish(Recording *recording, Ending ending)
{
    g_autoptr(GError) error = NULL;
    bool saved = save_trace(recording, ending, &error);
    if (!saved) {
        output_message("%s", error->message);
        g_autofree char *kept = private_daemon_keep_session(recording->daemon, recording->session);
        if (kept)
            output_message("what was recorded is kept in %s", kept);
    }
    g_clear_pointer(&recording->daemon, private_daemon_free);
    return saved;
}

static int wait_for_command(const Recording *recording, Ending ending)
{
    if (ending == ENDING_DURATION)
        kill(recording->pid, SIGTERM);
    while (wait_for_readable((int[]){recording->pidfd, recording->signal_fd}, 2, NO_DEADLINE) != 0)
        take_signal(recording);
    int status = held_command_wait(recording->command);
    /* The SIGTERM that ends a command after --duration is no failure. */
    return ending == ENDING_DURATION && status == EXIT_SIGNAL(SIGTERM) ? EXIT_SUCCESS : status;
}

static int run_to_end(Recording *recording)
{
    int status = recording->command ? release_command(recording) : EXIT_SUCCESS;
    if (status != EXIT_SUCCESS)
        return status;
    Ending ending = wait_for_end(recording);
    bool saved = finish(recording, ending);
    if (recording->command)
        status = wait_for_command(recording, ending);
    return saved ? status : EXIT_FAILURE;
}

static bool run_record(Invocation *invocation, GError **error)
{
    g_auto(Recording) recording = {.pidfd = -1, .signal_fd = -1};
    if (!parse_arguments(&recording, invocation, error) ||
        !output_file_check(recording.output_path, error) || !start(&recording, invocation, error))
        return false;
    invocation->exit_status = run_to_end(&recording);
    return true;
}

const Command record_command = {
    .name = "record",
    .arguments = "-o FILE (-p PID | -- COMMAND...)",
    .max_arguments = ANY_NUMBER,
    .summary = "Record a command or a process into a file, without the service",
    .details =
        "Recording ends with the command or process, after --duration, or at Ctrl-C. The exit\n"
        "status is the command's. After --duration a command gets SIGTERM; a process given\n"
        "with -p is never signalled.",
    .example = "sudo dial9ctl record -o redis.d9 --duration 10s -p $(pidof redis-server)",
    .prints_result = true,
    .runs_program = true,
    .has_own_daemon = true,
    .run = run_record,
};
