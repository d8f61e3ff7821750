#include "daemon/kernel/programs.h"

#include "daemon/kernel/kernel_support.h"
#include "daemon/kernel/preempt_count.h"
#include "lib/base/fd.h"

#include <bpf/bpf.h>
#include <recorder.skel.h>
#include <sys/mman.h>

#define CPUS_PER_RING 8
#define SIGNATURE_NODES_PER_RING 16384

/* A source's programs, whose sections start with '?', and its own maps have names with its prefix.
 */
static const struct {
    const char *prefix;
    const char *option;
    unsigned flag;
    bool takes_stacks;
} sources[SOURCE_COUNT] = {
    [SOURCE_PERF] = {"perf_", "--event", TARGET_PERF_SAMPLES, true},
    [SOURCE_FAULTS] = {"fault_", "--memory", TARGET_FAULTS, true},
    [SOURCE_PROBES] = {"trap_", "--span, --usdt and --tokio-polls", TARGET_PROBES},
    [SOURCE_HEAP] = {"heap_", "--memory=heap", TARGET_HEAP, true},
    [SOURCE_INTERRUPTS] = {"interrupt_", "--interrupts", TARGET_INTERRUPTS},
};

struct Programs {
    struct recorder *skeleton;
    struct recorder *sources[SOURCE_COUNT]; /* further instances, which share its maps */
    unsigned cpu_count;
    unsigned ring_count;
    int *ring_fds;
    struct cpu_state *cpu_states;
    NodeMap nodes;
};

static size_t array_bytes(const struct bpf_map *array)
{
    return (size_t)bpf_map__max_entries(array) * bpf_map__value_size(array);
}

/* Returns NULL on failure. */
static void *map_array(const struct bpf_map *array)
{
    void *memory =
        mmap(NULL, array_bytes(array), PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(array), 0);
    return memory == MAP_FAILED ? NULL : memory;
}

static void unmap_array(void *memory, const struct bpf_map *array)
{
    if (memory)
        munmap(memory, array_bytes(array));
}

static void configure(Programs *programs, const ProgramOptions *options)
{
    struct recorder *skeleton = programs->skeleton;
    programs->nodes.capacity = programs->ring_count * SIGNATURE_NODES_PER_RING;
    programs->nodes.chain_count = 2 * programs->nodes.capacity;
    skeleton->rodata->settings = (struct settings){
        .ring_bytes = UINT64_C(1) << (g_bit_storage(options->ring_bytes) - 1),
        .daemon_pid = getpid(),
        .page_bytes = getpagesize(),
        .chain_count = programs->nodes.chain_count,
        .preempt_count_offset = preempt_count_offset(),
        .iterator_scratch = programs->cpu_count,
        .cross_check = options->cross_check,
    };
    bpf_map__set_max_entries(skeleton->maps.cpu_states, programs->cpu_count);
    bpf_map__set_max_entries(skeleton->maps.rings, programs->cpu_count);
    bpf_map__set_max_entries(skeleton->maps.scratches, programs->cpu_count + 1);
    bpf_map__set_max_entries(skeleton->maps.node_chains, programs->nodes.chain_count);
    bpf_map__set_max_entries(skeleton->maps.node_cells, programs->nodes.capacity + 1);
    bpf_program__set_autoattach(skeleton->progs.mark, false);
    bpf_program__set_autoattach(skeleton->progs.survey, false);

    bpf_map__set_autocreate(skeleton->maps.spare_scratches, false);
    struct bpf_map *map;
    bpf_object__for_each_map (map, skeleton->obj)
        for (Source source = 0; source < SOURCE_COUNT; source++)
            if (g_str_has_prefix(bpf_map__name(map), sources[source].prefix))
                bpf_map__set_autocreate(map, false);
}

static bool create_rings(Programs *programs, uint64_t ring_bytes, GError **error)
{
    for (unsigned ring = 0; ring < programs->ring_count; ring++) {
        programs->ring_fds[ring] =
            bpf_map_create(BPF_MAP_TYPE_RINGBUF, "dial9_ring", 0, 0, ring_bytes, NULL);
        if (programs->ring_fds[ring] < 0)
            return fail_errno(error, "cannot create a ring buffer");
    }

    /* One batch, because each update of a map of maps waits for an RCU grace period. */
    g_autofree uint32_t *cpus = g_new(uint32_t, programs->cpu_count);
    g_autofree int *fds = g_new(int, programs->cpu_count);
    for (unsigned cpu = 0; cpu < programs->cpu_count; cpu++) {
        cpus[cpu] = cpu;
        fds[cpu] = programs->ring_fds[cpu / CPUS_PER_RING];
    }
    uint32_t count = programs->cpu_count;
    if (bpf_map_update_batch(bpf_map__fd(programs->skeleton->maps.rings), cpus, fds, &count, NULL))
        return fail_errno(error, "cannot assign the ring buffers");
    return true;
}

