#include "cli/findings/kind.h"
#include "cli/findings/root_holders.h"
#include "lib/stalls/user_code.h"
#include "lib/stalls/wait_end.h"

/* Past this, a kind's further waits make one finding under OTHER_NAME. */
#define MAX_GROUPS 4096
#define MAX_FINDINGS 200

static const FindingKind *const kinds[] = {
    /* Of two that claim the same time, the earlier is listed first. */
    &gc_pause_kind,
    &memory_reclaim_kind,
    &blocking_in_async_kind,
    &lock_contention_kind,
    &cpu_throttled_kind,
    &noisy_neighbour_kind,
    &run_queue_delay_kind,
    &disk_wait_kind,
    &page_fault_wait_kind,
    &full_buffer_kind,
    &uninterruptible_wait_kind,
    &uneven_workers_kind,
    &accept_queue_full_kind,
    &data_quality_kind,
    &long_poll_kind,
    &wake_to_poll_delay_kind,
    &other_stall_kind,
    &long_turn_kind,
    &saturated_kind,
};

/* Names are interned, and NULL where there is none. */
typedef struct ThreadNames {
    const char *process;
    const char *pool;
} ThreadNames;

/* What follows from the stack of a wait alone, which is worked out once for all that share it. */
typedef struct Claims {
    ThreadState state;
    bool is_background;
    uint32_t kinds; /* a bit for each of `kinds` */
    const char *function;
    const char *async_function;
} Claims;

G_STATIC_ASSERT(G_N_ELEMENTS(kinds) <= 32);

struct Findings {
    FindingContext shared;
    Summary *summary;
    TraceConsumer sums;
    ObjectCache root_holders;
    ObjectCache thread_names;
    ObjectCache claims;
    CpuHolders *cpu_holders;
    GArray *held; /* the latest digest's turns and saturations, which may go on beyond it */
    GHashTable *groups;
    GPtrArray *evidence; /* the same, in order of appearance */
};

static void free_finding(void *data)
{
    Finding *finding = data;
    g_free(finding->message);
    g_free(finding->command);
    trace_unref(finding->thread);
    trace_unref(finding->stack);
    trace_unref(finding->culprit);
    trace_unref(finding->culprit_stack);
    g_free(finding);
}

Findings *findings_new(TraceReader *reader, TraceWindow window)
{
    Summary *summary = summary_new(window);
    summary_sum_ended_threads(summary);
    Findings *findings = g_new(Findings, 1);
    *findings = (Findings){
        .shared = {reader, summary, .strings = g_string_chunk_new(4096),
                   .findings = g_ptr_array_new_with_free_func(free_finding)},
        .summary = summary,
        .sums = summary_consumer(summary),
        .root_holders = root_holders_make(),
        .thread_names = object_cache_make(g_free),
        .claims = object_cache_make(g_free),
        .cpu_holders = cpu_holders_new(),
        .held = g_array_new(false, false, sizeof(Stall)),
        .groups = g_hash_table_new(evidence_key_hash, evidence_key_equal),
        .evidence = g_ptr_array_new_with_free_func(evidence_free),
    };
    g_array_set_clear_func(findings->held, stall_release);
    return findings;
}

void findings_free(Findings *findings)
{
    if (!findings)
        return;
    g_ptr_array_unref(findings->shared.findings);
    g_array_unref(findings->held);
    g_hash_table_unref(findings->groups);
    g_ptr_array_unref(findings->evidence);
    object_cache_clear(&findings->thread_names);
    object_cache_clear(&findings->claims);
    cpu_holders_free(findings->cpu_holders);
    object_cache_clear(&findings->root_holders);
    summary_free(findings->summary);
    g_string_chunk_free(findings->shared.strings);
    g_free(findings);
}

void findings_set_socket(Findings *findings, const char *socket_path)
{
    findings->shared.socket_path = socket_path;
}

const GPtrArray *findings_list(const Findings *findings)
{
    return findings->shared.findings;
}

Summary *findings_summary(const Findings *findings)
{
    return findings->summary;
}

TraceReader *findings_reader(const Findings *findings)
{
    return findings->shared.reader;
}

static const char *intern(Findings *findings, const char *text)
{
    return text ? g_string_chunk_insert_const(findings->shared.strings, text) : NULL;
}

