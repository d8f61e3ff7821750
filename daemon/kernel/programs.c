#include "daemon/kernel/programs.h"

#include "daemon/base/procfs.h"
#include "daemon/kernel/cpus.h"
#include "daemon/kernel/kernel_support.h"
#include "daemon/kernel/mapping_feed.h"
#include "daemon/kernel/multi_uprobe.h"
#include "daemon/kernel/node_map.h"
#include "daemon/kernel/preempt_count.h"
#include "daemon/kernel/rings.h"
#include "daemon/kernel/sampler.h"
#include "daemon/kernel/scratch_space.h"
#include "lib/base/fd.h"

#include <bpf/bpf.h>
#include <recorder.skel.h>
#include <signal.h>
#include <sys/mman.h>

#define SIGNATURE_NODES_PER_RING 16384

typedef struct Programs {
    Kernel kernel;
    struct recorder *skeleton;
    GHashTable *groups; /* by ProgramGroup: a further instance, which shares the skeleton's maps */
    Rings *rings;
    MappingFeed *feed;
    KernelListener listener;
    NodeMap nodes;
} Programs;

static Programs *programs_of(Kernel *kernel)
{
    return (Programs *)kernel;
}

/* Loading */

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

static void configure(Programs *programs, const ProgramOptions *options,
                      const ProgramGroup *const *groups)
{
    unsigned cpu_count = programs->kernel.cpu_count;
    struct recorder *skeleton = programs->skeleton;
    programs->nodes.capacity = programs->kernel.ring_count * SIGNATURE_NODES_PER_RING;
    programs->nodes.chain_count = 2 * programs->nodes.capacity;
    skeleton->rodata->settings = (struct settings){
        .ring_bytes = UINT64_C(1) << (g_bit_storage(options->ring_bytes) - 1),
        .daemon_pid = getpid(),
        .page_bytes = getpagesize(),
        .chain_count = programs->nodes.chain_count,
        .preempt_count_offset = preempt_count_offset(),
        .iterator_scratch = cpu_count,
        .cross_check = options->cross_check,
    };
    bpf_map__set_max_entries(skeleton->maps.cpu_states, cpu_count);
    bpf_map__set_max_entries(skeleton->maps.cpu_notes, cpu_count);
    bpf_map__set_max_entries(skeleton->maps.rings, cpu_count);
    bpf_map__set_max_entries(skeleton->maps.scratches, cpu_count + 1);
    bpf_map__set_max_entries(skeleton->maps.node_chains, programs->nodes.chain_count);
    bpf_map__set_max_entries(skeleton->maps.node_cells, programs->nodes.capacity + 1);
    bpf_program__set_autoload(skeleton->progs.on_tree_write,
                              libbpf_find_vmlinux_btf_id("ma_write", BPF_TRACE_RAW_TP) > 0);
    bpf_program__set_autoattach(skeleton->progs.mark, false);
    bpf_program__set_autoattach(skeleton->progs.scan_task, false);

    bpf_map__set_autocreate(skeleton->maps.spare_scratches, false);
    struct bpf_map *map;
    bpf_object__for_each_map (map, skeleton->obj)
        for (const ProgramGroup *const *group = groups; *group; group++)
            if (g_str_has_prefix(bpf_map__name(map), (*group)->prefix))
                bpf_map__set_autocreate(map, false);
}

static bool map_arrays(Programs *programs, GError **error)
{
    const struct recorder *skeleton = programs->skeleton;
    if (!(programs->kernel.cpu_states = map_array(skeleton->maps.cpu_states)) ||
        !(programs->nodes.chains = map_array(skeleton->maps.node_chains)) ||
        !(programs->nodes.cells = map_array(skeleton->maps.node_cells)))
        return fail_errno(error, "cannot map the BPF arrays");
    return true;
}

