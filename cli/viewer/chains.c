#include "cli/viewer/chains.h"

#include "cli/why/chain_words.h"
#include "lib/base/clock.h"
#include "lib/stalls/stall_words.h"

#define MAX_CHAINS 1000
#define SHORTEST_EXPLAINED_NS (100 * NS_PER_US)

static json_t *take_text(char *text)
{
    json_t *json = page_text(text);
    g_free(text);
    return json;
}

static DisplayState part_display_state(const ChainPart *part)
{
    switch (part->kind) {
    case PART_WAIT:
        return interval_display_state(
            &(Interval){.state = part->state, .is_stall = part->is_stall});
    case PART_RUNNING:
        return DISPLAY_RUNNING;
    case PART_QUEUED:
    case PART_THROTTLED:
    case PART_WAKING:
        return DISPLAY_RUNNABLE;
    default:
        return DISPLAY_UNKNOWN;
    }
}

static json_t *step_json(const Contents *contents, const ChainPart *part, bool is_cause)
{
    /* clang-format off */
    return json_pack("{s:o, s:i, s:o, s:o, s:b, s:o, s:o}",
        "thread", page_number(thread_list_number(contents->threads, part->thread)),
        "display", part_display_state(part),
        "ns", page_number(part->total_ns),
        "depth", page_number(part->depth),
        "isCause", is_cause,
        "text", take_text(part_sentence(part)),
        "stack", page_number(stack_tree_add(contents->stacks, part->stack, RANK_STALL)));
    /* clang-format on */
}

static json_t *chain_entry_json(const Contents *contents, const Chain *chain)
{
    json_t *steps = json_array(), *notes = json_array();
    for (guint i = 0; i < chain->parts->len; i++) {
        const ChainPart *part = chain->parts->pdata[i];
        json_array_append_new(steps, step_json(contents, part, part == chain->cause));
    }
    g_autoptr(GPtrArray) sentences = chain_notes(chain);
    for (guint i = 0; i < sentences->len; i++)
        json_array_append_new(notes, page_text(sentences->pdata[i]));

    const Interval *stall = &chain->stall.interval;
    /* clang-format off */
    return json_pack("{s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o}",
        "thread", page_number(thread_list_number(contents->threads, stall->thread)),
        "start", page_number(contents_time(contents, stall->entered_ns)),
        "end", page_number(contents_time(contents, chain->stall.end_ns)),
        "ns", page_number(chain_duration_ns(chain)),
        "summary", take_text(stall_sentence(chain)),
        "cause", take_text(cause_sentence(chain)),
        "waker", take_text(waker_sentence(stall->waker, stall->waker_stack)),
        "steps", steps,
        "ending", take_text(ending_sentence(chain)),
        "notes", notes);
    /* clang-format on */
}

static json_t *turn_json(const Stall *turn)
{
    /* clang-format off */
    return json_pack("{s:s, s:b, s:o, s:o, s:o}",
        "title", long_turn_title(turn),
        "isSaturated", turn->kind == STALL_SATURATED,
        "activity", take_text(stall_main_activity(turn)),
        "usualNs", page_number(turn->usual_ns),
        "lostNs", page_number(turn->lost_ns));
    /* clang-format on */
}

static int more_lost_first(const void *a, const void *b)
{
    uint64_t first = (*(const Stall *const *)a)->lost_ns,
             second = (*(const Stall *const *)b)->lost_ns;
    return (first < second) - (first > second);
}

static GPtrArray *worst_turns(const GArray *turns)
{
    GPtrArray *worst = g_ptr_array_new();
    for (guint i = 0; i < turns->len; i++)
        g_ptr_array_add(worst, &g_array_index(turns, Stall, i));
    g_ptr_array_sort(worst, more_lost_first);
    g_ptr_array_set_size(worst, (int)MIN(worst->len, MAX_CHAINS));
    return worst;
}

static bool is_in_digest(const TraceReader *reader, const Stall *stall)
{
    return trace_reader_digested(reader, (TraceWindow){stall->end_ns - 1, stall->end_ns}).count;
}

static GPtrArray *chains_of_waits(const Contents *contents, Selection *selection,
                                  uint64_t shortest_ns)
{
    StallQuery query = {
        .during = contents->window,
        .limit = MAX_CHAINS,
        .shortest_ns = MAX(shortest_ns, SHORTEST_EXPLAINED_NS),
        .wants_idle = true,
        .wants_parts = true,
    };
    GPtrArray *chains = chains_choose(selection, query);
    for (guint i = chains->len; i-- > 0;)
        if (stall_is_stretch(&((const Chain *)chains->pdata[i])->stall))
            g_ptr_array_remove_index(chains, i);
    return chains;
}

void chains_put(const Contents *contents, Selection *selection, uint64_t shortest_ns,
                LongTurns *turns)
{
    g_autoptr(GPtrArray) chains = chains_of_waits(contents, selection, shortest_ns);
    guint wait_count = chains->len;
    const GArray *stalls = long_turns_finish(turns);
    g_autoptr(GPtrArray) worst = worst_turns(stalls);
    for (guint i = 0; i < worst->len; i++) {
        Chain *chain = chain_new(worst->pdata[i]);
        chain->is_digested = is_in_digest(selection->reader, &chain->stall);
        g_ptr_array_add(chains, chain);
    }
    chains_explain(selection->reader, chains);

    json_t *wait_chains = json_array(), *entries = json_array();
    for (guint i = 0; i < wait_count; i++)
        json_array_append_new(wait_chains, chain_entry_json(contents, chains->pdata[i]));
    for (guint i = 0; i < stalls->len; i++)
        json_array_append_new(entries, turn_json(&g_array_index(stalls, Stall, i)));
    for (guint i = 0; i < worst->len; i++) {
        size_t index = (const Stall *)worst->pdata[i] - (const Stall *)stalls->data;
        json_object_set_new(json_array_get(entries, index), "chain",
                            chain_entry_json(contents, chains->pdata[wait_count + i]));
    }
    page_set(contents->page, "chains", wait_chains);
    page_set(contents->page, "turns", entries);
    page_set(contents->page, "unlistedTurns", page_number(long_turns_unlisted(turns)));
}
