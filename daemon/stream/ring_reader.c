#include "daemon/stream/ring_reader.h"

#include "daemon/stream/copy_store.h"
#include "daemon/stream/merge.h"
#include "lib/base/clock.h"

#define STOP_DRAIN (-1)
#define RECORDS_PER_DRAIN 4096
#define MAX_QUEUED_RECORDS_PER_RING 131072
#define MAX_QUEUED_COPY_BYTES_PER_RING ((size_t)8 << 20)

/* Covers a hook that has read the clock but not yet said that it is busy. */
#define SLACK_NS (200 * NS_PER_US)

G_STATIC_ASSERT(RECORD_KIND_COUNT <= UINT8_MAX);

struct RingReader {
    Kernel *kernel;
    Modules *modules;
    IsTarget is_target;
    void *context;
    Counters *counters;
    Merge *merge;        /* an input for each ring, then one for the daemon's own records */
    GHashTable *newborn; /* the threads whose births are queued */
    CopyStore *copies;
    uint64_t lost_changes;
    bool has_logged_malformed;

    /* The drain that is under way. */
    Drained drained;
    uint64_t started_ns;
    unsigned ring;
    unsigned allowance;

    RecordLayout layouts[UINT8_MAX + 1]; /* by every value that a header's kind can have */
};

static bool is_copy(unsigned kind)
{
    return kind == RECORD_USER_COPY || kind == RECORD_KERNEL_COPY;
}

/* Whether BPF could recognise such a stack next time, once the daemon has unwound it. */
static bool stack_is_publishable(enum stack_reason reason)
{
    return reason == REASON_WAIT || reason == REASON_PREEMPTION || reason == REASON_WAKER;
}

static void queue_large(RingReader *reader, unsigned input, struct record_header *record,
                        size_t size)
{
    *merge_add(reader->merge, input, record->time_ns) =
        (QueuedRecord){.large = {*record, record, size}};
}

static inline void queue_copy(RingReader *reader, unsigned input,
                              const struct record_header *record, size_t size)
{
    const RecordLayout *layout = &reader->layouts[record->kind];
    if (record_is_large(layout)) {
        size_t whole = layout->most_bytes == UINT32_MAX ? size : layout->most_bytes;
        uint8_t *copy = memcpy(g_malloc(whole), record, size);
        memset(copy + size, 0, whole - size);
        queue_large(reader, input, (struct record_header *)copy, size);
    } else {
        QueuedRecord *queued = merge_add(reader->merge, input, record->time_ns);
        *queued = (QueuedRecord){.bytes = {0}};
        memcpy(queued->bytes, record, size);
    }
}

void ring_reader_add(RingReader *reader, const struct record_header *record, size_t size)
{
    g_assert(size <= reader->layouts[record->kind].most_bytes);
    queue_copy(reader, reader->kernel->ring_count, record, size);
}

static void queue_loss(RingReader *reader, unsigned cpu, uint64_t count, uint64_t first_ns,
                       uint64_t last_ns)
{
    LossRecord loss = {{.time_ns = first_ns, .kind = RECORD_LOSS, .cpu = cpu}, count, last_ns};
    ring_reader_add(reader, &loss.header, sizeof loss);
}

/* Nothing in such a record can be trusted, and it may have been a birth or an exit. */
G_GNUC_NO_INLINE
static void refuse_malformed(RingReader *reader, const struct record_header *header, size_t size)
{
    bool has_header = size >= sizeof *header;
    if (!reader->has_logged_malformed)
        g_warning("dropped a record of kind %d and %zu bytes, which no source describes; this is a "
                  "bug in dial9d",
                  has_header ? header->kind : -1, size);
    reader->has_logged_malformed = true;
    reader->counters->lost_malformed++;
    reader->drained.lost_track = true;
    uint64_t time_ns = has_header ? MIN(header->time_ns, reader->started_ns) : 0;
    queue_loss(reader, 0, 1, time_ns, reader->started_ns);
}

/* The ticket of a copy for which there is no room turns out as a missing stack. */
static void queue_stack_copy(RingReader *reader, const struct record_header *header, size_t size)
{
    reader->drained.has_urgent |= stack_is_publishable(header->detail);
    StoredCopy *copy = copy_store_add(reader->copies, header, size);
    if (copy)
        *merge_add(reader->merge, reader->ring, header->time_ns) =
            (QueuedRecord){.large = {*header, copy, size}};
}

