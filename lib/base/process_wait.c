#include "lib/base/process_wait.h"

#include "lib/base/clock.h"

#include <errno.h>
#include <glib.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

int wait_for_readable(const int *fds, size_t count, uint64_t deadline_ns)
{
    g_autofree struct pollfd *polled = g_new(struct pollfd, count);
    for (size_t i = 0; i < count; i++)
        polled[i] = (struct pollfd){.fd = fds[i], .events = POLLIN};

    for (;;) {
        uint64_t left_ns = deadline_ns - MIN(deadline_ns, monotonic_ns());
        struct timespec left = {.tv_sec = left_ns / NS_PER_S, .tv_nsec = left_ns % NS_PER_S};
        if (ppoll(polled, count, &left, NULL) == 0)
            return -1;
        for (size_t i = 0; i < count; i++)
            if (polled[i].revents)
                return (int)i;
    }
}

int process_reap(pid_t pid)
{
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
