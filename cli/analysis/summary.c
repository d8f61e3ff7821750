#include "cli/analysis/summary.h"

#include "cli/analysis/annotations.h"
#include "cli/terminal/output.h"

static void free_row(void *data)
{
    ThreadSummary *row = data;
    trace_unref(row->thread);
    g_array_unref(row->cpus);
    g_free(row);
}

static void release_mark(void *mark)
{
    trace_unref(((TraceEvent *)mark)->topic);
}

Summary *summary_new(TraceWindow window)
{
    Summary *summary = g_new0(Summary, 1);
    summary->window = window;
    summary->threads = g_ptr_array_new_with_free_func(free_row);
    summary->cpu_running_ns = g_array_new(false, true, sizeof(uint64_t));
    summary->stack_problems = stack_problems_new();
    summary->cpu_totals = stack_totals_new(false);
    summary->wait_totals = stack_totals_new(false);
    summary->perf_totals = stack_totals_new(false);
    summary->memory = memory_use_new(stack_totals_new(false), stack_totals_new(false));
    summary->spans = spans_new();
    summary->turns = turn_totals_new();
    summary->incidents = incidents_make(MAX_LISTED_INCIDENTS);
    summary->coverage = coverage_make(window, SHORTEST_STALL_NS);
    summary->resources = resources_make();
    summary->steal = steal_make();
    summary->marks = g_array_new(false, false, sizeof(TraceEvent));
    g_array_set_clear_func(summary->marks, release_mark);
    summary->digested_stalls = stall_list_make(MAX_LISTED_STALLS);
    summary->threads_by_identity = g_hash_table_new_full(
        trace_thread_identity_hash, trace_thread_identity_equal, trace_release, NULL);
    summary->threads_by_object = object_cache_make(NULL);
    return summary;
}

void summary_free(Summary *summary)
{
    if (!summary)
        return;
    g_ptr_array_unref(summary->threads);
    g_array_unref(summary->cpu_running_ns);
    stack_problems_free(summary->stack_problems);
    stack_totals_free(summary->cpu_totals);
    stack_totals_free(summary->wait_totals);
    trace_unref(summary->perf_event);
    stack_totals_free(summary->perf_totals);
    memory_use_free(summary->memory);
    spans_free(summary->spans);
    turn_totals_free(summary->turns);
    incidents_clear(&summary->incidents);
    coverage_clear(&summary->coverage);
    resources_clear(&summary->resources);
    steal_clear(&summary->steal);
    g_array_unref(summary->marks);
    stall_list_clear(&summary->digested_stalls);
    g_hash_table_unref(summary->threads_by_identity);
    object_cache_clear(&summary->threads_by_object);
    stand_ins_free(summary->stand_ins);
    g_free(summary);
}

static ThreadSummary *find_or_add_row(Summary *summary, const TraceThread *thread)
{
    ThreadSummary *row = g_hash_table_lookup(summary->threads_by_identity, thread);
    if (!row) {
        row = g_new0(ThreadSummary, 1);
        row->cpus = g_array_new(false, false, sizeof(uint16_t));
        row->last_cpu = -1;
        summary->thread_count++;
        g_ptr_array_add(summary->threads, row);
        g_hash_table_insert(summary->threads_by_identity, trace_ref(thread), row);
    }
    return object_cache_put(&summary->threads_by_object, thread, row);
}

static inline ThreadSummary *row_of(Summary *summary, const TraceThread *thread)
{
    ThreadSummary *row = object_cache_get(&summary->threads_by_object, thread);
    if (G_UNLIKELY(!row))
        row = find_or_add_row(summary, thread);
    if (G_UNLIKELY(row->thread != thread)) {
        trace_unref(row->thread);
        row->thread = trace_ref(thread);
    }
    return row;
}

static void note_cpu(Summary *summary, ThreadSummary *row, uint16_t cpu)
{
    row->last_cpu = cpu;
    guint position = 0;
    while (position < row->cpus->len && g_array_index(row->cpus, uint16_t, position) < cpu)
        position++;
    if (position == row->cpus->len || g_array_index(row->cpus, uint16_t, position) != cpu)
        g_array_insert_val(row->cpus, position, cpu);
    if (cpu >= summary->cpu_running_ns->len)
        g_array_set_size(summary->cpu_running_ns, cpu + 1);
}

