/* Switches and wakeups. These hooks run with interrupts off, under the scheduler's locks. */

#include "bpf/copy.h"
#include "bpf/cpu_holders.h"
#include "bpf/interrupt.h"
#include "bpf/recognise.h"

/* A thread that has just waited this long is apt to again, so its next stack is not shed. */
#define LIKELY_LONG_WAIT_NS 2000000

char LICENSE[] SEC("license") = "GPL";

static __always_inline bool needs_copy(const struct hook *hook, enum stack_side side, __u32 id)
{
    if (id)
        hook->cpu_state->hits[side]++;
    else
        hook->cpu_state->misses[side]++;
    return !id || settings.cross_check;
}

/* The verifier allows no sums on a pointer, but takes one that comes from a map for a number. */
static __always_inline __u64 as_number(const struct hook *hook, const void *pointer)
{
    volatile __u64 *place = &hook->cpu_state->pointer;
    *place = (__u64)pointer;
    return *place;
}

/* A tracepoint's context is an array in its caller's frame, and so a fixed point on the stack. */
static __always_inline __u32 kernel_stack(const struct hook *hook, void *ctx,
                                          struct task_struct *task, enum stack_reason reason)
{
    const struct pt_regs *regs = user_registers(task);
    __u64 sp = as_number(hook, ctx), top = as_number(hook, regs);
    struct node_key root = {.parent = reason == REASON_WAKER ? ROOT_WAKING : ROOT_SWITCH,
                            .value = in_system_call(regs)};
    __u32 id = recognise(SIDE_KERNEL, root, (struct user_frame){.sp = sp, .fp = top}, top);
    if (!needs_copy(hook, SIDE_KERNEL, id))
        return id;
    __u32 ticket = send_kernel_copy(hook, ctx, sp, top - sp, reason, id);
    return id ? id : ticket;
}

static __always_inline __u32 user_stack(const struct hook *hook, struct task_struct *task,
                                        const struct target *target, enum stack_reason reason)
{
    if (!has_user_stack(task))
        return STACK_NONE;
    struct user_frame frame = user_frame_of(user_registers(task));
    struct node_key root = {.parent = target->space, .value = frame.ip};
    __u32 id = recognise(SIDE_USER, root, frame, user_stack_top(task, frame.sp));
    if (!needs_copy(hook, SIDE_USER, id))
        return id;
    __u32 ticket = send_user_copy(hook, task, target, reason, id);
    return id ? id : ticket;
}

static __always_inline __u32 tid_of(const struct task_struct *task, const struct target *target)
{
    __u32 tid = task->pid;
    barrier_var(tid); /* or clang makes one load of the two, which the verifier rejects */
    return target ? target->tid : tid;
}

static __always_inline void describe(struct unrecorded_task *unrecorded,
                                     const struct task_struct *task)
{
    unrecorded->pid = task->tgid;
    copy_name(unrecorded->name, task);
}

static __always_inline void take_switch_stacks(const struct hook *hook, void *ctx,
                                               struct task_struct *task, struct target *target,
                                               struct switch_record *record)
{
    bool is_wait = record->header.detail != STATE_RUNNABLE;
    target->asleep_since_ns = is_wait ? hook->time_ns : 0;
    bool is_wanted = wants(target, is_wait ? TARGET_EVERY_WAIT_STACK : TARGET_PREEMPTION_STACKS);
    if (!is_wanted && !(is_wait && target->waited_long)) {
        if (!is_wait || bpf_get_prandom_u32() % SHORT_WAIT_WEIGHT) {
            record->stacks.user = STACK_SHED;
            return;
        }
        record->weight = SHORT_WAIT_WEIGHT;
    }
    if (is_wait) {
        record->stacks.kernel = kernel_stack(hook, ctx, task, REASON_WAIT);
        record->stacks.user = user_stack(hook, task, target, REASON_WAIT);
    } else {
        record->stacks.kernel = kernel_stack(hook, ctx, task, REASON_PREEMPTION);
        record->stacks.user = user_stack(hook, task, target, REASON_PREEMPTION);
    }
}

/* A process that the parent has reaped already still has its signal_struct. */
static __always_inline __u8 fatal_signal_of(const struct task_struct *task)
{
    __u8 signal = task->exit_code & 0x7f;
    return signal == SIGKILL && task->signal->oom_mm ? FATAL_OOM : signal;
}

