#include "cli/record/held_command.h"

#include "lib/base/fd.h"
#include "lib/base/process_wait.h"

#include <sys/socket.h>

struct HeldCommand {
    const char *program;
    pid_t pid;   /* 0 once reaped */
    int gate_fd; /* carries a byte to release the child, and the errno of a failed exec back */
};

G_GNUC_NORETURN static void run_child(int gate_fd, char **arguments)
{
    char byte;
    if (TEMP_FAILURE_RETRY(recv(gate_fd, &byte, 1, 0)) == 1) {
        execvp(arguments[0], arguments);
        int number = errno;
        send(gate_fd, &number, sizeof number, MSG_NOSIGNAL);
    }
    _exit(EXIT_FAILURE);
}

HeldCommand *held_command_fork(char **arguments, GError **error)
{
    int gate[2] = {-1, -1};
    pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate) == 0 ? fork() : -1;
    if (pid == 0) {
        close(gate[0]);
        run_child(gate[1], arguments);
    }
    fd_close(&gate[1]);
    if (pid < 0) {
        fd_close(&gate[0]);
        fail_errno(error, "cannot start %s", arguments[0]);
        return NULL;
    }
    HeldCommand *command = g_new(HeldCommand, 1);
    *command = (HeldCommand){.program = arguments[0], .pid = pid, .gate_fd = gate[0]};
    return command;
}

void held_command_free(HeldCommand *command)
{
    if (!command)
        return;
    fd_close(&command->gate_fd);
    if (command->pid)
        held_command_wait(command);
    g_free(command);
}

pid_t held_command_pid(const HeldCommand *command)
{
    return command->pid;
}

bool held_command_release(HeldCommand *command, GError **error)
{
    /* If the child has been killed in the meantime, both calls fail and its status tells why. */
    send(command->gate_fd, "", 1, MSG_NOSIGNAL);
    int number;
    if (TEMP_FAILURE_RETRY(recv(command->gate_fd, &number, sizeof number, 0)) != sizeof number)
        return true;
    errno = number;
    return fail_errno(error, "cannot run %s", command->program);
}

int held_command_wait(HeldCommand *command)
{
    int status = process_reap(command->pid);
    command->pid = 0;
    return status;
}
