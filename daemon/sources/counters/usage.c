#include "daemon/sources/counters/usage.h"

#include "daemon/base/procfs.h"
#include "lib/base/clock.h"

#include <unistd.h>

/* As proc(5) numbers them. */
enum {
    STAT_NAME = 2,
    STAT_MINOR_FAULTS = 10,
    STAT_MAJOR_FAULTS = 12,
    STAT_THREADS = 20,
    STATM_RESIDENT = 2,
    HOST_STAT_STEAL = 8,
};

static uint64_t number_at(const char *text)
{
    return text ? g_ascii_strtoull(text, NULL, 10) : USAGE_UNKNOWN;
}

static uint64_t number_after_spaces(const char *text, unsigned spaces)
{
    while (text && spaces--)
        text = strchr(text + 1, ' ');
    return number_at(text);
}

/* The number on the line that starts with `key`. */
static uint64_t number_after(const char *text, const char *key)
{
    for (const char *line = text; line; line = strchr(line, '\n')) {
        line += *line == '\n';
        if (g_str_has_prefix(line, key))
            return number_at(line + strlen(key));
    }
    return USAGE_UNKNOWN;
}

UsageValues usage_unknown(void)
{
    UsageValues values;
    for (size_t kind = 0; kind < G_N_ELEMENTS(values.of); kind++)
        values.of[kind] = USAGE_UNKNOWN;
    return values;
}

/* Unlike /proc, the clock is not rounded to ticks. */
static uint64_t cpu_time_ns(pid_t pid)
{
    clockid_t clock;
    struct timespec time;
    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) != 0)
        return USAGE_UNKNOWN;
    return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

void usage_read_activity(pid_t pid, UsageValues *values)
{
    values->of[COUNTER_CPU] = cpu_time_ns(pid);

    g_autofree char *stat = procfs_read(pid, "stat");
    const char *name_end = stat ? strrchr(stat, ')') : NULL;
    values->of[COUNTER_MINOR_FAULTS] = number_after_spaces(name_end, STAT_MINOR_FAULTS - STAT_NAME);
    values->of[COUNTER_MAJOR_FAULTS] = number_after_spaces(name_end, STAT_MAJOR_FAULTS - STAT_NAME);
    values->of[COUNTER_THREADS] = number_after_spaces(name_end, STAT_THREADS - STAT_NAME);

    g_autofree char *io = procfs_read(pid, "io");
    values->of[COUNTER_READ] = number_after(io, "rchar:");
    values->of[COUNTER_WRITTEN] = number_after(io, "wchar:");
    values->of[COUNTER_DISK_READ] = number_after(io, "read_bytes:");
    values->of[COUNTER_DISK_WRITTEN] = number_after(io, "write_bytes:");
}

void usage_read_memory(pid_t tid, UsageValues *values)
{
    g_autofree char *statm = procfs_read(tid, "statm");
    bool has_memory = statm && number_at(statm);
    values->of[COUNTER_RSS] =
        has_memory ? number_after_spaces(statm, STATM_RESIDENT - 1) * getpagesize() : USAGE_UNKNOWN;
}

/* No quota is "max" in the unified hierarchy, and -1 in the old one. */
static bool has_quota(const char *directory, bool is_unified)
{
    g_autofree char *path =
        g_build_filename(directory, is_unified ? "cpu.max" : "cpu.cfs_quota_us", NULL);
    g_autofree char *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) && g_ascii_isdigit(*text);
}

Quota quota_find(const CgroupIdentity *cgroups)
{
    g_autofree char *mount = NULL;
    g_autofree char *cgroup = cgroups ? cgroup_identity_cpu_cgroup(cgroups, &mount) : NULL;
    for (char *slash; cgroup && (slash = strrchr(cgroup, '/')) && slash[1]; *slash = '\0') {
        g_autofree char *directory = g_strconcat(mount, cgroup, NULL);
        if (has_quota(directory, g_str_equal(mount, CGROUP_MOUNT)))
            return (Quota){g_steal_pointer(&cgroup), g_strconcat(directory, "/cpu.stat", NULL)};
    }
    return (Quota){0};
}

void quota_clear(Quota *quota)
{
    g_clear_pointer(&quota->cgroup, g_free);
    g_clear_pointer(&quota->statistics_path, g_free);
}

void usage_read_throttling(const Quota *quota, UsageValues *values)
{
    g_autofree char *text = NULL;
    if (quota->cgroup)
        g_file_get_contents(quota->statistics_path, &text, NULL, NULL);
    uint64_t unified_us = number_after(text, "throttled_usec ");
    values->of[COUNTER_THROTTLED] = unified_us != USAGE_UNKNOWN
                                        ? unified_us * NS_PER_US
                                        : number_after(text, "throttled_time ");
    values->of[COUNTER_THROTTLED_PERIODS] = number_after(text, "nr_throttled ");
}

/* The first line is "cpu", two spaces, and the sums over all CPUs in clock ticks. */
uint64_t usage_parse_steal_ns(const char *stat)
{
    if (!stat || !g_str_has_prefix(stat, "cpu  "))
        return USAGE_UNKNOWN;
    g_autofree char *line = g_strndup(stat, strcspn(stat, "\n"));
    uint64_t ticks = number_after_spaces(line, HOST_STAT_STEAL + 1);
    return ticks == USAGE_UNKNOWN ? ticks : ticks * (NS_PER_S / sysconf(_SC_CLK_TCK));
}
