/* Tells whether a program runs in an interrupt, where the current task is only a bystander. */
#pragma once

#include "bpf/state.h"

static __always_inline __u32 preempt_count(struct cpu_state *state)
{
    return read_preempt_count(settings.preempt_count_offset, &state->preempt_count_address);
}

static __always_inline __u8 current_context(struct cpu_state *state)
{
    if (!interrupt_bits)
        return CONTEXT_UNKNOWN;
    __u32 count = preempt_count(state);
    if (count & interrupt_bits)
        return CONTEXT_IRQ;
    return count & SERVING_SOFTIRQ ? CONTEXT_SOFTIRQ : CONTEXT_TASK;
}
