#include "daemon/base/procfs.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define PF_KTHREAD 0x200000
#define DELETED " (deleted)"

char *procfs_read(pid_t id, const char *name)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", id, name);
    char *text = NULL;
    g_file_get_contents(path, &text, NULL, NULL);
    return text;
}

static bool has_memory(pid_t thread)
{
    g_autofree char *link = g_strdup_printf("/proc/%d/exe", thread);
    char first;
    return readlink(link, &first, 1) >= 0;
}

pid_t process_live_thread(pid_t pid)
{
    if (has_memory(pid))
        return pid;
    g_autofree char *path = g_strdup_printf("/proc/%d/task", pid);
    g_autoptr(GDir) threads = g_dir_open(path, 0, NULL);
    for (const char *name; threads && (name = g_dir_read_name(threads));) {
        pid_t thread = (pid_t)g_ascii_strtoll(name, NULL, 10);
        if (has_memory(thread))
            return thread;
    }
    return pid;
}

uint64_t procfs_number(const char *text, const char *key)
{
    g_autofree char *label = g_strconcat("\n", key, ":", NULL);
    const char *found = strstr(text, label);
    return found ? g_ascii_strtoull(found + strlen(label), NULL, 10) : 0;
}

/* The name is in parentheses and may hold anything, so the other fields follow the last ')'. */
static bool read_stat(pid_t id, ProcessStatus *status)
{
    g_autofree char *text = procfs_read(id, "stat");
    char *name = text ? strchr(text, '(') : NULL, *name_end = text ? strrchr(text, ')') : NULL;
    if (!name || !name_end)
        return false;
    *name_end = '\0';
    enum {
        STATE = 1,
        PARENT,
        GROUP,
        SESSION,
        TERMINAL,
        TERMINAL_GROUP,
        FLAGS,
        REST,
        FIELD_COUNT
    };
    g_auto(GStrv) fields = g_strsplit(name_end + 1, " ", FIELD_COUNT);
    if (g_strv_length(fields) < FIELD_COUNT)
        return false;
    *status = (ProcessStatus){
        .pid = id,
        .parent = (pid_t)g_ascii_strtoull(fields[PARENT], NULL, 10),
        .is_kernel_thread = g_ascii_strtoull(fields[FLAGS], NULL, 10) & PF_KTHREAD,
    };
    g_strlcpy(status->name, name + 1, sizeof status->name);
    return true;
}

bool procfs_status(pid_t id, ProcessStatus *status, GError **error)
{
    g_autofree char *text = procfs_read(id, "status");
    if (!text || !read_stat(id, status))
        return fail(error, ERROR_NOT_FOUND,
                    "no such process: %d; find its PID with `pgrep NAME` or `ps`", id);
    status->pid = (pid_t)procfs_number(text, "Tgid");
    return true;
}

static bool is_own(const ProcessStatus *status)
{
    return status->pid == getpid() || status->parent == getpid();
}

bool procfs_check_target(pid_t pid, ProcessStatus *status, GError **error)
{
    if (!procfs_status(pid, status, error))
        return false;
    if (status->is_kernel_thread)
        return fail(error, ERROR_UNSUPPORTED,
                    "%d (%s) is a kernel thread; attach to a user process instead", pid,
                    status->name);
    if (status->pid != pid)
        return fail(error, ERROR_FAILED,
                    "%d is a thread of process %d, not a process; attach to %d, and select the "
                    "thread with --tid when you read the trace",
                    pid, status->pid, status->pid);
    if (is_own(status))
        return fail(error, ERROR_UNSUPPORTED,
                    "%d is dial9d itself, which would record its own recording; use a second "
                    "daemon, as `dial9ctl record -p %d` does",
                    pid, pid);
    return true;
}

/* Yama's scopes 2 and 3 keep ptrace from every ordinary user. Scope 1 still lets them read. */
static bool is_ptrace_for_users(void)
{
    g_autofree char *scope = NULL;
    return !g_file_get_contents("/proc/sys/kernel/yama/ptrace_scope", &scope, NULL, NULL) ||
           *scope < '2';
}

/* The kernel's own test: the same ids throughout, no capability to gain, and dumpable. */
static bool could_ptrace(pid_t pid, const User *user)
{
    g_autofree char *status = procfs_read(pid, "status");
    g_autofree char *uids =
        g_strdup_printf("\nUid:\t%u\t%u\t%u\t", user->uid, user->uid, user->uid);
    g_autofree char *gids =
        g_strdup_printf("\nGid:\t%u\t%u\t%u\t", user->gid, user->gid, user->gid);
    /* The files of a process that is not dumpable belong to root. */
    g_autofree char *path = g_strdup_printf("/proc/%d/mem", pid);
    struct stat memory;
    return status && strstr(status, uids) && strstr(status, gids) &&
           strstr(status, "\nCapPrm:\t0000000000000000\n") && stat(path, &memory) == 0 &&
           memory.st_uid == user->uid;
}

bool procfs_check_access(pid_t pid, const User *user, GError **error)
{
    /* Some kernels show a main thread that has exited as not dumpable, for it has no memory. */
    if (user->uid == 0 || (could_ptrace(process_live_thread(pid), user) && is_ptrace_for_users()))
        return true;
    return fail(error, ERROR_DENIED,
                "no permission to record process %d, which you could not ptrace; use sudo", pid);
}

char *procfs_executable_name(pid_t pid)
{
    g_autofree char *link = g_strdup_printf("/proc/%d/exe", pid);
    g_autofree char *path = g_file_read_link(link, NULL);
    if (path && g_str_has_suffix(path, DELETED))
        path[strlen(path) - strlen(DELETED)] = '\0';
    return path ? g_path_get_basename(path) : NULL;
}

GArray *procfs_processes(void)
{
    GArray *processes = g_array_new(false, false, sizeof(ProcessStatus));
    g_autoptr(GDir) proc = g_dir_open("/proc", 0, NULL);
    for (const char *entry; proc && (entry = g_dir_read_name(proc));) {
        guint64 pid;
        ProcessStatus status;
        if (g_ascii_string_to_unsigned(entry, 10, 1, G_MAXINT, &pid, NULL) &&
            read_stat((pid_t)pid, &status) && !status.is_kernel_thread && !is_own(&status))
            g_array_append_val(processes, status);
    }
    return processes;
}

/* Without O_NONBLOCK, a lease on the file would hold up the daemon. */
int reopen_for_reading(int handle)
{
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", handle);
    return open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}
