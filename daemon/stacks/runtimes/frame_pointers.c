#include "daemon/stacks/runtimes/frame_pointers.h"

#include "daemon/stacks/runtimes/functions.h"
#include "lib/base/fd.h"

#include <fcntl.h>

#define JVM_OPTION "-XX:+PreserveFramePointer"
#define MAX_SEARCHED_BYTES (256 << 10)

bool frame_may_be_frameless(const TraceFrame *frame)
{
    return frame->function && runtime_knowledge.role_of(frame->function) == ROLE_BUILTIN;
}

bool stack_shows_v8(const TraceStack *stack)
{
    for (uint32_t i = 0; i < stack->depth; i++) {
        const char *function = stack->frames[i]->function;
        if (function &&
            (g_str_has_prefix(function, "v8::") || frame_may_be_frameless(stack->frames[i])))
            return true;
    }
    return false;
}

static bool mentions_option(pid_t pid, const char *file)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, file);
    g_autofree char *bytes = g_malloc(MAX_SEARCHED_BYTES);
    AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : read(fd, bytes, MAX_SEARCHED_BYTES);
    bool found = size > 0 && memmem(bytes, size, JVM_OPTION, strlen(JVM_OPTION));
    explicit_bzero(bytes, MAX(size, 0));
    return found;
}

bool process_preserves_frame_pointers(pid_t pid)
{
    return mentions_option(pid, "cmdline") || mentions_option(pid, "environ");
}
