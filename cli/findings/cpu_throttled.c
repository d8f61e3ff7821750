#include "cli/findings/kind.h"
#include "lib/stalls/throttling.h"

static bool claims(const Wait *wait)
{
    return interval_is_throttled(wait->interval);
}

static void elaborate(G_GNUC_UNUSED Evidence *evidence, GString *message)
{
    g_string_append(message, "; compare cpu.max and cpu.stat of its cgroup");
}

const FindingKind cpu_throttled_kind = {
    .name = "cpu_throttled",
    .claims = claims,
    .grouping = BY_PROCESS,
    .thresholds = {10 * NS_PER_MS, 20 * NS_PER_MS, 100 * NS_PER_MS, NS_PER_S},
    .predicate = "ran out of CPU quota and stood throttled",
    .elaborate = elaborate,
};
