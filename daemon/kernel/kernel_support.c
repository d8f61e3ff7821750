#include "daemon/kernel/kernel_support.h"

#include "lib/base/fd.h"
#include "lib/kernel_needs.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

static bool may_use_bpf(void)
{
    AUTO_FD int map = bpf_map_create(BPF_MAP_TYPE_LPM_TRIE, NULL, 8, 1, 1,
                                     &(struct bpf_map_create_opts){
                                         .sz = sizeof(struct bpf_map_create_opts),
                                         .map_flags = BPF_F_NO_PREALLOC,
                                     });
    return map != -EPERM;
}

/* libbpf's warnings include the verifier's log, which G_MESSAGES_DEBUG=all shows. */
G_GNUC_PRINTF(2, 0)
static int log_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
{
    if (level == LIBBPF_WARN)
        g_logv("libbpf", G_LOG_LEVEL_DEBUG, format, arguments);
    return 0;
}

bool kernel_support_check(GError **error)
{
    libbpf_set_print(log_libbpf);
    if (!may_use_bpf())
        return fail(error, ERROR_DENIED,
                    "no permission to load BPF programs; run as root, for example with sudo");
    if (!in_host_pid_namespace())
        return fail(error, ERROR_UNSUPPORTED,
                    "dial9d is in a PID namespace, where the kernel's process ids mean nothing; "
                    "run it on the host, or in a container that shares the host's PIDs");
    if (!in_host_time_namespace())
        return fail(error, ERROR_UNSUPPORTED,
                    "dial9d is in a time namespace, where its clock is not the kernel's; "
                    "run it outside");
    if (access(KERNEL_BTF, R_OK) < 0)
        return fail(error, ERROR_UNSUPPORTED,
                    "this kernel has no BTF at " KERNEL_BTF
                    "; mount /sys, or boot a kernel built with CONFIG_DEBUG_INFO_BTF=y");
    return true;
}

void kernel_support_explain(int error_number, GError **error)
{
    for (const KernelHelper *helper = kernel_helpers; helper->name; helper++) {
        if (libbpf_probe_bpf_helper(BPF_PROG_TYPE_RAW_TRACEPOINT, helper->id, NULL) == 0) {
            fail(error, ERROR_UNSUPPORTED,
                 "this kernel does not offer the BPF helper %s; dial9d needs Linux 6.1 or later "
                 "with CONFIG_BPF_EVENTS=y, not in confidentiality lockdown",
                 helper->name);
            return;
        }
    }
    fail(error, error_number == EPERM ? ERROR_DENIED : ERROR_UNSUPPORTED,
         "the kernel refused the BPF programs: %s; dial9d needs root and Linux 6.1 or later. "
         "Set G_MESSAGES_DEBUG=libbpf to see the kernel's reasons",
         g_strerror(error_number));
}
