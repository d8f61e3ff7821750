#include "cli/findings/cpu_holders.h"

/* A time that a recorded thread got a CPU. */
typedef struct Handover {
    const TraceThread *from; /* a reference */
    const void *to;          /* only compared */
    uint64_t time_ns;
} Handover;

/* The last two on one CPU. The later is the one that ends the wait which is asked about. */
typedef struct Handovers {
    Handover pair[2];
    bool later;
} Handovers;

struct CpuHolders {
    GArray *handovers;  /* by CPU */
    const void *waiter; /* of the latest EVENT_CPU_HELD; only compared */
    uint64_t time_ns;
    CpuShares timed; /* holds references */
};

CpuHolders *cpu_holders_new(void)
{
    CpuHolders *holders = g_new0(CpuHolders, 1);
    holders->handovers = g_array_new(false, true, sizeof(Handovers));
    return holders;
}

static void forget_timed(CpuHolders *holders)
{
    while (holders->timed.count)
        trace_unref(holders->timed.holders[--holders->timed.count].thread);
}

void cpu_holders_free(CpuHolders *holders)
{
    if (!holders)
        return;
    for (guint i = 0; i < 2 * holders->handovers->len; i++)
        trace_unref(g_array_index(holders->handovers, Handovers, i / 2).pair[i % 2].from);
    g_array_unref(holders->handovers);
    forget_timed(holders);
    g_free(holders);
}

static void add_timed(CpuHolders *holders, const TraceEvent *event)
{
    CpuShares *timed = &holders->timed;
    if (holders->waiter != event->thread || holders->time_ns != event->time_ns)
        forget_timed(holders);
    holders->waiter = event->thread;
    holders->time_ns = event->time_ns;
    timed->is_timed = true;
    if (timed->count == MAX_HOLDERS)
        return;
    timed->holders[timed->count].thread = trace_ref(event->other);
    timed->holders[timed->count++].held_ns = event->duration_ns;
}

void cpu_holders_add(CpuHolders *holders, const TraceEvent *event)
{
    if (G_UNLIKELY(event->type == EVENT_CPU_HELD)) {
        add_timed(holders, event);
        return;
    }
    if (G_UNLIKELY(event->cpu >= holders->handovers->len))
        g_array_set_size(holders->handovers, event->cpu + 1);
    Handovers *handovers = &g_array_index(holders->handovers, Handovers, event->cpu);
    Handover *latest = &handovers->pair[handovers->later ^= 1];
    if (latest->from != event->other) {
        trace_unref(latest->from);
        latest->from = trace_ref(event->other);
    }
    latest->to = event->thread;
    latest->time_ns = event->time_ns;
}

CpuShares cpu_holders_of(const CpuHolders *holders, const Interval *delay)
{
    if (holders->waiter == delay->thread && holders->time_ns > delay->entered_ns)
        return holders->timed;

    /* A thread that woke just before the wait ended must not take the blame for the hog before it.
     */
    CpuShares shares = {.count = 2,
                        .holders = {{delay->cpu_held_by, delay->end_ns - delay->start_ns}}};
    if (delay->cpu >= holders->handovers->len)
        return shares;
    const Handovers *handovers = &g_array_index(holders->handovers, Handovers, delay->cpu);
    const Handover *last = &handovers->pair[!handovers->later];
    if (last->to == delay->cpu_held_by && last->time_ns > delay->start_ns &&
        last->time_ns <= delay->end_ns) {
        shares.holders[0].held_ns = delay->end_ns - last->time_ns;
        shares.holders[1].thread = last->from;
        shares.holders[1].held_ns = last->time_ns - delay->start_ns;
    }
    return shares;
}
