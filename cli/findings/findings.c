#include "cli/findings/kind.h"
#include "cli/why/chain.h"
#include "lib/stalls/user_code.h"

/* Past this, a kind's further waits make one finding under OTHER_NAME. */
#define MAX_GROUPS 4096
#define MAX_FINDINGS 200

static const FindingKind *const kinds[] = {
    /* Of two that claim the same time, the earlier is listed first. */
    &blocking_in_async_kind,  &lock_contention_kind,
    &cpu_throttled_kind,      &run_queue_delay_kind,
    &disk_wait_kind,          &page_fault_wait_kind,
    &full_buffer_kind,        &uninterruptible_wait_kind,
    &uneven_workers_kind,     &accept_queue_full_kind,
    &data_quality_kind,       &long_poll_kind,
    &wake_to_poll_delay_kind,
};

/* Names are interned, and NULL where there is none. */
typedef struct ThreadNames {
    const char *process;
    const char *pool;
} ThreadNames;

/* What follows from the stack of a wait alone, which is worked out once for all that share it. */
typedef struct Site {
    ThreadState state;
    uint32_t claims; /* a bit for each of `kinds` */
    const char *function;
    const char *async_function;
} Site;

G_STATIC_ASSERT(G_N_ELEMENTS(kinds) <= 32);

/* The latest time that a recorded thread got a CPU. */
typedef struct Handover {
    const TraceThread *from; /* a reference */
    const void *to;          /* only compared */
    uint64_t time_ns;
} Handover;

struct Findings {
    Survey survey;
    Summary *summary;
    TraceConsumer sums;
    WaitClassifier *rules;
    ObjectCache thread_names;
    ObjectCache sites;
    GArray *handovers; /* by CPU */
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
    Findings *findings = g_new(Findings, 1);
    *findings = (Findings){
        .survey = {reader, summary, .strings = g_string_chunk_new(4096),
                   .findings = g_ptr_array_new_with_free_func(free_finding)},
        .summary = summary,
        .sums = summary_consumer(summary),
        .rules = wait_classifier_new(),
        .thread_names = object_cache_make(g_free),
        .sites = object_cache_make(g_free),
        .handovers = g_array_new(false, true, sizeof(Handover)),
        .groups = g_hash_table_new(evidence_key_hash, evidence_key_equal),
        .evidence = g_ptr_array_new_with_free_func(evidence_free),
    };
    return findings;
}

void findings_free(Findings *findings)
{
    if (!findings)
        return;
    g_ptr_array_unref(findings->survey.findings);
    g_hash_table_unref(findings->groups);
    g_ptr_array_unref(findings->evidence);
    object_cache_clear(&findings->thread_names);
    object_cache_clear(&findings->sites);
    for (guint cpu = 0; cpu < findings->handovers->len; cpu++)
        trace_unref(g_array_index(findings->handovers, Handover, cpu).from);
    g_array_unref(findings->handovers);
    wait_classifier_free(findings->rules);
    summary_free(findings->summary);
    g_string_chunk_free(findings->survey.strings);
    g_free(findings);
}

void findings_set_socket(Findings *findings, const char *socket_path)
{
    findings->survey.socket_path = socket_path;
}

const GPtrArray *findings_list(const Findings *findings)
{
    return findings->survey.findings;
}

Summary *findings_summary(const Findings *findings)
{
    return findings->summary;
}

