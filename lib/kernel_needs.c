#include "lib/kernel_needs.h"

#include <stddef.h>
#include <sys/stat.h>

/* The kernel gives its initial namespaces these inode numbers. */
#define INITIAL_PID_NAMESPACE 0xEFFFFFFCU
#define INITIAL_TIME_NAMESPACE 0xEFFFFFFAU

const KernelHelper kernel_helpers[] = {
    {BPF_FUNC_probe_read_kernel, "bpf_probe_read_kernel"},
    {BPF_FUNC_ringbuf_output, "bpf_ringbuf_output"},
    {BPF_FUNC_task_storage_get, "bpf_task_storage_get"},
    {BPF_FUNC_snprintf, "bpf_snprintf"},
    {BPF_FUNC_task_pt_regs, "bpf_task_pt_regs"},
    {BPF_FUNC_loop, "bpf_loop"},
    {0},
};

const char *const kernel_tracepoints[] = {
    "sched_switch",       "sched_waking",       "sched_wakeup", "sched_wakeup_new",
    "sched_migrate_task", "sched_process_exec", "task_newtask", "task_rename",
    "cgroup_attach_task", "cpuhp_exit",         "rss_stat",     NULL,
};

static bool is_initial_namespace(const char *path, ino_t initial)
{
    struct stat status;
    return stat(path, &status) < 0 || status.st_ino == initial;
}

bool in_host_pid_namespace(void)
{
    return is_initial_namespace("/proc/self/ns/pid", INITIAL_PID_NAMESPACE);
}

bool in_host_time_namespace(void)
{
    return is_initial_namespace("/proc/self/ns/time", INITIAL_TIME_NAMESPACE);
}