static void note_birth(RingReader *reader, const struct change_record *birth)
{
    g_hash_table_add(reader->newborn, GUINT_TO_POINTER(birth->thread.tid));
    reader->drained.has_children |= birth->thread.tid == birth->thread.pid;
}

/* A kind that has `release` holds pointers, so only the daemon may make it. */
static bool is_well_formed(const RingReader *reader, const struct record_header *header,
                           size_t size)
{
    if (size < sizeof *header)
        return false;
    const RecordLayout *layout = &reader->layouts[header->kind];
    return size >= layout->least_bytes && size <= layout->most_bytes && !layout->release;
}

/* Ends this ring's drain, though it has more records, of which none is as early as `horizon_ns`. */
static int cut_drain_short(RingReader *reader, uint64_t horizon_ns)
{
    reader->drained.complete = false;
    reader->drained.horizon_ns = MIN(reader->drained.horizon_ns, horizon_ns);
    return STOP_DRAIN;
}

static int on_ring_record(void *context, void *data, size_t size)
{
    RingReader *reader = context;
    const struct record_header *header = data;
    if (G_UNLIKELY(!is_well_formed(reader, header, size))) {
        refuse_malformed(reader, header, size);
        /* With no time to go by, a drain that has to end here cannot let anything pass. */
        return --reader->allowance ? 0 : cut_drain_short(reader, 0);
    }
    const RecordLayout *layout = &reader->layouts[header->kind];
    reader->drained.has_urgent |= layout->is_urgent;
    if (header->kind == RECORD_BIRTH)
        note_birth(reader, data);
    if (is_copy(header->kind))
        queue_stack_copy(reader, header, size);
    else
        queue_copy(reader, reader->ring, header, size);

    if (header->time_ns > reader->started_ns)
        return STOP_DRAIN;
    return --reader->allowance ? 0 : cut_drain_short(reader, header->time_ns - SLACK_NS);
}

/* The file is opened at once, since the process may be gone by the time the record's turn comes. */
static void on_mapping(void *context, pid_t pid, const MappingInfo *info)
{
    RingReader *reader = context;
    bool is_own = reader->is_target(reader->context, pid) ||
                  g_hash_table_contains(reader->newborn, GINT_TO_POINTER(pid));
    reader->drained.has_own_mappings |= is_own;
    reader->drained.has_other_mappings |= !is_own;

    size_t path_size = strlen(info->path) + 1;
    MappingRecord *mapping = g_malloc(sizeof *mapping + path_size);
    mapping->header =
        (struct record_header){.time_ns = info->time_ns, .kind = RECORD_MAPPING, .tid = pid};
    mapping->info = *info;
    mapping->info.path = memcpy(mapping->path, info->path, path_size);
    mapping->module = is_own ? modules_open(reader->modules, pid, info) : NULL;
    queue_large(reader, reader->kernel->ring_count, &mapping->header, 0);
}

static void release_mapping(void *record)
{
    g_clear_pointer(&((MappingRecord *)record)->module, module_unref);
}

static void on_lost_mappings(void *context, uint64_t count)
{
    RingReader *reader = context;
    reader->counters->lost_mappings += count;
    reader->drained.lost_track = true;
}

static void take_losses(RingReader *reader)
{
    uint64_t lost_changes = 0;
    for (unsigned cpu = 0; cpu < reader->kernel->cpu_count; cpu++) {
        volatile struct cpu_state *state = &reader->kernel->cpu_states[cpu];
        uint64_t lost = state->lost_events, first_ns = state->lost_first_ns;
        lost_changes += state->lost_changes;
        if (lost == state->lost_seen)
            continue;
        reader->counters->lost_ring_full += lost - state->lost_seen;
        queue_loss(reader, cpu, lost - state->lost_seen, first_ns, state->lost_last_ns);
        state->lost_seen = lost;
    }
    reader->drained.lost_track |= lost_changes != reader->lost_changes;
    reader->lost_changes = lost_changes;
}

static uint64_t find_horizon_ns(const RingReader *reader)
{
    uint64_t horizon_ns = monotonic_ns() - SLACK_NS;
    for (unsigned cpu = 0; cpu < reader->kernel->cpu_count; cpu++) {
        /* A time of 0, for no hook, wraps around. */
        volatile struct cpu_state *state = &reader->kernel->cpu_states[cpu];
        uint64_t guarded_ns = state->busy_since_ns - 1,
                 unguarded_ns = state->unguarded_since_ns - 1;
        horizon_ns = MIN(horizon_ns, MIN(guarded_ns, unguarded_ns));
    }
    return horizon_ns;
}

