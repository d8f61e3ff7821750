#include "daemon/targets/long_wait_stacks.h"

struct LongWaitStacks {
    const ThreadTable *threads;
    TaskScan *scan;
    GArray *tids; /* of the threads that have is_listed_as_stackless */
};

LongWaitStacks *long_wait_stacks_new(const ThreadTable *threads, TaskScan *scan)
{
    LongWaitStacks *waits = g_new(LongWaitStacks, 1);
    *waits = (LongWaitStacks){threads, scan, g_array_new(false, false, sizeof(uint32_t))};
    return waits;
}

void long_wait_stacks_free(LongWaitStacks *waits)
{
    if (!waits)
        return;
    g_array_unref(waits->tids);
    g_free(waits);
}

void long_wait_stacks_note(LongWaitStacks *waits, Thread *thread, uint64_t time_ns)
{
    if (!thread->is_listed_as_stackless)
        g_array_append_val(waits->tids, thread->tid);
    thread->is_listed_as_stackless = true;
    thread->stackless_since_ns = time_ns;
}

void long_wait_stacks_check(LongWaitStacks *waits, uint64_t time_ns)
{
    for (guint i = waits->tids->len; i-- > 0;) {
        Thread *thread = thread_table_find(waits->threads, g_array_index(waits->tids, uint32_t, i));
        uint64_t since_ns = thread ? thread->stackless_since_ns : 0;
        if (since_ns && time_ns - since_ns < LONG_WAIT_CHECK_PERIOD_NS)
            continue;
        if (since_ns)
            task_scan_request_thread(waits->scan, (pid_t)thread->tid);
        if (thread)
            thread->is_listed_as_stackless = false;
        g_array_remove_index_fast(waits->tids, i);
    }
}
