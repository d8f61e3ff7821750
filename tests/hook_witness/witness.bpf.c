/*
 * Follows the descendants of one process around the cycle asleep, waking, runnable, running. A
 * thread that jumps a step has passed a tracepoint at which the kernel did not run the program.
 * Apart from the kernel's types this shares nothing with dial9d, whose faults must not excuse it.
 */
#include "bpf/kernel.h"

char LICENSE[] SEC("license") = "GPL";

#define PID_LIMIT (1 << 22)

enum step {
    STEP_UNWATCHED,
    STEP_ASLEEP,
    STEP_RUNNABLE,
    STEP_RUNNING,
};

struct watched {
    __u8 step;
    __u8 is_waking; /* apart from the step, since a wakeup can begin before the thread sleeps */
};

/* By thread id. A lookup in task storage can fail, and that would look like a skipped hook. */
static struct watched threads[PID_LIMIT];

int ancestor_pid;
__u32 skip_count;
int skipped_tids[4096];

static __always_inline struct watched *watched_of(struct task_struct *task)
{
    struct watched *watched = &threads[task->pid & (PID_LIMIT - 1)];
    return watched->step == STEP_UNWATCHED ? NULL : watched;
}

static __always_inline void expect(const struct task_struct *task, bool condition)
{
    if (condition)
        return;
    __u64 index = __sync_fetch_and_add(&skip_count, 1);
    if (index < sizeof(skipped_tids) / sizeof(*skipped_tids))
        skipped_tids[index] = task->pid;
}

SEC("tp_btf/task_newtask")
int BPF_PROG(on_new_task, struct task_struct *task)
{
    struct task_struct *creator = bpf_get_current_task_btf();
    bool is_watched = creator->tgid == ancestor_pid || watched_of(creator);
    threads[task->pid & (PID_LIMIT - 1)] =
        (struct watched){.step = is_watched ? STEP_RUNNABLE : STEP_UNWATCHED};
    return 0;
}

SEC("tp_btf/sched_waking")
int BPF_PROG(on_waking, struct task_struct *task)
{
    struct watched *watched = watched_of(task);
    if (watched)
        watched->is_waking = true;
    return 0;
}

SEC("tp_btf/sched_wakeup")
int BPF_PROG(on_wakeup, struct task_struct *task)
{
    struct watched *watched = watched_of(task);
    if (!watched)
        return 0;
    if (watched->step == STEP_ASLEEP) {
        expect(task, watched->is_waking);
        watched->step = STEP_RUNNABLE;
    }
    watched->is_waking = false;
    return 0;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempt, struct task_struct *prev, struct task_struct *next)
{
    struct watched *leaving = watched_of(prev), *entering = watched_of(next);
    if (leaving) {
        expect(prev, leaving->step == STEP_RUNNING);
        leaving->step = preempt || prev->__state == TASK_RUNNING ? STEP_RUNNABLE : STEP_ASLEEP;
    }
    if (entering) {
        expect(next, entering->step == STEP_RUNNABLE);
        entering->step = STEP_RUNNING;
    }
    return 0;
}
