#include "cli/analysis/stack_names.h"
#include "cli/findings/kind.h"
#include "lib/base/units.h"

static bool claims(const Wait *wait)
{
    return wait->interval->state == THREAD_RUNNABLE && !cpu_throttled_kind.claims(wait);
}

/* Unless the recorder has timed the holders, how long an unrecorded one ran is unknown. */
static void elaborate(Evidence *evidence, GString *message)
{
    const Suspect *holder = evidence_culprit(evidence);
    if (!holder)
        return;
    if (holder->thread->tid && !thread_is_recorded(holder->thread)) {
        const char *cgroup = holder->thread->process->cgroup;
        g_string_append_printf(message, "; %s[%u] (not recorded%s%s) held the CPU",
                               thread_name(holder->thread), holder->thread->tid,
                               cgroup ? ", in cgroup " : "", cgroup ?: "");
        if (evidence->timed_ns <= evidence->finding.lost_ns / 2) {
            g_string_append(message, " at least in part");
            return;
        }
    } else if (holder->thread->tid)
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

static bool claims_neighbour(const Wait *wait)
{
    if (!claims(wait) || !wait->holders->is_timed)
        return false;
    uint64_t neighbours_ns = 0;
    for (unsigned i = 0; i < wait->holders->count; i++) {
        const TraceThread *holder = wait->holders->holders[i].thread;
        if (holder && holder->tid && !thread_is_recorded(holder))
            neighbours_ns += wait->holders->holders[i].held_ns;
    }
    return neighbours_ns > interval_length_ns(wait->interval) / 2;
}

const FindingKind noisy_neighbour_kind = {
    .name = "noisy_neighbour",
    .claims = claims_neighbour,
    .grouping = BY_PROCESS,
    .culprit = CULPRIT_CPU_HOLDER,
    .thresholds = {100 * NS_PER_MS, 50 * NS_PER_MS, 250 * NS_PER_MS, NS_PER_S},
    .predicate = "lost the CPU to another program",
    .elaborate = elaborate,
};
