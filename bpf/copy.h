/* The slow path: sends a stack to the daemon, which unwinds it. */
#pragma once

#include "bpf/arch/arch.h"
#include "bpf/return_probes.h"
#include "bpf/ring.h"

/* How far above sp a copy looks, absent pages included. */
#define COPY_MAX_SPAN (1280 * 1024)
#define COPY_SPAN_WITHOUT_TOP (68 * 1024)
#define SMALLEST_GO_STACK 2048
#define LEFT_STACK_BYTES (COPY_MAX_BYTES / 2)
#define SIGNAL_FRAME_MAX_BYTES (16 * 1024)
#define LARGEST_STACK (64 * 1024 * 1024)

struct scratch {
    __u64 address; /* the next byte to copy */
    __u64 end;
    __u64 used;
    __u64 run_end;
    __u64 interrupted_sp;
    union {
        struct user_copy user;
        struct kernel_copy kernel;
        __u8 room[sizeof(struct user_copy) + COPY_MAX_BYTES + SMALLEST_PAGE_BYTES];
    };
};

_Static_assert(sizeof(struct scratch) <= SCRATCH_BYTES, "the daemon makes too little room");

/* A per-CPU map cannot hold values this large, and would have them for CPUs that never come. */
struct scratch_array {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, SCRATCH_BYTES);
};

/* By CPU. The daemon adds each one's as it comes online. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __type(key, __u32);
    __array(values, struct scratch_array);
} scratches __weak SEC(".maps");

/* The same for unguarded hooks. It exists only while a source that has some is loaded. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __type(key, __u32);
    __array(values, struct scratch_array);
} spare_scratches __weak SEC(".maps");

/* An exec sets start_code last: until then the registers belong to the program that has gone. */
static __always_inline bool has_user_stack(const struct task_struct *task)
{
    return task->mm && task->mm->start_code && !(task->flags & (PF_KTHREAD | PF_IO_WORKER));
}

/* Returns 0 for a stack that a runtime has made for itself. */
static __always_inline __u64 user_stack_top(const struct task_struct *task, __u64 sp)
{
    __u64 top = thread_pointer(task);
    if (top - sp < LARGEST_STACK)
        return top;
    top = task->mm->start_stack + 8;
    return top - sp < LARGEST_STACK ? top : 0;
}

static __always_inline enum share share_of(enum stack_reason reason)
{
    return reason == REASON_PREEMPTION ? SHARE_PREEMPTION_STACK : SHARE_STACK;
}

static __always_inline struct scratch *scratch_for(const struct hook *hook,
                                                   enum stack_reason reason)
{
    if (ring_sixteenths_used(hook) >= share_of(reason))
        return NULL;
    __u32 index = reason == REASON_FOUND ? settings.iterator_scratch : hook->cpu;
    void *array = NULL;
    if (!hook->is_unguarded)
        array = bpf_map_lookup_elem(&scratches, &index);
    else if (hook->has_spare)
        array = bpf_map_lookup_elem(&spare_scratches, &index);
    return array ? bpf_map_lookup_elem(array, &(__u32){0}) : NULL;
}

static __always_inline __u32 take_ticket(void)
{
    return __sync_fetch_and_add(&next_ticket, 1) | STACK_TICKET;
}

struct page_loop {
    struct scratch *scratch;
    struct task_struct *task;
    __u64 signal_stack;
    __u64 signal_stack_size;
};

/* Copies up to the end of a page, since a read that touches an absent page fails whole. */
static __always_inline long copy_page(struct page_loop *loop, bool of_other_task)
{
    struct scratch *scratch = loop->scratch;
    struct user_copy *copy = &scratch->user;
    __u64 address = scratch->address, used = scratch->used;
    if (address >= scratch->end || used >= COPY_MAX_BYTES)
        return 1;
    __u64 size = SMALLEST_PAGE_BYTES - address % SMALLEST_PAGE_BYTES;
    if (size > scratch->end - address)
        size = scratch->end - address;
    barrier_var(size);
    if (size > SMALLEST_PAGE_BYTES)
        return 1;

    void *to = copy->bytes + used;
    const void *from = (const void *)address;
    long failed = of_other_task ? bpf_copy_from_user_task(to, size, from, loop->task, 0)
                                : bpf_probe_read_user(to, size, from);
    if (!failed) {
        if (address != scratch->run_end) {
            __u32 run = copy->run_count;
            if (run >= COPY_MAX_RUNS)
                return 1;
            copy->runs[run].address = address;
            copy->runs[run].size = 0;
            copy->run_count = run + 1;
        }
        copy->runs[(copy->run_count - 1) % COPY_MAX_RUNS].size += size;
        scratch->run_end = address + size;
        scratch->used = used + size;
    }
    scratch->address = address + size;
    return 0;
}

