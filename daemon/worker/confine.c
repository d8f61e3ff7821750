#include "daemon/worker/confine.h"

#include "daemon/worker/messages.h"
#include "lib/base/memory_limit.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NOBODY 65534
#define MAX_HEAP_BYTES (UINT64_C(256) << 20)
#define MAX_MAPPED_BYTES (UINT64_C(64) << 30)

typedef struct AllowedCall {
    int number;
    unsigned condition_count;
    struct scmp_arg_cmp conditions[2];
} AllowedCall;

static const AllowedCall allowed_calls[] = {
    {SCMP_SYS(recvmsg), 1, {{0, SCMP_CMP_EQ, WORKER_SOCKET, 0}}},
    {SCMP_SYS(sendto), 1, {{0, SCMP_CMP_EQ, WORKER_SOCKET, 0}}},
    /* RLIMIT_DATA counts neither shared memory nor a stack. */
    {SCMP_SYS(mmap),
     2,
     {{2, SCMP_CMP_MASKED_EQ, PROT_EXEC, 0},
      {3, SCMP_CMP_MASKED_EQ, MAP_SHARED | MAP_GROWSDOWN, 0}}},
    {SCMP_SYS(mprotect), 1, {{2, SCMP_CMP_MASKED_EQ, PROT_EXEC, 0}}},
    {SCMP_SYS(madvise), 1, {{2, SCMP_CMP_EQ, MADV_DONTNEED, 0}}},
    {SCMP_SYS(fcntl), 1, {{1, SCMP_CMP_EQ, F_GETFD, 0}}},
    {SCMP_SYS(newfstatat), 1, {{3, SCMP_CMP_EQ, AT_EMPTY_PATH, 0}}}, /* glibc's fstat() */
    {.number = SCMP_SYS(fstat)},
    {.number = SCMP_SYS(pread64)},
    {.number = SCMP_SYS(close)},
    {.number = SCMP_SYS(brk)},
    {.number = SCMP_SYS(mremap)},
    {.number = SCMP_SYS(munmap)},
    {.number = SCMP_SYS(futex)},
    {.number = SCMP_SYS(restart_syscall)},
    {.number = SCMP_SYS(exit_group)},
#ifdef __SANITIZE_ADDRESS__
    {SCMP_SYS(write), 1, {{0, SCMP_CMP_EQ, STDERR_FILENO, 0}}},
    {.number = SCMP_SYS(sigaltstack)},
#endif
};

static bool limit_memory(GError **error)
{
    if (setrlimit(RLIMIT_CORE, &(struct rlimit){0}) != 0)
        return fail_errno(error, "cannot turn off its core dumps");
    return memory_limit_growth(RLIMIT_DATA, MAX_HEAP_BYTES, error) &&
           memory_limit_growth(RLIMIT_AS, MAX_MAPPED_BYTES, error);
}

static bool drop_privileges(GError **error)
{
    if (geteuid() == 0 && (setgroups(0, NULL) != 0 || setresgid(NOBODY, NOBODY, NOBODY) != 0 ||
                           setresuid(NOBODY, NOBODY, NOBODY) != 0))
        return fail_errno(error, "cannot become user %d, which takes CAP_SETUID and CAP_SETGID",
                          NOBODY);

    /* A daemon that is not root has ambient capabilities, and those end with the permitted set. */
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    if (syscall(SYS_capset, &header, none) != 0)
        return fail_errno(error, "cannot drop its capabilities");

    /* A change of user resets the last two. A parent that died already has closed the socket. */
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || prctl(PR_SET_DUMPABLE, 0) != 0 ||
        prctl(PR_SET_PDEATHSIG, SIGKILL) != 0)
        return fail_errno(error, "cannot restrict itself");
    return true;
}

/* Other calls fail rather than kill, since libraries try things that they can do without. */
static bool filter_system_calls(GError **error)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    int result = filter ? 0 : -ENOMEM;
    for (size_t i = 0; result == 0 && i < G_N_ELEMENTS(allowed_calls); i++) {
        const AllowedCall *call = &allowed_calls[i];
        result = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, call->number, call->condition_count,
                                        call->conditions);
    }
    if (result == 0)
        result = seccomp_load(filter);
    seccomp_release(filter);
    errno = -result;
    return result == 0 || fail_errno(error, "cannot install its seccomp filter");
}

bool confine_worker(GError **error)
{
    close(STDOUT_FILENO);
#ifndef __SANITIZE_ADDRESS__
    close(STDERR_FILENO);
#endif
    closefrom(STDERR_FILENO + 1);
    return limit_memory(error) && drop_privileges(error) && filter_system_calls(error);
}
