#include "cli/files/output_file.h"

#include "cli/files/signal_cleanup.h"
#include "lib/base/fd.h"

#include <fcntl.h>
#include <sys/stat.h>

struct OutputFile {
    char *path;
    char *temporary_path; /* NULL when writing in place, and after a commit */
    FILE *stream;
};

static bool is_standard_output(const char *path)
{
    return g_str_equal(path, "-");
}

/*
 * A symbolic link is written through, not resolved here, so that the kernel's protected_symlinks
 * check applies.
 */
static bool is_replaceable(const char *path)
{
    struct stat status;
    return *path && (lstat(path, &status) == 0 ? S_ISREG(status.st_mode) : errno == ENOENT);
}

static bool read_id(const char *variable, guint64 *id)
{
    const char *text = g_getenv(variable);
    return text && g_ascii_string_to_unsigned(text, 10, 0, G_MAXUINT32 - 1, id, NULL);
}

bool give_to_sudo_user(int fd)
{
    guint64 uid;
    guint64 gid;
    return geteuid() == 0 && read_id("SUDO_UID", &uid) &&
           fchown(fd, (uid_t)uid, read_id("SUDO_GID", &gid) ? (gid_t)gid : (gid_t)-1) == 0;
}

static int open_temporary(OutputFile *file)
{
    struct stat old;
    bool replaces = stat(file->path, &old) == 0;
    if (replaces && access(file->path, W_OK) < 0)
        return -1;

    g_autofree char *directory = g_path_get_dirname(file->path);
    g_autofree char *path = g_build_filename(directory, ".dial9-XXXXXX", NULL);
    int fd = g_mkstemp_full(path, O_WRONLY | O_CLOEXEC, replaces ? old.st_mode & 0666 : 0666);
    if (fd >= 0) {
        signal_cleanup_add(path);
        file->temporary_path = g_steal_pointer(&path);
        give_to_sudo_user(fd);
    }
    return fd;
}

static int open_descriptor(OutputFile *file)
{
    if (is_standard_output(file->path))
        return fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    if (is_replaceable(file->path))
        return open_temporary(file);
    return open(file->path, O_WRONLY | O_TRUNC | O_NOCTTY | O_CLOEXEC);
}

OutputFile *output_file_open(const char *path, GError **error)
{
    g_autoptr(OutputFile) file = g_new0(OutputFile, 1);
    file->path = g_strdup(path);
    AUTO_FD int fd = open_descriptor(file);
    if (fd < 0 || !(file->stream = fdopen(fd, "w"))) {
        fail_errno(error, "cannot write %s", path);
        return NULL;
    }
    g_steal_fd(&fd);
    return g_steal_pointer(&file);
}

bool output_file_check(const char *path, GError **error)
{
    if (is_standard_output(path))
        return true;
    if (is_replaceable(path) || g_file_test(path, G_FILE_TEST_IS_DIR)) {
        g_autoptr(OutputFile) trial = output_file_open(path, error);
        return trial != NULL;
    }
    /* A trial open would empty a linked file, or end the input of a FIFO's reader. */
    return access(path, W_OK) == 0 || fail_errno(error, "cannot write %s", path);
}

FILE *output_file_stream(const OutputFile *file)
{
    return file->stream;
}

bool output_file_commit(OutputFile *file, GError **error)
{
    if (fflush(file->stream) != 0 || ferror(file->stream))
        return errno == EPIPE || fail_errno(error, "cannot write %s", file->path);
    if (!file->temporary_path)
        return true;
    if (fsync(fileno(file->stream)) < 0 || rename(file->temporary_path, file->path) < 0)
        return fail_errno(error, "cannot write %s", file->path);
    g_clear_pointer(&file->temporary_path, g_free);
    return true;
}

void output_file_free(OutputFile *file)
{
    if (!file)
        return;
    if (file->stream)
        fclose(file->stream);
    if (file->temporary_path)
        unlink(file->temporary_path);
    g_free(file->temporary_path);
    g_free(file->path);
    g_free(file);
}
