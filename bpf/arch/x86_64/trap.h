/* Sees through a uprobe's trap, so that a stack which is taken during one unwinds. */
#pragma once

#include "bpf/arch/x86_64/registers.h"

#define BREAKPOINT 0xcc
#define UPROBE_SLOT_BYTES 128
#define CODE_ALIGNMENT 16

/* What way_into_kernel() is for a breakpoint; 0 until a probe has fired. */
__u64 breakpoint_way __weak SEC(".data");

/* Just below the user registers, the kernel's entry code has left its return address. */
static __always_inline __u64 way_into_kernel(const struct pt_regs *regs)
{
    __u64 address = 0;
    bpf_probe_read_kernel(&address, sizeof address, (const char *)regs - sizeof address);
    return address;
}

static __always_inline void learn_breakpoint_way(struct task_struct *task)
{
    if (!breakpoint_way && !in_system_call(user_registers(task)))
        breakpoint_way = way_into_kernel(user_registers(task));
}

/*
 * Where the current thread is in its own code. The trap leaves ip past the breakpoint. The kernel
 * then moves it back, and either emulates the instruction or runs a copy in a page of its own.
 */
static __always_inline __u64 ip_without_uprobe(const struct task_struct *task,
                                               const struct pt_regs *regs)
{
    __u64 ip = regs->ip;
    const struct task_struct___machine *current = (const void *)task;
    if (!bpf_core_field_exists(current->utask))
        return ip;
    const struct uprobe_task *probed = current->utask;
    if (probed && ip - probed->xol_vaddr < UPROBE_SLOT_BYTES)
        return ip - probed->xol_vaddr + probed->vaddr;

    /* sp is 8 modulo 16 at an entry or a return, but not once a push has been emulated. */
    __u8 code[3];
    if (!breakpoint_way || regs->sp % 16 != 8 || way_into_kernel(regs) != breakpoint_way ||
        bpf_probe_read_user(code, sizeof code, (const void *)(ip - 2)) || code[1] != BREAKPOINT)
        return ip;
    /* Some compilers pad functions with breakpoints. */
    bool is_entry = ip % CODE_ALIGNMENT == 0 && (code[0] == BREAKPOINT || code[2] == BREAKPOINT);
    return is_entry ? ip : ip - 1;
}

/* The innermost call whose return address the kernel has replaced, or NULL. */
static __always_inline const struct return_instance *
pending_return_probes(const struct task_struct *task)
{
    const struct task_struct___machine *thread = (const void *)task;
    if (!bpf_core_field_exists(thread->utask) || !thread->utask)
        return NULL;
    return BPF_CORE_READ(thread, utask, return_instances);
}

/* It is the first slot of the page in which the kernel runs copies of probed instructions. */
static __always_inline __u64 return_trampoline(const struct task_struct *task)
{
    const struct task_struct___machine *thread = (const void *)task;
    return BPF_CORE_READ(thread, mm, uprobes_state.xol_area, vaddr);
}

/* Moves a thread that is in the trampoline on to where `call` returns. That pushes up to 3 words.
 */
static __always_inline void
leave_return_trampoline(__u64 *registers, const struct return_instance *call, __u64 trampoline)
{
    __u64 sp = BPF_CORE_READ(call, stack) + CALL_PUSH_BYTES;
    if (registers[REGISTER_IP] - trampoline < UPROBE_SLOT_BYTES &&
        sp - registers[REGISTER_SP] <= 3 * sizeof sp) {
        registers[REGISTER_IP] = BPF_CORE_READ(call, orig_ret_vaddr);
        registers[REGISTER_SP] = sp;
    }
}
