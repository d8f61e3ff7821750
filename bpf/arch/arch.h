/* How the BPF programs get at a thread's registers, on the machine that they are built for. */
#pragma once

#include "lib/arch/arch.h"

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

struct task_struct;

/* The registers by which a signature knows a user stack. */
struct user_frame {
    __u64 ip;
    __u64 sp;
    __u64 fp;
    __u64 link;
};

#ifdef BPF_FOR_x86_64
#include "bpf/arch/x86_64/interrupts.h"
#include "bpf/arch/x86_64/registers.h"
#include "bpf/arch/x86_64/trap.h"
#endif

/*
 * No load before this is made after a load that follows it. BPF has no fence instruction, but an
 * atomic operation that returns a value is fully ordered, as it is in the kernel's memory model.
 */
static __always_inline void read_barrier(void)
{
    if (!LOADS_STAY_IN_ORDER) {
        __u64 word = 0;
        __sync_val_compare_and_swap(&word, 0, 0);
    }
    barrier();
}
