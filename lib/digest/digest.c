#include "lib/digest/digest.h"

#include "lib/events/fields.h"
#include "lib/events/object_cache.h"

#define MAX_THREADS 4096
#define MAX_TOTALS 32768
#define MAX_HISTOGRAMS 8192
#define MAX_INCIDENTS 32
#define MAX_FINISHED_STALLS 16
#define MAX_UNFINISHED_STALLS 4

#define KEPT_THREADS 200
#define KEPT_TOTALS 2000
#define KEPT_HISTOGRAMS 400
#define KEPT_STACKS 200              /* of each state */
#define KEPT_FRAME_BYTES (32 << 10)  /* for the stacks of each state, and for the stalls */
#define FRAME_BYTES 8                /* besides its strings */
#define MAX_PROCESSES_WITH_OTHERS 50 /* that get an OTHER_NAME thread of their own */

#define ARRAY(member) offsetof(DigestThread, member), G_N_ELEMENTS(((DigestThread *)NULL)->member)

const DigestArray digest_arrays[DIGEST_ARRAY_COUNT] = {
    {ARRAY(tallies)},       {ARRAY(state_ns)}, {ARRAY(wait_stacks)},
    {ARRAY(sample_stacks)}, {ARRAY(delays)},
};

static guint hash_total(const void *key)
{
    const DigestTotal *total = key;
    return hash_mix(hash_mix(total->state, (uintptr_t)total->thread), (uintptr_t)total->stack) >>
           32;
}

static gboolean same_total(const void *a, const void *b)
{
    const DigestTotal *first = a, *second = b;
    return first->thread == second->thread && first->stack == second->stack &&
           first->state == second->state;
}

static void free_thread(void *row)
{
    trace_unref(((DigestThread *)row)->thread);
    digest_turns_free(((DigestThread *)row)->turns);
    g_free(row);
}

/* Its thread is borrowed from a row. */
static void free_total(void *total)
{
    trace_unref(((DigestTotal *)total)->stack);
    g_free(total);
}

static const TraceStack *other_stack_new(void)
{
    const TraceModule *module = trace_module_intern(&(TraceModule){.path = ""});
    const TraceFrame *frame =
        trace_frame_intern(&(TraceFrame){.function = OTHER_NAME, .module = module});
    const TraceStack *stack = trace_stack_intern(&(TraceStack){.depth = 1, .frames = &frame});
    trace_unref(frame);
    trace_unref(module);
    return stack;
}

Digest *digest_new(uint64_t start_ns)
{
    Digest *digest = g_new(Digest, 1);
    *digest = (Digest){
        .start_ns = start_ns,
        .end_ns = start_ns,
        .threads = g_ptr_array_new_with_free_func(free_thread),
        .totals = g_ptr_array_new_with_free_func(free_total),
        .incidents = incidents_make(MAX_INCIDENTS),
        .finished_stalls = stall_list_make(MAX_FINISHED_STALLS),
        .unfinished_stalls = stall_list_make(MAX_UNFINISHED_STALLS),
        .max_threads = MAX_THREADS,
        .max_totals = MAX_TOTALS,
        .histograms_left = MAX_HISTOGRAMS,
        .threads_by_object = g_hash_table_new(NULL, NULL),
        .totals_by_key = g_hash_table_new(hash_total, same_total),
        .other_stack = other_stack_new(),
    };
    return digest;
}

void digest_free(Digest *digest)
{
    if (!digest)
        return;
    g_hash_table_unref(digest->threads_by_object);
    g_hash_table_unref(digest->totals_by_key);
    g_ptr_array_unref(digest->totals);
    g_ptr_array_unref(digest->threads);
    incidents_clear(&digest->incidents);
    stall_list_clear(&digest->finished_stalls);
    stall_list_clear(&digest->unfinished_stalls);
    trace_unref(digest->other_stack);
    g_free(digest);
}

/* NULL if it is new and there are `limit` already. */
static DigestThread *find_or_add_thread(Digest *digest, const TraceThread *thread, unsigned limit)
{
    DigestThread *row = g_hash_table_lookup(digest->threads_by_object, thread);
    if (row || digest->threads->len >= limit)
        return row;
    row = g_new0(DigestThread, 1);
    row->thread = trace_ref(thread);
    g_ptr_array_add(digest->threads, row);
    g_hash_table_insert(digest->threads_by_object, (void *)thread, row);
    return row;
}

static DigestThread *others_of(Digest *digest, const TraceProcess *process, unsigned limit)
{
    const TraceThread *others = trace_thread_intern(
        &(TraceThread){.process = process, .born_ns = process->born_ns, .name = OTHER_NAME});
    DigestThread *row = find_or_add_thread(digest, others, limit);
    trace_unref(others);
    return row;
}

