/* Sends records to the daemon, and counts those that do not fit. */
#pragma once

#include "bpf/state.h"

struct ring {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, SMALLEST_PAGE_BYTES); /* libbpf rounds this up to a page */
};

/* By CPU. Neighbouring CPUs share a ring. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __type(key, __u32);
    __array(values, struct ring);
} rings __weak SEC(".maps");

/* How many sixteenths of a ring may be in use for each kind of record to be let in. */
enum share {
    SHARE_PREEMPTION_STACK = 4,
    SHARE_STACK = 8,
    SHARE_EVENT = 15,
    SHARE_CHANGE = 16,
};

#define WATERMARK_SIXTEENTHS 1

/* A prime, so that the timed hook is not always the same one of a cycle. */
#define HOOKS_PER_TIMING 31

/* An allowance for entering a program and finding its tasks, before it reads the clock. */
#define UNTIMED_HOOK_NS 50

/* One run of a hook. */
struct hook {
    struct cpu_state *cpu_state;
    void *ring;
    __u64 time_ns;
    __u32 cpu;
    bool is_unguarded;
    bool has_spare; /* it is unguarded, and has claimed the CPU's spare scratch space */
};

static __always_inline bool hook_prepare(struct hook *hook, bool is_unguarded)
{
    __u32 cpu = bpf_get_smp_processor_id();
    hook->cpu = cpu;
    hook->is_unguarded = is_unguarded;
    hook->cpu_state = cpu_state_of(cpu);
    hook->ring = bpf_map_lookup_elem(&rings, &cpu);
    if (!hook->cpu_state || !hook->ring)
        return false;
    hook->time_ns = bpf_ktime_get_ns();
    return true;
}

/* Until hook_end(), the daemon holds back everything later than this hook's time. */
static __always_inline bool hook_begin(struct hook *hook)
{
    if (!hook_prepare(hook, false))
        return false;
    *(volatile __u64 *)&hook->cpu_state->busy_since_ns = hook->time_ns;
    return true;
}

/*
 * For a hook that others can break into, or that breaks into them. It must not use recognise(). Of
 * two such hooks that overlap on a CPU, the second sends its events without stacks.
 */
static __always_inline bool hook_begin_unguarded(struct hook *hook)
{
    if (!hook_prepare(hook, true))
        return false;
    hook->has_spare =
        !__sync_val_compare_and_swap(&hook->cpu_state->unguarded_since_ns, 0, hook->time_ns);
    return true;
}

static __always_inline void hook_end(const struct hook *hook)
{
    struct cpu_state *state = hook->cpu_state;
    if (++state->hook_count % HOOKS_PER_TIMING == 0)
        state->hook_ns += (bpf_ktime_get_ns() - hook->time_ns + UNTIMED_HOOK_NS) * HOOKS_PER_TIMING;
    if (!hook->is_unguarded)
        *(volatile __u64 *)&state->busy_since_ns = 0;
    else if (hook->has_spare)
        *(volatile __u64 *)&state->unguarded_since_ns = 0;
}

static __always_inline struct record_header header_of(const struct hook *hook,
                                                      enum record_kind kind, __u32 tid, __u8 detail)
{
    return (struct record_header){
        .time_ns = hook->time_ns, .kind = kind, .detail = detail, .cpu = hook->cpu, .tid = tid};
}

static __always_inline __u64 ring_sixteenths_used(const struct hook *hook)
{
    return bpf_ringbuf_query(hook->ring, BPF_RB_AVAIL_DATA) * 16 / settings.ring_bytes;
}

/* The daemon otherwise sleeps until its next tick: `urgent` and the watermark wake it sooner. */
static __always_inline bool ring_send(const struct hook *hook, void *record, __u64 size,
                                      enum share share, bool urgent)
{
    __u64 used = ring_sixteenths_used(hook);
    if (used >= share)
        return false;
    bool wake = (urgent || used >= WATERMARK_SIXTEENTHS) && daemon_asleep;
    if (bpf_ringbuf_output(hook->ring, record, size, wake ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP))
        return false;
    if (wake)
        daemon_asleep = false;
    return true;
}

static __always_inline void count_loss(const struct hook *hook, __u64 events)
{
    struct cpu_state *state = hook->cpu_state;
    if (state->lost_events == state->lost_seen)
        state->lost_first_ns = hook->time_ns;
    state->lost_last_ns = hook->time_ns;
    __sync_fetch_and_add(&state->lost_events, events);
}

/* `events` is how many of a trace's events the record stands for. */
static __always_inline void send_event(const struct hook *hook, void *record, __u64 size,
                                       __u64 events)
{
    if (!ring_send(hook, record, size, SHARE_EVENT, false))
        count_loss(hook, events);
}

/* The daemon answers this by listing the targets' threads afresh. */
static __always_inline void count_lost_change(const struct hook *hook, __u64 events)
{
    __sync_fetch_and_add(&hook->cpu_state->lost_changes, 1);
    count_loss(hook, events);
}

/* For what changes the daemon's list of threads. */
static __always_inline void send_change(const struct hook *hook, void *record, __u64 size,
                                        __u64 events, bool urgent)
{
    if (!ring_send(hook, record, size, SHARE_CHANGE, urgent))
        count_lost_change(hook, events);
}
