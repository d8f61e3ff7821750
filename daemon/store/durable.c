#include "daemon/store/durable.h"

#include "lib/base/fd.h"

#include <fcntl.h>
#include <glib.h>
#include <sys/stat.h>

bool write_all_at(int fd, uint64_t offset, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pwrite(fd, (const char *)bytes + done, size - done, (off_t)(offset + done));
        if (count < 0)
            return false;
        done += count;
    }
    return true;
}

/* EINVAL comes from a filesystem that has nothing to sync, or cannot sync directories. */
static bool sync_descriptor(int fd)
{
    return fsync(fd) == 0 || errno == EINVAL;
}

bool durable_sync(const char *path)
{
    AUTO_FD int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0 && sync_descriptor(fd);
}

bool durable_sync_parent(const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);
    return durable_sync(parent);
}

bool durable_mkdir(const char *path)
{
    if (access(path, F_OK) == 0)
        return true;
    g_autofree char *parent = g_path_get_dirname(path);
    return errno == ENOENT && !g_str_equal(parent, path) && durable_mkdir(parent) &&
           (mkdir(path, STORE_DIRECTORY_MODE) == 0 || errno == EEXIST) && durable_sync(parent);
}

/* Without O_TRUNC, overwriting a file needs no free block on most filesystems. */
bool durable_write(const char *path, const char *text)
{
    AUTO_FD int fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, STORE_FILE_MODE);
    size_t size = strlen(text);
    return fd >= 0 && write_all_at(fd, 0, text, size) && ftruncate(fd, (off_t)size) == 0 &&
           sync_descriptor(fd);
}
