/* The kernel's types and constants that the programs read. CO-RE finds each field's real offset. */
#pragma once

#include "bpf/arch/arch.h"

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#define TASK_RUNNING 0x0
#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_STOPPED_OR_TRACED 0xc
#define TASK_DEAD 0x80
#define TASK_WAKING 0x200
#define TASK_NOLOAD 0x400
#define TASK_FROZEN 0x8000

#define PF_IO_WORKER 0x10
#define PF_KTHREAD 0x200000

#define BINPRM_FLAGS_ENFORCE_NONDUMP 0x1
#define SIGKILL 9

#define VM_EXEC 0x4
#define MREMAP_FIXED 0x2
#define MM_FILEPAGES 0
#define MM_SHMEMPAGES 3

#define SERVING_SOFTIRQ 0x100

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct vm_area_struct {
    unsigned long vm_start;
    unsigned long vm_end;
    struct mm_struct *vm_mm;
    unsigned long vm_flags;
};

struct mm_struct {
    unsigned long start_code;
    unsigned long start_stack;
};

typedef struct {
    __u32 val;
} kuid_t;

struct cred {
    kuid_t uid, suid, euid;
};

struct signal_struct {
    struct mm_struct *oom_mm;
};

struct linux_binprm {
    unsigned int secureexec : 1;
    unsigned int interp_flags;
};

struct thread_info {
    __u32 cpu;
};

struct task_struct {
    struct thread_info thread_info;
    unsigned int __state;
    unsigned int flags;
    int on_cpu;
    struct mm_struct *mm;
    int exit_state;
    int exit_code;
    unsigned int in_execve : 1;
    int pid;
    int tgid;
    struct task_struct *real_parent;
    struct task_struct *group_leader;
    unsigned long nvcsw;
    unsigned long nivcsw;
    __u64 start_time;
    const struct cred *real_cred;
    char comm[16];
    struct signal_struct *signal;
    unsigned long sas_ss_sp;
    unsigned long sas_ss_size;
    struct bpf_local_storage *bpf_storage;
};

/* With PREEMPT_RT a softirq can be preempted, so it is counted in its task. */
struct task_struct___realtime {
    int softirq_disable_cnt;
};

struct seq_file;

struct bpf_iter_meta {
    struct seq_file *seq;
};

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};

#pragma clang attribute pop
