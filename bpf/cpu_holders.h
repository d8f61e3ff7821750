/*
 * Notes who has a CPU while targets are queued on it, and tells the daemon when a wait is long.
 *
 * The hooks that change a CPU's note all hold its run queue's lock, but for a thread's move to that
 * CPU. So only the count of waiters is changed atomically.
 */
#pragma once

#include "bpf/ring.h"

#define EXPLAINED_WAIT_NS 1000000

/* A shorter wait is explained only within the CPU's allowance, so that an overload stays cheap. */
#define ALWAYS_EXPLAINED_WAIT_NS 50000000
#define NS_PER_EXPLANATION 500000
#define SAVED_EXPLANATIONS 64

/* The daemon cannot tell when within its span a holder ran, so a note covers little time. */
#define NOTE_SPAN_NS 1000000

/* Runs as short as this are summed by process, so that many busy threads do not fill the note. */
#define SHORT_RUN_NS 100000

#define UNKNOWN_TID 0xffffffff

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct rq___holders {
    struct task_struct *curr;
};

struct cfs_rq___holders {
    struct rq___holders *rq;
};

struct sched_entity___holders {
    struct cfs_rq___holders *cfs_rq;
};

struct kernfs_node {
    __u64 id;
};

struct cgroup {
    struct kernfs_node *kn;
};

struct css_set {
    struct cgroup *dfl_cgrp;
};

struct task_struct___holders {
    struct sched_entity___holders se;
    struct css_set *cgroups;
};

#pragma clang attribute pop

struct cpu_note {
    __u32 waiters;
    __u32 running_tid; /* or UNKNOWN_TID */
    __u64 running_since_ns;
    __u64 allowance_spent_until_ns;
    struct holders_record record;
} __attribute__((aligned(128)));

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __type(key, __u32);
    __type(value, struct cpu_note);
} cpu_notes __weak SEC(".maps");

static __always_inline struct cpu_note *note_of(__u32 cpu)
{
    return bpf_map_lookup_elem(&cpu_notes, &cpu);
}

/* The exchange lets only one of a hook and the `mark` iterator take the thread off the count. */
static __always_inline void holders_dequeue(struct target *target)
{
    if (!target->queued_cpu)
        return;
    struct cpu_note *note = note_of(__sync_lock_test_and_set(&target->queued_cpu, 0) - 1);
    if (note)
        __sync_fetch_and_add(&note->waiters, -1);
}

static __always_inline void join_queue(struct target *target, __u32 cpu, __u64 time_ns)
{
    struct cpu_note *note = note_of(cpu);
    if (!note)
        return;
    if (!note->waiters) {
        note->running_tid = UNKNOWN_TID;
        note->running_since_ns = note->record.noted_since_ns = time_ns;
        note->record.count = 0;
    }
    __sync_fetch_and_add(&note->waiters, 1);
    target->queued_cpu = cpu + 1;
    target->queued_since_ns = time_ns;
}

/* A thread that was preempted on its way to sleep can be woken while it waits, and waits on. */
static __always_inline void holders_enqueue(struct target *target, __u32 cpu, __u64 time_ns)
{
    if (target->queued_cpu == cpu + 1)
        return;
    holders_dequeue(target);
    target->waiting_since_ns = time_ns;
    join_queue(target, cpu, time_ns);
}

static __always_inline void send_note(const struct hook *hook, struct cpu_note *note, __u32 cpu,
                                      __u32 tid, enum wait_change change)
{
    struct holders_record *record = &note->record;
    record->header = header_of(hook, RECORD_CPU_HOLDERS, tid, change);
    record->header.cpu = cpu;
    __u64 size =
        offsetof(struct holders_record, holders) + record->count * sizeof(struct cpu_holder);
    barrier_var(size);
    /* A ring that refuses this also refuses the waiter's switch, whose loss is counted. */
    if (size <= sizeof *record)
        ring_send(hook, record, size, SHARE_EVENT, false);
    record->count = 0;
}

static __always_inline __u64 cgroup_id_of(const struct task_struct *task)
{
    const struct task_struct___holders *same = (const void *)task;
    return bpf_core_field_exists(same->cgroups) ? same->cgroups->dfl_cgrp->kn->id : 0;
}

