#include "daemon/kernel/mapping_feed.h"

#include "lib/base/fd.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/perf_event.h>
#include <sys/sysmacros.h>
#include <time.h>

#define PAGES_PER_CPU 64

struct MappingFeed {
    int map_fd; /* libbpf wants its perf buffers in a map, though no program writes to these */
    struct perf_buffer *buffers;
    const KernelListener *listener;
};

/* The layouts in perf_event_open(2). The time follows each record's last field. */
typedef struct Mmap2Record {
    struct perf_event_header header;
    uint32_t pid, tid;
    uint64_t address, size, offset;
    uint32_t major, minor;
    uint64_t inode, inode_generation;
    uint32_t protection, flags;
    char path[];
} Mmap2Record;

typedef struct LostRecord {
    struct perf_event_header header;
    uint64_t id, count;
} LostRecord;

static enum bpf_perf_event_ret on_record(void *context, G_GNUC_UNUSED int cpu,
                                         struct perf_event_header *header)
{
    const KernelListener *listener = ((MappingFeed *)context)->listener;
    if (header->type == PERF_RECORD_LOST) {
        listener->lost_mappings(listener->context, ((const LostRecord *)header)->count);
    } else if (header->type == PERF_RECORD_MMAP2) {
        const Mmap2Record *record = (const Mmap2Record *)header;
        uint64_t time_ns;
        memcpy(&time_ns, (const char *)header + header->size - sizeof time_ns, sizeof time_ns);
        MappingInfo mapping = {
            .start = record->address,
            .end = record->address + record->size,
            .offset = record->offset,
            .device = makedev(record->major, record->minor),
            .inode = record->inode,
            .generation = record->inode_generation,
            .time_ns = time_ns,
            .path = record->path,
        };
        listener->mapped(listener->context, (pid_t)record->pid, &mapping);
    }
    return LIBBPF_PERF_EVENT_CONT;
}

MappingFeed *mapping_feed_open(unsigned cpu_count, const KernelListener *listener, GError **error)
{
    struct perf_event_attr attributes = {
        .size = sizeof attributes,
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .mmap = true,
        .mmap2 = true,
        .sample_id_all = true,
        .sample_type = PERF_SAMPLE_TIME,
        .use_clockid = true,
        .clockid = CLOCK_MONOTONIC,
        .watermark = true,
        .wakeup_watermark = 1,
    };
    g_autoptr(MappingFeed) feed = g_new0(MappingFeed, 1);
    feed->listener = listener;
    feed->map_fd = bpf_map_create(BPF_MAP_TYPE_PERF_EVENT_ARRAY, "dial9_mappings", sizeof(int),
                                  sizeof(int), cpu_count, NULL);
    if (feed->map_fd >= 0)
        feed->buffers =
            perf_buffer__new_raw(feed->map_fd, PAGES_PER_CPU, &attributes, on_record, feed, NULL);
    if (!feed->buffers) {
        fail_errno(error, "cannot open the perf events that report mappings");
        return NULL;
    }
    return g_steal_pointer(&feed);
}

void mapping_feed_free(MappingFeed *feed)
{
    if (!feed)
        return;
    perf_buffer__free(feed->buffers);
    fd_close(&feed->map_fd);
    g_free(feed);
}

int mapping_feed_fd(const MappingFeed *feed)
{
    return perf_buffer__epoll_fd(feed->buffers);
}

void mapping_feed_drain(MappingFeed *feed)
{
    perf_buffer__consume(feed->buffers);
}
