/*
 * All that capture asks of the kernel. programs.c answers with BPF and perf. The unit tests answer
 * with a simulation, so that everything above this interface also runs without root.
 */
#pragma once

#include "bpf/shared.h"
#include "daemon/stacks/address_space.h"
#include "daemon/stacks/signatures.h"
#include "lib/base/error.h"

#include <stdint.h>
#include <sys/types.h>

typedef struct Kernel Kernel;

typedef struct KernelListener {
    /* Takes a record of a ring. A negative result ends that ring's drain. */
    int (*record)(void *context, void *record, size_t size);
    void (*mapped)(void *context, pid_t pid, const MappingInfo *mapping);
    void (*lost_mappings)(void *context, uint64_t count);
    void *context;
} KernelListener;

/* BPF programs that are loaded only while a session wants them. Their sections start with '?'. */
typedef struct ProgramGroup {
    const char *prefix; /* of the names of the programs, and of the maps that only they use */
    bool takes_stacks;
} ProgramGroup;

typedef struct SamplerOptions {
    const char *program;
    const char *event;
    uint64_t freq;
    uint64_t period; /* if not 0, in place of freq. With neither, nothing is sampled. */
    uint64_t cookie;
} SamplerOptions;

typedef struct KernelOps {
    void (*free)(Kernel *kernel);

    /* Starts the hooks that every session needs. */
    bool (*attach)(Kernel *kernel, const KernelListener *listener, GError **error);

    /* Each passes what is waiting to the listener. */
    void (*drain_ring)(Kernel *kernel, unsigned ring);
    void (*drain_mappings)(Kernel *kernel);

    /* Takes in the CPUs that are online now. It changes mapping_fd. */
    bool (*follow_cpus)(Kernel *kernel, GError **error);

    /* How often the kernel has left out a hook, because that program was already running there. */
    uint64_t (*count_skipped_hooks)(Kernel *kernel);

    /* While the daemon is asleep, an urgent record or a filling ring makes ring_fd readable. */
    void (*set_asleep)(Kernel *kernel, bool is_asleep);

    /* Applies a request to a process, and returns its target threads as struct thread_identity. */
    GArray *(*mark)(Kernel *kernel, pid_t pid, const struct mark_request *request, GError **error);

    /*
     * Returns a descriptor, or -1. For each byte read from it, one thread sends RECORD_FOUND: each
     * of a process in turn, or just the one with that id.
     */
    int (*open_scan)(Kernel *kernel, pid_t id, bool is_thread);

    /* These say what /proc does now. The list is of ProcessStatus. */
    AddressSpace *(*read_mappings)(Kernel *kernel, Modules *modules, pid_t pid, GError **error);
    GArray *(*list_processes)(Kernel *kernel);
    bool (*has_process)(Kernel *kernel, pid_t pid);

    /* Loads and attaches a group, or unloads it, unless that is done. A failure sets errno. */
    bool (*set_loaded)(Kernel *kernel, const ProgramGroup *group, bool is_loaded);

    /* The descriptor of a loaded program or map, by its name. */
    int (*find_fd)(Kernel *kernel, const char *name);

    /* Runs a loaded program from a perf event of each online CPU, until the result is freed. */
    GPtrArray *(*start_sampler)(Kernel *kernel, const SamplerOptions *options, GError **error);

    /* What kallsyms calls an address, as "%ps" prints it. Valid until the next call. */
    const char *(*name_address)(Kernel *kernel, uint64_t address);
} KernelOps;

struct Kernel {
    const KernelOps *ops;
    unsigned cpu_count; /* that are possible */
    unsigned ring_count;
    int ring_fd;
    int mapping_fd;     /* becomes readable when any process maps code */
    uint64_t map_bytes; /* kernel memory in the rings and the arrays */
    bool knows_interrupts;
    NodeTable nodes;

    /* Memory that is shared with the BPF programs. */
    volatile struct cpu_state *cpu_states;
    volatile __u32 *watch;               /* a set of enum watch_flag */
    const volatile __u64 *hotplug_steps; /* grows whenever a CPU comes or goes */
};

/* Of the watch flags in `mask`, leaves just `flags` set. */
static inline void kernel_watch(Kernel *kernel, unsigned mask, unsigned flags)
{
    __atomic_store_n(kernel->watch, (*kernel->watch & ~mask) | flags, __ATOMIC_SEQ_CST);
}

static inline void kernel_free(Kernel *kernel)
{
    if (kernel)
        kernel->ops->free(kernel);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Kernel, kernel_free)
