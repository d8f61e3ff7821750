/* Where the kernel keeps its preempt count, which no BPF helper gives. */
#pragma once

#include <bpf/btf.h>
#include <stdint.h>

/* What read_preempt_count() in bpf/arch/ needs to find the count, or 0 if BTF does not say. */
int64_t preempt_count_locate(const struct btf *kernel);
