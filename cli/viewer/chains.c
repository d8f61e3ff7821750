#include "cli/viewer/chains.h"

#include "cli/why/chain_reasons.h"
#include "cli/why/chain_words.h"
#include "lib/base/clock.h"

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
    g_autoptr(GPtrArray) sentences = chain_reasons(chain);
    g_ptr_array_extend_and_steal(sentences, chain_notes(chain));
    for (guint i = 0; i < sentences->len; i++)
        json_array_append_new(notes, page_text(sentences->pdata[i]));

    const Interval *stall = &chain->stall.interval;
    /* clang-format off */
    return json_pack("{s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o}",
        "thread", page_number(thread_list_number(contents->threads, stall->thread)),
        "start", page_number(contents_time(contents, stall->entered_ns)),
        "end", page_number(contents_time(contents, chain->stall.end_ns)),
        "ns", page_number(chain_duration_ns(chain)),
        "summary", take_text(stall_sentence(chain)),
        "waker", take_text(waker_sentence(stall->waker, stall->waker_stack)),
        "steps", steps,
        "ending", take_text(ending_sentence(chain)),
        "notes", notes);
    /* clang-format on */
}

void chains_put(const Contents *contents, Selection *selection, uint64_t shortest_ns)
{
    StallQuery query = {
        .during = contents->window,
        .limit = MAX_CHAINS,
        .shortest_ns = MAX(shortest_ns, SHORTEST_EXPLAINED_NS),
        .wants_idle = true,
        .wants_parts = true,
    };
    g_autoptr(GPtrArray) chains = chains_choose(selection, query);
    chains_explain(selection->reader, chains);
    json_t *array = json_array();
    for (guint i = 0; i < chains->len; i++)
        json_array_append_new(array, chain_entry_json(contents, chains->pdata[i]));
    page_set(contents->page, "chains", array);
}