/* Adds the run of `task` that lasts until now. The note always has room for one more holder. */
static __always_inline void note_run(struct cpu_note *note, const struct task_struct *task,
                                     __u64 time_ns)
{
    struct holders_record *record = &note->record;
    __u64 since_ns = note->running_since_ns, ran_ns = time_ns - since_ns;
    __u32 tid = task->pid, pid = task->tgid;
    note->running_since_ns = time_ns;
    /* If another task was last seen to take the CPU, the kernel has skipped a switch's hook. */
    if (time_ns <= since_ns || (note->running_tid != UNKNOWN_TID && note->running_tid != tid))
        return;
    for (__u32 i = 0; i < HOLDERS_PER_RECORD; i++) {
        struct cpu_holder *holder = &record->holders[i];
        if (i >= record->count) {
            *holder = (struct cpu_holder){since_ns,           time_ns, ran_ns,
                                          cgroup_id_of(task), tid,     .task.pid = pid};
            copy_name(holder->task.name, task);
            record->count = i + 1;
            return;
        }
        bool is_short =
            ran_ns < SHORT_RUN_NS && (holder->is_shared || holder->held_ns < SHORT_RUN_NS);
        if (holder->tid == tid || (holder->task.pid == pid && is_short)) {
            holder->is_shared |= holder->tid != tid;
            holder->tid = tid;
            holder->last_ns = time_ns;
            holder->held_ns += ran_ns;
            copy_name(holder->task.name, task);
            return;
        }
    }
}

static __always_inline bool is_worth_explaining(struct cpu_note *note, const struct target *waiter,
                                                __u64 time_ns)
{
    __s64 wait_ns = time_ns - waiter->waiting_since_ns;
    if (wait_ns < EXPLAINED_WAIT_NS || !wants(waiter, TARGET_TIMELINE))
        return false;
    if (wait_ns >= ALWAYS_EXPLAINED_WAIT_NS)
        return true;
    if (note->allowance_spent_until_ns > time_ns)
        return false;
    __u64 earliest_ns = time_ns - SAVED_EXPLANATIONS * NS_PER_EXPLANATION;
    if (note->allowance_spent_until_ns < earliest_ns)
        note->allowance_spent_until_ns = earliest_ns;
    note->allowance_spent_until_ns += NS_PER_EXPLANATION;
    return true;
}

/*
 * Brings a CPU's note up to now, when `holder` has had that CPU last. `waiter` leaves its queue, or
 * is NULL. Sends the note if the wait was long, or if other waiters will need the room.
 */
static __always_inline void update_note(const struct hook *hook, struct cpu_note *note, __u32 cpu,
                                        const struct task_struct *holder, struct target *waiter,
                                        enum wait_change change)
{
    struct holders_record *record = &note->record;
    __u32 tid = 0;
    if (waiter) {
        if (waiter->queued_cpu == cpu + 1 && is_worth_explaining(note, waiter, hook->time_ns)) {
            tid = waiter->tid;
            record->waiting_since_ns = waiter->waiting_since_ns;
            record->queued_since_ns = waiter->queued_since_ns;
        }
        holders_dequeue(waiter);
    }
    if (!tid && !note->waiters)
        return;
    if (holder)
        note_run(note, holder, hook->time_ns);
    bool is_due = record->count == HOLDERS_PER_RECORD ||
                  (record->count && hook->time_ns - record->holders[0].first_ns >= NOTE_SPAN_NS);
    if (tid || is_due)
        send_note(hook, note, cpu, tid, tid ? change : WAIT_GOES_ON);
}

/* `leaving` and `arriving` are the targets of `prev` and `next`, or NULL. */
static __always_inline void
holders_on_switch(const struct hook *hook, struct cpu_note *note, const struct task_struct *prev,
                  struct target *leaving, const struct task_struct *next, struct target *arriving)
{
    /* A thread that is woken before it has left its CPU has been counted as waiting. */
    if (leaving)
        holders_dequeue(leaving);
    update_note(hook, note, hook->cpu, prev, arriving, WAIT_ENDS);
    note->running_tid = next->pid;
}

/* Runs before the task's CPU changes, so its run queue is still the one that it leaves. */
static __always_inline void holders_on_move(const struct hook *hook, const struct task_struct *task,
                                            struct target *waiter, __u32 new_cpu)
{
    const struct task_struct___holders *same = (const void *)task;
    const struct task_struct *holder =
        bpf_core_field_exists(same->se.cfs_rq) ? same->se.cfs_rq->rq->curr : NULL;
    __u32 cpu = task->thread_info.cpu;
    struct cpu_note *note = note_of(cpu);
    if (!note || waiter->queued_cpu != cpu + 1 || cpu == new_cpu)
        return;
    update_note(hook, note, cpu, holder, waiter, WAIT_MOVES);
    join_queue(waiter, new_cpu, hook->time_ns);
}
