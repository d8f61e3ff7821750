#include "daemon/kernel/rings.h"

#include "lib/base/fd.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/epoll.h>

#define CPUS_PER_RING 8

typedef struct Ring {
    int fd;
    struct ring_buffer *buffer;
} Ring;

struct Rings {
    int epoll_fd;
    unsigned count;
    Ring each[];
};

unsigned rings_needed(unsigned cpu_count)
{
    return (cpu_count + CPUS_PER_RING - 1) / CPUS_PER_RING;
}

static bool add_ring(Rings *rings, uint64_t ring_bytes, GError **error)
{
    int fd = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "dial9_ring", 0, 0, ring_bytes, NULL);
    if (fd < 0)
        return fail_errno(error, "cannot create a ring buffer");
    rings->each[rings->count++].fd = fd;
    /* Edge-triggered, unlike libbpf's own, because a busy ring is never empty. */
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    return epoll_ctl(rings->epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0 ||
           fail_errno(error, "cannot watch a ring buffer");
}

/* In one batch, because each update of a map of maps waits for an RCU grace period. */
static bool assign(const Rings *rings, int map_fd, uint32_t cpu_count, GError **error)
{
    g_autofree uint32_t *cpus = g_new(uint32_t, cpu_count);
    g_autofree int *fds = g_new(int, cpu_count);
    for (unsigned cpu = 0; cpu < cpu_count; cpu++) {
        cpus[cpu] = cpu;
        fds[cpu] = rings->each[cpu / CPUS_PER_RING % rings->count].fd;
    }
    return bpf_map_update_batch(map_fd, cpus, fds, &cpu_count, NULL) == 0 ||
           fail_errno(error, "cannot assign the ring buffers");
}

Rings *rings_new(int map_fd, unsigned count, unsigned cpu_count, uint64_t ring_bytes,
                 GError **error)
{

    g_autoptr(Rings) rings = g_malloc0(sizeof *rings + count * sizeof(Ring));
    rings->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    while (rings->count < count)
        if (!add_ring(rings, ring_bytes, error))
            return NULL;
    return assign(rings, map_fd, cpu_count, error) ? g_steal_pointer(&rings) : NULL;
}

void rings_free(Rings *rings)
{
    if (!rings)
        return;
    for (Ring *ring = rings->each; ring < rings->each + rings->count; ring++) {
        ring_buffer__free(ring->buffer);
        fd_close(&ring->fd);
    }
    fd_close(&rings->epoll_fd);
    g_free(rings);
}

bool rings_listen(Rings *rings, const KernelListener *listener, GError **error)
{
    for (Ring *ring = rings->each; ring < rings->each + rings->count; ring++)
        if (!(ring->buffer = ring_buffer__new(ring->fd, listener->record, listener->context, NULL)))
            return fail_errno(error, "cannot map a ring buffer");
    return true;
}

void rings_drain(Rings *rings, unsigned ring)
{
    ring_buffer__consume(rings->each[ring].buffer);
}

int rings_fd(const Rings *rings)
{
    return rings->epoll_fd;
}

void rings_clear_wakeup(Rings *rings)
{
    struct epoll_event edges[64];
    epoll_wait(rings->epoll_fd, edges, G_N_ELEMENTS(edges), 0);
}
