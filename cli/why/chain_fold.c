#include "cli/why/chain_fold.h"

static gboolean overlap(const void *first, const void *second)
{
    const Stall *a = &((const Chain *)first)->stall, *b = &((const Chain *)second)->stall;
    return stall_start_ns(a) < b->end_ns && stall_start_ns(b) < a->end_ns;
}

/* Whether the cause is the lack of a CPU, which every thread of the process may share. */
static bool is_starved(const ChainPart *cause)
{
    return cause->kind == PART_QUEUED || cause->kind == PART_THROTTLED;
}

static bool has_part_like(const Chain *chain, const ChainPart *cause)
{
    for (guint i = 0; i < chain->parts->len; i++) {
        const ChainPart *part = chain->parts->pdata[i];
        if (part->thread && part->kind == cause->kind && part->wait_kind == cause->wait_kind &&
            part->is_followed == cause->is_followed &&
            trace_thread_identity_equal(part->thread, cause->thread) &&
            part->duration_ns >= cause->duration_ns / 2)
            return true;
    }
    return false;
}

static gboolean has_same_cause(const void *entry, const void *candidate)
{
    const ChainPart *a = ((const Chain *)entry)->cause, *b = ((const Chain *)candidate)->cause;
    if (!a || !b || !a->thread || !b->thread || !overlap(entry, candidate) ||
        ((const Chain *)candidate)->stall.certainty == STALL_IDLE)
        return false;
    if (!is_starved(a) || a->kind != b->kind)
        return has_part_like(entry, b);
    const TraceThread *first = part_cpu_holder(a) ?: a->thread;
    const TraceThread *second = part_cpu_holder(b) ?: b->thread;
    return first->process->pid == second->process->pid;
}

/* Only stalls that overlap can fold, so once there are enough that do not, the rest is no use. */
static GPtrArray *take_contenders(GPtrArray *chains, unsigned limit)
{
    GPtrArray *contenders = g_ptr_array_new();
    gsize count;
    g_autofree Chain **ranked = (Chain **)g_ptr_array_steal(chains, &count);
    unsigned apart = 0;
    for (gsize i = 0; i < count; i++) {
        if (g_ptr_array_find_with_equal_func(contenders, ranked[i], overlap, NULL) ||
            apart++ < limit)
            g_ptr_array_add(contenders, ranked[i]);
        else
            chain_free(ranked[i]);
    }
    return contenders;
}

void chains_explain_and_fold(TraceReader *reader, GPtrArray *chains, unsigned limit)
{
    g_autoptr(GPtrArray) contenders = take_contenders(chains, limit);
    chains_explain(reader, contenders);
    for (guint i = 0, index; i < contenders->len; i++) {
        Chain *chain = contenders->pdata[i];
        if (g_ptr_array_find_with_equal_func(chains, chain, has_same_cause, &index))
            g_ptr_array_add(((Chain *)chains->pdata[index])->others, chain);
        else if (chains->len < limit)
            g_ptr_array_add(chains, chain);
        else
            chain_free(chain);
    }
}