Drained ring_reader_drain(RingReader *reader)
{
    Kernel *kernel = reader->kernel;
    reader->drained = (Drained){.horizon_ns = find_horizon_ns(reader), .complete = true};
    reader->started_ns = monotonic_ns();
    for (reader->ring = 0; reader->ring < kernel->ring_count; reader->ring++) {
        reader->allowance = RECORDS_PER_DRAIN;
        kernel->ops->drain_ring(kernel, reader->ring);
    }
    kernel->ops->drain_mappings(kernel);
    take_losses(reader);
    return reader->drained;
}

QueuedRecord *ring_reader_peek(RingReader *reader, uint64_t horizon_ns)
{
    return merge_peek(reader->merge, horizon_ns);
}

void *ring_reader_contents(const RingReader *reader, QueuedRecord *queued)
{
    if (is_copy(queued->header.kind))
        return copy_store_read(reader->copies, queued->large.record);
    return record_contents(queued, &reader->layouts[queued->header.kind]);
}

void ring_reader_pop(RingReader *reader, QueuedRecord *queued)
{
    unsigned kind = queued->header.kind;
    const RecordLayout *layout = &reader->layouts[kind];
    if (layout->release)
        layout->release(record_contents(queued, layout));
    if (is_copy(kind)) {
        copy_store_remove(reader->copies, queued->large.record);
    } else if (record_is_large(layout)) {
        void *record = queued->large.record;
        if (kind == RECORD_BIRTH)
            g_hash_table_remove(reader->newborn,
                                GUINT_TO_POINTER(((struct change_record *)record)->thread.tid));
        g_free(record);
    }
    merge_pop(reader->merge);
}

bool ring_reader_is_full(const RingReader *reader)
{
    return merge_count(reader->merge) >
           (size_t)reader->kernel->ring_count * MAX_QUEUED_RECORDS_PER_RING;
}

void ring_reader_accept(RingReader *reader, enum record_kind kind, const RecordLayout *layout)
{
    g_assert(!reader->layouts[kind].most_bytes);
    reader->layouts[kind] = *layout;
}

bool ring_reader_attach(RingReader *reader, GError **error)
{
    KernelListener listener = {on_ring_record, on_mapping, on_lost_mappings, reader};
    return reader->kernel->ops->attach(reader->kernel, &listener, error);
}

RingReader *ring_reader_new(Kernel *kernel, Modules *modules, IsTarget is_target, void *context,
                            Counters *counters)
{
    RingReader *reader = g_new(RingReader, 1);
    *reader = (RingReader){
        .kernel = kernel,
        .modules = modules,
        .is_target = is_target,
        .context = context,
        .counters = counters,
        .merge = merge_new(kernel->ring_count + 1),
        .copies = copy_store_new(kernel->ring_count * MAX_QUEUED_COPY_BYTES_PER_RING),
        .newborn = g_hash_table_new(NULL, NULL),
        .layouts =
            {
                [RECORD_NOTICE] = {RECORD_OF(struct record_header), .is_urgent = true},
                [RECORD_PRIVILEGE] = {RECORD_OF(struct record_header)},
                [RECORD_BIRTH] = {RECORD_OF(struct change_record)},
                [RECORD_EXEC] = {RECORD_OF(struct change_record), .is_urgent = true},
                [RECORD_RENAME] = {RECORD_OF(struct change_record)},
                [RECORD_UNMAPPING] = {RECORD_OF(struct unmapping_record)},
                [RECORD_USER_COPY] = {RECORD_AT_LEAST(struct user_copy)},
                [RECORD_KERNEL_COPY] = {RECORD_AT_LEAST(struct kernel_copy)},
                [RECORD_MAPPING] = {RECORD_AT_LEAST(MappingRecord), .release = release_mapping},
                [RECORD_LOSS] = {RECORD_OF(LossRecord)},
            },
    };
    return reader;
}

void ring_reader_free(RingReader *reader)
{
    if (!reader)
        return;
    for (QueuedRecord *queued; (queued = ring_reader_peek(reader, UINT64_MAX));)
        ring_reader_pop(reader, queued);
    copy_store_free(reader->copies);
    merge_free(reader->merge);
    g_hash_table_unref(reader->newborn);
    g_free(reader);
}
