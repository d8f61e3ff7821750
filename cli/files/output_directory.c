#include "cli/files/output_directory.h"

#include "cli/files/output_file.h"
#include "cli/files/signal_cleanup.h"
#include "lib/base/fd.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#define DIRECTORY_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

G_DEFINE_AUTOPTR_CLEANUP_FUNC(DIR, closedir)

struct OutputDirectory {
    char *path;
    const OutputSignature *signature;
    char *temporary_path; /* NULL after a commit */
    int fd;
    GHashTable *names;
    GError *failure;
};

/* Takes a descriptor, so that a link put in the directory's place is not followed. */
static GPtrArray *list_names(int fd)
{
    g_autoptr(DIR) listing = fdopendir(openat(fd, ".", DIRECTORY_FLAGS));
    if (!listing)
        return NULL;
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (!g_str_equal(entry->d_name, ".") && !g_str_equal(entry->d_name, ".."))
            g_ptr_array_add(names, g_strdup(entry->d_name));
    return names;
}

static bool is_signed(int directory_fd, const OutputSignature *signature)
{
    size_t size = strlen(signature->text);
    g_autofree char *start = g_malloc0(size + 1);
    AUTO_FD int fd = openat(directory_fd, signature->file, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0 && read(fd, start, size) > 0 && g_str_equal(start, signature->text);
}

static bool is_earlier_output(int fd, const GPtrArray *names, const OutputSignature *signature)
{
    for (guint i = 0; i < names->len; i++) {
        const char *name = names->pdata[i];
        struct stat status;
        if (fstatat(fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(status.st_mode) ||
            !(g_str_equal(name, signature->file) ||
              g_regex_match_simple(signature->other_files, name, 0, 0)))
            return false;
    }
    return !names->len || is_signed(fd, signature);
}

/* Sets `fd` and `names` if there is a directory to replace. */
static bool inspect(const OutputDirectory *directory, int *fd, GPtrArray **names, GError **error)
{
    const char *path = directory->path;
    *fd = open(path, DIRECTORY_FLAGS);
    if (*fd < 0 && errno == ENOENT && *path)
        return true;
    if (*fd < 0 || faccessat(*fd, ".", W_OK, 0) < 0 || !(*names = list_names(*fd)))
        return fail_errno(error, "cannot write a directory at %s", path);
    return is_earlier_output(*fd, *names, directory->signature) ||
           fail(error, ERROR_FAILED,
                "%s holds files that are not an earlier export; give -o a new directory", path);
}

static char *make_sibling(const char *path, int mode)
{
    g_autofree char *parent = g_path_get_dirname(path);
    g_autofree char *sibling = g_build_filename(parent, ".dial9-XXXXXX", NULL);
    return g_mkdtemp_full(sibling, mode) ? g_steal_pointer(&sibling) : NULL;
}

OutputDirectory *output_directory_open(const char *path, const OutputSignature *signature,
                                       GError **error)
{
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/')
        length--;
    g_autoptr(OutputDirectory) directory = g_new(OutputDirectory, 1);
    *directory = (OutputDirectory){
        .path = g_strndup(path, length),
        .signature = signature,
        .fd = -1,
        .names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };

    AUTO_FD int old_fd = -1;
    g_autoptr(GPtrArray) old_names = NULL;
    if (!inspect(directory, &old_fd, &old_names, error))
        return NULL;
    struct stat old;
    directory->temporary_path =
        make_sibling(directory->path, fstat(old_fd, &old) == 0 ? old.st_mode & 0777 : 0777);
    if (!directory->temporary_path ||
        (directory->fd = open(directory->temporary_path, DIRECTORY_FLAGS)) < 0) {
        fail_errno(error, "cannot write %s", path);
        return NULL;
    }
    signal_cleanup_add(directory->temporary_path);
    return g_steal_pointer(&directory);
}

static bool write_all(int fd, const GString *bytes)
{
    for (size_t done = 0; done < bytes->len;) {
        ssize_t size = write(fd, bytes->str + done, bytes->len - done);
        if (size < 0)
            return false;
        done += size;
    }
    return true;
}

void output_directory_append(OutputDirectory *directory, const char *name, const GString *bytes)
{
    if (directory->failure)
        return;
    int flags = O_WRONLY | O_APPEND | O_NOFOLLOW | O_CLOEXEC;
    if (g_hash_table_add(directory->names, g_strdup(name))) {
        g_autofree char *path = g_build_filename(directory->temporary_path, name, NULL);
        signal_cleanup_add(path);
        flags |= O_CREAT | O_EXCL;
    }
    AUTO_FD int fd = openat(directory->fd, name, flags, 0666);
    if (fd < 0 || !write_all(fd, bytes))
        fail_errno(&directory->failure, "cannot write %s", directory->path);
}

bool output_directory_has_failed(const OutputDirectory *directory)
{
    return directory->failure != NULL;
}

static bool settle_files(const OutputDirectory *directory)
{
    g_autofree const char **names =
        (const char **)g_hash_table_get_keys_as_array(directory->names, NULL);
    for (const char **name = names; *name; name++) {
        AUTO_FD int fd = openat(directory->fd, *name, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
        if (fd < 0 || fsync(fd) < 0)
            return false;
        give_to_sudo_user(fd);
    }
    give_to_sudo_user(directory->fd);
    return true;
}

static void remove_directory(const char *path, int fd, const GPtrArray *names)
{
    for (guint i = 0; names && i < names->len; i++)
        unlinkat(fd, names->pdata[i], 0);
    rmdir(path);
}

/* Moves the old directory aside, and deletes it only once the new one is in its place. */
static bool replace(const OutputDirectory *directory, int old_fd, const GPtrArray *old_names)
{
    g_autofree char *aside = make_sibling(directory->path, 0700);
    if (!aside)
        return false;
    bool moved = rename(directory->path, aside) == 0;
    bool replaced = moved && rename(directory->temporary_path, directory->path) == 0;
    int reason = errno;
    if (moved && !replaced)
        rename(aside, directory->path);
    else
        remove_directory(aside, old_fd, replaced ? old_names : NULL);
    errno = reason;
    return replaced;
}

bool output_directory_commit(OutputDirectory *directory, GError **error)
{
    if (directory->failure) {
        g_propagate_error(error, g_error_copy(directory->failure));
        return false;
    }
    if (!settle_files(directory))
        return fail_errno(error, "cannot write %s", directory->path);

    AUTO_FD int old_fd = -1;
    g_autoptr(GPtrArray) old_names = NULL;
    if (!inspect(directory, &old_fd, &old_names, error))
        return false;
    if (old_names ? !replace(directory, old_fd, old_names)
                  : rename(directory->temporary_path, directory->path) < 0)
        return fail_errno(error, "cannot write %s", directory->path);
    g_clear_pointer(&directory->temporary_path, g_free);
    return true;
}

void output_directory_free(OutputDirectory *directory)
{
    if (!directory)
        return;
    if (directory->temporary_path) {
        g_autoptr(GPtrArray) names = list_names(directory->fd);
        remove_directory(directory->temporary_path, directory->fd, names);
    }
    fd_close(&directory->fd);
    g_hash_table_unref(directory->names);
    g_clear_error(&directory->failure);
    g_free(directory->temporary_path);
    g_free(directory->path);
    g_free(directory);
}
