#include "daemon/kernel/preempt_count.h"

#include "daemon/kernel/perf_event.h"
#include "lib/base/clock.h"

#include <bpf/btf.h>
#include <glib.h>
#include <unistd.h>

#define ANSWERED (1U << 31)

/* Returns the variable's offset in a CPU's data, or -1. */
static int64_t per_cpu_offset(const struct btf *btf, const char *name)
{
    int section_id = btf__find_by_name_kind(btf, ".data..percpu", BTF_KIND_DATASEC);
    if (section_id < 0)
        return -1;
    const struct btf_type *section = btf__type_by_id(btf, section_id);
    const struct btf_var_secinfo *variables = btf_var_secinfos(section);
    for (unsigned i = 0; i < btf_vlen(section); i++) {
        const struct btf_type *variable = btf__type_by_id(btf, variables[i].type);
        if (g_str_equal(btf__name_by_offset(btf, variable->name_off), name))
            return variables[i].offset;
    }
    return -1;
}

int64_t preempt_count_offset(void)
{
    struct btf *btf = btf__load_vmlinux_btf();
    if (!btf)
        return 0;
    int64_t run_queue = per_cpu_offset(btf, "runqueues");
    int64_t count = per_cpu_offset(btf, "__preempt_count");
    /* From Linux 6.2 to 6.14 it follows the current task's pointer in pcpu_hot. */
    int64_t hot = per_cpu_offset(btf, "pcpu_hot");
    if (count < 0 && hot >= 0)
        count = hot + (int64_t)sizeof(void *);
    btf__free(btf);
    return run_queue < 0 || count < 0 ? 0 : count - run_queue;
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
