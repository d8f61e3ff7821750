/*
 * fuse_server DIRECTORY MOUNTPOINT: shows the files of a directory, read-only, and lets the kernel
 * cache no names or attributes. While a file "stop-at-REQUEST" exists in the working directory, the
 * next such request removes it and stops the server, with the request unanswered until SIGCONT.
 */
#include "tests/workloads/common/workload.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define MAX_NODES 64
#define MAX_READ_BYTES (128 << 10)

static int device;
static int nodes[MAX_NODES]; /* descriptors, by node id */
static uint64_t node_count = FUSE_ROOT_ID + 1;

static void reply(const struct fuse_in_header *request, int error, const void *body, size_t size)
{
    struct fuse_out_header header = {sizeof header + size, -error, request->unique};
    struct iovec parts[] = {{&header, sizeof header}, {(void *)body, size}};
    require(writev(device, parts, COUNT_OF(parts)) >= 0 || errno == ENOENT, "reply");
}

static struct fuse_attr attributes_of(int fd)
{
    struct stat status;
    require(fstat(fd, &status) == 0, "fstat");
    return (struct fuse_attr){.ino = status.st_ino,
                              .size = status.st_size,
                              .mtime = status.st_mtim.tv_sec,
                              .mtimensec = status.st_mtim.tv_nsec,
                              .mode = status.st_mode,
                              .nlink = 1};
}

static void look_up(const struct fuse_in_header *request, const char *name)
{
    int fd = openat(nodes[request->nodeid], name, O_RDONLY);
    if (fd < 0) {
        reply(request, errno, NULL, 0);
        return;
    }
    struct fuse_entry_out entry = {.nodeid = FUSE_ROOT_ID, .attr = attributes_of(fd)};
    while (entry.nodeid < node_count && attributes_of(nodes[entry.nodeid]).ino != entry.attr.ino)
        entry.nodeid++;
    require(entry.nodeid < MAX_NODES, "room for a node");
    if (entry.nodeid == node_count)
        nodes[node_count++] = fd;
    else
        close(fd);
    reply(request, 0, &entry, sizeof entry);
}

static void read_file(const struct fuse_in_header *request, const struct fuse_read_in *range)
{
    static char bytes[MAX_READ_BYTES];
    ssize_t size = pread(nodes[request->nodeid], bytes, range->size, (off_t)range->offset);
    require(size >= 0, "pread");
    reply(request, 0, bytes, size);
}

static void stop_if_asked(uint32_t opcode)
{
    static const char *const switches[] = {[FUSE_LOOKUP] = "stop-at-lookup",
                                           [FUSE_OPEN] = "stop-at-open",
                                           [FUSE_READ] = "stop-at-read",
                                           [FUSE_FLUSH] = "stop-at-flush"};
    if (opcode < COUNT_OF(switches) && switches[opcode] && unlink(switches[opcode]) == 0)
        raise(SIGSTOP);
}

static void serve(const struct fuse_in_header *request)
{
    const void *body = request + 1;
    switch (request->opcode) {
    case FUSE_INIT:
        reply(request, 0, &(struct fuse_init_out){FUSE_KERNEL_VERSION, FUSE_KERNEL_MINOR_VERSION},
              sizeof(struct fuse_init_out));
        break;
    case FUSE_LOOKUP:
        look_up(request, body);
        break;
    case FUSE_GETATTR:
        reply(request, 0, &(struct fuse_attr_out){.attr = attributes_of(nodes[request->nodeid])},
              sizeof(struct fuse_attr_out));
        break;
    case FUSE_OPEN:
        reply(request, 0, &(struct fuse_open_out){.open_flags = FOPEN_KEEP_CACHE},
              sizeof(struct fuse_open_out));
        break;
    case FUSE_READ:
        read_file(request, body);
        break;
    case FUSE_FLUSH:
    case FUSE_RELEASE:
        reply(request, 0, NULL, 0);
        break;
    case FUSE_FORGET:
    case FUSE_BATCH_FORGET:
    case FUSE_INTERRUPT:
        break;
    default:
        reply(request, ENOSYS, NULL, 0);
    }
}

int main(int argc, char **argv)
{
    require(argc == 3, "usage: fuse_server DIRECTORY MOUNTPOINT");
    nodes[FUSE_ROOT_ID] = open(argv[1], O_RDONLY);
    device = open("/dev/fuse", O_RDWR);
    char options[128];
    snprintf(options, sizeof options, "fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other",
             device);
    require(mount("dial9-test", argv[2], "fuse", MS_RDONLY, options) == 0, "mount");
    log_event("ready", "");

    static uint64_t request[2 * FUSE_MIN_READ_BUFFER / sizeof(uint64_t)];
    while (read(device, request, sizeof request) > 0) {
        stop_if_asked(((struct fuse_in_header *)request)->opcode);
        serve((struct fuse_in_header *)request);
    }
    return 0;
}