/* All but the scratch space. */
static uint64_t count_map_bytes(const Programs *programs)
{
    const struct recorder *skeleton = programs->skeleton;
    uint64_t cpu_bytes = bpf_map__value_size(skeleton->maps.walks) +
                         bpf_map__value_size(skeleton->maps.cpu_notes) + sizeof(struct cpu_state);
    return programs->kernel.ring_count * skeleton->rodata->settings.ring_bytes +
           programs->kernel.cpu_count * cpu_bytes + array_bytes(skeleton->maps.node_chains) +
           array_bytes(skeleton->maps.node_cells);
}

static bool load(Programs *programs, const ProgramOptions *options,
                 const ProgramGroup *const *groups, GError **error)
{
    Kernel *kernel = &programs->kernel;
    int cpu_count = libbpf_num_possible_cpus();
    struct recorder *skeleton = programs->skeleton = cpu_count > 0 ? recorder__open() : NULL;
    if (!skeleton)
        return fail_errno(error, "cannot prepare the BPF programs");
    kernel->cpu_count = cpu_count;
    g_autoptr(GArray) present = cpus_read("present", cpu_count);
    kernel->ring_count = rings_needed(present->len);
    configure(programs, options, groups);
    if (recorder__load(skeleton)) {
        kernel_support_explain(errno, error);
        return false;
    }
    programs->rings = rings_new(bpf_map__fd(skeleton->maps.rings), kernel->ring_count, cpu_count,
                                skeleton->rodata->settings.ring_bytes, error);
    if (!programs->rings || !map_arrays(programs, error))
        return false;
    skeleton->data->interrupt_bits = preempt_count_interrupt_bits(
        skeleton->progs.probe_interrupt, &skeleton->data->preempt_count_in_interrupt);

    kernel->ring_fd = rings_fd(programs->rings);
    kernel->map_bytes = count_map_bytes(programs);
    kernel->knows_interrupts = skeleton->data->interrupt_bits != 0;
    kernel->nodes = node_map_table(&programs->nodes);
    kernel->watch = &skeleton->data->watch;
    kernel->hotplug_steps = &skeleton->data->hotplug_steps;
    return true;
}

static void unload(Kernel *kernel)
{
    Programs *programs = programs_of(kernel);
    if (programs->skeleton) {
        unmap_array((void *)kernel->cpu_states, programs->skeleton->maps.cpu_states);
        unmap_array(programs->nodes.chains, programs->skeleton->maps.node_chains);
        unmap_array(programs->nodes.cells, programs->skeleton->maps.node_cells);
    }
    mapping_feed_free(programs->feed);
    g_hash_table_unref(programs->groups);
    recorder__destroy(programs->skeleton);
    rings_free(programs->rings);
    g_free(programs);
}

/* Optional programs */

/* Does nothing for a group that takes no stacks. */
static bool add_spare_scratch_space(const Programs *programs, const struct recorder *instance,
                                    GError **error)
{
    const struct bpf_map *map = instance->maps.spare_scratches;
    g_autoptr(GArray) online = cpus_read("online", programs->kernel.cpu_count);
    return !bpf_map__autocreate(map) || scratch_space_add(map, online, &(uint64_t){0}, error);
}

static void choose_program(struct bpf_program *program, const char *prefix)
{
    const char *name = bpf_program__name(program);
    bool is_multi = g_str_has_suffix(name, MULTI_UPROBE_SUFFIX);
    bpf_program__set_autoload(program, g_str_has_prefix(name, prefix) &&
                                           (!is_multi || multi_uprobe_is_supported()));
    if (is_multi)
        bpf_program__set_expected_attach_type(program, MULTI_UPROBE_ATTACH_TYPE);
}

static bool load_group(const Programs *programs, const ProgramGroup *group,
                       struct recorder *instance)
{
    const char *prefix = group->prefix;
    struct bpf_program *program;
    bpf_object__for_each_program (program, instance->obj)
        choose_program(program, prefix);

