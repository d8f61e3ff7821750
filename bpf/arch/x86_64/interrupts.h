/* How an x86-64 kernel shows that it is in an interrupt. Include bpf/arch/arch.h instead. */
#pragma once

/* The tracepoints around two interrupts that are no device's, without "_entry" or "_exit". */
#define TIMER_TRACEPOINT "local_timer"
#define CALL_TRACEPOINT "call_function_single"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct cfs_rq {
    struct rq *rq;
};

struct sched_entity {
    struct cfs_rq *cfs_rq;
};

struct task_struct___queued {
    struct sched_entity se;
};

#pragma clang attribute pop

/*
 * The count's symbol needs KALLSYMS_ALL. But it is a per-CPU variable, so it lies at a fixed
 * `offset`, which BTF gives, from this CPU's run queue. `address` caches the sum for this CPU.
 */
static __always_inline __u32 read_preempt_count(__s64 offset, __u64 *address)
{
    if (!bpf_core_field_exists(struct sched_entity, cfs_rq) || !offset)
        return 0;
    if (!*address) {
        struct task_struct___queued *task = (void *)bpf_get_current_task_btf();
        *address = (__u64)BPF_CORE_READ(task, se.cfs_rq, rq) + offset;
    }
    __u32 count = 0;
    bpf_probe_read_kernel(&count, sizeof count, (const void *)*address);
    return count;
}
