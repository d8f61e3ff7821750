#include "daemon/worker/worker.h"

#include "daemon/worker/spawner.h"
#include "lib/base/clock.h"
#include "lib/base/fd.h"

#include <glib-unix.h>
#include <poll.h>

#define ANSWER_TIMEOUT_MS 2000
#define SEARCH_TIMEOUT_MS 20000
#define START_TIMEOUT_MS 20000

struct Worker {
    WorkerCallback *callback;
    void *context;

    pid_t pid;
    int socket;
    guint watch;
    bool fresh; /* this process has finished no question yet */

    WorkerRequest question;
    guint deadline; /* 0 unless a question is open */

    uint64_t earlier_cpu_ns;
    uint64_t starts;
};

static gboolean on_readable(int socket, GIOCondition condition, void *data);

static bool start(Worker *worker, GError **error)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0)
        return fail_errno(error, "cannot make a socket for the worker");
    AUTO_FD int ours = pair[0];
    AUTO_FD int theirs = pair[1];
    pid_t pid = spawn_worker(theirs);
    if (pid < 0)
        return fail_errno(error, "cannot start the worker from /proc/self/exe");

    worker->pid = pid;
    worker->socket = g_steal_fd(&ours);
    worker->watch = g_unix_fd_add(worker->socket, G_IO_IN, on_readable, worker);
    worker->fresh = true;
    worker->starts++;
    return true;
}

static void on_reaped(GPid pid, G_GNUC_UNUSED int status, G_GNUC_UNUSED void *data)
{
    g_spawn_close_pid(pid);
}

static uint64_t total_cpu_ns(const Worker *worker)
{
    clockid_t clock;
    bool running = worker->pid && clock_getcpuclockid(worker->pid, &clock) == 0;
    return worker->earlier_cpu_ns + (running ? clock_ns(clock) : 0);
}

/* The process is reaped only after this, so its PID cannot have passed to another. */
static void stop(Worker *worker)
{
    if (!worker->pid)
        return;
    worker->earlier_cpu_ns = total_cpu_ns(worker);
    kill(worker->pid, SIGKILL);
    g_child_watch_add(worker->pid, on_reaped, NULL);
    g_clear_handle_id(&worker->watch, g_source_remove);
    fd_close(&worker->socket);
    worker->pid = 0;
}

static bool send_request(const Worker *worker, WorkerRequest request, int fd)
{
    return message_send(worker->socket, &request, sizeof request, fd);
}

/* The kernel closes any descriptors that the worker sends. */
static bool receive_answer(const Worker *worker, WorkerAnswer *answer)
{
    size_t size = answer_size(&worker->question);
    return recv(worker->socket, answer, size, MSG_DONTWAIT | MSG_TRUNC) == (ssize_t)size &&
           (size == sizeof *answer || probe_sites_are_valid(&((SitesAnswer *)answer)->sites)) &&
           worker_answer_is_valid(answer);
}

/* If this fails, the question fails at its deadline. */
static void send_question(Worker *worker, int fd)
{
    if (worker->pid && send_request(worker, worker->question, fd))
        return;
    stop(worker);
    g_autoptr(GError) error = NULL;
    if (start(worker, &error))
        send_request(worker, worker->question, fd);
    else
        g_warning("%s", error->message);
}

static void conclude(Worker *worker, const WorkerAnswer *answer, const char *failure)
{
    g_clear_handle_id(&worker->deadline, g_source_remove);
    worker->fresh &= !answer || answer->wants != WANTS_NOTHING;
    worker->callback(worker->context, answer, failure);
}

static gboolean on_readable(G_GNUC_UNUSED int socket, G_GNUC_UNUSED GIOCondition condition,
                            void *data)
{
    Worker *worker = data;
    g_autofree WorkerAnswer *answer = g_malloc(answer_size(&worker->question));
    if (worker->deadline && receive_answer(worker, answer)) {
        conclude(worker, answer, NULL);
        return G_SOURCE_CONTINUE;
    }

    stop(worker);
    /* An earlier file may have used up the memory, so only a fresh worker's death is proof. */
    bool may_repeat = !worker->fresh && worker->question.kind != REQUEST_READ_CODE;
    if (worker->deadline && !may_repeat)
        conclude(worker, NULL, "the worker crashed while reading it");
    else if (worker->deadline)
        send_question(worker, -1);
    return G_SOURCE_REMOVE;
}

static gboolean on_deadline(void *data)
{
    Worker *worker = data;
    g_autofree WorkerAnswer *answer = g_malloc(answer_size(&worker->question));
    /* It may be the daemon that was held up. */
    if (worker->pid && receive_answer(worker, answer)) {
        conclude(worker, answer, NULL);
    } else {
        stop(worker);
        conclude(worker, NULL, "the worker did not finish reading it in time");
    }
    return G_SOURCE_REMOVE;
}

static bool greet(const Worker *worker, GError **error)
{
    struct pollfd readable = {.fd = worker->socket, .events = POLLIN};
    WorkerAnswer answer;
    if (!send_request(worker, (WorkerRequest){.kind = REQUEST_GREET}, -1) ||
        TEMP_FAILURE_RETRY(poll(&readable, 1, START_TIMEOUT_MS)) != 1 ||
        !receive_answer(worker, &answer))
        return fail(error, ERROR_FAILED,
                    "the worker did not start: check that a system call filter lets it change its "
                    "user and install a filter of its own");
    return !*answer.problem || fail(error, ERROR_FAILED, "%s", answer.problem);
}

Worker *worker_new(WorkerCallback *callback, void *context, GError **error)
{
    g_autoptr(Worker) worker = g_new(Worker, 1);
    *worker = (Worker){.callback = callback, .context = context, .socket = -1};
    return start(worker, error) && greet(worker, error) ? g_steal_pointer(&worker) : NULL;
}

void worker_free(Worker *worker)
{
    if (!worker)
        return;
    worker_give_up(worker);
    g_free(worker);
}

void worker_describe(Worker *worker, const WorkerRequest *question, int fd)
{
    worker->question = *question;
    guint timeout_ms = question->kind == REQUEST_FIND_SITES ? SEARCH_TIMEOUT_MS : ANSWER_TIMEOUT_MS;
    worker->deadline = g_timeout_add(timeout_ms, on_deadline, worker);
    send_question(worker, fd);
}

void worker_give_up(Worker *worker)
{
    stop(worker);
    g_clear_handle_id(&worker->deadline, g_source_remove);
}

bool worker_forget(Worker *worker, uint64_t file_id)
{
    WorkerRequest request = {.kind = REQUEST_FORGET, .file_id = file_id};
    return !worker->pid || send_request(worker, request, -1);
}

WorkerUsage worker_usage(const Worker *worker)
{
    return (WorkerUsage){
        .cpu_ns = total_cpu_ns(worker),
        .restarts = worker->starts - 1,
        .pid = worker->pid,
    };
}
