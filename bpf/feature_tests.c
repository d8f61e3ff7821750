/* Questions that the daemon puts to the kernel. None of these stays attached. */

#include "bpf/interrupt.h"

/* Bit 31 stands in for the answer if that is 0. */
__u32 preempt_count_in_interrupt SEC(".data");

/* Run once from a timer interrupt, to see which bits of the preempt count this kernel sets there.
 */
SEC("perf_event")
int probe_interrupt(void *ctx)
{
    struct cpu_state *state = cpu_state_of(bpf_get_smp_processor_id());
    if (state)
        preempt_count_in_interrupt = preempt_count(state) | 1U << 31;
    return 0;
}

char kernel_name[KERNEL_NAME_BYTES] SEC(".data");

/* Asks kallsyms itself, which knows of modules and programs that were loaded a moment ago. */
SEC("raw_tp")
int name_address(struct bpf_raw_tracepoint_args *ctx)
{
    BPF_SNPRINTF(kernel_name, sizeof kernel_name, "%ps", (void *)ctx->args[0]);
    return 0;
}
