#include "daemon/targets/cgroup_path.h"

#include "daemon/base/procfs.h"
#include "daemon/targets/cgroup_identity.h"
#include "lib/base/fd.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#define FILEID_KERNFS 0xfe

/* A cgroup's id is the file handle of its directory. */
static char *path_under(const char *mount, uint64_t cgroup_id)
{
    AUTO_FD int mount_fd = open(mount, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct statfs filesystem;
    if (mount_fd < 0 || fstatfs(mount_fd, &filesystem) < 0 ||
        filesystem.f_type != CGROUP2_SUPER_MAGIC)
        return NULL;
    g_autofree struct file_handle *handle = g_malloc(sizeof *handle + sizeof cgroup_id);
    handle->handle_bytes = sizeof cgroup_id;
    handle->handle_type = FILEID_KERNFS;
    memcpy(handle->f_handle, &cgroup_id, sizeof cgroup_id);
    AUTO_FD int fd = open_by_handle_at(mount_fd, handle, O_PATH | O_CLOEXEC);
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);
    g_autofree char *path = fd < 0 ? NULL : g_file_read_link(link, NULL);
    return path && g_str_has_prefix(path, mount) && path[strlen(mount)] == '/'
               ? g_strdup(path + strlen(mount))
               : NULL;
}

/* The id comes first: it outlasts the process, and says where that was at the time. */
char *cgroup_path_find(pid_t pid, uint64_t cgroup_id)
{
    static const char *const mounts[] = {CGROUP_MOUNT, CGROUP_MOUNT "/unified"};
    for (size_t i = 0; cgroup_id > ROOT_CGROUP_ID && i < G_N_ELEMENTS(mounts); i++) {
        char *path = path_under(mounts[i], cgroup_id);
        if (path)
            return path;
    }
    g_autofree char *text = procfs_read(pid, "cgroup");
    g_autoptr(CgroupIdentity) identity = text ? cgroup_identity_parse(text) : NULL;
    return identity ? g_strdup(identity->cgroup) : NULL;
}
