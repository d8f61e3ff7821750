#include "daemon/stacks/runtimes/perf_map_file.h"

#include "daemon/base/procfs.h"
#include "daemon/worker/file_call.h"
#include "daemon/worker/file_handle.h"
#include "lib/base/clock.h"
#include "lib/base/fd.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#define MAX_BYTES (256 << 20)

/* A process's start and a file's time are each known only to a tick. */
#define CLOCK_SLACK_NS (50 * NS_PER_MS)

/* The data of a call that opens a map. */
typedef struct Opening {
    pid_t pid;
    uid_t user;
    int root;
    char *path;
    int fd;
    GError *error;
} Opening;

/* The data of a call that reads a map. */
typedef struct Reading {
    int handle;
    off_t offset;
    ssize_t size;
    struct stat status;
    char bytes[];
} Reading;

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

/* What was just written to one of these is in memory. overlayfs writes only to local layers. */
static bool is_local(int handle)
{
    static const uint32_t types[] = {TMPFS_MAGIC,       EXT4_SUPER_MAGIC,      XFS_SUPER_MAGIC,
                                     BTRFS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC, F2FS_SUPER_MAGIC};
    struct statfs filesystem = {0};
    fstatfs(handle, &filesystem);
    for (size_t i = 0; i < G_N_ELEMENTS(types); i++)
        if ((uint32_t)filesystem.f_type == types[i])
            return true;
    return false;
}

static void open_map(void *data)
{
    Opening *opening = data;
    /* O_PATH opens nothing, so a FIFO or a device at that path is not disturbed. */
    struct open_how how = {.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    AUTO_FD int handle = (int)syscall(SYS_openat2, opening->root, opening->path, &how, sizeof how);
    if (handle >= 0 && !check(handle, opening->pid, opening->user, &opening->error))
        return;
    if (handle >= 0)
        opening->fd = is_local(handle) ? reopen_for_reading(handle) : g_steal_fd(&handle);
    if (opening->fd < 0)
        fail_errno(&opening->error, "cannot open the perf map");
}

static void opening_free(void *data)
{
    Opening *opening = data;
    file_handle_close(&opening->root);
    file_handle_close(&opening->fd);
    g_free(opening->path);
    g_clear_error(&opening->error);
    g_free(opening);
}

static dev_t device_of_tmp(int root)
{
    AUTO_HANDLE int directory = file_handle_find_cached(root, "/tmp");
    struct stat status = {0};
    file_handle_stat(directory < 0 ? root : directory, &status);
    return status.st_dev;
}

int perf_map_file_open(pid_t pid, char **path, GError **error)
{
    pid_t thread = process_live_thread(pid);
    g_autofree char *status = procfs_read(thread, "status");
    int root = status ? file_handle_find_root(thread) : -1;
    if (root < 0) {
        fail(error, ERROR_NOT_FOUND, "the process has gone");
        return -1;
    }
    g_free(*path);
    *path = g_strdup_printf("/tmp/perf-%" G_GUINT64_FORMAT ".map", innermost_pid(status));

    Opening *opening = g_new(Opening, 1);
    *opening = (Opening){pid, (uid_t)procfs_number(status, "Uid"), root, g_strdup(*path), -1};
    if (!file_call_wait(&(FileWork){device_of_tmp(root), open_map, opening_free, opening})) {
        fail(error, ERROR_FAILED, "the filesystem of the perf map does not answer");
        return -1;
    }
    if (opening->error)
        g_propagate_error(error, g_steal_pointer(&opening->error));
    int fd = g_steal_fd(&opening->fd);
    opening_free(opening);
    return fd;
}

static ssize_t read_and_stat(int fd, void *bytes, size_t size, off_t offset, struct stat *status)
{
    ssize_t count = pread(fd, bytes, size, offset);
    return count >= 0 && fstat(fd, status) == 0 ? count : -1;
}

static void read_map(void *data)
{
    Reading *reading = data;
    AUTO_FD int fd = reopen_for_reading(reading->handle);
    reading->size =
        read_and_stat(fd, reading->bytes, reading->size, reading->offset, &reading->status);
}

static void reading_free(void *data)
{
    file_handle_close(&((Reading *)data)->handle);
    g_free(data);
}

ssize_t perf_map_file_read(int fd, void *bytes, size_t size, off_t offset, struct stat *status)
{
    ssize_t count = read_and_stat(fd, bytes, size, offset, status);
    bool is_handle = count < 0 && errno == EBADF;
    if (!is_handle || !file_handle_stat(fd, status))
        return count;

    Reading *reading = g_malloc(sizeof *reading + size);
    *reading = (Reading){fcntl(fd, F_DUPFD_CLOEXEC, 0), offset, (ssize_t)size};
    if (!file_call_wait(&(FileWork){status->st_dev, read_map, reading_free, reading}))
        return -1;
    count = reading->size;
    memcpy(bytes, reading->bytes, MAX(count, 0));
    *status = reading->status;
    reading_free(reading);
    return count;
}