static inline long copy_own_page(__u32 step, struct page_loop *loop)
{
    return copy_page(loop, false);
}

static inline long copy_other_page(__u32 step, struct page_loop *loop)
{
    return copy_page(loop, true);
}

/* Adds the stack from `sp` to `top`, which is 0 if it is unknown, to the copy. */
static __always_inline void copy_stack(struct page_loop *loop, __u64 sp, __u64 top,
                                       enum stack_reason reason)
{
    struct scratch *scratch = loop->scratch;
    scratch->address = sp - RED_ZONE_BYTES;
    scratch->end = top ? top : sp + COPY_SPAN_WITHOUT_TOP;
    bpf_loop(COPY_MAX_SPAN / SMALLEST_PAGE_BYTES,
             reason == REASON_FOUND ? copy_other_page : copy_own_page, loop, 0);
    scratch->user.limit = scratch->address == top ? 0 : scratch->address;
}

static __always_inline void read_user(void *to, __u32 size, __u64 from, struct task_struct *task,
                                      enum stack_reason reason)
{
    if (reason == REASON_FOUND)
        bpf_copy_from_user_task(to, size, (const void *)from, task, 0);
    else
        bpf_probe_read_user(to, size, (const void *)from);
}

struct bounds {
    __u64 low;
    __u64 high;
};

static __always_inline bool holds(const struct bounds *stack, __u64 address)
{
    return address - stack->low < stack->high - stack->low;
}

/* Go's stacks lie among its other data. The bounds are 0 if `goroutine` does not look like one. */
static __always_inline void read_go_bounds(struct bounds *stack, __u64 goroutine,
                                           struct task_struct *task, enum stack_reason reason)
{
    *stack = (struct bounds){0};
    if (goroutine >= SMALLEST_PAGE_BYTES)
        read_user(stack, sizeof *stack, goroutine, task, reason);
    __u64 size = stack->high - stack->low;
    if (size < SMALLEST_GO_STACK || size > LARGEST_STACK || size & (size - 1) ||
        stack->low % SMALLEST_GO_STACK)
        *stack = (struct bounds){0};
}

/* Go's register for the goroutine is cheaper to read than its variable, but code that Go did not
 * compile may have put it to another use. */
static __always_inline void find_goroutine_stack(struct bounds *stack, struct task_struct *task,
                                                 __u64 sp, enum stack_reason reason)
{
    read_go_bounds(stack, goroutine_pointer(user_registers(task)), task, reason);
    if (holds(stack, sp))
        return;
    __u64 goroutine = 0;
    read_user(&goroutine, sizeof goroutine, goroutine_variable(task), task, reason);
    read_go_bounds(stack, goroutine, task, reason);
}

/* A goroutine calls the vDSO on its thread's stack, and leaves the callers on its own. */
static __always_inline void copy_left_stack(struct page_loop *loop, const struct bounds *stack,
                                            enum stack_reason reason)
{
    __u64 sp = left_stack_pointer(user_registers(loop->task)), top = stack->high;
    if (!holds(stack, sp))
        sp = top - stack->low > LEFT_STACK_BYTES ? top - LEFT_STACK_BYTES : stack->low;
    copy_stack(loop, sp, top - sp > LEFT_STACK_BYTES ? sp + LEFT_STACK_BYTES : top, reason);
}

/* A bpf_loop() step down from the top of an alternate stack, to the signal that moved there. */
static inline long find_interrupted_sp(__u32 step, struct page_loop *loop)
{
    struct scratch *scratch = loop->scratch;
    __u64 at = (scratch->used & ~7ULL) - sizeof(struct signal_context) - step * 8ULL;
    barrier_var(at);
    if (at >= COPY_MAX_BYTES)
        return 1;
    const struct signal_context *context = (const void *)(scratch->user.bytes + at);
    if (context->stack_base != loop->signal_stack || context->stack_size != loop->signal_stack_size)
        return 0;
    scratch->interrupted_sp = context->sp;
    return 1;
}

