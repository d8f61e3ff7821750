#include "daemon/worker/file_handle.h"

#include "daemon/worker/file_call.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define CLOSING_THREADS 4

/* Handles that wait to be closed may take up this part of the limit on descriptors. */
#define BACKLOG_SHARE 8

/* The data of a call that looks a path up. */
typedef struct Lookup {
    int root;
    int handle;
    char *path;
} Lookup;

int file_handle_find_root(pid_t thread)
{
    g_autofree char *link = g_strdup_printf("/proc/%d/root", thread);
    return open(link, O_PATH | O_CLOEXEC);
}

int file_handle_find_in_root(int root, const char *path, uint64_t restrictions)
{
    struct open_how how = {
        .flags = O_PATH | O_CLOEXEC,
        .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS | restrictions,
    };
    return (int)syscall(SYS_openat2, root, path, &how, sizeof how);
}

int file_handle_find_cached(int root, const char *path)
{
    return file_handle_find_in_root(root, path, RESOLVE_CACHED);
}

static void look_up(void *data)
{
    Lookup *lookup = data;
    lookup->handle = file_handle_find_in_root(lookup->root, lookup->path, 0);
}

static void lookup_free(void *data)
{
    Lookup *lookup = data;
    file_handle_close(&lookup->root);
    file_handle_close(&lookup->handle);
    g_free(lookup->path);
    g_free(lookup);
}

int file_handle_find(int root, const char *path, dev_t device)
{
    int handle = file_handle_find_cached(root, path);
    if (handle >= 0 || errno != EAGAIN)
        return handle;
    Lookup *lookup = g_new(Lookup, 1);
    *lookup = (Lookup){fcntl(root, F_DUPFD_CLOEXEC, 0), -1, g_strdup(path)};
    if (file_call_wait(&(FileWork){LOOKUP_KEY(device), look_up, lookup_free, lookup})) {
        handle = g_steal_fd(&lookup->handle);
        lookup_free(lookup);
    }
    errno = ENOENT;
    return handle;
}

bool file_handle_stat(int handle, struct stat *status)
{
    struct statx found;
    if (statx(handle, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS, &found) != 0)
        return false;
    *status = (struct stat){
        .st_dev = makedev(found.stx_dev_major, found.stx_dev_minor),
        .st_ino = found.stx_ino,
        .st_mode = found.stx_mode,
        .st_nlink = found.stx_nlink,
        .st_uid = found.stx_uid,
        .st_size = (off_t)found.stx_size,
        .st_mtim = {found.stx_mtime.tv_sec, found.stx_mtime.tv_nsec},
        .st_ctim = {found.stx_ctime.tv_sec, found.stx_ctime.tv_nsec},
    };
    return true;
}

/* A pool takes no NULL, so a descriptor travels as its number plus one. */
static void close_now(void *number, G_GNUC_UNUSED void *context)
{
    close(GPOINTER_TO_INT(number) - 1);
}

static void *start_closers(G_GNUC_UNUSED void *context)
{
    return g_thread_pool_new(close_now, NULL, CLOSING_THREADS, false, NULL);
}

void file_handle_close(int *handle)
{
    static GOnce once = G_ONCE_INIT;
    if (*handle < 0)
        return;
    int saved = errno;
    GThreadPool *closers = g_once(&once, start_closers, NULL);
    struct rlimit descriptors = {0};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    if (g_thread_pool_unprocessed(closers) < descriptors.rlim_cur / BACKLOG_SHARE)
        g_thread_pool_push(closers, GINT_TO_POINTER(g_steal_fd(handle) + 1), NULL);
    else
        close(g_steal_fd(handle));
    errno = saved;
}

/* The change time is left out: deleting a file moves it, and leaves the contents as they were. */
bool file_status_is_same(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_mtim.tv_sec == b->st_mtim.tv_sec && a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

bool held_file_has_changed(const HeldFile *file)
{
    struct stat now;
    return file->handle >= 0 &&
           !(file_handle_stat(file->handle, &now) && file_status_is_same(&file->status, &now));
}
