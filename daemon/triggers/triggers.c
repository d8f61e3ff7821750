#include "daemon/triggers/triggers.h"

#include "daemon/triggers/reason.h"
#include "lib/base/clock.h"
#include "lib/config/trigger_rule.h"

/* One rule, and what it has done. */
typedef struct Watch {
    TriggerRule rule;
    char *text;
    uint64_t quiet_until_ns;
    PendingSnapshot *pending; /* while it looks forward */
    uint64_t pending_until_ns;
    GHashTable *counted; /* by thread: the entered_ns of a wait that was counted before it ended */
} Watch;

struct Triggers {
    char *session;
    TriggerOptions options; /* but for its strings */
    WaitClassifier *idle_rules;
    Snapshots *snapshots;
    TriggerCounts counts;
    size_t watch_count;
    Watch watches[];
};

static GHashTable *counted_new(void)
{
    return g_hash_table_new_full(trace_thread_identity_hash, trace_thread_identity_equal,
                                 trace_release, g_free);
}

Triggers *triggers_new(const TriggerOptions *options, WaitClassifier *idle_rules,
                       Snapshots *snapshots)
{
    size_t count = g_strv_length((char **)options->rules);
    Triggers *triggers = g_malloc0(sizeof(Triggers) + count * sizeof(Watch));
    *triggers = (Triggers){
        .session = g_strdup(options->session),
        .options = *options,
        .idle_rules = idle_rules,
        .snapshots = snapshots,
        .watch_count = count,
    };
    for (size_t i = 0; i < count; i++) {
        Watch *watch = &triggers->watches[i];
        trigger_rule_parse(options->rules[i], &watch->rule, NULL);
        watch->text = trigger_rule_normalise(options->rules[i]);
        watch->counted = counted_new();
    }
    return triggers;
}

void triggers_free(Triggers *triggers)
{
    if (!triggers)
        return;
    for (size_t i = 0; i < triggers->watch_count; i++) {
        Watch *watch = &triggers->watches[i];
        g_clear_pointer(&watch->pending, pending_snapshot_save);
        g_hash_table_unref(watch->counted);
        g_free(watch->text);
    }
    g_free(triggers->session);
    g_free(triggers);
}

TriggerCounts triggers_counts(const Triggers *triggers)
{
    return triggers->counts;
}

/* Counts an occasion to fire, and says whether to take it. */
static bool admit(Triggers *triggers, Watch *watch, uint64_t time_ns)
{
    if (watch->pending || time_ns < watch->quiet_until_ns ||
        snapshots_are_backed_up(triggers->snapshots)) {
        triggers->counts.debounced++;
        return false;
    }
    triggers->counts.fired++;
    watch->quiet_until_ns = time_ns + triggers->options.debounce_ns;
    return true;
}

/* Takes the reason. */
static void fire(Triggers *triggers, Watch *watch, const TraceThread *thread, uint64_t start_ns,
                 uint64_t time_ns, char *reason)
{
    const TriggerOptions *options = &triggers->options;
    TriggerHit hit = {
        .session = g_strdup(triggers->session),
        .owner = options->owner,
        .rule = g_strdup(watch->text),
        .pid = thread->process->pid,
        .tid = thread->tid,
        .time_ns = start_ns,
        .wall_ns = (int64_t)(clock_ns(CLOCK_REALTIME) - monotonic_ns() + start_ns),
        .duration_ns = time_ns - start_ns,
    };
    hit.reason = reason;
    watch->pending_until_ns = time_ns + options->look_forward_ns;
    watch->pending = pending_snapshot_new(triggers->snapshots, hit,
                                          start_ns - MIN(start_ns, options->look_back_ns),
                                          watch->pending_until_ns);
}

static bool event_breaks_rule(TriggerRule rule, const TraceEvent *event)
{
    bool is_long = event->duration_ns > rule.threshold_ns;
    return (rule.kind == TRIGGER_CRASH && event->type == EVENT_CRASH) ||
           (rule.kind == TRIGGER_OOM && event->type == EVENT_OOM) ||
           (rule.kind == TRIGGER_SPAN && event->type == EVENT_SPAN && is_long) ||
           (rule.kind == TRIGGER_POLL && event->type == EVENT_POLL && is_long);
}

void triggers_on_event(Triggers *triggers, const TraceEvent *event)
{
    for (size_t i = 0; event->type >= EVENT_CRASH && i < triggers->watch_count; i++) {
        Watch *watch = &triggers->watches[i];
        if (event_breaks_rule(watch->rule, event) && admit(triggers, watch, event->time_ns))
            fire(triggers, watch, event->thread, trace_event_start_ns(event), event->time_ns,
                 event->topic ? reason_for_span(event) : reason_for_death(event));
    }
}

/* The timeline ends a state at a gap or a loss, so all the time since entered_ns was recorded. */
static bool breaks_rule(const Triggers *triggers, TriggerRule rule, const Interval *wait)
{
    if (wait->end_ns - wait->entered_ns <= rule.threshold_ns)
        return false;
    return (rule.kind == TRIGGER_RUNNABLE && wait->state == THREAD_RUNNABLE) ||
           (rule.kind == TRIGGER_BLOCKED && wait->state == THREAD_BLOCKED) ||
           (rule.kind == TRIGGER_STALL && interval_is_stall(triggers->idle_rules, wait));
}

/* Fires for a wait unless it has been counted. If the wait may go on, notes it in `counted`. */
static void consider(Triggers *triggers, Watch *watch, const Interval *wait, GHashTable *counted)
{
    if (!breaks_rule(triggers, watch->rule, wait))
        return;
    const uint64_t *counted_ns = g_hash_table_lookup(watch->counted, wait->thread);
    if ((!counted_ns || *counted_ns != wait->entered_ns) && admit(triggers, watch, wait->end_ns))
        fire(triggers, watch, wait->thread, wait->entered_ns, wait->end_ns,
             reason_for_wait(wait, interval_wait_kind(triggers->idle_rules, wait)));
    if (!wait->finished)
        g_hash_table_replace(counted, trace_ref(wait->thread),
                             g_memdup2(&wait->entered_ns, sizeof wait->entered_ns));
}

void triggers_on_interval(Triggers *triggers, const Interval *interval)
{
    for (size_t i = 0; i < triggers->watch_count; i++)
        consider(triggers, &triggers->watches[i], interval, triggers->watches[i].counted);
}

static void follow_pending(Watch *watch, uint64_t time_ns)
{
    if (watch->pending && time_ns >= watch->pending_until_ns)
        pending_snapshot_save(g_steal_pointer(&watch->pending));
    else if (watch->pending)
        pending_snapshot_gather(watch->pending);
}

void triggers_advance(Triggers *triggers, const Timeline *timeline, uint64_t time_ns)
{
    g_auto(Checkpoint) states = timeline_checkpoint(timeline, time_ns);
    for (size_t i = 0; i < triggers->watch_count; i++) {
        Watch *watch = &triggers->watches[i];
        GHashTable *counted = counted_new();
        for (guint j = 0; j < states.open->len; j++) {
            const Interval *wait = &g_array_index(states.open, Interval, j);
            if (wait->entered_ns < time_ns)
                consider(triggers, watch, wait, counted);
        }
        g_hash_table_unref(watch->counted);
        watch->counted = counted;
        follow_pending(watch, time_ns);
    }
}
