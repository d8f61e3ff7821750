#include "daemon/targets/exited_threads.h"

void exited_threads_add(ExitedThreads *exited, const TraceThread *thread, uint64_t time_ns)
{
    unsigned index = exited->next++ % KEPT_EXITED_THREADS;
    trace_unref(exited->latest[index].thread);
    exited->latest[index].thread = trace_ref(thread);
    exited->latest[index].exited_ns = time_ns;
}

void exited_threads_clear(ExitedThreads *exited)
{
    for (unsigned i = 0; i < KEPT_EXITED_THREADS; i++)
        trace_unref(g_steal_pointer(&exited->latest[i].thread));
}

const TraceThread *exited_threads_find(const ExitedThreads *exited, uint32_t tid, uint64_t from_ns,
                                       uint64_t to_ns)
{
    for (unsigned age = 1; age <= KEPT_EXITED_THREADS; age++) {
        unsigned index = (exited->next - age) % KEPT_EXITED_THREADS;
        const TraceThread *thread = exited->latest[index].thread;
        if (!thread || exited->latest[index].exited_ns < from_ns)
            break;
        if (thread->tid == tid && thread->born_ns <= to_ns)
            return thread;
    }
    return NULL;
}
