/* The findings that go by turns. */
#include "cli/findings/kind.h"
#include "lib/base/units.h"
#include "lib/stalls/stall_words.h"

static bool claims_long(const Stall *stall)
{
    return stall->kind == STALL_TURN;
}

static void say_what_it_did(Evidence *evidence, GString *message)
{
    if (evidence->worst_stall.usual_ns)
        g_string_append_printf(message, "; its turns usually take %s",
                               duration_text(evidence->worst_stall.usual_ns).text);
    g_autofree char *activity = stall_main_activity(&evidence->worst_stall);
    g_string_append_printf(message, "; it was mostly %s", activity);
}

const FindingKind long_turn_kind = {
    .name = "long_turn",
    .claims_turn = claims_long,
    .grouping = BY_FUNCTION,
    .thresholds = {20 * NS_PER_MS, 100 * NS_PER_MS, 500 * NS_PER_MS, NS_PER_S},
    .predicate = "took far longer than usual",
    .noun = "turns",
    .elaborate = say_what_it_did,
};

static bool claims_saturated(const Stall *stall)
{
    return stall->kind == STALL_SATURATED;
}

static void explain_saturation(Evidence *evidence, GString *message)
{
    g_string_append(message, "; each round of its loop was short, but work queued for it");
    if (evidence->worst_stall.interval.state == THREAD_RUNNABLE)
        g_string_append(message, ", and it was mostly waiting for a CPU");
}

const FindingKind saturated_kind = {
    .name = "saturated",
    .claims_turn = claims_saturated,
    .grouping = BY_POOL,
    .thresholds = {100 * NS_PER_MS, NS_PER_S, 800 * NS_PER_MS, UINT64_MAX},
    .predicate = "had next to no rest from the loop",
    .noun = "stretches",
    .elaborate = explain_saturation,
};
