#include "tests/unit/simulated_kernel.h"

#include "daemon/base/procfs.h"
#include "daemon/kernel/node_map.h"
#include "daemon/kernel/rings.h"
#include "lib/base/clock.h"

#include <sys/eventfd.h>
#include <unistd.h>

#define NODE_CAPACITY 64

typedef struct Task {
    struct thread_identity identity; /* it is a target if its mode has flags */
    uint32_t parent;
    uint8_t state;
} Task;

struct SimulatedKernel {
    Kernel kernel;
    KernelListener listener;
    GHashTable *tasks;  /* by tid */
    GHashTable *loaded; /* a set of prefixes */
    GQueue *rings;      /* of GBytes */
    bool is_full;
    bool skips_hooks;
    uint64_t skipped_hooks;
    uint64_t time_ns;
    uint64_t last_space;
    __u32 watch;
    __u64 hotplug_steps;
    NodeMap nodes;
};

static SimulatedKernel *simulation_of(Kernel *kernel)
{
    return (SimulatedKernel *)kernel;
}

static Task *find_task(const SimulatedKernel *kernel, uint32_t tid)
{
    return g_hash_table_lookup(kernel->tasks, GUINT_TO_POINTER(tid));
}

static bool has_flag(const Task *task, enum target_flag flag)
{
    return task && (task->identity.mode.flags & flag);
}

uint64_t simulated_now_ns(SimulatedKernel *kernel)
{
    uint64_t before_ns = kernel->time_ns;
    while ((kernel->time_ns = monotonic_ns()) == before_ns)
        continue;
    return kernel->time_ns;
}

void simulated_send(SimulatedKernel *kernel, unsigned cpu, const void *record, size_t size)
{
    unsigned ring = cpu * kernel->kernel.ring_count / kernel->kernel.cpu_count;
    g_queue_push_tail(&kernel->rings[ring], g_bytes_new(record, size));
}

static uint64_t send_or_count(SimulatedKernel *kernel, struct record_header *record, size_t size,
                              unsigned events, bool is_change)
{
    record->time_ns = simulated_now_ns(kernel);
    volatile struct cpu_state *state = &kernel->kernel.cpu_states[record->cpu];
    if (kernel->skips_hooks)
        return record->time_ns;
    if (!kernel->is_full) {
        simulated_send(kernel, record->cpu, record, size);
        return record->time_ns;
    }
    if (state->lost_events == state->lost_seen)
        state->lost_first_ns = record->time_ns;
    state->lost_last_ns = record->time_ns;
    state->lost_events += events;
    state->lost_changes += is_change;
    return record->time_ns;
}

static void send_change(SimulatedKernel *kernel, enum record_kind kind, uint32_t tid,
                        const Task *task)
{
    struct change_record record = {{.kind = kind, .tid = tid}, task->identity};
    if (has_flag(task, TARGET_KNOWN))
        send_or_count(kernel, &record.header, sizeof record, 1, true);
}

void simulated_clone(SimulatedKernel *kernel, uint32_t creator, uint32_t pid, uint32_t tid,
                     const char *name)
{
    const Task *parent = find_task(kernel, creator), *leader = find_task(kernel, pid);
    g_assert_true(!leader == (tid == pid));
    Task task = {{.tid = tid, .pid = pid, .born_ns = simulated_now_ns(kernel)},
                 parent ? parent->identity.pid : 1,
                 STATE_SLEEPING};
    task.identity.process_born_ns = leader ? leader->identity.born_ns : task.identity.born_ns;
    task.identity.space = leader ? leader->identity.space : ++kernel->last_space;
    g_strlcpy(task.identity.name, name, NAME_BYTES);
    kernel->skipped_hooks += kernel->skips_hooks;
    if (parent && !kernel->skips_hooks &&
        has_flag(parent, tid == pid ? TARGET_CHILDREN : TARGET_KNOWN))
        task.identity.mode = parent->identity.mode;
    g_assert_true(
        g_hash_table_insert(kernel->tasks, GUINT_TO_POINTER(tid), g_memdup2(&task, sizeof task)));
    send_change(kernel, RECORD_BIRTH, creator, &task);
}

void simulated_exec(SimulatedKernel *kernel, uint32_t tid, const char *name)
{
    Task *leader = find_task(kernel, find_task(kernel, tid)->identity.pid);
    if (leader->identity.tid != tid)
        g_hash_table_remove(kernel->tasks, GUINT_TO_POINTER(tid));
    leader->identity.space = ++kernel->last_space;
    memset(leader->identity.name, 0, NAME_BYTES);
    g_strlcpy(leader->identity.name, name, NAME_BYTES);
    send_change(kernel, RECORD_EXEC, tid, leader);
}

/* Returns whether the record has to carry the task's name. */
static bool describe_unrecorded(const Task *task, struct unrecorded_task *unrecorded)
{
    if (!task || has_flag(task, TARGET_TIMELINE))
        return false;
    unrecorded->pid = task->identity.pid;
    memcpy(unrecorded->name, task->identity.name, NAME_BYTES);
    return true;
}

