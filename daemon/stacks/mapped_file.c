#include "daemon/stacks/mapped_file.h"

#include "daemon/base/procfs.h"
#include "lib/base/fd.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

/*
 * On btrfs and overlayfs, stat() and a mapping name different devices. overlayfs may also put its
 * layer in the inode number's high bits, and keeps the old number for a file that it copied up;
 * there the kernel's own link to the mapping has to do, if it still has the mapping's path.
 */
static bool is_mapped_file(int fd, const char *link, const MappingInfo *mapping)
{
    struct stat status;
    struct statfs filesystem;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    if (status.st_dev == mapping->device && status.st_ino == mapping->inode)
        return true;
    if (fstatfs(fd, &filesystem) != 0)
        return false;
    if (filesystem.f_type != OVERLAYFS_SUPER_MAGIC)
        return filesystem.f_type == BTRFS_SUPER_MAGIC && status.st_ino == mapping->inode;
    g_autofree char *target = link ? g_file_read_link(link, NULL) : NULL;
    return (uint32_t)status.st_ino == (uint32_t)mapping->inode ||
           g_strcmp0(target, mapping->path) == 0;
}

/* The generation tells a new file from the deleted one whose inode number it took. */
static bool has_generation(int fd, uint32_t expected)
{
    long generation = 0;
    return !expected || ioctl(fd, FS_IOC_GETVERSION, &generation) != 0 ||
           (uint32_t)generation == expected;
}

/* O_PATH opens nothing, so a FIFO or a device that has taken the path is not disturbed. */
static int open_if_mapped(const char *path, bool kernel_link, const MappingInfo *mapping)
{
    AUTO_FD int handle = open(path, O_PATH | O_CLOEXEC);
    if (handle < 0)
        return -1;
    if (is_mapped_file(handle, kernel_link ? path : NULL, mapping)) {
        AUTO_FD int fd = reopen_for_reading(handle);
        if (fd < 0 || has_generation(fd, mapping->generation))
            return g_steal_fd(&fd);
    }
    errno = ENOENT;
    return -1;
}

int mapped_file_open(pid_t pid, const MappingInfo *mapping, GError **error)
{
    pid_t thread = process_live_thread(pid);
    g_autofree char *by_address = g_strdup_printf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, thread,
                                                  mapping->start, mapping->end);
    g_autofree char *executable = g_strdup_printf("/proc/%d/exe", thread);
    g_autofree char *in_its_root = g_strdup_printf("/proc/%d/root%s", thread, mapping->path);
    const char *const paths[] = {by_address, executable, in_its_root, mapping->path};

    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        int fd = open_if_mapped(paths[i], paths[i] == by_address, mapping);
        if (fd >= 0)
            return fd;
    }
    if (errno == ENOENT)
        fail(error, ERROR_NOT_FOUND, "the file was gone or replaced before it could be opened");
    else
        fail_errno(error, "cannot open the file");
    return -1;
}

/* Only a file in memory has seals, so the read cannot wait for a disk or a server. */
bool mapped_file_holds_generated_code(int fd, const MappingInfo *mapping)
{
    char magic[SELFMAG] = {0};
    return g_str_has_prefix(mapping->path, "/memfd:") && fcntl(fd, F_GET_SEALS) >= 0 &&
           pread(fd, magic, SELFMAG, 0) >= 0 && memcmp(magic, ELFMAG, SELFMAG) != 0;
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
