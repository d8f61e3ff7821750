/*
 * Undoes another tool's return probes in a copy of a stack. The kernel replaces a probed call's
 * return address with that of a trampoline, and keeps the true one in a list for each thread.
 */
#pragma once

#include "bpf/state.h"

#define MAX_RETURN_PROBES 64 /* the kernel's MAX_URETPROBE_DEPTH */

struct restoration {
    struct user_copy *copy;
    const struct return_instance *next;
    __u64 trampoline;
};

/* Where the word at an address is in the copy's bytes, or COPY_MAX_BYTES. */
static __always_inline __u64 place_in_copy(const struct user_copy *copy, __u64 address)
{
    __u64 start = 0;
    for (__u32 run = 0; run < COPY_MAX_RUNS && run < copy->run_count; run++) {
        if (address - copy->runs[run].address < copy->runs[run].size)
            return start + address - copy->runs[run].address;
        start += copy->runs[run].size;
    }
    return COPY_MAX_BYTES;
}

/* A bpf_loop() step. The list also holds calls that longjmp() has left, whose slots are reused. */
static inline long restore_return_address(__u32 step, struct restoration *restoration)
{
    const struct return_instance *call = restoration->next;
    if (!call)
        return 1;
    restoration->next = BPF_CORE_READ(call, next);
    __u64 original = BPF_CORE_READ(call, orig_ret_vaddr);
    __u64 place = place_in_copy(restoration->copy, BPF_CORE_READ(call, stack));
    barrier_var(place);
    if (place >= COPY_MAX_BYTES)
        return 0;
    __u64 *word = (__u64 *)(restoration->copy->bytes + place);
    if (*word == restoration->trampoline)
        *word = original;
    return 0;
}

static __always_inline void undo_return_probes(struct user_copy *copy,
                                               const struct task_struct *task)
{
    const struct return_instance *innermost = pending_return_probes(task);
    if (!innermost)
        return;
    struct restoration restoration = {copy, innermost, return_trampoline(task)};
    leave_return_trampoline(copy->registers, innermost, restoration.trampoline);
    bpf_loop(MAX_RETURN_PROBES, restore_return_address, &restoration, 0);
}
