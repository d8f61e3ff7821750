#include "daemon/stream/ring_reader.h"

#include "daemon/kernel/mapping_feed.h"
#include "lib/base/clock.h"
#include "lib/base/fd.h"

#include <bpf/libbpf.h>
#include <sys/epoll.h>

#define RECORDS_PER_DRAIN 4096
#define MAX_STAGED_RECORDS_PER_RING 131072
#define MAX_STAGED_COPY_BYTES_PER_RING ((size_t)8 << 20)

/* Covers a hook that has read the clock but not yet said that it is busy. */
#define SLACK_NS (200 * NS_PER_US)

typedef struct Ring {
    Intake *intake;
    unsigned index;
    struct ring_buffer *buffer;
} Ring;

struct Intake {
    Programs *programs;
    Modules *modules;
    IsTarget is_target;
    void *context;
    Counters *counters;
    Merge *merge; /* an input for each ring, then one for mappings and losses */
    MappingFeed *feed;
    GHashTable *newborn; /* processes whose birth is staged */
    size_t copy_bytes;
    uint64_t lost_changes;
    int epoll_fd;

    /* Of the drain that is under way. */
    Drained drained;
    uint64_t started_ns;
    unsigned allowance;

    unsigned ring_count;
    Ring rings[];
};

static bool is_copy(unsigned kind)
{
    return kind == RECORD_USER_COPY || kind == RECORD_KERNEL_COPY;
}

static bool is_large(unsigned kind)
{
    return kind >= RECORD_BIRTH && kind <= RECORD_MAPPING;
}

static void stage_large(Intake *intake, unsigned input, struct record_header header, void *record,
                        size_t size)
{
    *merge_add(intake->merge, input, header.time_ns) =
        (Staged){.large = {.header = header, .record = record, .size = size}};
}

static void take_large(const Ring *ring, const struct record_header *header, size_t size)
{
    Intake *intake = ring->intake;
    if (is_copy(header->kind)) {
        intake->drained.has_urgent |= header->detail <= REASON_WAKER;
        /* The ticket of a copy that is dropped here turns out as a missing stack. */
        if (intake->copy_bytes + size > intake->ring_count * MAX_STAGED_COPY_BYTES_PER_RING)
            return;
        intake->copy_bytes += size;
    } else if (header->kind == RECORD_BIRTH) {
        const struct change_record *birth = (const struct change_record *)header;
        g_hash_table_add(intake->newborn, GUINT_TO_POINTER(birth->thread.tid));
        intake->drained.has_children |= birth->thread.tid == birth->thread.pid;
    }
    stage_large(intake, ring->index, *header, g_memdup2(header, size), size);
}

/* A negative result makes libbpf stop after this record. */
static int on_ring_record(void *context, void *data, size_t size)
{
    const Ring *ring = context;
    Intake *intake = ring->intake;
    const struct record_header *header = data;
    intake->drained.has_urgent |= header->kind == RECORD_EXEC || header->kind == RECORD_NOTICE;
    if (is_large(header->kind)) {
        take_large(ring, header, size);
    } else {
        Staged *staged = merge_add(intake->merge, ring->index, header->time_ns);
        *staged = (Staged){0};
        memcpy(staged, data, size);
    }

    if (header->time_ns > intake->started_ns)
        return -1;
    if (--intake->allowance)
        return 0;
    intake->drained.complete = false;
    intake->drained.horizon_ns = MIN(intake->drained.horizon_ns, header->time_ns - SLACK_NS);
    return -1;
}

/* The file is opened at once, since the process may be gone by the time the record's turn comes. */
static void on_mapping(void *context, pid_t pid, const MappingInfo *info)
{
    Intake *intake = context;
    bool is_own = intake->is_target(intake->context, pid) ||
                  g_hash_table_contains(intake->newborn, GINT_TO_POINTER(pid));
    intake->drained.has_own_mappings |= is_own;
    intake->drained.has_other_mappings |= !is_own;

    size_t path_size = strlen(info->path) + 1;
    StagedMapping *mapping = g_malloc(sizeof *mapping + path_size);
    mapping->info = *info;
    mapping->info.path = memcpy(mapping->path, info->path, path_size);
    mapping->module = is_own ? modules_open(intake->modules, pid, info) : NULL;
    struct record_header header = {.time_ns = info->time_ns, .kind = RECORD_MAPPING, .tid = pid};
    stage_large(intake, intake->ring_count, header, mapping, 0);
}

static void on_lost_mappings(void *context, uint64_t count)
{
    Intake *intake = context;
    intake->counters->lost_mappings += count;
    intake->drained.lost_track = true;
}

static void take_losses(Intake *intake)
{
    uint64_t lost_changes = 0;
    for (unsigned cpu = 0; cpu < programs_cpu_count(intake->programs); cpu++) {
        volatile struct cpu_state *state = programs_cpu_state(intake->programs, cpu);
        uint64_t lost = state->lost_events, first_ns = state->lost_first_ns;
        lost_changes += state->lost_changes;
        if (lost == state->lost_seen)
            continue;
        *merge_add(intake->merge, intake->ring_count, first_ns) = (Staged){
            .loss.header = {.time_ns = first_ns, .kind = RECORD_LOSS, .cpu = cpu},
            .loss.count = lost - state->lost_seen,
            .loss.end_ns = state->lost_last_ns,
        };
        state->lost_seen = lost;
    }
    intake->drained.lost_track |= lost_changes != intake->lost_changes;
    intake->lost_changes = lost_changes;
}

