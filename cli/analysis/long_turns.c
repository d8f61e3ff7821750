#include "cli/analysis/long_turns.h"

struct LongTurns {
    GArray *stalls;
    unsigned limit;
    uint64_t unlisted;
};

static GArray *stalls_new(void)
{
    GArray *stalls = g_array_new(false, false, sizeof(Stall));
    g_array_set_clear_func(stalls, stall_release);
    return stalls;
}

LongTurns *long_turns_new(unsigned limit)
{
    LongTurns *turns = g_new(LongTurns, 1);
    *turns = (LongTurns){stalls_new(), limit};
    return turns;
}

void long_turns_free(LongTurns *turns)
{
    if (turns)
        g_array_unref(turns->stalls);
    g_free(turns);
}

static int order_of(uint64_t first, uint64_t second)
{
    return (first > second) - (first < second);
}

/* Sightings of one stall come together, the latest first. */
static int by_start(const void *a, const void *b)
{
    const Stall *first = a, *second = b;
    return order_of(stall_start_ns(first), stall_start_ns(second))
               ?: order_of(first->interval.thread->tid, second->interval.thread->tid)
                      ?: order_of(second->end_ns, first->end_ns);
}

static int more_lost_first(const void *a, const void *b)
{
    return order_of(((const Stall *)b)->lost_ns, ((const Stall *)a)->lost_ns);
}

/* A stall that spans digests is in each. */
static void drop_repeats(LongTurns *turns)
{
    g_autoptr(GArray) all = g_steal_pointer(&turns->stalls);
    g_array_sort(all, by_start);
    turns->stalls = stalls_new();
    for (guint i = 0; i < all->len; i++) {
        const Stall *stall = &g_array_index(all, Stall, i);
        if (i && stalls_are_same(stall - 1, stall))
            continue;
        Stall kept = stall_keep(stall);
        g_array_append_val(turns->stalls, kept);
    }
}

static void trim(LongTurns *turns)
{
    drop_repeats(turns);
    if (turns->stalls->len <= turns->limit)
        return;
    g_array_sort(turns->stalls, more_lost_first);
    turns->unlisted += turns->stalls->len - turns->limit;
    g_array_set_size(turns->stalls, turns->limit);
}

static void add_stall(void *context, const Stall *stall)
{
    LongTurns *turns = context;
    if (!stall_is_stretch(stall) || stall->certainty != STALL_CERTAIN)
        return;
    Stall kept = stall_keep(stall);
    g_array_append_val(turns->stalls, kept);
    if (turns->stalls->len / 2 > turns->limit)
        trim(turns);
}

static void add_digest(void *turns, G_GNUC_UNUSED const TraceSegment *segment, Digest *digest)
{
    const StallList *lists[] = {&digest->finished_stalls, &digest->unfinished_stalls};
    for (size_t list = 0; list < G_N_ELEMENTS(lists); list++)
        for (guint i = 0; i < lists[list]->stalls->len; i++)
            add_stall(turns, stall_at(lists[list], i));
}

TraceConsumer long_turns_consumer(LongTurns *turns)
{
    return (TraceConsumer){.context = turns, .digest = add_digest, .stall = add_stall};
}

const GArray *long_turns_finish(LongTurns *turns)
{
    trim(turns);
    g_array_sort(turns->stalls, by_start);
    return turns->stalls;
}

uint64_t long_turns_unlisted(const LongTurns *turns)
{
    return turns->unlisted;
}

const char *long_turn_title(const Stall *turn)
{
    return turn->kind == STALL_SATURATED ? "Saturated" : "Long turn";
}
