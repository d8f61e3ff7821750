/* Whether this host can run dial9d. The kernel is judged by its features, not by its version. */
#include "cli/client/client.h"
#include "cli/control/doctor/check.h"
#include "lib/arch/arch.h"
#include "lib/base/fd.h"
#include "lib/kernel_needs.h"

#include <bpf/libbpf.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#define LOCKDOWN "/sys/kernel/security/lockdown"
#define MAX_SAMPLE_RATE "/proc/sys/kernel/perf_event_max_sample_rate"
#define CLOCK_SOURCE "/sys/devices/system/clocksource/clocksource0/current_clocksource"

static char *read_setting(const char *path)
{
    char *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) ? g_strstrip(text) : NULL;
}

static Verdict check_architecture(G_GNUC_UNUSED const Facts *facts)
{
    struct utsname host;
    uname(&host);
    if (!g_str_equal(host.machine, MACHINE_NAME))
        return FAILED("record on an " MACHINE_NAME " host", "%s is not supported", host.machine);
    return PASSED("%s, Linux %s", host.machine, host.release);
}

static Verdict check_btf(const Facts *facts)
{
    if (!facts->btf)
        return FAILED("mount /sys, or boot a kernel built with CONFIG_DEBUG_INFO_BTF=y",
                      "cannot read " KERNEL_BTF);
    return PASSED(KERNEL_BTF);
}

static Verdict check_tracepoints(const Facts *facts)
{
    if (!facts->btf)
        return UNCHECKED("needs BTF");
    for (const char *const *name = kernel_tracepoints; *name; name++) {
        g_autofree char *type = g_strconcat("btf_trace_", *name, NULL);
        if (btf__find_by_name_kind(facts->btf, type, BTF_KIND_TYPEDEF) < 0)
            return FAILED("boot a kernel built with CONFIG_BPF_EVENTS=y and CONFIG_CGROUPS=y",
                          "the kernel lacks %s", *name);
    }
    return PASSED("all are present");
}

static bool has_enumerator(const struct btf *btf, const struct btf_type *type, const char *name)
{
    for (unsigned i = 0; i < btf_vlen(type); i++)
        if (g_str_equal(btf__name_by_offset(btf, btf_enum(type)[i].name_off), name))
            return true;
    return false;
}

/* BTF names the helpers to anyone, whereas probing for them takes root. */
static Verdict check_helpers(const Facts *facts)
{
    int id = facts->btf ? btf__find_by_name_kind(facts->btf, "bpf_func_id", BTF_KIND_ENUM) : -1;
    if (id < 0)
        return UNCHECKED("needs BTF that lists them");
    for (const KernelHelper *helper = kernel_helpers; helper->name; helper++) {
        g_autofree char *name = g_strconcat("BPF_FUNC_", helper->name + strlen("bpf_"), NULL);
        if (!has_enumerator(facts->btf, btf__type_by_id(facts->btf, id), name))
            return FAILED("boot Linux 6.1 or later", "the kernel lacks %s", helper->name);
    }
    return PASSED("all are present");
}

static Verdict check_bpf_loading(G_GNUC_UNUSED const Facts *facts)
{
    if (geteuid() != 0)
        return UNCHECKED("needs root");
    if (libbpf_probe_bpf_prog_type(BPF_PROG_TYPE_RAW_TRACEPOINT, NULL) != 1)
        return FAILED("run on the host, or give the container CAP_BPF and CAP_PERFMON and a "
                      "seccomp profile that allows bpf()",
                      "the kernel refuses to load a tracing program");
    return PASSED("a tracing program loads");
}

static Verdict check_lockdown(G_GNUC_UNUSED const Facts *facts)
{
    g_autofree char *modes = read_setting(LOCKDOWN);
    if (!modes)
        return UNCHECKED("cannot read " LOCKDOWN);
    if (strstr(modes, "[confidentiality]"))
        return FAILED("boot with lockdown=integrity",
                      "confidentiality mode keeps BPF from reading kernel memory");
    return PASSED("BPF may read kernel memory");
}