uint64_t simulated_switch(SimulatedKernel *kernel, unsigned cpu, uint32_t prev, uint8_t state,
                          uint32_t next)
{
    Task *leaving = find_task(kernel, prev), *arriving = find_task(kernel, next);
    struct switch_record record = {
        .header = {.kind = RECORD_SWITCH, .detail = state, .cpu = cpu, .tid = prev},
        .next_tid = next,
        .prev_is_target = has_flag(leaving, TARGET_TIMELINE),
        .next_is_target = has_flag(arriving, TARGET_TIMELINE),
    };
    bool is_whole = describe_unrecorded(leaving, &record.unrecorded) ||
                    describe_unrecorded(arriving, &record.unrecorded);
    if (leaving)
        leaving->state = state;
    if (arriving)
        arriving->state = STATE_RUNNING;
    if (state == STATE_EXITED)
        g_hash_table_remove(kernel->tasks, GUINT_TO_POINTER(prev));
    unsigned events = record.prev_is_target + record.next_is_target;
    size_t size = is_whole ? sizeof record : offsetof(struct switch_record, unrecorded);
    return events ? send_or_count(kernel, &record.header, size, events, state == STATE_EXITED)
                  : simulated_now_ns(kernel);
}

uint64_t simulated_wakeup(SimulatedKernel *kernel, unsigned cpu, uint32_t waker, uint32_t tid)
{
    Task *task = find_task(kernel, tid);
    task->state = STATE_RUNNABLE;
    struct wakeup_record record = {
        .header = {.kind = RECORD_WAKEUP,
                   .detail = waker ? CONTEXT_TASK : CONTEXT_IRQ,
                   .cpu = cpu,
                   .tid = tid},
        .waker.tid = waker,
    };
    bool is_whole = describe_unrecorded(find_task(kernel, waker), &record.waker.unrecorded);
    size_t size = is_whole ? sizeof record : offsetof(struct wakeup_record, waker.unrecorded);
    return has_flag(task, TARGET_TIMELINE) ? send_or_count(kernel, &record.header, size, 1, false)
                                           : simulated_now_ns(kernel);
}

void simulated_set_full(SimulatedKernel *kernel, bool is_full)
{
    kernel->is_full = is_full;
}

void simulated_skip_hooks(SimulatedKernel *kernel, bool skips)
{
    kernel->skips_hooks = skips;
}

bool simulated_is_target(const SimulatedKernel *kernel, uint32_t tid)
{
    return has_flag(find_task(kernel, tid), TARGET_KNOWN);
}

bool simulated_is_loaded(const SimulatedKernel *kernel, const char *prefix)
{
    return g_hash_table_contains(kernel->loaded, prefix);
}

/* The interface */

static bool attach(Kernel *kernel, const KernelListener *listener, G_GNUC_UNUSED GError **error)
{
    simulation_of(kernel)->listener = *listener;
    return true;
}

static void drain_ring(Kernel *interface, unsigned ring)
{
    SimulatedKernel *kernel = simulation_of(interface);
    for (int result = 0; result >= 0 && kernel->rings[ring].length;) {
        g_autoptr(GBytes) record = g_queue_pop_head(&kernel->rings[ring]);
        result = kernel->listener.record(kernel->listener.context,
                                         (void *)g_bytes_get_data(record, NULL),
                                         g_bytes_get_size(record));
    }
}

static void drain_mappings(G_GNUC_UNUSED Kernel *kernel)
{
}

/* Only a fork's hook is counted, as when the kernel's guard against recursion leaves it out. */
static uint64_t count_skipped_hooks(Kernel *kernel)
{
    return simulation_of(kernel)->skipped_hooks;
}

static void set_asleep(G_GNUC_UNUSED Kernel *kernel, G_GNUC_UNUSED bool is_asleep)
{
}

static GPtrArray *threads_of(const SimulatedKernel *kernel, pid_t id, bool is_thread)
{
    GPtrArray *threads = g_ptr_array_new();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, kernel->tasks);
    for (Task *task; g_hash_table_iter_next(&iterator, NULL, (void **)&task);)
        if ((is_thread ? task->identity.tid : task->identity.pid) == (uint32_t)id)
            g_ptr_array_insert(threads, task->identity.tid == task->identity.pid ? 0 : -1, task);
    return threads;
}

static GArray *mark(Kernel *kernel, pid_t pid, const struct mark_request *request,
                    G_GNUC_UNUSED GError **error)
{
    GArray *marked = g_array_new(false, false, sizeof(struct thread_identity));
    g_autoptr(GPtrArray) threads = threads_of(simulation_of(kernel), pid, false);
    for (guint i = 0; i < threads->len; i++) {
        struct thread_identity *identity = &((Task *)threads->pdata[i])->identity;
        if (request->born_ns && request->born_ns != identity->process_born_ns)
            continue;
        if (!identity->mode.flags)
            identity->space = request->space;
        identity->mode = request->mode;
        if (identity->mode.flags)
            g_array_append_val(marked, *identity);
    }
    return marked;
}

