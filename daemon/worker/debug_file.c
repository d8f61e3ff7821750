#include "daemon/worker/debug_file.h"

#include "daemon/base/procfs.h"
#include "lib/base/fd.h"

#include <fcntl.h>
#include <linux/openat2.h>

#define DEBUG_DIRECTORY "/usr/lib/debug"
#define MAX_DEBUG_FILE_BYTES (INT64_C(1) << 30)

enum {
    TARGETS_ROOT,
    DAEMONS_ROOT,
    ROOT_COUNT
};

struct DebugSearch {
    pid_t pid;
    struct stat stripped;
    char *stripped_path;
    int roots[ROOT_COUNT];
    GPtrArray *paths;
    size_t tried; /* each path is tried in each root */
    const char *path;
    char *warning;
};

static GPtrArray *list_paths(const StrippedFile *file)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    if (strlen(file->build_id) > 2)
        g_ptr_array_add(paths, g_strdup_printf(DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug",
                                               file->build_id, file->build_id + 2));
    const char *link = file->debug_link;
    g_autofree char *directory = g_path_get_dirname(file->path);
    if (*link && file->seeks_shared_file && g_path_is_absolute(directory)) {
        g_ptr_array_add(paths, g_canonicalize_filename(link, directory));
    } else if (*link && !strchr(link, '/')) {
        g_ptr_array_add(paths, g_build_filename(directory, link, NULL));
        g_ptr_array_add(paths, g_build_filename(directory, ".debug", link, NULL));
        g_ptr_array_add(paths, g_build_filename(DEBUG_DIRECTORY, directory, link, NULL));
    }
    return paths;
}

DebugSearch *debug_search_new(const StrippedFile *file)
{
    DebugSearch *search = g_new(DebugSearch, 1);
    *search = (DebugSearch){
        .pid = file->pid,
        .stripped = *file->status,
        .stripped_path = g_strdup(file->path),
        .roots = {-1, -1},
        .paths = list_paths(file),
    };
    return search;
}

void debug_search_free(DebugSearch *search)
{
    if (!search)
        return;
    for (size_t i = 0; i < G_N_ELEMENTS(search->roots); i++)
        file_handle_close(&search->roots[i]);
    g_ptr_array_unref(search->paths);
    g_free(search->stripped_path);
    g_free(search->warning);
    g_free(search);
}

void debug_search_reject(DebugSearch *search, const char *reason)
{
    if (!search->warning)
        search->warning = g_strdup_printf("ignored the debug file %s: %s", search->path, reason);
}

const char *debug_search_warning(const DebugSearch *search)
{
    return search->warning;
}

static bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool stat_without_links(int root, const char *path, struct stat *status)
{
    AUTO_FD int handle = file_handle_find_in_root(root, path, RESOLVE_NO_SYMLINKS);
    return handle >= 0 && fstat(handle, status) == 0;
}

static bool is_reached_without_links(int root, const char *path, const struct stat *status)
{
    struct stat direct;
    return stat_without_links(root, path, &direct) && same_file(&direct, status);
}

/* A container chooses its own paths and owners, which give it no claim to the host's files. */
static bool is_owners(const DebugSearch *search, int root, const struct stat *status)
{
    return status->st_uid == search->stripped.st_uid &&
           (root == search->roots[TARGETS_ROOT] ||
            is_reached_without_links(root, search->stripped_path, &search->stripped));
}

/* Whether each directory on the way lets the stripped file's owner through. */
static bool has_open_path(const DebugSearch *search, int root, const struct stat *status)
{
    g_autofree char *path = g_strdup(search->path);
    for (char *slash; (slash = strrchr(path, '/')) && slash != path;) {
        *slash = '\0';
        struct stat directory;
        if (!stat_without_links(root, path, &directory) ||
            !(directory.st_mode & S_IXOTH || is_owners(search, root, &directory)))
            return false;
    }
    return is_reached_without_links(root, search->path, status);
}

/* Nobody may borrow the daemon's right to read a private file, or to enter a private directory. */
static bool is_within_reach(const DebugSearch *search, int root, const struct stat *status)
{
    bool is_readable = status->st_mode & S_IROTH;
    if (is_owners(search, root, status))
        return is_readable || is_reached_without_links(root, search->path, status);
    bool is_installed =
        root == search->roots[DAEMONS_ROOT] && g_str_has_prefix(search->path, DEBUG_DIRECTORY "/");
    return is_readable && (is_installed || has_open_path(search, root, status));
}

/*
 * The names go to every process that maps the stripped file, so only those who could have changed
 * that file may supply them.
 */
static const char *objection(const DebugSearch *search, int root, const struct stat *status)
{
    if (!is_within_reach(search, root, status))
        return "it may be private: it is behind a link, or another user's and not open to all";
    if (!S_ISREG(status->st_mode))
        return "it is not a regular file";
    if (status->st_uid != 0 && status->st_uid != search->stripped.st_uid)
        return "it belongs to another user";
    if (status->st_size == 0)
        return "it is empty";
    return status->st_size > MAX_DEBUG_FILE_BYTES ? "it is larger than 1 GiB" : NULL;
}

static int open_candidate(DebugSearch *search, int root, HeldFile *held)
{
    AUTO_FD int handle = file_handle_find_in_root(root, search->path, 0);
    struct stat status;
    if (handle < 0 || fstat(handle, &status) != 0) {
        if (errno != ENOENT && errno != ENOTDIR)
            debug_search_reject(search, g_strerror(errno));
        return -1;
    }
    if (same_file(&status, &search->stripped))
        return -1;
    const char *reason = objection(search, root, &status);
    int fd = reason ? -1 : reopen_for_reading(handle);
    if (fd < 0)
        debug_search_reject(search, reason ?: g_strerror(errno));
    else
        *held = (HeldFile){g_steal_fd(&handle), status};
    return fd;
}

int debug_search_next(DebugSearch *search, HeldFile *held)
{
    if (search->roots[DAEMONS_ROOT] < 0) {
        search->roots[TARGETS_ROOT] = file_handle_find_root(process_live_thread(search->pid));
        search->roots[DAEMONS_ROOT] = open("/", O_PATH | O_CLOEXEC);
    }
    int fd = -1;
    size_t count = search->paths->len;
    for (; fd < 0 && search->tried < count * G_N_ELEMENTS(search->roots); search->tried++) {
        int root = search->roots[search->tried / count];
        search->path = search->paths->pdata[search->tried % count];
        if (root >= 0)
            fd = open_candidate(search, root, held);
    }
    return fd;
}