    const struct bpf_map *first = NULL;
    struct bpf_map *map;
    bpf_object__for_each_map (map, instance->obj) {
        first = bpf_object__next_map(programs->skeleton->obj, first);
        if (!bpf_map__autocreate(first))
            bpf_map__set_autocreate(map, g_str_has_prefix(bpf_map__name(map), prefix));
        else if (bpf_map__reuse_fd(map, bpf_map__fd(first)))
            return false;
    }
    bpf_map__set_max_entries(instance->maps.spare_scratches, programs->kernel.cpu_count);
    bpf_map__set_autocreate(instance->maps.spare_scratches, group->takes_stacks);
    return bpf_object__load(instance->obj) == 0 &&
           add_spare_scratch_space(programs, instance, NULL) && recorder__attach(instance) == 0;
}

static void unload_group(void *instance)
{
    int error_number = errno;
    recorder__destroy(instance);
    errno = error_number;
}

static bool set_loaded(Kernel *kernel, const ProgramGroup *group, bool is_loaded)
{
    Programs *programs = programs_of(kernel);
    if (!is_loaded)
        g_hash_table_remove(programs->groups, group);
    if (!is_loaded || g_hash_table_contains(programs->groups, group))
        return true;
    struct recorder *instance = recorder__open();
    if (!instance || !load_group(programs, group, instance)) {
        unload_group(instance);
        return false;
    }
    g_hash_table_insert(programs->groups, (void *)group, instance);
    return true;
}

static gboolean has_prefix_of(void *group, G_GNUC_UNUSED void *instance, void *name)
{
    return g_str_has_prefix(name, ((const ProgramGroup *)group)->prefix);
}

/* The instance that has loaded the program or map of that name. */
static const struct bpf_object *object_with(const Programs *programs, const char *name)
{
    const struct recorder *instance =
        g_hash_table_find(programs->groups, has_prefix_of, (void *)name);
    return (instance ?: programs->skeleton)->obj;
}

static int find_fd(Kernel *kernel, const char *name)
{
    const struct bpf_object *object = object_with(programs_of(kernel), name);
    const struct bpf_program *program = bpf_object__find_program_by_name(object, name);
    return program ? bpf_program__fd(program) : bpf_object__find_map_fd_by_name(object, name);
}

static GPtrArray *start_sampler(Kernel *kernel, const SamplerOptions *options, GError **error)
{
    const struct bpf_object *object = object_with(programs_of(kernel), options->program);
    return sampler_start(bpf_object__find_program_by_name(object, options->program),
                         kernel->cpu_count, options, error);
}

/* The stream */

static bool add_scratch_space(Programs *programs, GError **error)
{
    Kernel *kernel = &programs->kernel;
    g_autoptr(GArray) indexes = cpus_read("online", kernel->cpu_count);
    g_array_append_val(indexes, programs->skeleton->rodata->settings.iterator_scratch);
    bool is_good =
        scratch_space_add(programs->skeleton->maps.scratches, indexes, &kernel->map_bytes, error);
    g_autoptr(GList) instances = g_hash_table_get_values(programs->groups);
    for (const GList *link = instances; is_good && link; link = link->next)
        is_good = add_spare_scratch_space(programs, link->data, error);
    return is_good;
}

static bool follow_cpus(Kernel *kernel, GError **error)
{
    Programs *programs = programs_of(kernel);
    if (!add_scratch_space(programs, error))
        return false;
    MappingFeed *feed = mapping_feed_open(kernel->cpu_count, &programs->listener, error);
    if (!feed)
        return false;
    mapping_feed_free(programs->feed);
    programs->feed = feed;
    kernel->mapping_fd = mapping_feed_fd(feed);
    return true;
}

static bool attach(Kernel *kernel, const KernelListener *listener, GError **error)
{
    Programs *programs = programs_of(kernel);
    programs->listener = *listener;
    if (!rings_listen(programs->rings, listener, error) || !follow_cpus(kernel, error))
        return false;
    return recorder__attach(programs->skeleton) == 0 ||
           fail_errno(error, "cannot attach to the scheduler's tracepoints");
}

