#include "daemon/worker/spawner.h"

#include "daemon/worker/messages.h"
#include "daemon/worker/worker_main.h"
#include "lib/base/fd.h"

#include <spawn.h>

/* The worker gets no environment, which may hold secrets, and no signals from the terminal. */
static pid_t spawn(int socket)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, socket, WORKER_SOCKET);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    pid_t pid;
    int result = posix_spawn(&pid, "/proc/self/exe", &actions, &attributes,
                             (char *[]){"dial9d", WORKER_ARGUMENT, NULL}, (char *[]){NULL});
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return result == 0 ? pid : -result;
}

/* Answers each socket with a PID or a negative errno. It never ends, which would kill the workers.
 */
static void *serve(void *data)
{
    int line = GPOINTER_TO_INT(data);
    if (close_range(line + 1, ~0U, CLOSE_RANGE_UNSHARE) == 0)
        close_range(STDERR_FILENO + 1, line - 1, 0);
    for (;;) {
        AUTO_FD int socket = -1;
        if (!message_receive(line, &(char){0}, 1, &socket))
            return NULL;
        pid_t result = spawn(socket);
        fd_close(&socket);
        message_send(line, &result, sizeof result, -1);
    }
}

pid_t spawn_worker(int socket)
{
    static GThread *thread;
    static int line[2] = {-1, -1};
    if (line[0] < 0 && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, line) != 0)
        return -1;
    thread = thread ?: g_thread_try_new("spawner", serve, GINT_TO_POINTER(line[1]), NULL);
    pid_t result = -EAGAIN;
    if (thread && !(message_send(line[0], "", 1, socket) &&
                    message_receive(line[0], &result, sizeof result, &(int){-1})))
        return -1;
    errno = result < 0 ? -result : 0;
    return MAX(result, -1);
}
