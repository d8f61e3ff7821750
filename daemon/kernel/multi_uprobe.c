#include "daemon/kernel/multi_uprobe.h"

#include "lib/base/fd.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <glib.h>
#include <sys/syscall.h>

int multi_uprobe_attach(int program_fd, const MultiUprobe *probes)
{
    /* The member `link_create` of union bpf_attr, in Linux 6.6. */
    struct {
        uint32_t program_fd, target_fd, attach_type, flags;
        MultiUprobe probes;
    } attributes = {program_fd, .attach_type = MULTI_UPROBE_ATTACH_TYPE, .probes = *probes};
    return (int)syscall(SYS_bpf, BPF_LINK_CREATE, &attributes, sizeof attributes);
}

/* No probe can go on a directory, so this always fails. */
static int error_of_attach(int program_fd, pid_t pid)
{
    MultiUprobe probes = {"/", &(uint64_t){0}, .count = 1, .pid = pid};
    AUTO_FD int link = multi_uprobe_attach(program_fd, &probes);
    return link < 0 ? errno : 0;
}

/*
 * A kernel that has these links gets as far as the path. The first ones fired only in the main
 * thread, and the fix for that also began to refuse a negative pid, before the path is looked at.
 */
static bool test_kernel(void)
{
    const struct bpf_insn nothing[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                       {.code = BPF_JMP | BPF_EXIT}};
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = MULTI_UPROBE_ATTACH_TYPE);
    AUTO_FD int program =
        bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", nothing, G_N_ELEMENTS(nothing), &options);
    return program >= 0 && error_of_attach(program, 0) == EBADF &&
           error_of_attach(program, -1) == EINVAL;
}

bool multi_uprobe_is_supported(void)
{
    static bool is_tested, is_supported;
    if (!is_tested)
        is_supported = test_kernel();
    is_tested = true;
    return is_supported;
}