static uint64_t find_horizon_ns(const Intake *intake)
{
    uint64_t horizon_ns = monotonic_ns() - SLACK_NS;
    for (unsigned cpu = 0; cpu < programs_cpu_count(intake->programs); cpu++) {
        /* A time of 0, for no hook, wraps around. */
        volatile struct cpu_state *state = programs_cpu_state(intake->programs, cpu);
        uint64_t guarded_ns = state->busy_since_ns - 1,
                 unguarded_ns = state->unguarded_since_ns - 1;
        horizon_ns = MIN(horizon_ns, MIN(guarded_ns, unguarded_ns));
    }
    return horizon_ns;
}

Drained intake_drain(Intake *intake)
{
    struct epoll_event edges[64];
    epoll_wait(intake->epoll_fd, edges, G_N_ELEMENTS(edges), 0);

    intake->drained = (Drained){.horizon_ns = find_horizon_ns(intake), .complete = true};
    intake->started_ns = monotonic_ns();
    for (unsigned i = 0; i < intake->ring_count; i++) {
        intake->allowance = RECORDS_PER_DRAIN;
        ring_buffer__consume(intake->rings[i].buffer);
    }
    mapping_feed_drain(intake->feed);
    take_losses(intake);
    return intake->drained;
}

void intake_add_reading(Intake *intake, uint64_t time_ns, pid_t pid, const TraceTopic *topic,
                        uint64_t value)
{
    struct record_header header = {.time_ns = time_ns, .kind = RECORD_READING, .tid = pid};
    *merge_add(intake->merge, intake->ring_count, time_ns) =
        (Staged){.reading = {header, trace_ref(topic), value}};
}

Staged *intake_peek(Intake *intake, uint64_t horizon_ns)
{
    return merge_peek(intake->merge, horizon_ns);
}

void intake_pop(Intake *intake, Staged *staged)
{
    unsigned kind = staged->header.kind;
    if (is_large(kind)) {
        void *record = staged->large.record;
        if (is_copy(kind))
            intake->copy_bytes -= staged->large.size;
        else if (kind == RECORD_MAPPING)
            g_clear_pointer(&((StagedMapping *)record)->module, module_unref);
        else if (kind == RECORD_BIRTH)
            g_hash_table_remove(intake->newborn,
                                GUINT_TO_POINTER(((struct change_record *)record)->thread.tid));
        g_free(record);
    } else if (kind == RECORD_READING) {
        trace_unref(staged->reading.topic);
    }
    merge_pop(intake->merge);
}

bool intake_is_full(const Intake *intake)
{
    return merge_count(intake->merge) > intake->ring_count * MAX_STAGED_RECORDS_PER_RING;
}

static bool open_ring(Intake *intake, unsigned index, GError **error)
{
    Ring *ring = &intake->rings[index];
    int fd = programs_ring_fd(intake->programs, index);
    *ring = (Ring){intake, index, ring_buffer__new(fd, on_ring_record, ring, NULL)};
    /* Edge-triggered, unlike libbpf's own, because a busy ring is never empty. */
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    if (!ring->buffer || epoll_ctl(intake->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0)
        return fail_errno(error, "cannot map a ring buffer");
    return true;
}

bool intake_reopen_mappings(Intake *intake, GError **error)
{
    MappingListener listener = {.mapped = on_mapping, .lost = on_lost_mappings, .context = intake};
    MappingFeed *feed = mapping_feed_open(programs_cpu_count(intake->programs), listener, error);
    if (!feed)
        return false;
    mapping_feed_free(intake->feed);
    intake->feed = feed;
    return true;
}

Intake *intake_new(Programs *programs, Modules *modules, IsTarget is_target, void *context,
                   Counters *counters, GError **error)
{
    unsigned ring_count = programs_ring_count(programs);
    g_autoptr(Intake) intake = g_malloc0(sizeof *intake + ring_count * sizeof(Ring));
    *intake = (Intake){
        .programs = programs,
        .modules = modules,
        .is_target = is_target,
        .context = context,
        .counters = counters,
        .merge = merge_new(ring_count + 1),
        .newborn = g_hash_table_new(NULL, NULL),
        .epoll_fd = epoll_create1(EPOLL_CLOEXEC),
        .ring_count = ring_count,
    };
    for (unsigned i = 0; i < ring_count; i++)
        if (!open_ring(intake, i, error))
            return NULL;
    return intake_reopen_mappings(intake, error) ? g_steal_pointer(&intake) : NULL;
}

void intake_free(Intake *intake)
{
    if (!intake)
        return;
    for (Staged *staged; (staged = intake_peek(intake, UINT64_MAX));)
        intake_pop(intake, staged);
    for (unsigned i = 0; i < intake->ring_count; i++)
        ring_buffer__free(intake->rings[i].buffer);
    mapping_feed_free(intake->feed);
    merge_free(intake->merge);
    g_hash_table_unref(intake->newborn);
    fd_close(&intake->epoll_fd);
    g_free(intake);
}

int intake_ring_fd(const Intake *intake)
{
    return intake->epoll_fd;
}

int intake_mapping_fd(const Intake *intake)
{
    return mapping_feed_fd(intake->feed);
}