static __always_inline bool is_either(const struct target *first, const struct target *second)
{
    if (first)
        return true;
    barrier_var(second); /* or clang ORs the pointers, which the verifier of 6.12 rejects */
    return second;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempt, struct task_struct *prev, struct task_struct *next,
             unsigned int prev_state)
{
    struct target *leaving = target_of(prev), *arriving = target_of(next);
    struct cpu_note *note = note_of(prev->thread_info.cpu);
    if (!note || (!note->waiters && !is_either(leaving, arriving)))
        return 0;
    struct target *former = leaving, *waiter = arriving;

    /* A pending signal cancels a sleep, but before Linux 6.15 it leaves prev_state as it was. */
    __u8 state =
        preempt || prev->__state == TASK_RUNNING ? STATE_RUNNABLE : off_cpu_state(prev_state);
    bool exits = leaving && state == STATE_EXITED;
    /* An exec by another thread takes over the leader's id, and reports the leader's end. */
    if (exits && leaving->tid != (__u32)prev->pid) {
        exits = false;
        leaving = NULL;
    }
    if (leaving && !exits && !wants(leaving, TARGET_TIMELINE)) {
        leaving->unreported_switches++;
        leaving = NULL;
    }
    if (!wants(arriving, TARGET_TIMELINE))
        arriving = NULL;
    struct hook hook;
    if ((!note->waiters && !is_either(leaving, arriving)) || !hook_begin(&hook))
        return 0;
    holders_on_switch(&hook, note, prev, former, next, waiter);
    if (leaving && state == STATE_RUNNABLE)
        holders_enqueue(leaving, hook.cpu, hook.time_ns);
    if (!is_either(leaving, arriving)) {
        hook_end(&hook);
        return 0;
    }

    struct switch_record record = {0};
    record.header = header_of(&hook, RECORD_SWITCH, tid_of(prev, leaving), state);
    record.next_tid = tid_of(next, arriving);
    record.prev_is_target = leaving != NULL;
    record.next_is_target = arriving != NULL;
    if (exits)
        record.fatal_signal = fatal_signal_of(prev);
    else if (leaving)
        take_switch_stacks(&hook, ctx, prev, leaving, &record);
    if (arriving)
        arriving->asleep_since_ns = 0;

    __u64 size = offsetof(struct switch_record, unrecorded);
    if ((!leaving && prev->pid) || (!arriving && next->pid)) {
        describe(&record.unrecorded, leaving ? next : prev);
        size = sizeof record;
    }
    __u64 events = record.prev_is_target + record.next_is_target;
    if (exits)
        send_change(&hook, &record, size, events, false);
    else
        send_event(&hook, &record, size, events);
    hook_end(&hook);
    return 0;
}

/* Notes the current task, or interrupt, as the waker of `woken`. */
static __always_inline void note_waker(const struct hook *hook, void *ctx, struct target *woken)
{
    __u64 since_ns = woken->asleep_since_ns;
    bool long_wait = since_ns && hook->time_ns - since_ns >= woken->mode.waker_stacks_after_ns;
    if (since_ns)
        woken->waited_long = hook->time_ns - since_ns >= LIKELY_LONG_WAIT_NS;
    struct waker *waker = &woken->waker;
    *waker = (struct waker){0};
    woken->waker_context = current_context(hook->cpu_state);
    bool in_task = woken->waker_context == CONTEXT_TASK;
    if (!in_task && long_wait)
        waker->stacks.kernel = send_kernel_copy(hook, ctx, 0, 0, REASON_INTERRUPT, STACK_NONE);
    /* A softirq may be delivering the current task's own packet. The daemon sees by the stack. */
    if (!in_task && !(long_wait && woken->waker_context == CONTEXT_SOFTIRQ))
        return;

    struct task_struct *task = bpf_get_current_task_btf();
    struct target *target = target_of(task);
    waker->tid = tid_of(task, target);
    if (!target)
        describe(&waker->unrecorded, task);
    if (!in_task || !long_wait)
        return;
    waker->stacks.kernel = kernel_stack(hook, ctx, task, REASON_WAKER);
    if (wants(target, TARGET_TIMELINE))
        waker->stacks.user = user_stack(hook, task, target, REASON_WAKER);
}

static __always_inline void send_wakeup(const struct hook *hook, const struct task_struct *task,
                                        struct target *woken)
{
    struct wakeup_record record = {
        .header = header_of(hook, RECORD_WAKEUP, woken->tid, woken->waker_context),
        .waker = woken->waker,
    };
    record.header.cpu = task->thread_info.cpu;
    holders_enqueue(woken, task->thread_info.cpu, hook->time_ns);
    woken->waker_context = CONTEXT_UNKNOWN;
    woken->waker = (struct waker){0};
    __u64 short_size = offsetof(struct wakeup_record, waker.unrecorded);
    send_event(hook, &record, record.waker.unrecorded.pid ? sizeof record : short_size, 1);
}

/* Runs in the waker, but before the thread is runnable. */
SEC("tp_btf/sched_waking")
int BPF_PROG(on_waking, struct task_struct *task)
{
    struct target *woken = target_of(task);
    struct hook hook;
    if (!wants(woken, TARGET_TIMELINE) || !hook_begin(&hook))
        return 0;
    note_waker(&hook, ctx, woken);
    hook_end(&hook);
    return 0;
}

/* Runs as the thread becomes runnable, but perhaps on its own CPU, far from the waker. */
SEC("tp_btf/sched_wakeup")
int BPF_PROG(on_wakeup, struct task_struct *task)
{
    struct target *woken = target_of(task);
    struct hook hook;
    if (!wants(woken, TARGET_TIMELINE) || !hook_begin(&hook))
        return 0;
    send_wakeup(&hook, task, woken);
    hook_end(&hook);
    return 0;
}

/* A new thread has no sched_waking: its creator makes it runnable directly. */
SEC("tp_btf/sched_wakeup_new")
int BPF_PROG(on_wakeup_new, struct task_struct *task)
{
    struct target *woken = target_of(task);
    struct hook hook;
    if (!wants(woken, TARGET_TIMELINE) || !hook_begin(&hook))
        return 0;
    woken->asleep_since_ns = 0;
    note_waker(&hook, ctx, woken);
    send_wakeup(&hook, task, woken);
    hook_end(&hook);
    return 0;
}

SEC("tp_btf/sched_migrate_task")
int BPF_PROG(on_migrate, struct task_struct *task, int new_cpu)
{
    struct target *waiter = target_of(task);
    struct hook hook;
    if (!waiter || !waiter->queued_cpu || !hook_begin(&hook))
        return 0;
    holders_on_move(&hook, task, waiter, new_cpu);
    hook_end(&hook);
    return 0;
}