static ThreadNames names_of(Findings *findings, const TraceThread *thread)
{
    const ThreadNames *known = object_cache_get(&findings->thread_names, thread);
    if (known)
        return *known;
    g_autofree char *pool = pool_name(thread);
    ThreadNames names = {intern(findings, thread->process->name), intern(findings, pool)};
    object_cache_put(&findings->thread_names, thread, g_memdup2(&names, sizeof(names)));
    return names;
}

static void name_place(Findings *findings, Claims *claims, const TraceStack *stack)
{
    g_autofree char *task = async_function(stack);
    claims->function = intern(findings, program_function(stack));
    claims->async_function = intern(findings, task);
}

/* Such a wait may share its stack with idle ones. */
static bool is_lock_by_its_waker(const Interval *wait)
{
    return wait->wait_kind == WAIT_LOCK && wait_was_ended_by_unlock(wait);
}

static Claims work_out_claims(Findings *findings, const Interval *interval)
{
    Claims claims = {interval->state};
    WaitClass class =
        wait_classify(findings->shared.reader->classifier, interval->state, interval->stack);
    if (!class.is_declared && is_lock_by_its_waker(interval))
        class = (WaitClass){WAIT_LOCK, .is_stall = true, .traits = class.traits};
    bool is_delay = interval->state == THREAD_RUNNABLE;
    if (!is_delay && !class.is_stall)
        return claims;
    CpuShares holders = is_delay ? cpu_holders_of(findings->cpu_holders, interval) : (CpuShares){0};
    Wait wait = {interval, class.kind, class.traits, &holders};
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
        claims.kinds |= (uint32_t)(kinds[i]->claims && kinds[i]->claims(&wait)) << i;
    for (size_t i = 0; !claims.kinds && i < G_N_ELEMENTS(kinds); i++)
        claims.kinds = (uint32_t)(kinds[i] == &other_stall_kind) << i;
    if (!is_delay) {
        claims.is_background = !class.is_declared && stack_is_background(interval->stack);
        name_place(findings, &claims, interval->stack);
    }
    return claims;
}

static inline Claims claims_on(Findings *findings, const Interval *interval)
{
    if (!thread_state_is_wait(interval->state)) {
        bool is_delay =
            interval->state == THREAD_RUNNABLE && interval_length_ns(interval) >= SHORTEST_DELAY_NS;
        return is_delay ? work_out_claims(findings, interval) : (Claims){0};
    }
    if (!interval->stack || is_lock_by_its_waker(interval))
        return work_out_claims(findings, interval);
    Claims *claims = object_cache_get(&findings->claims, interval->stack);
    if (G_UNLIKELY(!claims))
        claims = object_cache_put(&findings->claims, interval->stack, g_new0(Claims, 1));
    if (G_UNLIKELY(claims->state != interval->state || !claims->kinds))
        *claims = work_out_claims(findings, interval);
    return *claims;
}

static Evidence *evidence_for(Findings *findings, const FindingKind *kind, const Claims *claims,
                              const Interval *wait)
{
    ThreadNames names = names_of(findings, wait->thread);
    EvidenceKey key = {kind, names.process};
    if (kind->grouping == BY_POOL)
        key.pool = names.pool;
    else if (kind->grouping != BY_PROCESS)
        key.function = kind->grouping == BY_FUNCTION ? claims->function : claims->async_function;

    Evidence *evidence = g_hash_table_lookup(findings->groups, &key);
    if (!evidence && findings->evidence->len >= MAX_GROUPS) {
        key = (EvidenceKey){kind, intern(findings, OTHER_NAME)};
        evidence = g_hash_table_lookup(findings->groups, &key);
    }
    if (!evidence) {
        evidence = evidence_new(&key);
        g_hash_table_insert(findings->groups, &evidence->key, evidence);
        g_ptr_array_add(findings->evidence, evidence);
    }
    return evidence;
}

/* Any thread of a pool may release a lock, so suspects go by their stack, or else by their pool. */
static void suspect(Findings *findings, Evidence *evidence, const TraceThread *thread,
                    const TraceStack *stack, uint64_t share_ns)
{
    if (!thread)
        return;
    const void *group = stack ? (const void *)stack : names_of(findings, thread).pool;
    evidence_blame(evidence, &(Suspect){group, thread, stack, share_ns});
}

static void suspect_holders(Findings *findings, Evidence *evidence, const Interval *delay)
{
    CpuShares shares = cpu_holders_of(findings->cpu_holders, delay);
    evidence->timed_ns += shares.is_timed ? delay->end_ns - delay->start_ns : 0;
    for (unsigned i = 0; i < shares.count; i++)
        suspect(findings, evidence, shares.holders[i].thread, NULL, shares.holders[i].held_ns);
}

