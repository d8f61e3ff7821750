/* A thread's user registers on x86-64. Include bpf/arch/arch.h instead. */
#pragma once

#define SYSTEM_CALL_MUNMAP 11
#define SYSTEM_CALL_MREMAP 25

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct pt_regs {
    unsigned long r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
    unsigned long orig_ax, ip, sp;
};

struct thread_struct {
    unsigned long fsbase;
};

struct return_instance {
    unsigned long stack; /* where the return address was */
    unsigned long orig_ret_vaddr;
    struct return_instance *next;
};

struct xol_area {
    unsigned long vaddr;
};

struct uprobes_state {
    struct xol_area *xol_area;
};

struct mm_struct___machine {
    struct uprobes_state uprobes_state;
};

struct uprobe_task {
    struct return_instance *return_instances;
    unsigned long vaddr;
    unsigned long xol_vaddr;
};

/* CO-RE ignores the suffix, so this is the task_struct's part that other files do not read. */
struct task_struct___machine {
    struct mm_struct___machine *mm;
    struct uprobe_task *utask;
    struct thread_struct thread;
};

#pragma clang attribute pop

/* The user registers lie at the top of the task's kernel stack. */
static __always_inline struct pt_regs *user_registers(struct task_struct *task)
{
    return (struct pt_regs *)bpf_task_pt_regs(task);
}

static __always_inline struct user_frame user_frame_of(const struct pt_regs *regs)
{
    return (struct user_frame){.ip = regs->ip, .sp = regs->sp, .fp = regs->bp, .link = regs->di};
}

static __always_inline __u64 first_argument(const struct pt_regs *regs)
{
    return regs->di;
}

static __always_inline __u64 second_argument(const struct pt_regs *regs)
{
    return regs->si;
}

static __always_inline __u64 third_argument(const struct pt_regs *regs)
{
    return regs->dx;
}

static __always_inline __u64 fourth_system_call_argument(const struct pt_regs *regs)
{
    return regs->r10;
}

static __always_inline __u64 fifth_argument(const struct pt_regs *regs)
{
    return regs->r8;
}

static __always_inline __u64 return_value(const struct pt_regs *regs)
{
    return regs->ax;
}

/* At a function's first or last instruction. 0 if it cannot be read. */
static __always_inline __u64 return_address(const struct pt_regs *regs)
{
    __u64 address;
    bpf_probe_read_user(&address, sizeof address, (const void *)regs->sp);
    return address;
}

/* Interrupts and faults store -1 where a system call has its number. */
static __always_inline long system_call_number(const struct pt_regs *regs)
{
    return (long)regs->orig_ax;
}

static __always_inline bool in_system_call(const struct pt_regs *regs)
{
    return system_call_number(regs) >= 0;
}

static __always_inline void copy_registers(__u64 *to, const struct pt_regs *regs)
{
    to[REGISTER_AX] = regs->ax;
    to[REGISTER_DX] = regs->dx;
    to[REGISTER_CX] = regs->cx;
    to[REGISTER_BX] = regs->bx;
    to[REGISTER_SI] = regs->si;
    to[REGISTER_DI] = regs->di;
    to[REGISTER_FP] = regs->bp;
    to[REGISTER_SP] = regs->sp;
    to[REGISTER_R8] = regs->r8;
    to[REGISTER_R9] = regs->r9;
    to[REGISTER_R10] = regs->r10;
    to[REGISTER_R11] = regs->r11;
    to[REGISTER_R12] = regs->r12;
    to[REGISTER_R13] = regs->r13;
    to[REGISTER_R14] = regs->r14;
    to[REGISTER_R15] = regs->r15;
    to[REGISTER_IP] = regs->ip;
}

/* glibc and musl put a thread's control block just above its stack. */
static __always_inline __u64 thread_pointer(const struct task_struct *task)
{
    return ((const struct task_struct___machine *)task)->thread.fsbase;
}

/* Go keeps the running goroutine here. A goroutine starts with the bounds of its stack. */
static __always_inline __u64 goroutine_pointer(const struct pt_regs *regs)
{
    return regs->r14;
}

/* Go also keeps the running goroutine in a thread-local variable, a pure Go program's only one. */
static __always_inline __u64 goroutine_variable(const struct task_struct *task)
{
    return thread_pointer(task) - 8;
}

/* Where Go keeps a goroutine's sp while it calls the vDSO, which may save it elsewhere in turn. */
static __always_inline __u64 left_stack_pointer(const struct pt_regs *regs)
{
    return regs->r12;
}

/* A signal's ucontext, from its stack_t on. */
struct signal_context {
    __u64 stack_base;
    __u64 stack_flags;
    __u64 stack_size;
    __u64 registers[15];
    __u64 sp;
};
