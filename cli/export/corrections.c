#include "cli/export/corrections.h"

struct Corrections {
    TraceWindow window;
    GArray *list;
    /* By thread identity: the Correction that is due unless another interval follows. */
    GHashTable *loose_ends;
};

static void release_correction(void *correction)
{
    trace_unref(((Correction *)correction)->thread);
}

Corrections *corrections_new(TraceWindow window)
{
    Corrections *corrections = g_new(Corrections, 1);
    *corrections = (Corrections){
        .window = window,
        .list = g_array_new(false, false, sizeof(Correction)),
        .loose_ends = g_hash_table_new_full(trace_thread_identity_hash, trace_thread_identity_equal,
                                            trace_release, g_free),
    };
    g_array_set_clear_func(corrections->list, release_correction);
    return corrections;
}

void corrections_free(Corrections *corrections)
{
    if (!corrections)
        return;
    g_array_unref(corrections->list);
    g_hash_table_unref(corrections->loose_ends);
    g_free(corrections);
}

static void append(Corrections *corrections, const Correction *correction)
{
    trace_ref(correction->thread);
    g_array_append_vals(corrections->list, correction, 1);
}

static void add_interval(void *context, const Interval *interval)
{
    Corrections *corrections = context;
    const TraceThread *thread = interval->thread;
    const Correction *loose_end = g_hash_table_lookup(corrections->loose_ends, thread);
    if (loose_end) {
        if (loose_end->time_ns < interval->start_ns)
            append(corrections, loose_end);
        g_hash_table_remove(corrections->loose_ends, thread);
    }

    bool is_unknown = interval->state == THREAD_UNKNOWN;
    if (!interval->entry_seen || interval->entered_ns != interval->start_ns)
        append(corrections,
               &(Correction){thread, interval->start_ns, is_unknown ? interval->end_ns : 0,
                             interval->cpu, interval->state});
    if (!interval->finished && !is_unknown && interval->end_ns < corrections->window.until_ns) {
        Correction end = {thread, interval->end_ns, .cpu = interval->cpu, .state = THREAD_UNKNOWN};
        g_hash_table_insert(corrections->loose_ends, trace_ref(thread),
                            g_memdup2(&end, sizeof end));
    }
}

TraceConsumer corrections_consumer(Corrections *corrections)
{
    return (TraceConsumer){.context = corrections, .interval = add_interval};
}

/* Threads leave a CPU before another takes it. */
static int by_time(const void *a, const void *b)
{
    const Correction *first = a, *second = b;
    if (first->time_ns != second->time_ns)
        return first->time_ns < second->time_ns ? -1 : 1;
    int order = (first->state == THREAD_RUNNING) - (second->state == THREAD_RUNNING);
    return order ? order
                 : (first->thread->tid > second->thread->tid) -
                       (first->thread->tid < second->thread->tid);
}

const GArray *corrections_finish(Corrections *corrections)
{
    GHashTableIter iterator;
    Correction *loose_end;
    g_hash_table_iter_init(&iterator, corrections->loose_ends);
    while (g_hash_table_iter_next(&iterator, NULL, (void **)&loose_end))
        append(corrections, loose_end);
    g_array_sort(corrections->list, by_time);
    return corrections->list;
}
