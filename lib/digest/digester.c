#include "lib/digest/digester.h"

#include "lib/base/histogram.h"
#include "lib/events/names_only.h"

struct Digester {
    Digest *digest; /* open intervals have been counted up to its end */
    ObjectCache rows;
    ObjectCache names_only_stacks;
};

static void begin(Digester *digester, uint64_t start_ns)
{
    digester->digest = digest_new(start_ns);
    digester->rows = object_cache_make(NULL);
    digester->names_only_stacks = object_cache_make(trace_release);
}

static Digest *finish(Digester *digester)
{
    object_cache_clear(&digester->rows);
    object_cache_clear(&digester->names_only_stacks);
    return g_steal_pointer(&digester->digest);
}

Digester *digester_new(uint64_t start_ns)
{
    Digester *digester = g_new0(Digester, 1);
    begin(digester, start_ns);
    return digester;
}

void digester_free(Digester *digester)
{
    if (digester)
        digest_free(finish(digester));
    g_free(digester);
}

void digester_restart(Digester *digester)
{
    g_autoptr(Digest) last = finish(digester);
    begin(digester, last->end_ns);
    incidents_carry_on(&digester->digest->incidents, &last->incidents, last->end_ns);
}

static inline DigestThread *row_of(Digester *digester, const TraceThread *thread)
{
    DigestThread *row = object_cache_get(&digester->rows, thread);
    if (G_LIKELY(row))
        return row;
    return object_cache_put(&digester->rows, thread, digest_thread(digester->digest, thread));
}

static inline DigestTotal *total_of(Digester *digester, DigestThread *row, ThreadState state,
                                    const TraceStack *stack)
{
    const TraceStack *names_only = cached_names_only_stack(&digester->names_only_stacks, stack);
    if (!row->recent[state] || row->recent[state]->stack != names_only)
        row->recent[state] = digest_total(digester->digest, row, state, names_only);
    return row->recent[state];
}

void digester_add_event(Digester *digester, const TraceEvent *event)
{
    incidents_add(&digester->digest->incidents, event);
    if (G_UNLIKELY(!event->thread)) {
        digester->digest->threadless_events++;
        return;
    }
    DigestThread *row = row_of(digester, event->thread);
    row->tallies[TALLY_EVENTS]++;
    if (event->type == EVENT_SWITCH_OUT) {
        row->tallies[TALLY_SWITCHES]++;
        row->tallies[TALLY_PREEMPTIONS] += event->detail == THREAD_RUNNABLE;
        row->wait_stacks[stack_slot(event->stack)] += event->detail != THREAD_EXITED;
    } else if (event->type == EVENT_SAMPLE) {
        row->tallies[TALLY_SAMPLES]++;
        row->sample_stacks[stack_slot(event->stack)]++;
        DigestTotal *total = total_of(digester, row, THREAD_RUNNING, event->stack);
        total->count++;
        total->amount_ns += event->value;
    }
}

static void add_to_total(Digester *digester, DigestThread *row, const Interval *interval,
                         uint64_t duration_ns)
{
    uint64_t weight = interval_weight(interval);
    if (!weight || !duration_ns)
        return;
    const Digest *digest = digester->digest;
    DigestTotal *total = total_of(digester, row, interval->state, interval_stack(interval));
    total->amount_ns += duration_ns * weight;
    total->longest_ns = MAX(total->longest_ns, interval_length_ns(interval));
    if (interval->entered_ns >= digest->end_ns)
        total->count += weight;
    else if (digest->end_ns == digest->start_ns)
        total->carried += weight;
}

/* Waits for a CPU are in the histograms. */
void digester_add_stall(Digester *digester, const Stall *stall)
{
    if (stall->certainty == STALL_CERTAIN && stall->kind != STALL_DELAY &&
        stall_length_ns(stall) >= SHORTEST_STALL_NS)
        digest_add_stall(digester->digest, stall);
}

void digester_add_turn(Digester *digester, const FinishedTurn *turn)
{
    if (turn->is_tick)
        return;
    DigestThread *row = row_of(digester, turn->thread);
    digest_turns_count(digest_turns(digester->digest, row, turn->role),
                       turn->end_ns - turn->start_ns);
}

void digester_add_interval(Digester *digester, const Interval *interval)
{
    DigestThread *row = row_of(digester, interval->thread);
    uint64_t duration_ns = interval->end_ns - MAX(interval->start_ns, digester->digest->end_ns);
    uint64_t length_ns = interval_length_ns(interval);
    row->state_ns[interval->state] += duration_ns;
    if (interval->state == THREAD_RUNNING || interval->state == THREAD_UNKNOWN)
        return;

    add_to_total(digester, row, interval, duration_ns);
    if (interval_is_whole_delay(interval)) {
        unsigned bucket = histogram_bucket(length_ns, DIGEST_DELAY_STEP_BITS);
        row->delays[MIN(bucket, DIGEST_DELAY_BUCKETS - 1)]++;
        row->longest_delay_ns = MAX(row->longest_delay_ns, length_ns);
    }
}

Digest *digester_sum_up(Digester *digester, const Timeline *timeline, const StallDetector *detector,
                        uint64_t time_ns)
{
    g_auto(Checkpoint) now = timeline ? timeline_checkpoint(timeline, time_ns) : (Checkpoint){0};
    for (guint i = 0; now.open && i < now.open->len; i++)
        digester_add_interval(digester, &g_array_index(now.open, Interval, i));
    if (detector)
        stall_detector_show_open(detector, time_ns, (StallSink)digester_add_stall, digester);
    digester->digest->end_ns = time_ns;
    incidents_extend(&digester->digest->incidents, time_ns);
    return digest_condense(digester->digest);
}