static const char *intern(Findings *findings, const char *text)
{
    return text ? g_string_chunk_insert_const(findings->survey.strings, text) : NULL;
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

static Site judge_site(Findings *findings, const Interval *interval)
{
    Site site = {interval->state};
    bool is_delay = interval->state == THREAD_RUNNABLE;
    if (!is_delay && !interval_is_stall(findings->rules, interval))
        return site;
    Wait wait = {interval, interval_wait_kind(findings->rules, interval), findings->rules};
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
        site.claims |= (uint32_t)(kinds[i]->claims && kinds[i]->claims(&wait)) << i;
    if (!is_delay) {
        g_autofree char *task = async_function(interval->stack);
        site.function = intern(findings, program_function(interval->stack));
        site.async_function = intern(findings, task);
    }
    return site;
}

static inline Site site_of(Findings *findings, const Interval *interval)
{
    if (!thread_state_is_wait(interval->state)) {
        bool is_delay =
            interval->state == THREAD_RUNNABLE && interval_stay_ns(interval) >= SHORTEST_DELAY_NS;
        return is_delay ? judge_site(findings, interval) : (Site){0};
    }
    if (!interval->stack)
        return judge_site(findings, interval);
    Site *site = object_cache_get(&findings->sites, interval->stack);
    if (G_UNLIKELY(!site))
        site = object_cache_put(&findings->sites, interval->stack, g_new0(Site, 1));
    if (G_UNLIKELY(site->state != interval->state))
        *site = judge_site(findings, interval);
    return *site;
}

static Evidence *evidence_for(Findings *findings, const FindingKind *kind, const Site *site,
                              const Interval *wait)
{
    ThreadNames names = names_of(findings, wait->thread);
    EvidenceKey key = {kind, names.process};
    if (kind->grouping == BY_POOL)
        key.pool = names.pool;
    else if (kind->grouping != BY_PROCESS)
        key.function = kind->grouping == BY_FUNCTION ? site->function : site->async_function;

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

static inline Handover *handover_on(Findings *findings, uint16_t cpu)
{
    if (G_UNLIKELY(cpu >= findings->handovers->len))
        g_array_set_size(findings->handovers, cpu + 1);
    return &g_array_index(findings->handovers, Handover, cpu);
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

static void suspect_waker(Findings *findings, Evidence *evidence, const Interval *wait)
{
    if (!wait->waker_stack || !wait_was_cut_short(wait, interval_wait_kind(findings->rules, wait)))
        suspect(findings, evidence, wait->waker, wait->waker_stack, wait->end_ns - wait->start_ns);
}

/* A thread that woke just before the wait ended must not take the blame for the hog before it. */
static void suspect_holders(Findings *findings, Evidence *evidence, const Interval *wait)
{
    const Handover *last = handover_on(findings, wait->cpu);
    uint64_t since_ns = wait->start_ns;
    if (last->to == wait->cpu_held_by && last->time_ns > since_ns &&
        last->time_ns <= wait->end_ns) {
        suspect(findings, evidence, last->from, NULL, last->time_ns - since_ns);
        since_ns = last->time_ns;
    }
    suspect(findings, evidence, wait->cpu_held_by, NULL, wait->end_ns - since_ns);
}

/* Notes a wait with each kind that claims it. Fills `found` with that evidence, and counts it. */
static inline size_t submit(Findings *findings, const Interval *wait, bool is_digested,
                            Evidence *found[G_N_ELEMENTS(kinds)])
{
    Site site = site_of(findings, wait);
    size_t count = 0;
    for (uint32_t left = site.claims; left; left &= left - 1) {
        Evidence *evidence = evidence_for(findings, kinds[__builtin_ctz(left)], &site, wait);
        evidence_note(evidence, wait, findings->summary->window.since_ns, is_digested);
        if (evidence->key.kind->culprit == CULPRIT_WAKER)
            suspect_waker(findings, evidence, wait);
        else if (evidence->key.kind->culprit == CULPRIT_CPU_HOLDER)
            suspect_holders(findings, evidence, wait);
        found[count++] = evidence;
    }
    return count;
}

static void add_interval(void *context, const Interval *interval)
{
    Findings *findings = context;
    findings->sums.interval(findings->summary, interval);
    Evidence *found[G_N_ELEMENTS(kinds)];
    for (size_t i = submit(findings, interval, false, found); i-- > 0;)
        evidence_add_wait(found[i], interval);
    if (interval->state == THREAD_RUNNABLE && interval->finished) {
        Handover *last = handover_on(findings, interval->cpu);
        trace_unref(last->from);
        *last = (Handover){trace_ref(interval->cpu_held_by), interval->thread, interval->end_ns};
    }
}

/* A digest's stalls are in its totals too, so they give only the moment and the culprit. */
static void note_stalls(Findings *findings, const StallList *list)
{
    Evidence *found[G_N_ELEMENTS(kinds)];
    for (guint i = 0; i < list->stalls->len; i++)
        submit(findings, stall_at(list, i), true, found);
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

static void add_digest(void *context, const TraceSegment *segment, Digest *digest)
{
    Findings *findings = context;
    note_stalls(findings, &digest->finished_stalls);
    note_stalls(findings, &digest->unfinished_stalls);
    for (guint i = 0; i < digest->totals->len; i++)
        add_total(findings, digest, digest->totals->pdata[i]);
    findings->sums.digest(findings->summary, segment, digest);
}

static bool add_event(void *context, const TraceEvent *event)
{
    const Findings *findings = context;
    return findings->sums.event(findings->summary, event);
}

static void add_hole(void *context, const TraceHole *hole)
{
    const Findings *findings = context;
    findings->sums.hole(findings->summary, hole);
}

TraceConsumer findings_consumer(Findings *findings)
{
    return (TraceConsumer){.context = findings,
                           .event = add_event,
                           .interval = add_interval,
                           .hole = add_hole,
                           .digest = add_digest};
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
    summary_finish(findings->summary);
    spans_finish(findings->summary->spans, findings->survey.reader, findings->summary->window,
                 findings->summary->threads_by_identity);
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        if (kinds[i]->survey)
            kinds[i]->survey(kinds[i], &findings->survey);
        for (guint j = 0; j < findings->evidence->len; j++) {
            Evidence *evidence = findings->evidence->pdata[j];
            if (evidence->key.kind == kinds[i])
                survey_judge(&findings->survey, evidence);
        }
    }
    GPtrArray *list = findings->survey.findings;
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
    const Survey *survey = &findings->survey;
    json_t *array = json_array();
    for (guint i = 0; i < survey->findings->len; i++)
        json_array_append_new(array,
                              finding_json(survey->findings->pdata[i], &survey->reader->clock));
    return array;
}
