#include "cli/findings/kind.h"
#include "lib/stalls/user_code.h"

/* Threads that exist to wait for the disk so that others need not. */
static const char *const background_writers[] = {
    "WalWriterMain", "CheckpointerMain", "BackgroundWriterMain", "bioProcessBackgroundJobs", NULL,
};

static bool claims(const Wait *wait)
{
    return wait->kind == WAIT_DISK;
}

static void elaborate(Evidence *evidence, GString *message)
{
    if (!stack_has_function(evidence->finding.stack, background_writers))
        return;
    evidence->finding.severity = SEVERITY_INFO;
    g_string_append(message, "; that is this thread's job");
}

const FindingKind disk_wait_kind = {
    .name = "disk_wait",
    .claims = claims,
    .grouping = BY_FUNCTION,
    .thresholds = USUAL_THRESHOLDS,
    .predicate = "waited for the disk",
    .elaborate = elaborate,
};
