/* Scope-bound file descriptors: `AUTO_FD int fd = open(...)`. Hand one on with g_steal_fd(). */
#pragma once

#include <errno.h>
#include <unistd.h>

static inline void fd_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

#define AUTO_FD __attribute__((cleanup(fd_close)))
