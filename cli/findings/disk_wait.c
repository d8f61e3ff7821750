#include "cli/findings/kind.h"

static bool claims(const Wait *wait)
{
    return wait->kind == WAIT_DISK;
}

const FindingKind disk_wait_kind = {
    .name = "disk_wait",
    .claims = claims,
    .grouping = BY_FUNCTION,
    .thresholds = USUAL_THRESHOLDS,
    .predicate = "waited for the disk",
};
