/* Finds where the kernel keeps its preempt count, and which bits of it mean an interrupt. */
#pragma once

#include <bpf/libbpf.h>

/* What BPF needs to find the count, or 0 if BTF does not say. */
int64_t preempt_count_offset(void);

/* Runs `probe` in a timer interrupt, and reads the bits from its `answer`. 0 if that fails. */
uint32_t preempt_count_interrupt_bits(struct bpf_program *probe, const volatile __u32 *answer);