DigestThread *digest_thread(Digest *digest, const TraceThread *thread)
{
    DigestThread *row = find_or_add_thread(digest, thread, digest->max_threads);
    if (!row)
        row = others_of(digest, thread->process, digest->max_threads + MAX_PROCESSES_WITH_OTHERS);
    if (row)
        return row;
    const TraceProcess *others = trace_process_intern(
        &(TraceProcess){.name = OTHER_NAME, .is_copy = thread->process->is_copy});
    row = others_of(digest, others, G_MAXUINT);
    trace_unref(others);
    return row;
}

DigestTotal *digest_total(Digest *digest, const DigestThread *row, ThreadState state,
                          const TraceStack *names_only)
{
    DigestTotal key = {.thread = row->thread, .stack = names_only, .state = state};
    DigestTotal *total = g_hash_table_lookup(digest->totals_by_key, &key);
    bool is_too_deep = digest->extra_stack_weight >= MAX_TOTALS && stack_weight(names_only) > 1;
    if (!total && (digest->totals->len >= digest->max_totals || is_too_deep)) {
        key.stack = digest->other_stack;
        total = g_hash_table_lookup(digest->totals_by_key, &key);
    }
    if (total)
        return total;
    total = g_memdup2(&key, sizeof(key));
    trace_ref(total->stack);
    digest->extra_stack_weight += stack_weight(total->stack) - 1;
    g_ptr_array_add(digest->totals, total);
    g_hash_table_add(digest->totals_by_key, total);
    return total;
}

DigestTurns *digest_turns(Digest *digest, DigestThread *row, const TraceTopic *role)
{
    DigestTurns *turns = digest_turns_find(row->turns, role);
    if (turns)
        return turns;
    if (digest->histograms_left) {
        digest->histograms_left--;
        return digest_turns_prepend(&row->turns, role);
    }
    const TraceTopic *other = trace_topic_intern(&(TraceTopic){.name = OTHER_NAME});
    turns = digest_turns_find(row->turns, other) ?: digest_turns_prepend(&row->turns, other);
    trace_unref(other);
    return turns;
}

void digest_add_stall(Digest *digest, const Stall *stall)
{
    stall_list_add(stall->interval.finished ? &digest->finished_stalls : &digest->unfinished_stalls,
                   stall);
}

void digest_filter(Digest *digest, bool (*passes)(void *context, const TraceThread *thread),
                   void *context)
{
    g_hash_table_remove_all(digest->totals_by_key);
    g_hash_table_remove_all(digest->threads_by_object);
    for (guint i = digest->totals->len; i-- > 0;) {
        if (!passes(context, ((const DigestTotal *)digest->totals->pdata[i])->thread))
            g_ptr_array_remove_index(digest->totals, i);
    }
    for (guint i = digest->threads->len; i-- > 0;) {
        if (!passes(context, ((const DigestThread *)digest->threads->pdata[i])->thread))
            g_ptr_array_remove_index(digest->threads, i);
    }
    const StallList *lists[] = {&digest->finished_stalls, &digest->unfinished_stalls};
    for (size_t list = 0; list < G_N_ELEMENTS(lists); list++) {
        for (guint i = lists[list]->stalls->len; i-- > 0;) {
            if (!passes(context, stall_at(lists[list], i)->interval.thread))
                g_array_remove_index(lists[list]->stalls, i);
        }
    }
    const IncidentList *deaths = &digest->incidents.lists[INCIDENT_DEATH];
    for (guint i = deaths->listed->len; i-- > 0;) {
        if (!passes(context, incident_at(deaths, i)->thread))
            g_array_remove_index(deaths->listed, i);
    }
}

static GPtrArray *sorted_view(const GPtrArray *items, GCompareFunc compare)
{
    GPtrArray *view = g_ptr_array_sized_new(items->len);
    g_ptr_array_extend(view, (GPtrArray *)items, NULL, NULL);
    g_ptr_array_sort(view, compare);
    return view;
}

static uint64_t busy_ns(const DigestThread *row)
{
    return row->state_ns[THREAD_RUNNING] + row->state_ns[THREAD_RUNNABLE] +
           row->state_ns[THREAD_BLOCKED];
}

static int busier_first(const void *a, const void *b)
{
    uint64_t first = busy_ns(*(void *const *)a), second = busy_ns(*(void *const *)b);
    return (first < second) - (first > second);
}

static int larger_first(const void *a, const void *b)
{
    const DigestTotal *first = *(void *const *)a, *second = *(void *const *)b;
    return (first->amount_ns < second->amount_ns) - (first->amount_ns > second->amount_ns);
}

void digest_thread_add(DigestThread *sum, const DigestThread *row)
{
    sum->longest_delay_ns = MAX(sum->longest_delay_ns, row->longest_delay_ns);
    for (const DigestArray *array = digest_arrays; array < digest_arrays + DIGEST_ARRAY_COUNT;
         array++) {
        for (size_t i = 0; i < array->length; i++)
            digest_array(sum, array)[i] += digest_array(row, array)[i];
    }
}

