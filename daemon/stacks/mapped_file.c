#include "daemon/stacks/mapped_file.h"

#include "daemon/base/procfs.h"
#include "lib/base/fd.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/auxv.h>
#include <sys/mman.h>

/* How a candidate was reached, which is evidence too. */
typedef enum Route {
    BY_ADDRESS,
    BY_EXECUTABLE,
    BY_PATH_IN_ITS_ROOT,
    BY_PATH_IN_OUR_ROOT,
    ROUTE_COUNT,
} Route;

/* statfs() would ask the filesystem. */
static bool is_on_btrfs_or_overlayfs(int handle)
{
    struct statx status;
    g_autofree char *mounts = procfs_read(getpid(), "mountinfo");
    if (!mounts ||
        statx(handle, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_MNT_ID, &status) != 0)
        return false;
    g_autofree char *pattern =
        g_strdup_printf("^%" PRIu64 " .* - (btrfs|overlay) ", (uint64_t)status.stx_mnt_id);
    return g_regex_match_simple(pattern, mounts, G_REGEX_MULTILINE | G_REGEX_RAW, 0);
}

static bool has_path(int handle, const char *path)
{
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", handle);
    g_autofree char *target = g_file_read_link(link, NULL);
    return g_strcmp0(target, path) == 0;
}

/*
 * On btrfs and overlayfs, stat() and a mapping name different devices. overlayfs may also put its
 * layer in the inode number's high bits, and keeps the old number for a file that it copied up;
 * there the kernel's own link to the mapping has to do, if it still has the mapping's path.
 */
static bool is_mapped_file(const HeldFile *file, Route route, const MappingInfo *mapping)
{
    const struct stat *status = &file->status;
    if (!S_ISREG(status->st_mode))
        return false;
    if (status->st_dev == mapping->device)
        return status->st_ino == mapping->inode;
    if ((uint32_t)status->st_ino != (uint32_t)mapping->inode)
        return route == BY_ADDRESS && has_path(file->handle, mapping->path);
    if (route == BY_EXECUTABLE)
        return has_path(file->handle, mapping->path);
    return route != BY_PATH_IN_OUR_ROOT || is_on_btrfs_or_overlayfs(file->handle);
}

/*
 * The generation tells a new file from the deleted one whose inode number it took. Filesystems put
 * it somewhere in the identifiers that they make for NFS, which needs no open file.
 */
static bool has_generation(int handle, uint32_t expected)
{
    union {
        struct file_handle header;
        char bytes[sizeof(struct file_handle) + MAX_HANDLE_SZ];
    } id = {.header.handle_bytes = MAX_HANDLE_SZ};
    return !expected || name_to_handle_at(handle, "", &id.header, &(int){0}, AT_EMPTY_PATH) != 0 ||
           memmem(id.header.f_handle, id.header.handle_bytes, &expected, sizeof expected);
}

/* A handle opens nothing, so a FIFO or a device that has taken the path is not disturbed. */
static int follow(Route route, pid_t thread, const MappingInfo *mapping)
{
    if (route == BY_ADDRESS || route == BY_EXECUTABLE) {
        g_autofree char *link = route == BY_EXECUTABLE
                                    ? g_strdup_printf("/proc/%d/exe", thread)
                                    : g_strdup_printf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64,
                                                      thread, mapping->start, mapping->end);
        return open(link, O_PATH | O_CLOEXEC);
    }
    AUTO_HANDLE int root = file_handle_find_root(route == BY_PATH_IN_ITS_ROOT ? thread : getpid());
    return root < 0 ? -1 : file_handle_find(root, mapping->path, mapping->device);
}

bool mapped_file_find(pid_t pid, const MappingInfo *mapping, HeldFile *file, GError **error)
{
    pid_t thread = process_live_thread(pid);
    for (Route route = 0; route < ROUTE_COUNT; route++) {
        HeldFile found = {.handle = follow(route, thread, mapping)};
        if (found.handle < 0)
            continue;
        if (file_handle_stat(found.handle, &found.status) &&
            is_mapped_file(&found, route, mapping) &&
            has_generation(found.handle, mapping->generation)) {
            *file = found;
            return true;
        }
        file_handle_close(&found.handle);
        errno = ENOENT;
    }
    if (errno == ENOENT)
        return fail(error, ERROR_NOT_FOUND,
                    "the file was gone or replaced before it could be opened");
    return fail_errno(error, "cannot open the file");
}

/* A file on a server could have a memfd's name, but not its device, so the read cannot wait. */
bool mapped_file_holds_generated_code(int handle, const MappingInfo *mapping)
{
    if (!g_str_has_prefix(mapping->path, "/memfd:"))
        return false;
    AUTO_FD int own = memfd_create("probe", MFD_CLOEXEC);
    struct stat memory;
    if (fstat(own, &memory) != 0 || memory.st_dev != mapping->device)
        return false;
    char magic[SELFMAG] = {0};
    AUTO_FD int fd = reopen_for_reading(handle);
    return pread(fd, magic, SELFMAG, 0) >= 0 && memcmp(magic, ELFMAG, SELFMAG) != 0;
}

int mapped_file_copy_vdso(GError **error)
{
    const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    if (!image) {
        fail(error, ERROR_NOT_FOUND, "the daemon has no vDSO to compare with");
        return -1;
    }
    /* The section headers come last. */
    ssize_t size = (ssize_t)image->e_shoff + image->e_shnum * image->e_shentsize;
    AUTO_FD int fd = memfd_create("vdso", MFD_CLOEXEC);
    if (fd < 0 || write(fd, image, size) != size) {
        fail_errno(error, "cannot copy the vDSO");
        return -1;
    }
    return g_steal_fd(&fd);
}
