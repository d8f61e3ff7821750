#include "cli/why/chain.h"

#include "lib/stalls/wait_end.h"

Chain *chain_new(const Stall *stall)
{
    Chain *chain = g_new(Chain, 1);
    *chain = (Chain){stall_keep(stall),
                     .others = g_ptr_array_new_with_free_func((GDestroyNotify)chain_free)};
    return chain;
}

void chain_free(Chain *chain)
{
    if (!chain)
        return;
    stall_release(&chain->stall);
    g_ptr_array_unref(chain->others);
    trace_unref(chain->span);
    g_clear_pointer(&chain->parts, g_ptr_array_unref);
    g_clear_pointer(&chain->activities, g_array_unref);
    g_free(chain);
}

int larger_share_first(const void *a, const void *b)
{
    uint64_t first = ((const Share *)a)->amount, second = ((const Share *)b)->amount;
    return (first < second) - (first > second);
}

ChainEnd wait_end(const Interval *wait)
{
    if (wait_was_cut_short(wait))
        return ENDS_AT_GAP;
    if (wait->waker || wait->waker_context == WAKER_TASK)
        return wait->waker && !thread_is_recorded(wait->waker) ? ENDS_AT_UNRECORDED : ENDS_AT_GAP;
    if (wait->waker_context == WAKER_UNKNOWN)
        return ENDS_AT_GAP;
    return wait_was_ended_by_timer(wait) ? ENDS_AT_TIMER : ENDS_AT_INTERRUPT;
}

ChainEnd chain_end(const Chain *chain)
{
    return chain->cause ? chain->cause->end : ENDS_AT_GAP;
}

const char *chain_end_name(ChainEnd end)
{
    static const char *const names[] = {
        [ENDS_AT_GAP] = "gap",
        [ENDS_AT_INTERRUPT] = "interrupt",
        [ENDS_AT_TIMER] = "timer",
        [ENDS_AT_RUNNING] = "running",
        [ENDS_AT_UNRECORDED] = "unrecorded",
    };
    return names[end];
}
