/* Finds the slowest spans and polls of a selection, to be explained as stalls are. */
#include "cli/why/chain.h"

#include <fnmatch.h>

typedef struct Chooser {
    StallQuery query;
    ThreadFilter *filter;
    GPtrArray *chosen;
    uint64_t least_ns; /* that could still earn a place */
} Chooser;

static int slowest_first(const void *first, const void *second)
{
    uint64_t a = chain_duration_ns(*(Chain *const *)first);
    uint64_t b = chain_duration_ns(*(Chain *const *)second);
    return (a < b) - (a > b);
}

static void keep_slowest(Chooser *chooser)
{
    g_ptr_array_sort(chooser->chosen, slowest_first);
    if (chooser->chosen->len <= chooser->query.limit)
        return;
    chooser->least_ns = chain_duration_ns(chooser->chosen->pdata[chooser->query.limit]);
    g_ptr_array_set_size(chooser->chosen, (int)chooser->query.limit);
}

static bool add_event(void *context, const TraceEvent *event)
{
    Chooser *chooser = context;
    const char *pattern = chooser->query.span;
    if ((event->type != EVENT_SPAN && event->type != EVENT_POLL) || !event->topic ||
        event->duration_ns < chooser->least_ns ||
        trace_event_start_ns(event) > chooser->query.during.until_ns ||
        !thread_filter_matches(chooser->filter, event->thread))
        return true;
    const char *name = event->topic->name ?: "";
    if (!g_str_equal(pattern, name) && fnmatch(pattern, name, 0) != 0)
        return true;

    Stall stall =
        stall_of_stretch(STALL_TURN, event->thread, trace_event_start_ns(event), event->time_ns);
    Chain *chain = chain_new(&stall);
    chain->span = trace_ref(event->topic);
    chain->is_poll = event->type == EVENT_POLL;
    g_ptr_array_add(chooser->chosen, chain);
    if (chooser->chosen->len / 2 > chooser->query.limit)
        keep_slowest(chooser);
    return true;
}

/* A span is recorded as it ends, so one that touches the window may lie anywhere after its start.
 */
GPtrArray *chains_choose_spans(Selection *selection, StallQuery query)
{
    Chooser chooser = {query, &selection->filter,
                       g_ptr_array_new_with_free_func((GDestroyNotify)chain_free),
                       query.shortest_ns};
    trace_replay(selection->reader, (TraceWindow){query.during.since_ns, selection->reader->end_ns},
                 &(TraceConsumer){.context = &chooser, .event = add_event});
    keep_slowest(&chooser);
    return chooser.chosen;
}