static Verdict check_pid_namespace(G_GNUC_UNUSED const Facts *facts)
{
    if (!in_host_pid_namespace())
        return FAILED("run on the host, or in a container that shares the host's PIDs",
                      "process ids here are not the kernel's");
    return PASSED("the host's");
}

static Verdict check_time_namespace(G_GNUC_UNUSED const Facts *facts)
{
    if (!in_host_time_namespace())
        return FAILED("run outside this time namespace", "the clock here is not the kernel's");
    return PASSED("the host's");
}

static Verdict check_perf_events(G_GNUC_UNUSED const Facts *facts)
{
    struct perf_event_attr clock = {.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof clock,
                                    .config = PERF_COUNT_SW_CPU_CLOCK,
                                    .disabled = true};
    AUTO_FD int fd = (int)syscall(SYS_perf_event_open, &clock, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd >= 0)
        return PASSED("the CPU clock opens");
    if ((errno == EACCES || errno == EPERM) && geteuid() != 0)
        return UNCHECKED("needs root");
    return FAILED("boot a kernel built with CONFIG_PERF_EVENTS=y; in a container, grant "
                  "CAP_SYS_ADMIN and allow perf_event_open()",
                  "cannot open the CPU clock: %s", g_strerror(errno));
}

static uint64_t freq_of(const json_t *fields)
{
    g_auto(SessionOptions) options = {0};
    return session_options_read(&options, fields, NULL) ? options.freq : 0;
}

/* The highest of the default rate, the config's and the running sessions'. */
static uint64_t wanted_freq(const Facts *facts)
{
    uint64_t most = freq_of(NULL);
    size_t i;
    const json_t *session;
    json_array_foreach (facts->config ? facts->config->sessions : NULL, i, session)
        most = MAX(most, freq_of(session));
    json_array_foreach (facts->sessions, i, session)
        if (!g_str_equal(reply_text(session, "state"), "ended"))
            most = MAX(most, reply_count(json_object_get(session, "options"), "freq"));
    return most;
}

static Verdict check_sample_rate(const Facts *facts)
{
    g_autofree char *text = read_setting(MAX_SAMPLE_RATE);
    guint64 limit;
    if (!text || !g_ascii_string_to_unsigned(text, 10, 0, G_MAXUINT64, &limit, NULL))
        return UNCHECKED("cannot read " MAX_SAMPLE_RATE);
    uint64_t wanted = wanted_freq(facts);
    if (limit < wanted)
        return FAILED("raise the sysctl kernel.perf_event_max_sample_rate, or lower freq",
                      "the kernel allows %s Hz, but sessions ask for %" PRIu64, text, wanted);
    return PASSED("the kernel allows %s Hz", text);
}

static Verdict check_clock_source(G_GNUC_UNUSED const Facts *facts)
{
    static const char *const poor[] = {"hpet",    "acpi_pm",         "pit",
                                       "jiffies", "refined-jiffies", NULL};
    g_autofree char *source = read_setting(CLOCK_SOURCE);
    if (!source)
        return UNCHECKED("cannot read " CLOCK_SOURCE);
    if (g_strv_contains(poor, source))
        return WARNED("boot with clocksource=tsc, or kvm-clock in a guest; 'dmesg | grep -i tsc' "
                      "shows why the kernel passed over it",
                      "%s is slow or coarse, and every event reads it", source);
    return PASSED("%s", source);
}

const Check host_checks[] = {
    {"architecture", check_architecture},   {"btf", check_btf},
    {"tracepoints", check_tracepoints},     {"bpf_helpers", check_helpers},
    {"bpf_loading", check_bpf_loading},     {"lockdown", check_lockdown},
    {"pid_namespace", check_pid_namespace}, {"time_namespace", check_time_namespace},
    {"perf_events", check_perf_events},     {"sample_rate", check_sample_rate},
    {"clock_source", check_clock_source},   {0},
};