void summary_sum_ended_threads(Summary *summary)
{
    summary->stand_ins = stand_ins_new();
}

static uint64_t lifetime_ns(const ThreadSummary *row)
{
    uint64_t total_ns = 0;
    for (ThreadState state = 0; state < THREAD_STATE_COUNT; state++)
        total_ns += row->state_ns[state];
    return total_ns;
}

static int short_lived_last(const void *a, const void *b)
{
    const ThreadSummary *first = *(void *const *)a, *second = *(void *const *)b;
    if (first->has_ended != second->has_ended)
        return first->has_ended - second->has_ended;
    return (lifetime_ns(first) < lifetime_ns(second)) - (lifetime_ns(first) > lifetime_ns(second));
}

static void add_to_stand_in(Summary *summary, const ThreadSummary *row)
{
    ThreadSummary *sum = row_of(summary, stand_in_for(summary->stand_ins, row->thread));
    if (sum->summed_threads++ == 0)
        summary->thread_count--; /* the stand-in itself is no thread */
    for (ThreadState state = 0; state < THREAD_STATE_COUNT; state++)
        sum->state_ns[state] += row->state_ns[state];
    sum->switches += row->switches;
    sum->preemptions += row->preemptions;
    sum->samples += row->samples;
    sum->longest_delay_ns = MAX(sum->longest_delay_ns, row->longest_delay_ns);
    for (guint i = 0; i < row->cpus->len; i++)
        note_cpu(summary, sum, g_array_index(row->cpus, uint16_t, i));
}

static void sum_short_lived_threads(Summary *summary)
{
    g_ptr_array_sort(summary->threads, short_lived_last);
    guint count = summary->ended_rows - KEPT_ENDED_THREADS, first = summary->threads->len - count;
    for (guint i = first; i < first + count; i++) {
        const ThreadSummary *row = summary->threads->pdata[i];
        add_to_stand_in(summary, row);
        g_hash_table_remove(summary->threads_by_identity, row->thread);
    }
    g_ptr_array_remove_range(summary->threads, first, count);
    object_cache_clear(&summary->threads_by_object);
    summary->threads_by_object = object_cache_make(NULL);
    summary->ended_rows = KEPT_ENDED_THREADS;
}

/* The row is marked only after the summing, since its last interval may be still to come. */
static void note_exit(Summary *summary, ThreadSummary *row)
{
    if (!summary->stand_ins || row->has_ended || row->has_polls)
        return;
    if (summary->ended_rows == MAX_ENDED_THREADS)
        sum_short_lived_threads(summary);
    row->has_ended = true;
    summary->ended_rows++;
}

static void count_stacks(Summary *summary, StackCounts *counts, unsigned slot, uint64_t count)
{
    TraceStack stack = {.end = slot ? slot - 1 : STACK_MISSING_BUDGET};
    if (stack.end == STACK_WHOLE)
        counts->whole += count;
    else if (trace_stack_is_shed(&stack))
        counts->shed += count;
    else if (trace_stack_is_missing(&stack))
        counts->missing += count;
    else
        counts->cut += count;
    if (slot && !trace_stack_is_shed(&stack))
        summary->stack_ends[stack.end] += count;
}

static void count_stack(Summary *summary, StackCounts *counts, const TraceEvent *event)
{
    count_stacks(summary, counts, stack_slot(event->stack), 1);
    stack_problems_add(summary->stack_problems, event->thread->process, event->stack);
}

static void add_to_total(StackTotal *total, uint64_t amount, uint64_t count, uint64_t largest)
{
    total->amount += amount;
    total->count += count;
    total->largest = MAX(total->largest, largest);
}

static void add_perf_sample(Summary *summary, const TraceEvent *event)
{
    if (!summary->perf_event)
        summary->perf_event = trace_ref(event->topic);
    if (event->topic == summary->perf_event)
        add_to_total(
            stack_totals_entry(summary->perf_totals, event->thread, TOTAL_BY_STACK, event->stack),
            event->value, 1, event->value);
}

