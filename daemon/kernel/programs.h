/* The BPF programs and their maps: loading them, attaching them and putting questions to them. */
#pragma once

#include "bpf/shared.h"
#include "daemon/kernel/node_map.h"
#include "lib/base/error.h"

#include <stdint.h>
#include <sys/types.h>

typedef struct Programs Programs;

typedef struct ProgramOptions {
    uint64_t ring_bytes; /* rounded down to a power of two */
    bool cross_check;
} ProgramOptions;

/* Attaches nothing. The error says what the kernel or the daemon's privileges lack. */
Programs *programs_load(const ProgramOptions *options, GError **error);
void programs_free(Programs *programs);

bool programs_attach(Programs *programs, GError **error);

/* Groups of programs that are loaded only while somebody wants them. */
typedef enum Source {
    SOURCE_PERF,
    SOURCE_FAULTS,
    SOURCE_HEAP,
    SOURCE_INTERRUPTS,
    SOURCE_PROBES,
    SOURCE_COUNT,
} Source;

/* Keeps loaded, and attached to their tracepoints, just those that serve these target flags. */
bool programs_choose_sources(Programs *programs, unsigned flags, GError **error);

/* Of a source that is loaded. */
int programs_source_fd(const Programs *programs, Source source, const char *program);

/* Runs a sampling program on a perf event, which the link then owns. The clock's cookie is 0. */
struct bpf_link *programs_attach_sampler(Programs *programs, int perf_fd, uint64_t cookie,
                                         GError **error);

/* Applies a request to a process, and returns its target threads as struct thread_identity. */
GArray *programs_mark(Programs *programs, pid_t pid, const struct mark_request *request,
                      GError **error);

/*
 * Returns a descriptor. For each byte read from it, one thread sends RECORD_FOUND: each of a
 * process in turn, or just the one with that id.
 */
int programs_open_survey(Programs *programs, pid_t id, bool is_thread);

/* Takes a set of enum watch_flag. */
void programs_watch(Programs *programs, unsigned flags);

/* The map of the arguments of USDT probes, while SOURCE_PROBES is loaded. */
int programs_usdt_places_fd(const Programs *programs);

/* How often the uprobes of an account have fired. */
uint64_t programs_probe_hits(const Programs *programs, uint32_t account);

/* Whether the birth of a process should wake the daemon. */
void programs_hurry_children(Programs *programs, bool are_urgent);

/* What kallsyms calls an address, as "%ps" prints it. Valid until the next call. */
const char *programs_name_address(Programs *programs, uint64_t address);

unsigned programs_cpu_count(const Programs *programs);
volatile struct cpu_state *programs_cpu_state(Programs *programs, unsigned cpu);
unsigned programs_ring_count(const Programs *programs);
int programs_ring_fd(const Programs *programs, unsigned ring);
NodeTable programs_node_table(Programs *programs);

/* Whether an urgent record or a filling ring should wake the daemon. */
void programs_set_asleep(Programs *programs, bool asleep);

/* Grows whenever a CPU comes or goes. */
uint64_t programs_hotplug_steps(const Programs *programs);

bool programs_know_interrupts(const Programs *programs);

/* Kernel memory in the rings and the arrays. */
uint64_t programs_map_bytes(const Programs *programs);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Programs, programs_free)
