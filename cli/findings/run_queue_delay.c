#include "cli/analysis/stack_names.h"
#include "cli/findings/kind.h"
#include "lib/base/units.h"

static bool claims(const Wait *wait)
{
    return wait->interval->state == THREAD_RUNNABLE && !cpu_throttled_kind.claims(wait);
}

/* A trace lacks the switches between unrecorded threads, so how long one of them ran is unknown. */
static void elaborate(Evidence *evidence, GString *message)
{
    const Suspect *holder = evidence_culprit(evidence);
    if (!holder)
        return;
    if (holder->thread->tid && !thread_is_recorded(holder->thread)) {
        g_string_append_printf(message, "; %s[%u] (not recorded) held the CPU at least in part",
                               thread_name(holder->thread), holder->thread->tid);
        return;
    }
    if (holder->thread->tid)
        g_string_append_printf(message, "; %s[%u]%s held the CPU", thread_name(holder->thread),
                               holder->thread->tid,
                               holder->has_other_threads ? " and its like" : "");
    else
        g_string_append(message, "; the CPU was idle, as when a hypervisor is slow to wake it,");
    g_string_append_printf(message, " for about %s of that",
                           duration_text(MIN(holder->share_ns, evidence->finding.lost_ns)).text);
}

const FindingKind run_queue_delay_kind = {
    .name = "run_queue_delay",
    .claims = claims,
    .grouping = BY_POOL,
    .culprit = CULPRIT_CPU_HOLDER,
    .thresholds = {10 * NS_PER_MS, 50 * NS_PER_MS, 250 * NS_PER_MS, NS_PER_S},
    .predicate = "waited for a CPU",
    .elaborate = elaborate,
};