static bool add_event(void *context, const TraceEvent *event)
{
    Summary *summary = context;
    summary->events++;
    incidents_add(&summary->incidents, event);
    if (event_is_annotation(event))
        spans_add(summary->spans, event);
    if (event->type == EVENT_SWITCH_OUT) {
        ThreadSummary *row = row_of(summary, event->thread);
        row->switches++;
        row->preemptions += event->detail == THREAD_RUNNABLE;
        if (trace_event_needs_stack(event))
            count_stack(summary, &summary->wait_stacks, event);
        if (event->detail == THREAD_EXITED)
            note_exit(summary, row);
    } else if (event->type == EVENT_SAMPLE) {
        row_of(summary, event->thread)->samples++;
        count_stack(summary, &summary->sample_stacks, event);
        stack_totals_entry(summary->cpu_totals, event->thread, THREAD_RUNNING, event->stack)
            ->amount++;
    } else if (event->type != EVENT_SWITCH_IN && event->type != EVENT_WAKEUP) {
        if (trace_event_needs_stack(event))
            count_stack(summary, &summary->sample_stacks, event);
        if (event->type == EVENT_PERF_SAMPLE)
            add_perf_sample(summary, event);
        if (event->type == EVENT_COUNTER)
            steal_add(&summary->steal, event);
        if (event->type == EVENT_POLL)
            row_of(summary, event->thread)->has_polls = true;
        memory_use_add(summary->memory, event);
    }
    if (event->type == EVENT_COUNTER || event->type == EVENT_GAP)
        resources_add(&summary->resources, event);
    if (event->type == EVENT_MARK && summary->mark_count++ < MAX_LISTED_INCIDENTS) {
        trace_ref(event->topic);
        g_array_append_vals(summary->marks, event, 1);
    }
    return true;
}

static void add_hole(void *context, const TraceHole *hole)
{
    Summary *summary = context;
    resources_break(&summary->resources);
    incidents_add_hole(&summary->incidents, hole->start_ns, hole->end_ns, hole->is_reboot);
}

static void begin_stretch(void *context, const TraceSegment *segment, const Checkpoint *states,
                          G_GNUC_UNUSED bool carries_on)
{
    Summary *summary = context;
    incidents_resume(&summary->incidents, states);
    summary->steal.cpu_count = segment->origin.cpu_count;
}

static void add_interval(void *context, const Interval *interval)
{
    Summary *summary = context;
    ThreadSummary *row = row_of(summary, interval->thread);
    uint64_t duration_ns = interval->end_ns - interval->start_ns;
    row->state_ns[interval->state] += duration_ns;
    coverage_add(&summary->coverage, interval);

    if (interval->state == THREAD_RUNNING) {
        if (row->last_cpu != interval->cpu)
            note_cpu(summary, row, interval->cpu);
        g_array_index(summary->cpu_running_ns, uint64_t, interval->cpu) += duration_ns;
    } else if (thread_state_is_wait(interval->state)) {
        uint64_t weight = interval_weight(interval);
        if (weight)
            add_to_total(stack_totals_entry(summary->wait_totals, interval->thread, interval->state,
                                            interval_stack(interval)),
                         duration_ns * weight, weight, duration_ns);
    } else if (interval_is_whole_delay(interval)) {
        uint64_t delay_ns = interval_length_ns(interval);
        histogram_add(&summary->run_queue_delays, delay_ns);
        row->longest_delay_ns = MAX(row->longest_delay_ns, delay_ns);
    }
}

static void add_turn(void *context, const FinishedTurn *turn)
{
    Summary *summary = context;
    turn_totals_add(summary->turns, &row_of(summary, turn->thread)->roles, turn);
}

static void add_digest_thread(Summary *summary, const DigestThread *sums)
{
    ThreadSummary *row = row_of(summary, sums->thread);
    summary->events += sums->tallies[TALLY_EVENTS];
    row->switches += sums->tallies[TALLY_SWITCHES];
    row->preemptions += sums->tallies[TALLY_PREEMPTIONS];
    row->samples += sums->tallies[TALLY_SAMPLES];
    row->longest_delay_ns = MAX(row->longest_delay_ns, sums->longest_delay_ns);
    for (ThreadState state = 0; state < THREAD_EXITED; state++)
        row->state_ns[state] += sums->state_ns[state];
    for (unsigned slot = 0; slot < STACK_SLOT_COUNT; slot++) {
        count_stacks(summary, &summary->wait_stacks, slot, sums->wait_stacks[slot]);
        count_stacks(summary, &summary->sample_stacks, slot, sums->sample_stacks[slot]);
    }
    for (const DigestTurns *turns = sums->turns; turns; turns = turns->next)
        turn_totals_add_digested(summary->turns, &row->roles, turns);
    for (unsigned bucket = 0; bucket < DIGEST_DELAY_BUCKETS; bucket++) {
        uint64_t top_ns = histogram_bucket_top(bucket, DIGEST_DELAY_STEP_BITS);
        if (sums->delays[bucket])
            histogram_add_many(&summary->run_queue_delays, MIN(top_ns, sums->longest_delay_ns),
                               sums->delays[bucket]);
    }
}