static bool map_arrays(Programs *programs, GError **error)
{
    const struct recorder *skeleton = programs->skeleton;
    if (!(programs->cpu_states = map_array(skeleton->maps.cpu_states)) ||
        !(programs->nodes.chains = map_array(skeleton->maps.node_chains)) ||
        !(programs->nodes.cells = map_array(skeleton->maps.node_cells)))
        return fail_errno(error, "cannot map the BPF arrays");
    return true;
}

Programs *programs_load(const ProgramOptions *options, GError **error)
{
    if (!kernel_support_check(error))
        return NULL;

    g_autoptr(Programs) programs = g_new0(Programs, 1);
    int cpu_count = libbpf_num_possible_cpus();
    programs->skeleton = cpu_count > 0 ? recorder__open() : NULL;
    if (!programs->skeleton) {
        fail_errno(error, "cannot prepare the BPF programs");
        return NULL;
    }
    programs->cpu_count = cpu_count;
    programs->ring_count = (cpu_count + CPUS_PER_RING - 1) / CPUS_PER_RING;
    programs->ring_fds = g_new(int, programs->ring_count);
    memset(programs->ring_fds, -1, programs->ring_count * sizeof(int));
    configure(programs, options);

    struct recorder *skeleton = programs->skeleton;
    if (recorder__load(skeleton)) {
        kernel_support_explain(errno, error);
        return NULL;
    }
    if (!create_rings(programs, skeleton->rodata->settings.ring_bytes, error) ||
        !map_arrays(programs, error))
        return NULL;
    skeleton->data->interrupt_bits = preempt_count_interrupt_bits(
        skeleton->progs.probe_interrupt, &skeleton->data->preempt_count_in_interrupt);
    return g_steal_pointer(&programs);
}

void programs_free(Programs *programs)
{
    if (!programs)
        return;
    if (programs->skeleton) {
        unmap_array(programs->cpu_states, programs->skeleton->maps.cpu_states);
        unmap_array(programs->nodes.chains, programs->skeleton->maps.node_chains);
        unmap_array(programs->nodes.cells, programs->skeleton->maps.node_cells);
    }
    programs_choose_sources(programs, 0, NULL);
    recorder__destroy(programs->skeleton);
    for (unsigned ring = 0; ring < programs->ring_count; ring++)
        fd_close(&programs->ring_fds[ring]);
    g_free(programs->ring_fds);
    g_free(programs);
}

bool programs_attach(Programs *programs, GError **error)
{
    if (recorder__attach(programs->skeleton))
        return fail_errno(error, "cannot attach to the scheduler's tracepoints");
    return true;
}

static bool load_source(const Programs *programs, Source source, struct recorder *instance)
{
    const char *prefix = sources[source].prefix;
    struct bpf_program *program;
    bpf_object__for_each_program (program, instance->obj)
        bpf_program__set_autoload(program, g_str_has_prefix(bpf_program__name(program), prefix));

    const struct bpf_map *first = NULL;
    struct bpf_map *map;
    bpf_object__for_each_map (map, instance->obj) {
        first = bpf_object__next_map(programs->skeleton->obj, first);
        if (!bpf_map__autocreate(first))
            bpf_map__set_autocreate(map, g_str_has_prefix(bpf_map__name(map), prefix));
        else if (bpf_map__reuse_fd(map, bpf_map__fd(first)))
            return false;
    }
    bpf_map__set_max_entries(instance->maps.spare_scratches, programs->cpu_count);
    bpf_map__set_autocreate(instance->maps.spare_scratches, sources[source].takes_stacks);
    return bpf_object__load(instance->obj) == 0 && recorder__attach(instance) == 0;
}

bool programs_choose_sources(Programs *programs, unsigned flags, GError **error)
{
    for (Source source = 0; source < SOURCE_COUNT; source++) {
        struct recorder **instance = &programs->sources[source];
        if (!(flags & sources[source].flag)) {
            g_clear_pointer(instance, recorder__destroy);
        } else if (!*instance &&
                   !((*instance = recorder__open()) && load_source(programs, source, *instance))) {
            fail_errno(error, "cannot load the BPF programs of %s", sources[source].option);
            g_clear_pointer(instance, recorder__destroy);
            return false;
        }
    }
    return true;
}

int programs_source_fd(const Programs *programs, Source source, const char *program)
{
    return bpf_program__fd(
        bpf_object__find_program_by_name(programs->sources[source]->obj, program));
}

