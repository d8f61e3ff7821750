#include "cli/why/chain_reasons.h"

#include "lib/events/frame_names.h"
#include "lib/stalls/wait_end.h"

#define NOTABLE_FRACTION 4

/* Reclaim also costs the page faults that bring back what it took, and those do not show it. */
#define NOTABLE_RECLAIM_FRACTION 20

static void add_time(GArray *sums, const Reason *reason, uint64_t time_ns)
{
    guint i = 0;
    if (!reason)
        return;
    while (i < sums->len &&
           !g_str_equal(((const Reason *)g_array_index(sums, Share, i).object)->sentence,
                        reason->sentence))
        i++;
    if (i == sums->len)
        g_array_append_val(sums, ((Share){reason}));
    g_array_index(sums, Share, i).amount += time_ns;
}

static void add_part(GArray *sums, const ChainPart *part)
{
    const SampleSet *samples = part->sample_set;
    const Reason *waker = part->is_followed ? NULL
                                            : wakeup_reason(part->waker, part->waker_stack,
                                                            part->packets, part->total_ns);
    if (!samples)
        add_time(sums, stack_reason(part->stack) ?: waker, part->total_ns);
    for (unsigned i = 0; samples && i < samples->count; i++)
        add_time(sums, stack_reason(samples->kept[i]), part->duration_ns / samples->count);
}

static const char *find_operation(const Chain *chain, const Reason *reason)
{
    const char *operation = NULL;
    for (guint i = 0; reason->operations && !operation && i < chain->parts->len; i++)
        operation = reason_operation(reason, ((const ChainPart *)chain->parts->pdata[i])->stack);
    return operation;
}

GPtrArray *chain_reasons(const Chain *chain)
{
    g_autoptr(GArray) sums = g_array_new(false, false, sizeof(Share));
    if (chain->stall.kind == STALL_WAIT || chain->is_digested)
        add_time(sums, stack_reason(chain->stall.interval.stack), chain_duration_ns(chain));
    for (guint i = 0; i < chain->parts->len; i++)
        add_part(sums, chain->parts->pdata[i]);
    g_array_sort(sums, larger_share_first);

    GPtrArray *sentences = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < sums->len; i++) {
        const Share *sum = &g_array_index(sums, Share, i);
        const Reason *reason = sum->object;
        if (sum->amount <
            chain_duration_ns(chain) /
                (reason->kind == REASON_MEMORY ? NOTABLE_RECLAIM_FRACTION : NOTABLE_FRACTION))
            continue;
        g_ptr_array_add(sentences, g_strdup(reason->sentence));
        const char *operation = find_operation(chain, reason);
        g_autofree char *name = operation ? abridged_name(operation) : NULL;
        if (name)
            g_ptr_array_add(sentences, g_strdup_printf("Its operation was %s.", name));
    }
    return sentences;
}
