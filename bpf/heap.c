/*
 * Samples the calls of an allocator by bytes, and reports the frees of those blocks. A call's size
 * is known at its entry and its block at its return. The daemon hears of neither address.
 */

#include "bpf/copy.h"
#include "bpf/uprobe.h"

#define MAX_SAMPLED_BLOCKS 262144

struct block {
    __u64 space;
    __u64 address;
};

/* The serial numbers of the sampled blocks that are in use. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, MAX_SAMPLED_BLOCKS);
    __type(key, struct block);
    __type(value, __u64);
} heap_blocks SEC(".maps");

/* A thread's outermost call. What an allocator asks of itself is part of that. */
struct heap_call {
    __u64 sp; /* 0: there is none */
    __u64 return_address;
    __u64 cookie;
    __u64 size;
    __u64 pointer;    /* the block to resize, or where posix_memalign puts its own */
    __u64 old_serial; /* of a sampled block that is being resized */
    bool is_sampled;
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct heap_call);
} heap_calls SEC(".maps");

__u64 last_block_serial SEC(".data");

static __always_inline __u64 read_word(__u64 address)
{
    __u64 word = 0;
    bpf_probe_read_user(&word, sizeof word, (const void *)address);
    return word;
}

static __always_inline const struct target *heap_target(struct pt_regs *ctx)
{
    const struct target *target = probed_target(bpf_get_attach_cookie(ctx));
    return wants(target, TARGET_HEAP) ? target : NULL;
}

/* Done at a call's entry, since before it returns another thread may be given the same address. */
static __always_inline __u64 forget_block(const struct target *target, __u64 address)
{
    struct block block = {target->space, address};
    const __u64 *found = bpf_map_lookup_elem(&heap_blocks, &block);
    __u64 serial = found ? *found : 0;
    return serial && !bpf_map_delete_elem(&heap_blocks, &block) ? serial : 0;
}

static __always_inline bool note_block(const struct target *target, __u64 address, __u64 serial)
{
    struct block block = {target->space, address};
    return !bpf_map_update_elem(&heap_blocks, &block, &serial, BPF_ANY);
}

static __always_inline void report(const struct target *target, enum heap_change change,
                                   __u64 serial, __u64 size)
{
    struct hook hook;
    if (!hook_begin_unguarded(&hook))
        return;
    struct weighted_record record = {
        .header = header_of(&hook, RECORD_HEAP, target->tid, change),
        .amount = size > HEAP_BYTES_PER_SAMPLE ? size : HEAP_BYTES_PER_SAMPLE,
        .cookie = serial,
    };
    if (change == HEAP_ALLOCATED)
        record.stacks.user =
            send_user_copy(&hook, bpf_get_current_task_btf(), target, REASON_SAMPLE, STACK_NONE);
    send_event(&hook, &record, sizeof record, 1);
    hook_end(&hook);
}

/* A tail call has its caller's sp. A call that ended unseen has had its return address replaced. */
static __always_inline bool is_within(const struct heap_call *outer, __u64 sp, __u64 cookie)
{
    return sp <= outer->sp && !(sp == outer->sp && cookie == outer->cookie) &&
           read_word(outer->sp) == outer->return_address;
}

static __always_inline __u64 size_asked(const struct pt_regs *ctx, enum heap_function function)
{
    __u64 first = first_argument(ctx), second = second_argument(ctx), third = third_argument(ctx);
    barrier_var(first); /* or clang chooses among addresses in ctx, which the verifier rejects */
    barrier_var(second);
    barrier_var(third);
    if (function == HEAP_MALLOC)
        return first;
    if (function == HEAP_CALLOC)
        return first * second;
    return function == HEAP_POSIX_MEMALIGN ? third : second;
}

UPROBE_PROGRAM(heap_on_entry)
{
    const struct target *target = heap_target(ctx);
    if (!target)
        return 0;
    struct heap_call *call = bpf_task_storage_get(&heap_calls, bpf_get_current_task_btf(), NULL,
                                                  BPF_LOCAL_STORAGE_GET_F_CREATE);
    __u64 sp = user_frame_of(ctx).sp, cookie = bpf_get_attach_cookie(ctx);
    if (!call || is_within(call, sp, cookie))
        return 0;
    if (call->sp && (call->is_sampled || call->old_serial))
        report(target, HEAP_UNFOLLOWED, 0, 0);

    __u64 size = size_asked(ctx, COOKIE_TAG(cookie)), pointer = first_argument(ctx);
    *call = (struct heap_call){
        .sp = sp,
        .return_address = read_word(sp),
        .cookie = cookie,
        .size = size,
        .pointer = pointer,
        .is_sampled = bpf_get_prandom_u32() % HEAP_BYTES_PER_SAMPLE < size,
    };
    if (COOKIE_TAG(cookie) == HEAP_REALLOC)
        call->old_serial = forget_block(target, pointer);
    return 0;
}

UPROBE_PROGRAM(heap_on_return)
{
    const struct target *target = heap_target(ctx);
    struct heap_call *call = bpf_task_storage_get(&heap_calls, bpf_get_current_task_btf(), NULL, 0);
    if (!target || !call || call->sp != user_frame_of(ctx).sp)
        return 0;
    __u64 sp = call->sp, address = return_value(ctx);
    call->sp = 0;
    if (!(call->is_sampled || call->old_serial) || read_word(sp) != call->return_address)
        return 0;
    if (COOKIE_TAG(call->cookie) == HEAP_POSIX_MEMALIGN)
        address = (int)address ? 0 : read_word(call->pointer);

    /* A realloc that fails leaves the block as it was. */
    if (call->old_serial && !address && call->size)
        note_block(target, call->pointer, call->old_serial);
    else if (call->old_serial)
        report(target, HEAP_FREED, call->old_serial, 0);

    if (call->is_sampled && address) {
        __u64 serial = __sync_fetch_and_add(&last_block_serial, 1) + 1;
        report(target, note_block(target, address, serial) ? HEAP_ALLOCATED : HEAP_UNFOLLOWED,
               serial, call->size);
    }
    return 0;
}

UPROBE_PROGRAM(heap_on_free)
{
    const struct target *target = heap_target(ctx);
    __u64 serial = target ? forget_block(target, first_argument(ctx)) : 0;
    if (target && serial)
        report(target, HEAP_FREED, serial, 0);
    return 0;
}
