/*
 * Reports where a target's munmap or mremap takes code away, which perf does not. A tracepoint on a
 * system call would slow down every call on the host, so these use two that lie on the calls' way.
 */

#include "bpf/ring.h"

/* Returns the registers, if the current task may be a target and is in that system call. */
static __always_inline const struct pt_regs *registers_in(struct task_struct *task, long number)
{
    if (!task->bpf_storage)
        return NULL;
    const struct pt_regs *regs = user_registers(task);
    return system_call_number(regs) == number ? regs : NULL;
}

static __always_inline __u64 whole_pages(__u64 bytes)
{
    return (bytes + settings.page_bytes - 1) & -(__u64)settings.page_bytes;
}

static __always_inline void send_unmapping(struct task_struct *task, __u64 start, __u64 bytes,
                                           bool urgent)
{
    struct hook hook;
    if (!target_of(task) || !hook_begin(&hook))
        return;
    struct unmapping_record record = {header_of(&hook, RECORD_UNMAPPING, task->tgid, 0), start,
                                      start + whole_pages(bytes)};
    send_change(&hook, &record, sizeof record, 0, urgent);
    hook_end(&hook);
}

/* A munmap that changes the count of a file's resident pages can no longer fail. */
SEC("tp_btf/rss_stat")
int BPF_PROG(on_resident_change, struct mm_struct *memory, int counter)
{
    struct task_struct *task = bpf_get_current_task_btf();
    const struct pt_regs *regs = registers_in(task, SYSTEM_CALL_MUNMAP);
    if (regs && memory == task->mm && (counter == MM_FILEPAGES || counter == MM_SHMEMPAGES))
        send_unmapping(task, first_argument(regs), second_argument(regs), false);
    return 0;
}

/*
 * mremap stores the moved mapping in the process's maple tree, and whatever the daemon believes to
 * lie there is then wrong. The tracepoint fires for any value in any tree, and for the pieces of
 * mappings that the call splits.
 */
SEC("?tp_btf/ma_write")
int BPF_PROG(on_tree_write, const char *function, void *state, unsigned long pivot,
             const struct vm_area_struct *mapping)
{
    struct task_struct *task = bpf_get_current_task_btf();
    const struct pt_regs *regs = registers_in(task, SYSTEM_CALL_MREMAP);
    if (!regs || BPF_CORE_READ(mapping, vm_mm) != BPF_CORE_READ(task, mm))
        return 0;
    __u64 start = BPF_CORE_READ(mapping, vm_start), bytes = whole_pages(third_argument(regs));
    if (fourth_system_call_argument(regs) & MREMAP_FIXED)
        send_unmapping(task, fifth_argument(regs), bytes, true);
    else if ((BPF_CORE_READ(mapping, vm_flags) & VM_EXEC) && start != first_argument(regs) &&
             BPF_CORE_READ(mapping, vm_end) - start == bytes)
        send_unmapping(task, start, bytes, true);
    return 0;
}
