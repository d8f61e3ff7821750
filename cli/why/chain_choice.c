/* Finds the worst stalls of a selection. */
#include "cli/analysis/runtimes.h"
#include "cli/why/chain.h"
#include "lib/base/clock.h"

/* A stall that touches the window is shown whole, so reading starts and ends outside it. */
#define MARGIN_NS (2 * NS_PER_S)
#define MARGIN_GROWTH 30

/* However long a wait that may be idle, it ranks below a certain stall of this length. */
#define DOUBTFUL_RANK_NS (50 * NS_PER_MS)

/* A thread's latest stall, to which its next intervals may still belong. */
typedef struct OpenStall {
    Chain *chain;
    uint64_t attempt_ns; /* when its last wait began */
    uint64_t ran_ns;     /* since that wait */
} OpenStall;

typedef struct Chooser {
    StallQuery query;
    ThreadFilter *filter;
    WaitClassifier *rules;
    GHashTable *open; /* by the identity of their threads */
    GPtrArray *chosen;
    StallList digested;
    ObjectCache seen_stacks;
} Chooser;

static uint64_t rank_ns(const Chain *chain)
{
    static const uint64_t most_ns[] = {
        [STALL_CERTAIN] = UINT64_MAX, [STALL_DOUBTFUL] = DOUBTFUL_RANK_NS - 1, [STALL_IDLE] = 0};
    return MIN(chain_duration_ns(chain), most_ns[chain->certainty]);
}

static int worst_first(const void *first, const void *second)
{
    const Chain *a = *(Chain *const *)first, *b = *(Chain *const *)second;
    if (rank_ns(a) != rank_ns(b))
        return rank_ns(a) > rank_ns(b) ? -1 : 1;
    if (chain_duration_ns(a) != chain_duration_ns(b))
        return chain_duration_ns(a) > chain_duration_ns(b) ? -1 : 1;
    if (a->end_ns != b->end_ns)
        return a->end_ns < b->end_ns ? -1 : 1;
    return (int)a->stall.thread->tid - (int)b->stall.thread->tid;
}

static void keep_worst(Chooser *chooser)
{
    g_ptr_array_sort(chooser->chosen, worst_first);
    g_ptr_array_set_size(chooser->chosen, (int)MIN(chooser->chosen->len, chooser->query.limit));
}

/* Takes over the chain. */
static void offer(Chooser *chooser, Chain *chain)
{
    TraceWindow during = chooser->query.during;
    if (chain->end_ns < during.since_ns || chain->stall.entered_ns > during.until_ns) {
        chain_free(chain);
        return;
    }
    g_ptr_array_add(chooser->chosen, chain);
    if (chooser->chosen->len / 2 > chooser->query.limit)
        keep_worst(chooser);
}

static void close_stall(Chooser *chooser, OpenStall *open)
{
    g_hash_table_remove(chooser->open, open->chain->stall.thread);
    offer(chooser, open->chain);
    g_free(open);
}

/* The stall keeps its start, and takes its end from a later sighting or a later attempt. */
static void prolong(Chooser *chooser, OpenStall *open, const Interval *interval)
{
    Chain *earlier = open->chain;
    Interval whole = *interval;
    whole.entered_ns = earlier->stall.entered_ns;
    whole.entry_seen = earlier->stall.entry_seen;
    *open = (OpenStall){chain_new(&whole), interval->entered_ns};
    open->chain->certainty = stall_certainty(chooser->rules, interval);
    g_hash_table_replace(chooser->open, (void *)whole.thread, open);
    chain_free(earlier);
}

/* Returns whether the interval is accounted for. */
static bool continue_stall(Chooser *chooser, OpenStall *open, const Interval *interval)
{
    const Interval *stall = &open->chain->stall;
    if (open->chain->certainty == STALL_CERTAIN && chain_extend(open->chain, interval))
        return true;
    bool may_retry = wait_may_be_retried(chooser->rules, stall);
    bool is_same_stay = !stall->finished && interval->entered_ns == open->attempt_ns;
    if (interval->state == stall->state &&
        (is_same_stay || (may_retry && interval->stack == stall->stack))) {
        prolong(chooser, open, interval);
        return true;
    }
    if (interval->state == THREAD_RUNNING)
        open->ran_ns += interval->end_ns - interval->start_ns;
    if (may_retry && open->ran_ns <= MAX_RETRY_NS &&
        (interval->state == THREAD_RUNNING || interval->state == THREAD_RUNNABLE))
        return true;

    /* After a wait that may be idle, the wait for a CPU is also a stall in its own right. */
    chain_extend(open->chain, interval);
    close_stall(chooser, open);
    return false;
}

static void note_runtime(Chooser *chooser, const TraceStack *stack)
{
    if (!chooser->query.runtimes || !stack || object_cache_get(&chooser->seen_stacks, stack))
        return;
    object_cache_put(&chooser->seen_stacks, stack, chooser);
    *chooser->query.runtimes |= runtime_of_stack(stack);
}

