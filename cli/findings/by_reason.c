/* The findings for time that the kernel or a runtime took, for a reason that the stack shows. */
#include "cli/findings/kind.h"

static bool has_reason(const TraceStack *stack, ReasonKind kind)
{
    const Reason *reason = stack_reason(stack);
    return reason && reason->kind == kind;
}

static bool claims_safepoint(const Wait *wait)
{
    return wait->kind == WAIT_STOPPED && has_reason(wait->interval->stack, REASON_SAFEPOINT);
}

const FindingKind gc_pause_kind = {
    .name = "gc_pause",
    .claims = claims_safepoint,
    .grouping = BY_PROCESS,
    .thresholds = {10 * NS_PER_MS, 100 * NS_PER_MS, 300 * NS_PER_MS, NS_PER_S},
    .predicate = "stood still at a safepoint, as for a collection",
};

static bool claims_reclaim(const Wait *wait)
{
    return has_reason(wait->interval->stack, REASON_MEMORY);
}

/* A turn's waits have been counted, so only its running is left. */
static bool claims_reclaiming_turn(const Stall *stall)
{
    return stall->interval.state == THREAD_RUNNING && stall->kind == STALL_TURN &&
           has_reason(stall->interval.stack, REASON_MEMORY);
}

const FindingKind memory_reclaim_kind = {
    .name = "memory_reclaim",
    .claims = claims_reclaim,
    .claims_turn = claims_reclaiming_turn,
    .grouping = BY_PROCESS,
    .thresholds = USUAL_THRESHOLDS,
    .predicate = "was held up for memory",
};

/* No stall is without a finding. */
const FindingKind other_stall_kind = {
    .name = "other_stall",
    .grouping = BY_FUNCTION,
    .culprit = CULPRIT_WAKER,
    .thresholds = USUAL_THRESHOLDS,
};
