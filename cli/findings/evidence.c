#include "cli/findings/kind.h"

Evidence *evidence_new(const EvidenceKey *key)
{
    Evidence *evidence = g_new(Evidence, 1);
    *evidence = (Evidence){
        .key = *key,
        .finding = {key->kind->name, .process = key->process, .pool = key->pool,
                    .function = key->function},
        .lost_this_second = g_hash_table_new(NULL, NULL),
    };
    return evidence;
}

void evidence_free(void *data)
{
    Evidence *evidence = data;
    trace_unref(evidence->finding.thread);
    trace_unref(evidence->finding.stack);
    for (size_t i = 0; i < MAX_SUSPECTS; i++) {
        trace_unref(evidence->suspects[i].thread);
        trace_unref(evidence->suspects[i].stack);
    }
    g_hash_table_unref(evidence->lost_this_second);
    g_free(evidence);
}

guint evidence_key_hash(const void *data)
{
    const EvidenceKey *key = data;
    return g_direct_hash(key->kind) + 31 * g_direct_hash(key->process) + g_direct_hash(key->pool) +
           g_direct_hash(key->function);
}

gboolean evidence_key_equal(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(EvidenceKey)) == 0;
}

/* A newcomer takes the place of the one with the least share. */
static Suspect *place_for(Evidence *evidence, const void *group)
{
    Suspect *least = evidence->suspects;
    for (Suspect *suspect = least; suspect < evidence->suspects + MAX_SUSPECTS; suspect++) {
        if (suspect->group == group)
            return suspect;
        if (suspect->share_ns < least->share_ns)
            least = suspect;
    }
    trace_unref(least->thread);
    trace_unref(least->stack);
    *least = (Suspect){group};
    return least;
}

void evidence_blame(Evidence *evidence, const Suspect *suspect)
{
    Suspect *sum = place_for(evidence, suspect->group);
    sum->share_ns += suspect->share_ns;
    sum->has_other_threads |= sum->thread && sum->thread->tid != suspect->thread->tid;
    if (sum->thread && suspect->share_ns <= sum->longest_ns)
        return;
    trace_unref(sum->thread);
    trace_unref(sum->stack);
    sum->thread = trace_ref(suspect->thread);
    sum->stack = trace_ref(suspect->stack);
    sum->longest_ns = suspect->share_ns;
}

void evidence_note(Evidence *evidence, const Stall *stall, uint64_t since_ns, bool is_digested)
{
    const Interval *wait = &stall->interval;
    Finding *finding = &evidence->finding;
    uint64_t start_ns = MAX(wait->entered_ns, since_ns), length_ns = wait->end_ns - start_ns;
    if (finding->thread && finding->thread != wait->thread && !evidence->has_other_threads)
        evidence->has_other_threads = !trace_thread_identity_equal(finding->thread, wait->thread);
    if (finding->thread && length_ns <= finding->longest_ns)
        return;
    trace_unref(finding->thread);
    trace_unref(finding->stack);
    finding->thread = trace_ref(wait->thread);
    finding->stack = trace_ref(interval_stack(wait));
    evidence->worst_stall = *stall;
    evidence->worst_stall.interval = (Interval){finding->thread, .stack = finding->stack,
                                                .state = wait->state, .wait_kind = wait->wait_kind};
    finding->time_ns = start_ns;
    finding->longest_ns = length_ns;
    evidence->worst_is_partial =
        !wait->finished || !wait->entry_seen || start_ns > wait->entered_ns;
    evidence->worst_is_digested = is_digested;
}

void evidence_add_wait(Evidence *evidence, const Interval *wait)
{
    uint64_t weight = interval_weight(wait), length_ns = wait->end_ns - wait->start_ns;
    /* What goes by stack is estimated while stacks are shed; the rest stays exact. */
    if (evidence->key.kind->grouping == BY_PROCESS || evidence->key.kind->grouping == BY_POOL)
        weight = 1;
    evidence->finding.lost_ns += length_ns * weight;
    evidence->finding.count += weight;

    if (evidence->second != wait->end_ns / NS_PER_S) {
        evidence->second = wait->end_ns / NS_PER_S;
        g_hash_table_remove_all(evidence->lost_this_second);
    }
    uint64_t lost_ns =
        length_ns * weight +
        GPOINTER_TO_SIZE(g_hash_table_lookup(evidence->lost_this_second, wait->thread));
    g_hash_table_insert(evidence->lost_this_second, (void *)wait->thread,
                        GSIZE_TO_POINTER(lost_ns));
    evidence->worst_second_ns = MAX(evidence->worst_second_ns, lost_ns);
}

void evidence_add_digested(Evidence *evidence, uint64_t lost_ns, uint64_t count,
                           uint64_t digest_length_ns)
{
    evidence->finding.lost_ns += lost_ns;
    evidence->finding.count += count;
    evidence->finding.from_digests = true;
    double seconds = (double)MAX(digest_length_ns, NS_PER_S) / NS_PER_S;
    evidence->worst_second_ns =
        MAX(evidence->worst_second_ns, (uint64_t)((double)lost_ns / seconds));
}

const Suspect *evidence_culprit(const Evidence *evidence)
{
    const Suspect *most = evidence->suspects;
    for (size_t i = 1; i < MAX_SUSPECTS; i++) {
        if (evidence->suspects[i].share_ns > most->share_ns)
            most = &evidence->suspects[i];
    }
    return most->thread ? most : NULL;
}
