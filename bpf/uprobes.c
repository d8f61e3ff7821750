/* Spans, Tokio's polls and USDT probes. The daemon knows from the cookie which of them a hit is. */

#include "bpf/uprobe.h"
#include "lib/arch/probe_argument.h"

/* By cookie. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 16384);
    __type(key, __u64);
    __type(value, struct probe_arguments);
} trap_usdt_places SEC(".maps");

/* The entry of a function, or one of its exits. */
UPROBE_PROGRAM(trap_on_call)
{
    struct call_record record = {.cookie = bpf_get_attach_cookie(ctx)};
    const struct target *target = probed_target(record.cookie);
    struct hook hook;
    if (!target || !hook_begin(&hook))
        return 0;
    record.header = header_of(&hook, RECORD_CALL, target->tid, 0);
    record.sp = user_frame_of(ctx).sp;
    record.argument = first_argument(ctx);
    record.return_address = return_address(ctx);
    send_event(&hook, &record, sizeof record, 1);
    hook_end(&hook);
    return 0;
}

/* A Tokio task starts with its state. To wake one that has ended, or is queued, does nothing. */
UPROBE_PROGRAM(trap_on_task_wake)
{
    const __u64 complete = 2, notified = 4;
    struct call_record record = {.cookie = bpf_get_attach_cookie(ctx),
                                 .argument = first_argument(ctx)};
    const struct target *target = probed_target(record.cookie);
    __u64 state;
    struct hook hook;
    if (!target || bpf_probe_read_user(&state, sizeof state, (const void *)record.argument) ||
        (state & (complete | notified)) || !hook_begin(&hook))
        return 0;
    record.header = header_of(&hook, RECORD_CALL, target->tid, 0);
    send_event(&hook, &record, sizeof record, 1);
    hook_end(&hook);
    return 0;
}

static __always_inline __u64 register_value(const __u64 *registers, __u64 number)
{
    barrier_var(number);
    return number < REGISTER_COUNT ? registers[number] : 0;
}

UPROBE_PROGRAM(trap_on_usdt)
{
    __u64 cookie = bpf_get_attach_cookie(ctx);
    const struct target *target = probed_target(cookie);
    struct hook hook;
    if (!target || !hook_begin(&hook))
        return 0;
    struct usdt_record record = {.header = header_of(&hook, RECORD_USDT, target->tid, 0),
                                 .cookie = cookie};
    __u64 registers[REGISTER_COUNT];
    copy_registers(registers, ctx);

    const struct probe_arguments *places = bpf_map_lookup_elem(&trap_usdt_places, &cookie);
    for (__u32 i = 0; places && i < MAX_PROBE_ARGUMENTS && i < places->count; i++) {
        const struct probe_argument *place = &places->each[i];
        __u64 value = register_value(registers, place->base) + place->offset +
                      (register_value(registers, place->index) << (place->scale & 3));
        __u64 size = place->size;
        barrier_var(size);
        if (!place->load)
            record.values[i] = value;
        else if (size > 8 || bpf_probe_read_user(&record.values[i], size, (const void *)value))
            continue;
        record.were_read[i] = true;
    }
    send_event(&hook, &record, sizeof record, 1);
    hook_end(&hook);
    return 0;
}
