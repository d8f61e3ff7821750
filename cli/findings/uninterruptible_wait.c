#include "cli/findings/kind.h"

static bool claims(const Wait *wait)
{
    return wait->kind == WAIT_UNINTERRUPTIBLE;
}

const FindingKind uninterruptible_wait_kind = {
    .name = "uninterruptible_wait",
    .claims = claims,
    .grouping = BY_FUNCTION,
    .thresholds = USUAL_THRESHOLDS,
    .predicate = "waited uninterruptibly",
};
