/* Tells whether a program runs in an interrupt, which the current task has not caused. */
#pragma once

#include "bpf/state.h"

static __always_inline __u32 preempt_count(struct cpu_state *state)
{
    return read_preempt_count(settings.preempt_count_offset, &state->preempt_count_address);
}

/* PREEMPT_RT and `threadirqs` run handlers in kernel threads named irq/N-DEVICE and irq_work/CPU.
 */
static __always_inline bool is_interrupt_thread(const struct task_struct *task)
{
    const char *name = task->comm;
    return (task->flags & PF_KTHREAD) && name[0] == 'i' && name[1] == 'r' && name[2] == 'q' &&
           (name[3] == '/' || (name[3] == '_' && name[4] == 'w'));
}

static __always_inline __u8 current_context(struct cpu_state *state)
{
    if (!interrupt_bits)
        return CONTEXT_UNKNOWN;
    __u32 count = preempt_count(state);
    if (count & interrupt_bits)
        return CONTEXT_IRQ;
    const struct task_struct *task = bpf_get_current_task_btf();
    const struct task_struct___realtime *realtime = (const void *)task;
    if (bpf_core_field_exists(realtime->softirq_disable_cnt))
        count = realtime->softirq_disable_cnt;
    if (count & SERVING_SOFTIRQ)
        return CONTEXT_SOFTIRQ;
    return is_interrupt_thread(task) ? CONTEXT_IRQ : CONTEXT_TASK;
}