static void add_stalls(Summary *summary, const StallList *list)
{
    for (guint i = 0; i < list->stalls->len; i++)
        stall_list_add(&summary->digested_stalls, stall_at(list, i));
}

static void add_digest(void *context, G_GNUC_UNUSED const TraceSegment *segment, Digest *digest)
{
    Summary *summary = context;
    resources_break(&summary->resources);
    summary->events += digest->threadless_events;
    for (guint i = 0; i < digest->threads->len; i++)
        add_digest_thread(summary, digest->threads->pdata[i]);

    /* A wait that was carried over from earlier in the window has been counted there. */
    bool is_first = digest->start_ns == summary->window.since_ns;
    for (guint i = 0; i < digest->totals->len; i++) {
        const DigestTotal *sums = digest->totals->pdata[i];
        if (sums->state == THREAD_RUNNING) {
            stack_totals_entry(summary->cpu_totals, sums->thread, sums->state, sums->stack)
                ->amount += sums->count;
        } else if (thread_state_is_wait(sums->state)) {
            StackTotal *total =
                stack_totals_entry(summary->wait_totals, sums->thread, sums->state, sums->stack);
            add_to_total(total, sums->amount_ns,
                         sums->count + (is_first || !total->count ? sums->carried : 0),
                         MIN(sums->longest_ns, digest->end_ns - summary->window.since_ns));
        }
    }
    add_stalls(summary, &digest->finished_stalls);
    add_stalls(summary, &digest->unfinished_stalls);
    incidents_end(&summary->incidents, digest->start_ns);
    incidents_merge(&summary->incidents, &digest->incidents);
}

TraceConsumer summary_consumer(Summary *summary)
{
    return (TraceConsumer){.context = summary,
                           .event = add_event,
                           .interval = add_interval,
                           .hole = add_hole,
                           .digest = add_digest,
                           .stretch_begins = begin_stretch,
                           .turn = add_turn};
}

static int by_ids(const void *a, const void *b)
{
    const TraceThread *first = (*(ThreadSummary *const *)a)->thread;
    const TraceThread *second = (*(ThreadSummary *const *)b)->thread;
    if (first->process->pid != second->process->pid)
        return first->process->pid < second->process->pid ? -1 : 1;
    if (first->tid != second->tid)
        return first->tid < second->tid ? -1 : 1;
    return (first->born_ns > second->born_ns) - (first->born_ns < second->born_ns);
}

void summary_finish(Summary *summary)
{
    g_ptr_array_sort(summary->threads, by_ids);
    uint64_t until_ns = summary->window.until_ns;
    incidents_end(&summary->incidents, until_ns);
    GArray *gaps = summary->incidents.lists[INCIDENT_GAP].listed;
    for (guint i = 0; i < gaps->len; i++) {
        TraceEvent *gap = &g_array_index(gaps, TraceEvent, i);
        gap->duration_ns = MIN(gap->duration_ns, until_ns - gap->time_ns);
    }
}

StackCounts summary_all_stacks(const Summary *summary)
{
    const StackCounts *waits = &summary->wait_stacks, *samples = &summary->sample_stacks;
    return (StackCounts){waits->whole + samples->whole, waits->cut + samples->cut,
                         waits->missing + samples->missing, waits->shed + samples->shed};
}

char *summary_loss_message(const Summary *summary)
{
    StackCounts stacks = summary_all_stacks(summary);
    if (!summary->incidents.lost_events && !stacks.missing)
        return NULL;
    GString *message = g_string_new(NULL);
    if (summary->incidents.lost_events)
        g_string_append_printf(message, "%s events were lost, and their time counts as unknown; ",
                               count_text(summary->incidents.lost_events).text);
    if (stacks.missing)
        g_string_append_printf(message, "%s of %s stacks are missing; ",
                               count_text(stacks.missing).text,
                               count_text(stacks.whole + stacks.cut + stacks.missing).text);
    g_string_append(message, "see 'dial9ctl status'");
    return g_string_free(message, false);
}
