#include "daemon/store/sharing.h"

#include "lib/base/fd.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/stat.h>

#define NO_GROUP ((gid_t)-1)

static gid_t reading_group(const struct stat *status)
{
    return status->st_mode & S_IRGRP ? status->st_gid : NO_GROUP;
}

/* Through a descriptor, so that no link is followed. */
static bool set_reader(const char *path, gid_t group)
{
    AUTO_FD int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return false;
    mode_t granted = group == NO_GROUP ? 0 : S_ISDIR(status.st_mode) ? S_IRGRP | S_IXGRP : S_IRGRP;
    return fchown(fd, -1, group) == 0 && fchmod(fd, (status.st_mode & S_IRWXU) | granted) == 0;
}

void sharing_inherit(const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);
    struct stat status;
    if (stat(parent, &status) == 0 && reading_group(&status) != NO_GROUP)
        set_reader(path, status.st_gid);
}

static GDir *open_real_directory(const char *path)
{
    return g_file_test(path, G_FILE_TEST_IS_SYMLINK) ? NULL : g_dir_open(path, 0, NULL);
}

static void set_reader_below(const char *top, gid_t group)
{
    g_autoptr(GDir) entries = g_dir_open(top, 0, NULL);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        g_autofree char *path = g_build_filename(top, name, NULL);
        g_autoptr(GDir) files = open_real_directory(path);
        for (const char *file; files && (file = g_dir_read_name(files));) {
            g_autofree char *file_path = g_build_filename(path, file, NULL);
            set_reader(file_path, group);
        }
        set_reader(path, group);
    }
}

/* The top goes last, so the work is done once, and again only if it was cut short. */
static bool set_reader_of_tree(const char *data_directory, const char *name, gid_t group)
{
    g_autofree char *top = g_build_filename(data_directory, name, ".", NULL);
    struct stat status;
    if (stat(top, &status) < 0 || reading_group(&status) == group)
        return true;
    set_reader_below(top, group);
    return set_reader(top, group);
}

/* A directory that anyone can enter stays as it is. The service's is one, and must stay root's. */
static bool let_in(const char *data_directory, gid_t group)
{
    g_autofree char *path = g_build_filename(data_directory, ".", NULL);
    struct stat status;
    return group == NO_GROUP || stat(path, &status) < 0 || status.st_mode & S_IXOTH ||
           reading_group(&status) == group || set_reader(path, group);
}

bool sharing_set_group(const char *data_directory, const char *group_name, GError **error)
{
    const struct group *entry = getgrnam(group_name);
    gid_t group = entry ? entry->gr_gid : NO_GROUP;
    return (set_reader_of_tree(data_directory, "sessions", group) &&
            set_reader_of_tree(data_directory, "snapshots", group) &&
            let_in(data_directory, group)) ||
           fail_errno(error, "cannot set whether the group %s may read %s", group_name,
                      data_directory);
}
