/*
 * No kernel gives a throttled thread a state of its own: it leaves the CPU as if preempted.
 *
 * Until Linux 6.17 the scheduler takes the whole group off the run queue as it picks the next task,
 * so the stack is that of any preemption. What gives it away is a CPU that goes idle although a
 * thread wants it. From 6.18 each thread takes itself off, in a task work that runs on its way back
 * to user space, and that shows in its stack however busy the CPU is.
 */
#include "lib/stalls/throttling.h"

#include "lib/base/clock.h"

/* The shortest period that a quota can have. */
#define SHORTEST_THROTTLING_NS NS_PER_MS

static bool is_named(const TraceStack *stack, uint32_t index, const char *glob)
{
    const char *function = index < stack->depth ? stack->frames[index]->function : NULL;
    return function && g_pattern_match_simple(glob, function);
}

/*
 * A preemptible kernel switches inside the work. Others switch just after it has returned, where
 * the only common look-alikes are the deferred halves of close() and exit().
 */
static bool left_in_throttling_work(const TraceStack *stack)
{
    bool follows_work = false;
    uint32_t i = 0;
    for (; i < stack->depth && !stack->frames[i]->module; i++) {
        const char *function = stack->frames[i]->function;
        if (!g_strcmp0(function, "throttle_cfs_rq_work"))
            return true;
        if (!g_strcmp0(function, "do_exit"))
            return false;
        if (i && !g_strcmp0(function, "task_work_run"))
            follows_work = is_named(stack, i - 1, "*cond_resched*");
    }
    return follows_work && !is_named(stack, i, "*close*");
}

bool interval_is_throttled(const Interval *interval)
{
    if (interval->state != THREAD_RUNNABLE || !interval->preempted ||
        interval_length_ns(interval) < SHORTEST_THROTTLING_NS)
        return false;
    return interval->cpu_idled || (interval->stack && left_in_throttling_work(interval->stack));
}
