/*
 * Links that hold many uprobes of one file, which libbpf 1.1 does not know. The kernel takes all of
 * a link's probes out in one wait for RCU, where it waits for each perf event in turn.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* BPF_TRACE_UPROBE_MULTI, which a program needs as its expected attach type. */
#define MULTI_UPROBE_ATTACH_TYPE 48

typedef struct MultiUprobe {
    const char *path;
    const uint64_t *offsets;
    const uint64_t *semaphores;
    const uint64_t *cookies;
    uint32_t count;
    uint32_t flags;
    pid_t pid; /* the probes go in only while this process's main thread lives */
    uint32_t padding;
} MultiUprobe;

/* Whether the kernel has such links, and fires them in every thread of the process. */
bool multi_uprobe_is_supported(void);

/* Returns the link's descriptor, or -1 with errno. */
int multi_uprobe_attach(int program_fd, const MultiUprobe *probes);
