/* Chains, against a simulated scheduler's own account of who waited for whom. */
#include "cli/why/chain.h"
#include "tests/unit/playback.h"

#define SEEDS 160
#define EVENTS 400

/* The truth and the chain are both summed by thread and state. */
typedef struct Sum {
    const TraceThread *thread;
    ThreadState state;
    uint64_t true_ns;
    uint64_t found_ns;
} Sum;

static Sum *sum_of(GArray *sums, const TraceThread *thread, ThreadState state)
{
    for (guint i = 0; i < sums->len; i++) {
        Sum *sum = &g_array_index(sums, Sum, i);
        if (sum->state == state && trace_thread_identity_equal(sum->thread, thread))
            return sum;
    }
    g_array_append_val(sums, ((Sum){thread, state}));
    return &g_array_index(sums, Sum, sums->len - 1);
}

static const Stay *stay_at(const Simulation *simulation, const TraceThread *thread,
                           uint64_t time_ns)
{
    for (guint i = 0; i < simulation->stays->len; i++) {
        const Stay *stay = &g_array_index(simulation->stays, Stay, i);
        if (stay->start_ns <= time_ns && time_ns < stay->end_ns &&
            trace_thread_identity_equal(stay->thread, thread))
            return stay;
    }
    return NULL;
}

static const TraceThread *first_waker(const Simulation *simulation, const TraceThread *thread)
{
    const TraceEvent *event = (const TraceEvent *)simulation->events->data;
    while (event->type != EVENT_WAKEUP || !trace_thread_identity_equal(event->thread, thread))
        event++;
    return event->other;
}

/* The definition: at any one moment, blame whoever will end the wait, until one does not wait. */
static Sum *blame(const Simulation *simulation, const TraceThread *thread, uint64_t time_ns,
                  GArray *sums)
{
    for (;;) {
        const Stay *stay = stay_at(simulation, thread, time_ns);
        const TraceThread *next = stay ? stay->ended_by : first_waker(simulation, thread);
        if (!next || (stay && !thread_state_is_wait(stay->state)))
            return sum_of(sums, thread, stay ? stay->state : THREAD_UNKNOWN);
        thread = next;
    }
}

static GArray *true_sums(const Simulation *truth, const Chain *chain)
{
    GArray *sums = g_array_new(false, false, sizeof(Sum));
    uint64_t time_ns = stall_start_ns(&chain->stall);
    for (guint i = 0; time_ns < chain->stall.end_ns; i++) {
        uint64_t next_ns = i < truth->events->len
                               ? g_array_index(truth->events, TraceEvent, i).time_ns
                               : UINT64_MAX;
        next_ns = CLAMP(next_ns, time_ns, chain->stall.end_ns);
        if (next_ns > time_ns)
            blame(truth, chain->stall.interval.thread, time_ns, sums)->true_ns += next_ns - time_ns;
        time_ns = next_ns;
    }
    return sums;
}

static ThreadState state_of(const ChainPart *part)
{
    static const ThreadState states[PART_OTHER + 1] = {[PART_RUNNING] = THREAD_RUNNING,
                                                       [PART_QUEUED] = THREAD_RUNNABLE,
                                                       [PART_THROTTLED] = THREAD_RUNNABLE};
    return part->kind == PART_WAIT ? part->state : states[part->kind];
}

static void assert_well_formed(const Chain *chain, const ReaderClock *clock)
{
    uint64_t own_ns = 0, top_level_ns = 0;
    for (guint i = 0; i < chain->parts->len; i++) {
        const ChainPart *part = chain->parts->pdata[i];
        guint above = 0;
        g_assert_true(!part->above ||
                      (g_ptr_array_find(chain->parts, part->above, &above) && above < i));
        own_ns += part->duration_ns;
        top_level_ns += part->above ? 0 : part->total_ns;
    }
    uint64_t activities_ns = 0;
    for (guint i = 0; i < chain->activities->len; i++)
        activities_ns += g_array_index(chain->activities, Activity, i).duration_ns;
    g_assert_cmpuint(activities_ns, ==, chain_duration_ns(chain));
    g_assert_cmpuint(own_ns, ==, chain_duration_ns(chain));
    g_assert_cmpuint(top_level_ns, ==, chain_duration_ns(chain));
    g_autoptr(json_t) json = chain_json(chain, clock);
    g_assert_cmpuint(json_array_size(json_object_get(json, "chain")), ==, chain->parts->len);
}

