/*
 * Follows targets through new threads, children, execs and renames; an exit is the last switch.
 * While there are standing rules, it also reports what could make any process match one.
 */

#include "bpf/ring.h"

#define PROVISIONAL_WAKER_STACKS_AFTER_NS 1000000

static __always_inline __u64 new_space(void)
{
    return __sync_fetch_and_add(&next_space, 1);
}

static __always_inline struct target *make_target(struct task_struct *task)
{
    return bpf_task_storage_get(&targets, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
}

static __always_inline void send_about_process(enum record_kind kind, __u32 pid)
{
    struct hook hook;
    if (!hook_begin(&hook))
        return;
    struct record_header record = header_of(&hook, kind, pid, 0);
    send_change(&hook, &record, sizeof record, 0, true);
    hook_end(&hook);
}

static __always_inline bool is_watched(const struct task_struct *task, enum watch_flag flag)
{
    return (watch & flag) && !(task->flags & PF_KTHREAD) &&
           task->real_parent->tgid != (int)settings.daemon_pid;
}

static __always_inline void follow_birth(struct task_struct *task, const struct target *creator,
                                         bool is_thread)
{
    struct hook hook;
    if (!hook_begin(&hook))
        return;
    struct target *target = make_target(task);
    if (target) {
        target->tid = task->pid;
        target->space = is_thread ? creator->space : new_space();
        target->mode = creator->mode;
        struct change_record record = {.header = header_of(&hook, RECORD_BIRTH, creator->tid, 0)};
        identify(&record.thread, task, target);
        send_change(&hook, &record, sizeof record, 1, !is_thread && (watch & WATCH_CHILDREN));
    } else {
        count_lost_change(&hook, 1);
    }
    hook_end(&hook);
}

/* Unlike sched_process_fork, this also sees the threads that io_uring starts. */
SEC("tp_btf/task_newtask")
int BPF_PROG(on_new_task, struct task_struct *task)
{
    struct task_struct *current = bpf_get_current_task_btf();
    const struct target *creator = target_of(current);
    bool is_thread = task->tgid == current->tgid;
    if (creator && (is_thread || wants(creator, TARGET_CHILDREN)))
        follow_birth(task, creator, is_thread);
    if (!is_thread && is_watched(task, WATCH_FORKS))
        send_about_process(RECORD_NOTICE, task->tgid);
    return 0;
}

static __always_inline __u32 sole_uid(const struct task_struct *task)
{
    const struct cred *cred = task->real_cred;
    __u32 uid = cred->uid.val;
    return cred->euid.val == uid && cred->suid.val == uid ? uid : (__u32)-1;
}

/*
 * Rules are tried in the daemon, a moment later. So that a match is recorded from its first
 * instruction, the program is a target until then. What one that does not match sends is dropped.
 */
static __always_inline struct target *make_provisional(struct task_struct *task)
{
    struct target *target = make_target(task);
    if (target) {
        target->tid = task->pid;
        target->mode = (struct target_mode){PROVISIONAL_WAKER_STACKS_AFTER_NS,
                                            TARGET_DEFAULTS | TARGET_SOURCES};
    }
    return target;
}

/*
 * An exec renames its thread after the old program has gone and before the new one is mapped. That
 * is where one address space ends and the next begins; sched_process_exec would come too late.
 */
SEC("tp_btf/task_rename")
int BPF_PROG(on_rename, struct task_struct *task, const char *name)
{
    bool is_exec = task->pid == (int)bpf_get_current_pid_tgid() &&
                   BPF_CORE_READ_BITFIELD_PROBED(task, in_execve);
    bool may_match = task->pid == task->tgid && is_watched(task, WATCH_PROCESSES);
    struct change_record record = {0};
    struct target *target = target_of(task);
    if (!target && is_exec && may_match) {
        target = make_provisional(task);
        record.is_provisional = true;
    }

    struct hook hook;
    if (target && hook_begin(&hook)) {
        record.header = header_of(&hook, is_exec ? RECORD_EXEC : RECORD_RENAME, target->tid, 0);
        record.uid = sole_uid(task);
        if (is_exec) {
            target->tid = task->pid;
            target->space = new_space();
        }
        identify(&record.thread, task, target);
        __builtin_memset(record.thread.name, 0, NAME_BYTES);
        bpf_probe_read_kernel_str(record.thread.name, NAME_BYTES, name);
        send_change(&hook, &record, sizeof record, 1, is_exec);
        hook_end(&hook);
    }
    if (may_match && !(target && is_exec))
        send_about_process(RECORD_NOTICE, task->tgid);
    return 0;
}

/* Set-user-ID, file capabilities, or a program that its user may run but not read. */
SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec_done, struct task_struct *task, int old_pid, struct linux_binprm *program)
{
    if (target_of(task) && (BPF_CORE_READ_BITFIELD_PROBED(program, secureexec) ||
                            (program->interp_flags & BINPRM_FLAGS_ENFORCE_NONDUMP)))
        send_about_process(RECORD_PRIVILEGE, task->tgid);
    return 0;
}

SEC("tp_btf/cgroup_attach_task")
int BPF_PROG(on_cgroup_move, void *cgroup, const char *path, struct task_struct *task)
{
    if (target_of(task) || is_watched(task, WATCH_PROCESSES))
        send_about_process(RECORD_NOTICE, task->tgid);
    return 0;
}
