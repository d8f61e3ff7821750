#include "cli/findings/kind.h"

static bool claims(const Wait *wait)
{
    return wait->kind == WAIT_FULL_BUFFER;
}

const FindingKind full_buffer_kind = {
    .name = "full_buffer",
    .claims = claims,
    .grouping = BY_FUNCTION,
    .culprit = CULPRIT_WAKER,
    .thresholds = USUAL_THRESHOLDS,
    .predicate = "waited for room in a pipe, socket or channel",
};