static void condense_threads(Digest *small, const Digest *digest)
{
    g_autoptr(GPtrArray) rows = sorted_view(digest->threads, busier_first);
    for (guint i = 0; i < rows->len; i++) {
        const DigestThread *row = rows->pdata[i];
        DigestThread *sum = digest_thread(small, row->thread);
        digest_thread_add(sum, row);
        for (const DigestTurns *turns = row->turns; turns; turns = turns->next)
            digest_turns_add(digest_turns(small, sum, turns->role), turns);
    }
}

static size_t text_bytes(const char *text)
{
    return text ? strlen(text) : 0;
}

/* Adds a stack to the set of kept objects, if `left_bytes` pays for what is new in it. */
static bool afford_stack(GHashTable *kept, const TraceStack *stack, size_t *left_bytes)
{
    if (!stack || g_hash_table_contains(kept, stack))
        return true;
    size_t bytes = stack->depth;
    for (uint32_t i = 0; i < stack->depth; i++) {
        const TraceFrame *frame = stack->frames[i];
        if (!g_hash_table_contains(kept, frame))
            bytes += FRAME_BYTES + text_bytes(frame->function) + text_bytes(frame->file);
    }
    if (bytes > *left_bytes)
        return false;
    *left_bytes -= bytes;
    g_hash_table_add(kept, (void *)stack);
    for (uint32_t i = 0; i < stack->depth; i++)
        g_hash_table_add(kept, (void *)stack->frames[i]);
    return true;
}

/* By their sums over all threads, so that a large pool of idle ones takes a single place. */
static void choose_stacks(GHashTable *kept, const Digest *digest, ThreadState state)
{
    g_autoptr(GHashTable) by_stack = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) sums = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < digest->totals->len; i++) {
        const DigestTotal *total = digest->totals->pdata[i];
        if (total->state != state)
            continue;
        DigestTotal *sum = g_hash_table_lookup(by_stack, total->stack);
        if (sum) {
            sum->amount_ns += total->amount_ns;
        } else {
            sum = g_memdup2(total, sizeof(*total));
            g_ptr_array_add(sums, sum);
            g_hash_table_insert(by_stack, (void *)total->stack, sum);
        }
    }
    g_ptr_array_sort(sums, larger_first);
    size_t left_bytes = KEPT_FRAME_BYTES;
    for (guint i = 0; i < MIN(sums->len, KEPT_STACKS); i++)
        afford_stack(kept, ((const DigestTotal *)sums->pdata[i])->stack, &left_bytes);
}

static void condense_totals(Digest *small, const Digest *digest)
{
    g_autoptr(GHashTable) kept = g_hash_table_new(NULL, NULL);
    for (ThreadState state = 0; state < THREAD_EXITED; state++)
        choose_stacks(kept, digest, state);

    g_autoptr(GPtrArray) totals = sorted_view(digest->totals, larger_first);
    for (guint i = 0; i < totals->len; i++) {
        const DigestTotal *total = totals->pdata[i];
        bool is_kept = !total->stack || g_hash_table_contains(kept, total->stack);
        DigestTotal *sum = digest_total(small, digest_thread(small, total->thread), total->state,
                                        is_kept ? total->stack : small->other_stack);
        sum->amount_ns += total->amount_ns;
        sum->count += total->count;
        sum->carried += total->carried;
        sum->longest_ns = MAX(sum->longest_ns, total->longest_ns);
    }
}

static void condense_stalls(Digest *small, const StallList *list)
{
    g_autoptr(GHashTable) kept = g_hash_table_new(NULL, NULL);
    size_t left_bytes = KEPT_FRAME_BYTES;
    for (guint i = 0; i < list->stalls->len; i++) {
        Stall stall = *stall_at(list, i);
        if (!afford_stack(kept, stall.interval.stack, &left_bytes))
            stall.interval.stack = small->other_stack;
        if (!afford_stack(kept, stall.interval.waker_stack, &left_bytes))
            stall.interval.waker_stack = small->other_stack;
        digest_add_stall(small, &stall);
    }
}

Digest *digest_condense(const Digest *digest)
{
    Digest *small = digest_new(digest->start_ns);
    small->end_ns = digest->end_ns;
    small->threadless_events = digest->threadless_events;
    small->max_threads = KEPT_THREADS;
    small->max_totals = KEPT_TOTALS;
    small->histograms_left = KEPT_HISTOGRAMS;
    condense_threads(small, digest);
    condense_totals(small, digest);
    condense_stalls(small, &digest->finished_stalls);
    condense_stalls(small, &digest->unfinished_stalls);
    incidents_merge(&small->incidents, &digest->incidents);
    return small;
}