static void drain_ring(Kernel *kernel, unsigned ring)
{
    rings_drain(programs_of(kernel)->rings, ring);
}

static void drain_mappings(Kernel *kernel)
{
    mapping_feed_drain(programs_of(kernel)->feed);
}

static uint64_t count_skipped_hooks(Kernel *kernel)
{
    uint64_t count = 0;
    struct bpf_program *program;
    bpf_object__for_each_program (program, programs_of(kernel)->skeleton->obj) {
        struct bpf_prog_info info = {0};
        if (bpf_program__autoload(program) &&
            bpf_program__expected_attach_type(program) == BPF_TRACE_RAW_TP &&
            bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &(__u32){sizeof info}) == 0)
            count += info.recursion_misses;
    }
    return count;
}

static void set_asleep(Kernel *kernel, bool is_asleep)
{
    Programs *programs = programs_of(kernel);
    __atomic_store_n(&programs->skeleton->data->daemon_asleep, is_asleep, __ATOMIC_SEQ_CST);
    if (is_asleep)
        rings_clear_wakeup(programs->rings);
}

/* Questions */

static int open_iterator(const struct bpf_program *program, union bpf_iter_link_info threads)
{
    LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = &threads,
                .iter_info_len = sizeof threads);
    AUTO_FD int link = bpf_link_create(bpf_program__fd(program), 0, BPF_TRACE_ITER, &options);
    return link < 0 ? -1 : bpf_iter_create(link);
}

static GArray *mark(Kernel *kernel, pid_t pid, const struct mark_request *request, GError **error)
{
    Programs *programs = programs_of(kernel);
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

static int open_scan(Kernel *kernel, pid_t id, bool is_thread)
{
    union bpf_iter_link_info threads = {
        .task = {.tid = is_thread ? id : 0, .pid = is_thread ? 0 : id}};
    return open_iterator(programs_of(kernel)->skeleton->progs.scan_task, threads);
}

static AddressSpace *read_mappings(G_GNUC_UNUSED Kernel *kernel, Modules *modules, pid_t pid,
                                   GError **error)
{
    return address_space_read(modules, pid, error);
}

static GArray *list_processes(G_GNUC_UNUSED Kernel *kernel)
{
    return procfs_processes();
}

static bool has_process(G_GNUC_UNUSED Kernel *kernel, pid_t pid)
{
    return kill(pid, 0) == 0 || errno != ESRCH;
}

static const char *name_address(Kernel *kernel, uint64_t address)
{
    const Programs *programs = programs_of(kernel);
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &address, .ctx_size_in = sizeof address);
    if (bpf_prog_test_run_opts(bpf_program__fd(programs->skeleton->progs.name_address), &run))
        return "";
    return programs->skeleton->data->kernel_name;
}

Kernel *programs_load(const ProgramOptions *options, const ProgramGroup *const *groups,
                      GError **error)
{
    static const KernelOps ops = {
        .free = unload,
        .attach = attach,
        .drain_ring = drain_ring,
        .drain_mappings = drain_mappings,
        .follow_cpus = follow_cpus,
        .count_skipped_hooks = count_skipped_hooks,
        .set_asleep = set_asleep,
        .mark = mark,
        .open_scan = open_scan,
        .read_mappings = read_mappings,
        .list_processes = list_processes,
        .has_process = has_process,
        .set_loaded = set_loaded,
        .find_fd = find_fd,
        .start_sampler = start_sampler,
        .name_address = name_address,
    };
    if (!kernel_support_check(error))
        return NULL;
    Programs *programs = g_new(Programs, 1);
    *programs = (Programs){.kernel.ops = &ops,
                           .groups = g_hash_table_new_full(NULL, NULL, NULL, unload_group)};
    g_autoptr(Kernel) kernel = &programs->kernel;
    return load(programs, options, groups, error) ? g_steal_pointer(&kernel) : NULL;
}