/* Every thread answers at once, so there is nothing to read. */
static int open_scan(Kernel *kernel, pid_t id, bool is_thread)
{
    g_autoptr(GPtrArray) threads = threads_of(simulation_of(kernel), id, is_thread);
    for (guint i = 0; i < threads->len; i++) {
        const Task *task = threads->pdata[i];
        struct stack_record record = {
            {.kind = RECORD_FOUND, .detail = task->state, .tid = task->identity.tid}};
        if (has_flag(task, TARGET_TIMELINE))
            send_or_count(simulation_of(kernel), &record.header, sizeof record, 1, false);
    }
    return -1;
}

static bool has_process(Kernel *kernel, pid_t pid)
{
    return find_task(simulation_of(kernel), pid);
}

static AddressSpace *read_mappings(Kernel *kernel, G_GNUC_UNUSED Modules *modules, pid_t pid,
                                   G_GNUC_UNUSED GError **error)
{
    return has_process(kernel, pid) ? address_space_new(pid) : NULL;
}

static void list_process(G_GNUC_UNUSED void *tid, void *data, void *processes)
{
    const Task *task = data;
    ProcessStatus status = {.pid = (pid_t)task->identity.pid, .parent = (pid_t)task->parent};
    memcpy(status.name, task->identity.name, NAME_BYTES);
    if (task->identity.tid == task->identity.pid)
        g_array_append_val(processes, status);
}

static GArray *list_processes(Kernel *kernel)
{
    GArray *processes = g_array_new(false, false, sizeof(ProcessStatus));
    g_hash_table_foreach(simulation_of(kernel)->tasks, list_process, processes);
    return processes;
}

static bool set_loaded(Kernel *kernel, const ProgramGroup *group, bool is_loaded)
{
    if (is_loaded)
        g_hash_table_add(simulation_of(kernel)->loaded, (void *)group->prefix);
    else
        g_hash_table_remove(simulation_of(kernel)->loaded, group->prefix);
    return true;
}

static GPtrArray *start_sampler(G_GNUC_UNUSED Kernel *kernel,
                                G_GNUC_UNUSED const SamplerOptions *options,
                                G_GNUC_UNUSED GError **error)
{
    return g_ptr_array_new();
}

static void free_kernel(Kernel *interface)
{
    SimulatedKernel *kernel = simulation_of(interface);
    for (unsigned ring = 0; ring < interface->ring_count; ring++)
        g_queue_clear_full(&kernel->rings[ring], (GDestroyNotify)g_bytes_unref);
    close(interface->ring_fd);
    g_aligned_free((void *)interface->cpu_states);
    g_hash_table_unref(kernel->tasks);
    g_hash_table_unref(kernel->loaded);
    g_free(kernel->nodes.chains);
    g_aligned_free(kernel->nodes.cells);
    g_free(kernel->rings);
    g_free(kernel);
}

SimulatedKernel *simulated_kernel_new(unsigned cpu_count)
{
    /* The rest serve stacks, uprobes and hotplug, of which there are none here. */
    static const KernelOps ops = {
        .free = free_kernel,
        .attach = attach,
        .drain_ring = drain_ring,
        .drain_mappings = drain_mappings,
        .count_skipped_hooks = count_skipped_hooks,
        .set_asleep = set_asleep,
        .mark = mark,
        .open_scan = open_scan,
        .read_mappings = read_mappings,
        .list_processes = list_processes,
        .has_process = has_process,
        .set_loaded = set_loaded,
        .start_sampler = start_sampler,
    };
    SimulatedKernel *kernel = g_new(SimulatedKernel, 1);
    *kernel = (SimulatedKernel){
        .tasks = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .loaded = g_hash_table_new(g_str_hash, g_str_equal),
        .rings = g_new0(GQueue, rings_needed(cpu_count)),
        .last_space = FIRST_SPACE,
        .nodes = {g_new0(uint64_t, NODE_CAPACITY),
                  g_aligned_alloc0(NODE_CAPACITY + 1, sizeof(struct node_cell),
                                   _Alignof(struct node_cell)),
                  NODE_CAPACITY, NODE_CAPACITY},
    };
    kernel->kernel = (Kernel){
        .ops = &ops,
        .cpu_count = cpu_count,
        .ring_count = rings_needed(cpu_count),
        .ring_fd = eventfd(0, EFD_CLOEXEC),
        .mapping_fd = -1,
        .nodes = node_map_table(&kernel->nodes),
        .cpu_states =
            g_aligned_alloc0(cpu_count, sizeof(struct cpu_state), _Alignof(struct cpu_state)),
        .watch = &kernel->watch,
        .hotplug_steps = &kernel->hotplug_steps,
    };
    return kernel;
}

Kernel *simulated_kernel_interface(SimulatedKernel *kernel)
{
    return &kernel->kernel;
}
