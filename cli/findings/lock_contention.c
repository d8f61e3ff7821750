#include "cli/analysis/stack_names.h"
#include "cli/findings/kind.h"
#include "lib/stalls/user_code.h"

static bool claims(const Wait *wait)
{
    return wait->kind == WAIT_LOCK;
}

static void elaborate(Evidence *evidence, GString *message)
{
    const Finding *finding = &evidence->finding;
    if (!finding->culprit) {
        g_string_append(message, "; no thread was seen to release it");
        return;
    }
    g_string_append_printf(message, "; %s[%u] released it", thread_name(finding->culprit),
                           finding->culprit->tid);
    const char *function = program_function(finding->culprit_stack);
    if (function) {
        g_autofree char *name = abridged_name(function);
        g_string_append_printf(message, " in %s", name);
    }
}

const FindingKind lock_contention_kind = {
    .name = "lock_contention",
    .claims = claims,
    .grouping = BY_FUNCTION,
    .culprit = CULPRIT_WAKER,
    .thresholds = USUAL_THRESHOLDS,
    .predicate = "waited for a lock",
    .elaborate = elaborate,
};
