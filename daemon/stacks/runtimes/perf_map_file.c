#include "daemon/stacks/runtimes/perf_map_file.h"

#include "daemon/base/procfs.h"
#include "lib/base/clock.h"
#include "lib/base/fd.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define MAX_BYTES (256 << 20)

/* A process's start and a file's time are each known only to a tick. */
#define CLOCK_SLACK_NS (50 * NS_PER_MS)

/* The last number on the NSpid line is the one that the process knows itself by. */
static uint64_t innermost_pid(const char *status)
{
    const char *line = strstr(status, "\nNStgid:");
    const char *number = line ? memrchr(line, '\t', strcspn(line + 1, "\n") + 1) : NULL;
    return number ? g_ascii_strtoull(number, NULL, 10) : procfs_number(status, "Tgid");
}

static bool predates(const struct stat *file, pid_t pid)
{
    enum {
        FIELDS_BEFORE_START_TIME = 20
    };
    g_autofree char *text = procfs_read(pid, "stat");
    g_auto(GStrv) fields = g_strsplit(text ? strrchr(text, ')') : "", " ", -1);
    if (g_strv_length(fields) <= FIELDS_BEFORE_START_TIME)
        return true;
    uint64_t started_ns = g_ascii_strtoull(fields[FIELDS_BEFORE_START_TIME], NULL, 10) *
                          (NS_PER_S / sysconf(_SC_CLK_TCK));
    uint64_t booted_ns = clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME);
    uint64_t written_ns = file->st_mtim.tv_sec * NS_PER_S + file->st_mtim.tv_nsec;
    return written_ns + CLOCK_SLACK_NS < booted_ns + started_ns;
}

static bool check(int handle, pid_t pid, uid_t user, GError **error)
{
    struct stat file;
    if (fstat(handle, &file) < 0)
        return fail_errno(error, "cannot examine the perf map");
    if (!S_ISREG(file.st_mode))
        return fail(error, ERROR_DENIED, "the perf map is %s",
                    S_ISLNK(file.st_mode) ? "a symbolic link" : "not a regular file");
    if (file.st_uid != user && (file.st_uid != 0 || !(file.st_mode & S_IROTH)))
        return fail(error, ERROR_DENIED, "the perf map belongs to another user");
    if (file.st_size > MAX_BYTES)
        return fail(error, ERROR_LIMIT, "the perf map is larger than %d MiB", MAX_BYTES >> 20);
    if (predates(&file, pid))
        return fail(error, ERROR_FAILED, "the perf map is older than the process");
    return true;
}

int perf_map_file_open(pid_t pid, char **path, GError **error)
{
    pid_t thread = process_live_thread(pid);
    g_autofree char *status = procfs_read(thread, "status");
    g_autofree char *root_path = g_strdup_printf("/proc/%d/root", thread);
    AUTO_FD int root = open(root_path, O_PATH | O_CLOEXEC);
    if (!status || root < 0) {
        fail(error, ERROR_NOT_FOUND, "the process has gone");
        return -1;
    }
    g_free(*path);
    *path = g_strdup_printf("/tmp/perf-%" G_GUINT64_FORMAT ".map", innermost_pid(status));

    /* O_PATH opens nothing, so a FIFO or a device at that path is not disturbed. */
    struct open_how how = {.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    AUTO_FD int handle = (int)syscall(SYS_openat2, root, *path, &how, sizeof how);
    if (handle >= 0 && !check(handle, pid, (uid_t)procfs_number(status, "Uid"), error))
        return -1;
    int fd = handle < 0 ? -1 : reopen_for_reading(handle);
    if (fd < 0)
        fail_errno(error, "cannot open the perf map");
    return fd;
}
