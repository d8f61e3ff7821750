/* Programs that the daemon runs over the threads of one process. */

#include "bpf/copy.h"
#include "bpf/cpu_holders.h"

struct mark_request mark_request SEC(".data");

/* Applies mark_request, and lists the threads that are targets afterwards. */
SEC("iter/task")
int mark(struct bpf_iter__task *ctx)
{
    struct task_struct *task = ctx->task;
    if (!task || (mark_request.born_ns && mark_request.born_ns != task->group_leader->start_time))
        return 0;
    if (!mark_request.mode.flags) {
        struct target *former = target_of(task);
        if (former) {
            former->mode.flags = 0;
            holders_dequeue(former);
        }
        bpf_task_storage_delete(&targets, task);
        return 0;
    }

    struct target fresh = {
        .tid = task->pid,
        .waker_context = CONTEXT_UNKNOWN,
        .space = mark_request.space,
        .asleep_since_ns = 1, /* for longer than anyone can tell */
    };
    struct target *target =
        bpf_task_storage_get(&targets, task, &fresh, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (!target)
        return 0;
    target->mode = mark_request.mode;

    /* Checked after marking: a thread that is no zombie yet will report its last switch. */
    if (task->exit_state)
        return 0;
    struct thread_identity identity = {0};
    identify(&identity, task, target);
    bpf_seq_write(ctx->meta->seq, &identity, sizeof identity);
    return 0;
}

static __always_inline bool is_on_cpu(struct task_struct *task)
{
    return BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu); /* an int or a byte, by version */
}

/* Reports each thread's state and stack. It writes a byte for each, so that reads set its pace. */
SEC("iter.s/task")
int scan_task(struct bpf_iter__task *ctx)
{
    struct task_struct *task = ctx->task;
    if (!task)
        return 0;
    bpf_seq_write(ctx->meta->seq, &(char){0}, 1);
    struct target *target = target_of(task);
    struct hook hook;
    if (!wants(target, TARGET_TIMELINE) || task->exit_state || !hook_begin(&hook))
        return 0;
    hook_end(&hook); /* the daemon is here, not draining, and this program may sleep */

    __u64 switches = task->nvcsw + task->nivcsw;
    __u8 state = is_on_cpu(task) ? STATE_RUNNING : off_cpu_state(task->__state);
    struct stack_record record = {.header = header_of(&hook, RECORD_FOUND, target->tid, state)};
    record.header.cpu = task->thread_info.cpu;
    if (state != STATE_RUNNING) {
        record.stacks.kernel = send_kernel_copy(&hook, task, 0, 0, REASON_FOUND, STACK_NONE);
        if (has_user_stack(task))
            record.stacks.user = send_user_copy(&hook, task, target, REASON_FOUND, STACK_NONE);
        /* If it ran meanwhile the copy is torn, and its own events tell its state. */
        barrier();
        if (is_on_cpu(task) || task->nvcsw + task->nivcsw != switches)
            return 0;
    }
    send_event(&hook, &record, sizeof record, 1);
    return 0;
}