static void add_interval(void *context, const Interval *interval)
{
    Chooser *chooser = context;
    OpenStall *open = g_hash_table_size(chooser->open)
                          ? g_hash_table_lookup(chooser->open, interval->thread)
                          : NULL;
    if ((open && continue_stall(chooser, open, interval)) ||
        interval_stay_ns(interval) < chooser->query.shortest_ns ||
        interval->state == THREAD_RUNNING || interval->state == THREAD_UNKNOWN ||
        !thread_filter_matches(chooser->filter, interval->thread))
        return;

    note_runtime(chooser, interval->stack);
    Certainty certainty = stall_certainty(chooser->rules, interval);
    if (certainty == STALL_IDLE && !chooser->query.wants_idle)
        return;
    open = g_new(OpenStall, 1);
    *open = (OpenStall){chain_new(interval), interval->entered_ns};
    open->chain->certainty = certainty;
    g_hash_table_insert(chooser->open, (void *)interval->thread, open);
}

static void add_digested(Chooser *chooser, const StallList *list)
{
    TraceWindow during = chooser->query.during;
    for (guint i = 0; i < list->stalls->len; i++) {
        const Interval *stall = stall_at(list, i);
        if (stall->end_ns >= during.since_ns && stall->entered_ns <= during.until_ns &&
            interval_stay_ns(stall) >= chooser->query.shortest_ns &&
            thread_filter_matches(chooser->filter, stall->thread))
            stall_list_add(&chooser->digested, stall);
    }
}

static void add_digest(void *chooser, G_GNUC_UNUSED const TraceSegment *segment, Digest *digest)
{
    add_digested(chooser, &digest->finished_stalls);
    add_digested(chooser, &digest->unfinished_stalls);
}

static bool note_spans(void *context, const TraceEvent *event)
{
    *((Chooser *)context)->query.has_spans |=
        event->type == EVENT_SPAN || event->type == EVENT_POLL;
    return true;
}

static gboolean is_of_stall(const void *chain, const void *stall)
{
    const Interval *a = &((const Chain *)chain)->stall, *b = stall;
    return a->entered_ns == b->entered_ns && trace_thread_identity_equal(a->thread, b->thread);
}

static void finish_replay(Chooser *chooser)
{
    g_autoptr(GList) still_open = g_hash_table_get_values(chooser->open);
    for (GList *link = still_open; link; link = link->next)
        close_stall(chooser, link->data);

    /* A stall that lasted from a digest into the events has been found there. */
    for (guint i = 0; i < chooser->digested.stalls->len; i++) {
        const Interval *stall = stall_at(&chooser->digested, i);
        if (g_ptr_array_find_with_equal_func(chooser->chosen, stall, is_of_stall, NULL))
            continue;
        Chain *chain = chain_new(stall);
        chain->is_digested = true;
        offer(chooser, chain);
    }
    keep_worst(chooser);
}

static GPtrArray *choose_within(Selection *selection, StallQuery query, TraceWindow window)
{
    g_autoptr(WaitClassifier) rules = wait_classifier_new();
    g_autoptr(GHashTable) open =
        g_hash_table_new(trace_thread_identity_hash, trace_thread_identity_equal);
    Chooser chooser = {
        .query = query,
        .filter = &selection->filter,
        .rules = rules,
        .open = open,
        .chosen = g_ptr_array_new_with_free_func((GDestroyNotify)chain_free),
        .digested = stall_list_make(query.limit),
        .seen_stacks = object_cache_make(NULL),
    };
    TraceConsumer consumer = {.context = &chooser, .interval = add_interval, .digest = add_digest};
    consumer.event = query.has_spans ? note_spans : NULL;
    trace_replay(selection->reader, window, &consumer);
    finish_replay(&chooser);
    stall_list_clear(&chooser.digested);
    object_cache_clear(&chooser.seen_stacks);
    return chooser.chosen;
}

static gboolean is_cut_off(const void *data, const void *until_ns)
{
    const Chain *chain = data;
    return chain->end_ns == *(const uint64_t *)until_ns && chain->certainty != STALL_IDLE;
}

GPtrArray *chains_choose(Selection *selection, StallQuery query)
{
    if (query.span)
        return chains_choose_spans(selection, query);
    const TraceReader *reader = selection->reader;
    int64_t since_ns = (int64_t)query.during.since_ns - (int64_t)MARGIN_NS;
    for (uint64_t margin_ns = MARGIN_NS;; margin_ns *= MARGIN_GROWTH) {
        uint64_t until_ns = MIN(query.during.until_ns + margin_ns, reader->end_ns);
        TraceWindow window = query.during;
        trace_reader_window(reader, since_ns, (int64_t)until_ns, &window);
        GPtrArray *chains = choose_within(selection, query, window);
        if (until_ns == reader->end_ns ||
            !g_ptr_array_find_with_equal_func(chains, &window.until_ns, is_cut_off, NULL))
            return chains;
        g_ptr_array_unref(chains);
    }
}
