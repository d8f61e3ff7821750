#include "daemon/targets/long_wait_stacks.h"

void sweep_note_wait(GArray *listed, Thread *thread, uint64_t time_ns)
{
    if (!thread->is_listed_for_sweep)
        g_array_append_val(listed, thread->tid);
    thread->is_listed_for_sweep = true;
    thread->stackless_since_ns = time_ns;
}

void sweep(GArray *listed, Targets *targets)
{
    for (guint i = listed->len; i-- > 0;) {
        Thread *thread = roster_thread(targets->roster, g_array_index(listed, uint32_t, i));
        uint64_t since_ns = thread ? thread->stackless_since_ns : 0;
        if (since_ns && targets->time_ns - since_ns < SWEEP_PERIOD_NS)
            continue;
        if (since_ns)
            survey_request_thread(targets->survey, (pid_t)thread->tid);
        if (thread)
            thread->is_listed_for_sweep = false;
        g_array_remove_index_fast(listed, i);
    }
}
