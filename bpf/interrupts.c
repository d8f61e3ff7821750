/* Times interrupts and softirqs, and reports only those that wake a target. */

#include "bpf/interrupt.h"
#include "bpf/ring.h"

#define SOFTIRQ_COUNT 16

struct irqaction {
    const char *name;
} __attribute__((preserve_access_index));

struct handler {
    __u64 start_ns; /* 0: there is none */
    __u64 name;     /* in the kernel, of a device's */
    __s32 number;
};

struct handlers {
    struct handler interrupt;
    struct handler softirq;
    struct handler softirq_raiser;
    struct handler
        raisers[SOFTIRQ_COUNT]; /* the interrupt that first raised each pending softirq */
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct handlers);
} interrupt_handlers SEC(".maps");

static __always_inline struct handlers *handlers_here(void)
{
    return bpf_map_lookup_elem(&interrupt_handlers, &(__u32){0});
}

/* Interrupts do not nest. */
static __always_inline int enter(__s32 number, __u64 name)
{
    struct handlers *handlers = handlers_here();
    if (handlers)
        handlers->interrupt = (struct handler){bpf_ktime_get_ns(), name, number};
    return 0;
}

static __always_inline int leave(void)
{
    struct handlers *handlers = handlers_here();
    if (handlers)
        handlers->interrupt.start_ns = 0;
    return 0;
}

SEC("?tp_btf/irq_handler_entry")
int BPF_PROG(interrupt_on_device, int irq, struct irqaction *action)
{
    return enter(irq, (__u64)BPF_CORE_READ(action, name));
}

SEC("?tp_btf/irq_handler_exit")
int BPF_PROG(interrupt_on_device_done)
{
    return leave();
}

SEC("?tp_btf/" TIMER_TRACEPOINT "_entry")
int BPF_PROG(interrupt_on_timer)
{
    return enter(INTERRUPT_TIMER, 0);
}

SEC("?tp_btf/" TIMER_TRACEPOINT "_exit")
int BPF_PROG(interrupt_on_timer_done)
{
    return leave();
}

/* By which one CPU passes another the end of a disk request, or packets. */
SEC("?tp_btf/" CALL_TRACEPOINT "_entry")
int BPF_PROG(interrupt_on_call)
{
    return enter(INTERRUPT_CALL, 0);
}

SEC("?tp_btf/" CALL_TRACEPOINT "_exit")
int BPF_PROG(interrupt_on_call_done)
{
    return leave();
}

SEC("?tp_btf/softirq_raise")
int BPF_PROG(interrupt_on_raise, unsigned int number)
{
    struct handlers *handlers = handlers_here();
    if (!handlers || !handlers->interrupt.start_ns)
        return 0;
    struct handler *raiser = &handlers->raisers[number % SOFTIRQ_COUNT];
    if (!raiser->start_ns)
        *raiser = handlers->interrupt;
    return 0;
}

SEC("?tp_btf/softirq_entry")
int BPF_PROG(interrupt_on_softirq, unsigned int number)
{
    struct handlers *handlers = handlers_here();
    if (!handlers)
        return 0;
    struct handler *raiser = &handlers->raisers[number % SOFTIRQ_COUNT];
    handlers->softirq_raiser = *raiser;
    raiser->start_ns = 0;
    handlers->softirq = (struct handler){.start_ns = bpf_ktime_get_ns(), .number = (__s32)number};
    return 0;
}

SEC("?tp_btf/softirq_exit")
int BPF_PROG(interrupt_on_softirq_done)
{
    struct handlers *handlers = handlers_here();
    if (handlers)
        handlers->softirq.start_ns = 0;
    return 0;
}

static __always_inline void send_handler(const struct hook *hook, const struct target *woken,
                                         __u8 context, const struct handler *handler)
{
    if (!handler->start_ns)
        return;
    struct interrupt_record record = {
        .header = header_of(hook, RECORD_INTERRUPT, woken->tid, context),
        .start_ns = handler->start_ns,
        .number = handler->number,
    };
    if (handler->name)
        bpf_probe_read_kernel_str(record.name, sizeof record.name, (const void *)handler->name);
    send_event(hook, &record, sizeof record, 1);
}

SEC("?tp_btf/sched_waking")
int BPF_PROG(interrupt_on_waking, struct task_struct *task)
{
    const struct handlers *handlers = handlers_here();
    if (!handlers || !(handlers->interrupt.start_ns | handlers->softirq.start_ns))
        return 0;
    const struct target *woken = target_of(task);
    struct hook hook;
    if (!wants(woken, TARGET_INTERRUPTS) || !hook_begin(&hook))
        return 0;
    __u8 context = current_context(hook.cpu_state);
    if (context == CONTEXT_IRQ) {
        send_handler(&hook, woken, CONTEXT_IRQ, &handlers->interrupt);
    } else if (context == CONTEXT_SOFTIRQ && handlers->softirq.start_ns) {
        send_handler(&hook, woken, CONTEXT_IRQ, &handlers->softirq_raiser);
        send_handler(&hook, woken, CONTEXT_SOFTIRQ, &handlers->softirq);
    }
    hook_end(&hook);
    return 0;
}
