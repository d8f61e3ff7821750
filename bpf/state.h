/* The maps and variables that all programs share. Being weak, each is linked only once. */
#pragma once

#include "bpf/kernel.h"
#include "bpf/shared.h"

const volatile struct settings settings __weak SEC(".rodata");

/* The bits of the preempt count that mean an interrupt; 0 until the daemon has found them. */
__u32 interrupt_bits __weak SEC(".data");

/* Set by the daemon before it sleeps, and cleared by the program that wakes it. */
__u32 daemon_asleep __weak SEC(".data");

/* A set of enum watch_flag. */
__u32 watch __weak SEC(".data");

__u32 next_ticket __weak SEC(".data");
__u64 next_space __weak SEC(".data") = FIRST_SPACE;

/* A thread is a target if it has this in its task storage. */
struct target {
    __u32 tid; /* as the daemon knows it: an exec swaps ids some time before it is reported */
    __u8 waker_context;
    bool waited_long; /* in its last wait, so its next one keeps its stack */
    __u64 space;
    struct target_mode mode;
    __u64 asleep_since_ns;
    __u64 unreported_switches;
    __u64 waiting_since_ns; /* for a CPU */
    __u64 queued_since_ns;  /* on queued_cpu */
    __u32 queued_cpu;       /* 1 more than the CPU whose note counts it as waiting, or 0 */
    struct waker waker;     /* carried from sched_waking to sched_wakeup */
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct target);
} targets __weak SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, __u32);
    __type(value, struct cpu_state);
} cpu_states __weak SEC(".maps");

/* Every task on the host comes by here, and few have any storage, so most need no call. */
static __always_inline struct target *target_of(struct task_struct *task)
{
    return task->bpf_storage ? bpf_task_storage_get(&targets, task, NULL, 0) : NULL;
}

static __always_inline bool wants(const struct target *target, enum target_flag flag)
{
    return target && (target->mode.flags & flag);
}

static __always_inline struct cpu_state *cpu_state_of(__u32 cpu)
{
    return bpf_map_lookup_elem(&cpu_states, &cpu);
}

static __always_inline void copy_name(char *name, const struct task_struct *task)
{
    const __u64 *words = (const __u64 *)task->comm;
    __builtin_memcpy(name, &(__u64[]){words[0], words[1]}, NAME_BYTES);
}

static __always_inline void identify(struct thread_identity *identity,
                                     const struct task_struct *task, const struct target *target)
{
    identity->tid = target->tid;
    identity->pid = task->tgid;
    identity->born_ns = task->start_time;
    identity->process_born_ns = task->group_leader->start_time;
    identity->space = target->space;
    identity->mode = target->mode;
    copy_name(identity->name, task);
}

/* Maps the kernel's task state to the one that a trace holds for a thread that is off the CPU. */
static __always_inline __u8 off_cpu_state(unsigned int state)
{
    if (state == TASK_RUNNING || state == TASK_WAKING)
        return STATE_RUNNABLE;
    if (state & TASK_DEAD)
        return STATE_EXITED;
    if (state & (TASK_STOPPED_OR_TRACED | TASK_FROZEN))
        return STATE_STOPPED;
    if ((state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE)
        return STATE_BLOCKED;
    return STATE_SLEEPING;
}
