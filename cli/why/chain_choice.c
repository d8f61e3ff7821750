/* Ranks the stalls of a selection, and keeps the worst. */
#include "cli/why/chain.h"

/* However long a stall that may be none, it ranks below a certain one of this length. */
#define DOUBTFUL_RANK_NS (50 * NS_PER_MS)
#define BACKGROUND_DISCOUNT 16

typedef struct Chooser {
    StallQuery query;
    ThreadFilter *filter;
    GPtrArray *chosen;
    uint64_t least_rank_ns; /* that could still earn a place */
    StallList digested;
    ObjectCache seen_stacks;
} Chooser;

/* The time lost beyond the usual, as far as anybody is known to have felt it. */
static uint64_t rank_ns(const Stall *stall)
{
    if (stall->certainty == STALL_IDLE)
        return 0;
    if (stall->certainty == STALL_DOUBTFUL)
        return MIN(stall->lost_ns, DOUBTFUL_RANK_NS - 1);
    if (stall->kind == STALL_SATURATED)
        return MAX(stall->lost_ns, DOUBTFUL_RANK_NS);
    return stall->lost_ns / (stall->is_background ? BACKGROUND_DISCOUNT : 1) + 1;
}

static int worst_first(const void *first, const void *second)
{
    const Stall *a = &(*(Chain *const *)first)->stall, *b = &(*(Chain *const *)second)->stall;
    if (rank_ns(a) != rank_ns(b))
        return rank_ns(a) > rank_ns(b) ? -1 : 1;
    if (stall_length_ns(a) != stall_length_ns(b))
        return stall_length_ns(a) > stall_length_ns(b) ? -1 : 1;
    if (a->end_ns != b->end_ns)
        return a->end_ns < b->end_ns ? -1 : 1;
    return (int)a->interval.thread->tid - (int)b->interval.thread->tid;
}

static void keep_worst(Chooser *chooser)
{
    g_ptr_array_sort(chooser->chosen, worst_first);
    if (chooser->chosen->len <= chooser->query.limit)
        return;
    chooser->least_rank_ns =
        rank_ns(&((const Chain *)chooser->chosen->pdata[chooser->query.limit])->stall);
    g_ptr_array_set_size(chooser->chosen, (int)chooser->query.limit);
}

static bool lies_within(const Stall *part, const Stall *turn)
{
    return part->interval.thread->tid == turn->interval.thread->tid &&
           stall_start_ns(part) >= stall_start_ns(turn) && part->end_ns <= turn->end_ns;
}

/*
 * A turn stands for the stalls within it, unless it is little more than one wait for a CPU. Returns
 * whether it is to be listed.
 */
static bool absorb_parts(Chooser *chooser, const Stall *turn)
{
    GPtrArray *chosen = chooser->chosen;
    for (guint i = 0; i < chosen->len; i++) {
        const Stall *part = &((const Chain *)chosen->pdata[i])->stall;
        if (lies_within(part, turn) && part->certainty == STALL_CERTAIN &&
            (turn->certainty != STALL_CERTAIN
                 ? stall_length_ns(part) > stall_length_ns(turn) / 2
                 : stall_length_ns(part) > stall_length_ns(turn) / 4 * 3))
            return false;
    }
    for (guint i = chosen->len; !chooser->query.wants_parts && i-- > 0;) {
        const Stall *part = &((const Chain *)chosen->pdata[i])->stall;
        if (lies_within(part, turn) && rank_ns(part) <= rank_ns(turn))
            g_ptr_array_remove_index_fast(chosen, i);
    }
    return true;
}

static bool is_asked_for(const Chooser *chooser, const Stall *stall)
{
    const StallQuery *query = &chooser->query;
    return stall->end_ns >= query->during.since_ns &&
           stall_start_ns(stall) <= query->during.until_ns &&
           interval_length_ns(&stall->interval) >= query->shortest_ns && !stall->follows_wait &&
           (stall->certainty != STALL_IDLE || query->wants_idle) &&
           thread_filter_matches(chooser->filter, stall->interval.thread);
}

static void offer(Chooser *chooser, const Stall *stall, bool is_digested)
{
    if (rank_ns(stall) < chooser->least_rank_ns ||
        (stall->kind == STALL_TURN && !absorb_parts(chooser, stall)))
        return;
    Chain *chain = chain_new(stall);
    chain->is_digested = is_digested;
    g_ptr_array_add(chooser->chosen, chain);
    if (chooser->chosen->len / 2 > chooser->query.limit)
        keep_worst(chooser);
}

static void add_stall(void *chooser, const Stall *stall)
{
    if (is_asked_for(chooser, stall))
        offer(chooser, stall, false);
}

static void note_runtime(void *context, const Interval *interval)
{
    Chooser *chooser = context;
    const TraceStack *stack = interval->stack;
    if (!stack || object_cache_get(&chooser->seen_stacks, stack) ||
        !thread_filter_matches(chooser->filter, interval->thread))
        return;
    object_cache_put(&chooser->seen_stacks, stack, chooser);
    *chooser->query.runtimes |= stack_runtimes(stack);
}

static void add_digested(Chooser *chooser, const StallList *list)
{
    for (guint i = 0; i < list->stalls->len; i++)
        if (is_asked_for(chooser, stall_at(list, i)))
            stall_list_add(&chooser->digested, stall_at(list, i));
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
    return stalls_are_same(&((const Chain *)chain)->stall, stall);
}

/* A stall that lasted from a digest into the events has been found there. */
static void offer_digested(Chooser *chooser)
{
    for (guint i = 0; i < chooser->digested.stalls->len; i++) {
        const Stall *stall = stall_at(&chooser->digested, i);
        if (!g_ptr_array_find_with_equal_func(chooser->chosen, stall, is_of_stall, NULL))
            offer(chooser, stall, true);
    }
}

static GPtrArray *choose_within(Selection *selection, StallQuery query, TraceWindow window)
{
    Chooser chooser = {
        .query = query,
        .filter = &selection->filter,
        .chosen = g_ptr_array_new_with_free_func((GDestroyNotify)chain_free),
        .digested = stall_list_make(query.limit),
        .seen_stacks = object_cache_make(NULL),
    };
    trace_replay(
        selection->reader, window,
        &(TraceConsumer){.context = &chooser,
                         .event = query.has_spans ? note_spans : NULL,
                         .interval = query.runtimes ? note_runtime : NULL,
                         .digest = add_digest,
                         .stall = add_stall,
                         .shortest_stall_ns = CLAMP(query.shortest_ns, 1, SHORTEST_STALL_NS),
                         .wants_idle = query.wants_idle});
    offer_digested(&chooser);
    keep_worst(&chooser);
    stall_list_clear(&chooser.digested);
    object_cache_clear(&chooser.seen_stacks);
    return chooser.chosen;
}

static gboolean is_cut_off(const void *data, const void *until_ns)
{
    const Stall *stall = &((const Chain *)data)->stall;
    return stall->end_ns == *(const uint64_t *)until_ns && stall->certainty != STALL_IDLE;
}

GPtrArray *chains_choose(Selection *selection, StallQuery query)
{
    if (query.span)
        return chains_choose_spans(selection, query);
    const TraceReader *reader = selection->reader;
    int64_t since_ns = (int64_t)query.during.since_ns - (int64_t)READING_MARGIN_NS;
    for (uint64_t margin_ns = READING_MARGIN_NS;; margin_ns *= READING_MARGIN_GROWTH) {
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
