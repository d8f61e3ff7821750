/* The count and the run queue are per-CPU variables, so the distance between them is fixed. */
#include "lib/arch/preempt_count.h"

#include <glib.h>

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

int64_t preempt_count_locate(const struct btf *kernel)
{
    int64_t run_queue = per_cpu_offset(kernel, "runqueues");
    int64_t count = per_cpu_offset(kernel, "__preempt_count");
    /* From Linux 6.2 to 6.14 it follows the current task's pointer in pcpu_hot. */
    int64_t hot = per_cpu_offset(kernel, "pcpu_hot");
    if (count < 0 && hot >= 0)
        count = hot + (int64_t)sizeof(void *);
    return run_queue < 0 || count < 0 ? 0 : count - run_queue;
}
