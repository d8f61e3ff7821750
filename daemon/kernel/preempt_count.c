#include "daemon/kernel/preempt_count.h"

#include "daemon/kernel/perf_event.h"
#include "lib/arch/preempt_count.h"
#include "lib/base/clock.h"

#include <glib.h>
#include <unistd.h>

#define ANSWERED (1U << 31)

int64_t preempt_count_offset(void)
{
    struct btf *btf = btf__load_vmlinux_btf();
    if (!btf)
        return 0;
    int64_t offset = preempt_count_locate(btf);
    btf__free(btf);
    return offset;
}

uint32_t preempt_count_interrupt_bits(struct bpf_program *probe, const volatile __u32 *answer)
{
    struct perf_event_attr clock = perf_cpu_clock();
    clock.sample_period = 200 * NS_PER_US;
    int fd = perf_event_open(&clock, 0, -1);
    if (fd < 0)
        return 0;
    struct bpf_link *link = bpf_program__attach_perf_event(probe, fd);
    if (!link) {
        close(fd);
        return 0;
    }
    uint64_t give_up_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + 100 * NS_PER_MS;
    while (!*answer && clock_ns(CLOCK_THREAD_CPUTIME_ID) < give_up_ns)
        continue;
    bpf_link__destroy(link);

    /* Four bits count hard interrupts and the next count NMIs. Where they start has changed. */
    static const uint32_t layouts[] = {0x7f000000, 0x00ff0000};
    for (size_t i = 0; i < G_N_ELEMENTS(layouts); i++)
        if ((*answer & ~ANSWERED & layouts[i]) == (layouts[i] & -layouts[i]))
            return layouts[i];
    return 0;
}