/* Fills `found` with the evidence of each kind that makes a claim, and counts it. */
static size_t find_evidence(Findings *findings, const Claims *claims, const Interval *wait,
                            Evidence *found[G_N_ELEMENTS(kinds)])
{
    size_t count = 0;
    for (uint32_t left = claims->kinds; left; left &= left - 1)
        found[count++] = evidence_for(findings, kinds[__builtin_ctz(left)], claims, wait);
    return count;
}

/* The same for a wait, which it notes with each as a candidate for the worst. */
static size_t submit(Findings *findings, const Interval *wait, bool is_digested,
                     Evidence *found[G_N_ELEMENTS(kinds)])
{
    Claims claims = claims_on(findings, wait);
    Stall stall = stall_of_interval(wait);
    stall.is_background = claims.is_background;
    size_t count = find_evidence(findings, &claims, wait, found);
    for (size_t i = 0; i < count; i++) {
        evidence_note(found[i], &stall, findings->summary->window.since_ns, is_digested);
        if (found[i]->key.kind->culprit == CULPRIT_CPU_HOLDER)
            suspect_holders(findings, found[i], wait);
    }
    return count;
}

static void suspect_root_holder(Findings *findings, const Interval *wait)
{
    Holder root = root_holder_of(&findings->root_holders, wait);
    Claims claims = claims_on(findings, wait);
    Evidence *found[G_N_ELEMENTS(kinds)];
    for (size_t i = find_evidence(findings, &claims, wait, found); i-- > 0;)
        if (found[i]->key.kind->culprit == CULPRIT_WAKER)
            suspect(findings, found[i], root.thread, root.stack, interval_length_ns(wait));
}

static void add_turn(Findings *findings, const Stall *stall, bool is_digested)
{
    Claims claims = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
        claims.kinds |= (uint32_t)(kinds[i]->claims_turn && kinds[i]->claims_turn(stall)) << i;
    name_place(findings, &claims, stall->interval.stack);
    Interval within = stall->interval;
    within.start_ns = CLAMP(findings->summary->window.since_ns, within.entered_ns, within.end_ns);
    Evidence *found[G_N_ELEMENTS(kinds)];
    for (size_t i = find_evidence(findings, &claims, &within, found); i-- > 0;) {
        evidence_note(found[i], stall, within.start_ns, is_digested);
        evidence_add_wait(found[i], &within);
    }
}

/* Only the last sighting of a stall counts, since it has all of the earlier ones' time. */
static void drop_held(Findings *findings, const Stall *later)
{
    for (guint i = findings->held->len; i-- > 0;) {
        const Stall *earlier = &g_array_index(findings->held, Stall, i);
        if (stalls_are_same(earlier, later) && earlier->kind == later->kind)
            g_array_remove_index(findings->held, i);
    }
}

static void count_held(Findings *findings, uint64_t until_ns)
{
    for (guint i = findings->held->len; i-- > 0;) {
        const Stall *stall = &g_array_index(findings->held, Stall, i);
        if (stall->end_ns > until_ns)
            continue;
        add_turn(findings, stall, true);
        g_array_remove_index(findings->held, i);
    }
}

static void add_wait(void *context, const Interval *wait)
{
    Evidence *found[G_N_ELEMENTS(kinds)];
    for (size_t i = submit(context, wait, false, found); i-- > 0;)
        evidence_add_wait(found[i], wait);
    if (interval_length_ns(wait) < SHORTEST_STALL_NS)
        suspect_root_holder(context, wait);
}

static void add_stall(void *context, const Stall *stall)
{
    Findings *findings = context;
    Interval within = stall->interval;
    within.start_ns = MAX(within.entered_ns, findings->summary->window.since_ns);
    if (stall->certainty != STALL_CERTAIN || within.start_ns >= within.end_ns)
        return;
    if (stall_is_stretch(stall)) {
        drop_held(findings, stall);
        add_turn(findings, stall, false);
    } else if (stall->kind == STALL_DELAY) {
        add_wait(findings, &within);
    } else {
        /* Its intervals have been counted, but only the stall joins the attempts at one lock. */
        Evidence *found[G_N_ELEMENTS(kinds)];
        submit(findings, &within, false, found);
        suspect_root_holder(findings, &within);
    }
}