/* A chain may leave time unexplained, but never gives a thread more than its due. */
static uint64_t unexplained_ns(const Simulation *truth, const Chain *chain)
{
    g_autoptr(GArray) sums = true_sums(truth, chain);
    for (guint i = 0; i < chain->parts->len; i++) {
        const ChainPart *part = chain->parts->pdata[i];
        g_assert_cmpint(part->kind, !=, PART_WAKING);
        if (part->thread && !part->is_unfinished)
            sum_of(sums, part->thread, state_of(part))->found_ns += part->duration_ns;
    }
    uint64_t missing_ns = 0;
    for (guint i = 0; i < sums->len; i++) {
        const Sum *sum = &g_array_index(sums, Sum, i);
        if (sum->state == THREAD_UNKNOWN)
            continue;
        g_assert_cmpuint(sum->found_ns, <=, sum->true_ns);
        missing_ns += sum->true_ns - sum->found_ns;
    }
    return missing_ns;
}

static void start_chain(void *chains, const Interval *interval)
{
    Stall stall = stall_of_interval(interval);
    if (interval->finished && interval->state != THREAD_RUNNING)
        g_ptr_array_add(chains, chain_new(&stall));
}

static uint64_t unlisted_ns(const Chain *chain)
{
    const ChainPart *last = chain->parts->pdata[chain->parts->len - 1];
    return last->kind == PART_OTHER ? last->duration_ns : 0;
}

static void check_every_wait(uint32_t seed, bool loses_events, unsigned *deepest)
{
    g_autoptr(Simulation) truth = simulation_run(seed, EVENTS);
    g_autoptr(Simulation) recorded = simulation_run(seed, EVENTS);
    if (loses_events)
        simulation_lose_events(recorded, seed);
    g_autoptr(GString) bytes = simulation_write(recorded, (WritingPlan){.flush_every = 50});
    g_autoptr(TraceReader) reader = source_from_bytes(bytes->str, bytes->len, NULL);
    g_autoptr(GPtrArray) chains = g_ptr_array_new_with_free_func((GDestroyNotify)chain_free);
    trace_replay(reader, (TraceWindow){reader->start_ns, reader->end_ns},
                 &(TraceConsumer){.context = chains, .interval = start_chain});

    static const unsigned slice_events[] = {1, 7, 60, EVENTS * 2};
    chains_explain_in_slices(reader, chains, slice_events[seed % G_N_ELEMENTS(slice_events)]);
    for (guint i = 0; i < chains->len; i++) {
        const Chain *chain = chains->pdata[i];
        assert_well_formed(chain, &reader->clock);
        uint64_t missing_ns = unexplained_ns(truth, chain);
        if (!loses_events)
            g_assert_cmpuint(missing_ns, <=, unlisted_ns(chain));
        for (guint part = 0; part < chain->parts->len; part++)
            *deepest = MAX(*deepest, ((ChainPart *)chain->parts->pdata[part])->depth);
    }
}

static void test_seeds(const void *loses_events)
{
    unsigned deepest = 0;
    for (uint32_t seed = 0; seed < SEEDS; seed++) {
        g_test_message("seed %u", seed);
        check_every_wait(seed, loses_events, &deepest);
    }
    g_assert_cmpuint(deepest, >=, 2);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_data_func("/chain/each-moment-goes-to-the-thread-to-blame", NULL, test_seeds);
    g_test_add_data_func("/chain/loss-blames-nobody-wrongly", "lose", test_seeds);
    return g_test_run();
}