/* A handler on an alternate stack needs the stack that the signal interrupted as well. */
static __always_inline void copy_stacks(struct scratch *scratch, struct task_struct *task,
                                        enum stack_reason reason)
{
    struct page_loop loop = {scratch, task, task->sas_ss_sp, task->sas_ss_size};
    __u64 sp = scratch->user.registers[REGISTER_SP];
    scratch->used = scratch->run_end = scratch->interrupted_sp = 0;
    if (sp - loop.signal_stack < loop.signal_stack_size) {
        copy_stack(&loop, sp, loop.signal_stack + loop.signal_stack_size, reason);
        if (!scratch->user.limit)
            bpf_loop(SIGNAL_FRAME_MAX_BYTES / 8, find_interrupted_sp, &loop, 0);
        sp = scratch->interrupted_sp;
        if (!sp)
            return;
    }
    struct bounds goroutine;
    find_goroutine_stack(&goroutine, task, sp, reason);
    __u64 top = goroutine.high;
    if (!holds(&goroutine, sp)) {
        if (top && !scratch->interrupted_sp)
            copy_left_stack(&loop, &goroutine, reason);
        top = user_stack_top(task, sp);
    }
    copy_stack(&loop, sp, top, reason);
}

/* Returns the copy's ticket, or STACK_DROPPED. */
static __always_inline __u32 send_user_copy(const struct hook *hook, struct task_struct *task,
                                            const struct target *target, enum stack_reason reason,
                                            __u32 recognised)
{
    struct scratch *scratch = scratch_for(hook, reason);
    if (!scratch)
        return STACK_DROPPED;
    const struct pt_regs *regs = user_registers(task);
    struct user_copy *copy = &scratch->user;
    copy->header = header_of(hook, RECORD_USER_COPY, target->tid, reason);
    copy->ticket = take_ticket();
    copy->recognised = recognised;
    copy->space = target->space;
    copy->in_system_call = in_system_call(regs);
    copy->run_count = 0;
    copy_registers(copy->registers, regs);
    if (reason != REASON_FOUND)
        copy->registers[REGISTER_IP] = ip_without_uprobe(task, regs);
    copy_stacks(scratch, task, reason);
    undo_return_probes(copy, task);

    __u64 size = sizeof *copy + scratch->used;
    barrier_var(size);
    bool publishable = copy->in_system_call && !recognised && reason != REASON_SAMPLE;
    if (size > sizeof scratch->room || !ring_send(hook, copy, size, share_of(reason), publishable))
        return STACK_DROPPED;
    return copy->ticket;
}

/*
 * `source` is the program's context, or the task for REASON_FOUND. The `size` bytes of kernel stack
 * at `sp` go along, so that the daemon can see where the return addresses lie.
 */
static __always_inline __u32 send_kernel_copy(const struct hook *hook, void *source, __u64 sp,
                                              __u64 size, enum stack_reason reason,
                                              __u32 recognised)
{
    struct scratch *scratch = scratch_for(hook, reason);
    if (!scratch)
        return STACK_DROPPED;
    struct kernel_copy *copy = &scratch->kernel;
    const __u32 room = KERNEL_MAX_FRAMES * 8;
    __u64 filled = reason == REASON_FOUND ? bpf_get_task_stack(source, copy->words, room, 0)
                                          : bpf_get_stack(source, copy->words, room, 0);
    barrier_var(filled); /* or clang checks a copy of it, which the verifier of 6.1 cannot follow */
    if (filled > room)
        return STACK_NONE;
    barrier_var(filled);
    if (!filled)
        return STACK_NONE;
    barrier_var(size);
    if (size > KERNEL_COPY_MAX_BYTES ||
        bpf_probe_read_kernel((__u8 *)copy->words + filled, size, (const void *)sp))
        size = 0;

    copy->header = header_of(hook, RECORD_KERNEL_COPY, 0, reason);
    copy->ticket = take_ticket();
    copy->recognised = recognised;
    copy->frame_count = filled / 8;
    copy->in_system_call = size && in_system_call(user_registers(bpf_get_current_task_btf()));
    copy->byte_count = size;
    bool publishable = size && !recognised;
    if (!ring_send(hook, copy, sizeof *copy + filled + size, share_of(reason), publishable))
        return STACK_DROPPED;
    return copy->ticket;
}