static bool add_event(void *findings, const TraceEvent *event)
{
    cpu_holders_add(((Findings *)findings)->cpu_holders, event);
    return true;
}

/* A digest's stalled waits are in its totals too, so they give only the moment and the culprit. */
static void note_stalls(Findings *findings, const StallList *list)
{
    Evidence *found[G_N_ELEMENTS(kinds)];
    for (guint i = 0; i < list->stalls->len; i++) {
        const Stall *stall = stall_at(list, i);
        if (stall->kind == STALL_WAIT) {
            submit(findings, &stall->interval, true, found);
            suspect_root_holder(findings, &stall->interval);
        } else {
            drop_held(findings, stall);
            Stall kept = stall_keep(stall);
            g_array_append_val(findings->held, kept);
        }
    }
}

static void add_total(Findings *findings, const Digest *digest, const DigestTotal *total)
{
    /* When the longest wait was is not known, so it is put at the digest's start. */
    uint64_t longest_ns = MIN(total->longest_ns, total->amount_ns);
    Interval longest = {total->thread,
                        .start_ns = digest->start_ns,
                        .end_ns = digest->start_ns + longest_ns,
                        .entered_ns = digest->start_ns,
                        .stack = total->stack,
                        .state = total->state,
                        .wait_kind = wait_kind_of(total->state, stack_traits(total->stack)),
                        .entry_seen = true,
                        .finished = true,
                        .preempted = total->state == THREAD_RUNNABLE};
    uint64_t lost_ns = total->amount_ns, count = total->count;
    /* Delays that are mostly too short to count: only the longest is known not to be. */
    if (total->state == THREAD_RUNNABLE && lost_ns / MAX(count, 1) < SHORTEST_DELAY_NS) {
        lost_ns = longest_ns;
        count = 1;
    }
    Evidence *found[G_N_ELEMENTS(kinds)];
    for (size_t i = submit(findings, &longest, true, found); i-- > 0;)
        evidence_add_digested(found[i], lost_ns, count, digest->end_ns - digest->start_ns);
}

static void add_digest(void *context, G_GNUC_UNUSED const TraceSegment *segment, Digest *digest)
{
    Findings *findings = context;
    note_stalls(findings, &digest->finished_stalls);
    note_stalls(findings, &digest->unfinished_stalls);
    count_held(findings, digest->start_ns);
    for (guint i = 0; i < digest->totals->len; i++)
        add_total(findings, digest, digest->totals->pdata[i]);
}

TraceConsumer findings_consumer(Findings *findings)
{
    return (TraceConsumer){.context = findings,
                           .event = add_event,
                           .event_types = CPU_HOLDER_EVENTS,
                           .stalled_wait = add_wait,
                           .digest = add_digest,
                           .stall = add_stall,
                           .next = &findings->sums};
}

static int more_lost_first(const void *a, const void *b)
{
    const Finding *first = *(void *const *)a, *second = *(void *const *)b;
    if (first->lost_ns != second->lost_ns)
        return first->lost_ns < second->lost_ns ? 1 : -1;
    return (int)second->severity - (int)first->severity;
}

const GPtrArray *findings_finish(Findings *findings)
{
    count_held(findings, UINT64_MAX);
    summary_finish(findings->summary);
    spans_finish(findings->summary->spans, findings->shared.reader, findings->summary->window,
                 findings->summary->threads_by_identity);
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        if (kinds[i]->examine)
            kinds[i]->examine(kinds[i], &findings->shared);
        for (guint j = 0; j < findings->evidence->len; j++) {
            Evidence *evidence = findings->evidence->pdata[j];
            if (evidence->key.kind == kinds[i])
                finding_from_evidence(&findings->shared, evidence);
        }
    }
    GPtrArray *list = findings->shared.findings;
    g_ptr_array_sort(list, more_lost_first);
    for (guint i = list->len; list->len > MAX_FINDINGS && i-- > 0;) {
        const Finding *finding = list->pdata[i];
        if (finding->severity == SEVERITY_INFO && finding->kind != data_quality_kind.name)
            g_ptr_array_remove_index(list, i);
    }
    return list;
}

json_t *findings_json(const Findings *findings)
{
    const FindingContext *shared = &findings->shared;
    json_t *array = json_array();
    for (guint i = 0; i < shared->findings->len; i++)
        json_array_append_new(array,
                              finding_json(shared->findings->pdata[i], &shared->reader->clock));
    return array;
}