struct bpf_link *programs_attach_sampler(Programs *programs, int perf_fd, uint64_t cookie,
                                         GError **error)
{
    LIBBPF_OPTS(bpf_perf_event_opts, options, .bpf_cookie = cookie);
    struct bpf_link *link = bpf_program__attach_perf_event_opts(
        cookie ? programs->sources[SOURCE_PERF]->progs.perf_on_overflow
               : programs->skeleton->progs.on_sample,
        perf_fd, &options);
    if (!link)
        fail_errno(error, "cannot attach to a perf event");
    return link;
}

static int open_iterator(const struct bpf_program *program, union bpf_iter_link_info threads)
{
    LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = &threads,
                .iter_info_len = sizeof threads);
    AUTO_FD int link = bpf_link_create(bpf_program__fd(program), 0, BPF_TRACE_ITER, &options);
    return link < 0 ? -1 : bpf_iter_create(link);
}

GArray *programs_mark(Programs *programs, pid_t pid, const struct mark_request *request,
                      GError **error)
{
    AUTO_FD int fd =
        open_iterator(programs->skeleton->progs.mark, (union bpf_iter_link_info){.task.pid = pid});
    programs->skeleton->data->mark_request = *request;

    g_autoptr(GArray) threads = g_array_new(false, false, sizeof(struct thread_identity));
    struct thread_identity batch[64];
    ssize_t size = -1;
    while (fd >= 0 && (size = read(fd, batch, sizeof batch)) > 0)
        g_array_append_vals(threads, batch, size / sizeof *batch);
    if (size < 0) {
        fail_errno(error, "cannot list the threads of process %d", pid);
        return NULL;
    }
    return g_steal_pointer(&threads);
}

int programs_open_survey(Programs *programs, pid_t id, bool is_thread)
{
    union bpf_iter_link_info threads = {
        .task = {.tid = is_thread ? id : 0, .pid = is_thread ? 0 : id}};
    return open_iterator(programs->skeleton->progs.survey, threads);
}

void programs_watch(Programs *programs, unsigned flags)
{
    __atomic_store_n(&programs->skeleton->data->watch, flags, __ATOMIC_SEQ_CST);
}

int programs_usdt_places_fd(const Programs *programs)
{
    return bpf_map__fd(programs->sources[SOURCE_PROBES]->maps.trap_usdt_places);
}

uint64_t programs_probe_hits(const Programs *programs, uint32_t account)
{
    g_autofree uint64_t *by_cpu = g_new0(uint64_t, programs->cpu_count);
    bpf_map_lookup_elem(bpf_map__fd(programs->skeleton->maps.probe_hits), &account, by_cpu);
    uint64_t hits = 0;
    for (unsigned cpu = 0; cpu < programs->cpu_count; cpu++)
        hits += by_cpu[cpu];
    return hits;
}

void programs_hurry_children(Programs *programs, bool are_urgent)
{
    programs->skeleton->data->children_are_urgent = are_urgent;
}

const char *programs_name_address(Programs *programs, uint64_t address)
{
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &address, .ctx_size_in = sizeof address);
    if (bpf_prog_test_run_opts(bpf_program__fd(programs->skeleton->progs.name_address), &run))
        return "";
    return programs->skeleton->data->kernel_name;
}

unsigned programs_cpu_count(const Programs *programs)
{
    return programs->cpu_count;
}

volatile struct cpu_state *programs_cpu_state(Programs *programs, unsigned cpu)
{
    return &programs->cpu_states[cpu];
}

unsigned programs_ring_count(const Programs *programs)
{
    return programs->ring_count;
}

int programs_ring_fd(const Programs *programs, unsigned ring)
{
    return programs->ring_fds[ring];
}

NodeTable programs_node_table(Programs *programs)
{
    return node_map_table(&programs->nodes);
}

void programs_set_asleep(Programs *programs, bool asleep)
{
    __atomic_store_n(&programs->skeleton->data->daemon_asleep, asleep, __ATOMIC_SEQ_CST);
}

uint64_t programs_hotplug_steps(const Programs *programs)
{
    return __atomic_load_n(&programs->skeleton->data->hotplug_steps, __ATOMIC_RELAXED);
}

bool programs_know_interrupts(const Programs *programs)
{
    return programs->skeleton->data->interrupt_bits != 0;
}

uint64_t programs_map_bytes(const Programs *programs)
{
    const struct recorder *skeleton = programs->skeleton;
    uint64_t cpu_bytes = bpf_map__value_size(skeleton->maps.scratches) +
                         bpf_map__value_size(skeleton->maps.walks) + sizeof(struct cpu_state);
    return programs->ring_count * skeleton->rodata->settings.ring_bytes +
           (programs->cpu_count + 1) * cpu_bytes + array_bytes(skeleton->maps.node_chains) +
           array_bytes(skeleton->maps.node_cells);
}
