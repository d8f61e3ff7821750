#include "cli/analysis/stack_names.h"
#include "cli/findings/kind.h"
#include "lib/stalls/user_code.h"

/* The runtime's own locks, the allocator's and the kernel's are no fault of the task. */
static bool claims(const Wait *wait)
{
    const Interval *interval = wait->interval;
    if (interval->state == THREAD_RUNNABLE || wait->kind == WAIT_PAGE_FAULT ||
        wait->kind == WAIT_STOPPED || !is_in_async_task(wait->traits))
        return false;
    return wait->kind != WAIT_LOCK || !has_trait(wait->traits, TRAIT_RUNTIME_LOCK);
}

static void elaborate(Evidence *evidence, GString *message)
{
    const Finding *finding = &evidence->finding;
    const char *function = program_function(finding->stack);
    if (!function) {
        g_string_append(message, "; its function was inlined or stripped, so build with debug "
                                 "information to name it");
    } else if (finding->function && !g_str_has_prefix(function, finding->function)) {
        g_autofree char *name = abridged_name(function);
        g_string_append_printf(message, "; it waited in %s", name);
    }
    g_string_append(message, "; await instead, or move the call to spawn_blocking");
}

const FindingKind blocking_in_async_kind = {
    .name = "blocking_in_async",
    .claims = claims,
    .grouping = BY_ASYNC_FUNCTION,
    .thresholds = {NS_PER_MS, 10 * NS_PER_MS, 100 * NS_PER_MS, 50 * NS_PER_MS},
    .predicate = "blocked a Tokio worker inside a task",
    .elaborate = elaborate,
};
