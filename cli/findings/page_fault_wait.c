#include "cli/findings/kind.h"

static bool claims(const Wait *wait)
{
    return wait->kind == WAIT_PAGE_FAULT;
}

const FindingKind page_fault_wait_kind = {
    .name = "page_fault_wait",
    .claims = claims,
    .grouping = BY_FUNCTION,
    .thresholds = USUAL_THRESHOLDS,
    .predicate = "waited on a page fault",
};
