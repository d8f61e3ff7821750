/*
 * What programs on uprobes share. Unlike the other hooks they run with interrupts on, and may be
 * preempted, so they must not use the scratch space of those.
 */
#pragma once

#include "bpf/arch/arch.h"
#include "bpf/ring.h"

/* By a cookie's account. The trap costs more than the program, so the budget goes by this. */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, PROBE_ACCOUNTS);
    __type(key, __u32);
    __type(value, __u64);
} probe_hits __weak SEC(".maps");

/*
 * The kernel fixes at load time whether a program goes on a perf event or on a multi-uprobe link.
 * So each is defined twice, the second time with MULTI_UPROBE_SUFFIX after its name.
 */
#define UPROBE_PROGRAM(name)                                                                       \
    static __always_inline int run_##name(struct pt_regs *ctx);                                    \
    SEC("?uprobe") int name(struct pt_regs *ctx)                                                   \
    {                                                                                              \
        return run_##name(ctx);                                                                    \
    }                                                                                              \
    SEC("?uprobe") int name##_multi(struct pt_regs *ctx)                                           \
    {                                                                                              \
        return run_##name(ctx);                                                                    \
    }                                                                                              \
    static __always_inline int run_##name(struct pt_regs *ctx)

/* Each program starts with this. It counts the hit, and is NULL if the thread is no target. */
static __always_inline struct target *probed_target(__u64 cookie)
{
    __u32 account = COOKIE_ACCOUNT(cookie);
    __u64 *hits = bpf_map_lookup_elem(&probe_hits, &account);
    if (hits)
        ++*hits;
    struct task_struct *task = bpf_get_current_task_btf();
    learn_breakpoint_way(task);
    return target_of(task);
}
