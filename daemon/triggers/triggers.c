#include "daemon/triggers/triggers.h"

#include "daemon/triggers/reason.h"
#include "lib/base/clock.h"
#include "lib/config/trigger_rule.h"

/* How far a rule has got with one thread's stalls. */
typedef struct Counted {
    uint64_t until_ns;
    bool was_seen; /* since the last look at the open stalls */
} Counted;

/* One rule, and what it has done. */
typedef struct Watch {
    TriggerRule rule;
    char *text;
    uint64_t quiet_until_ns;
    PendingSnapshot *pending; /* while it looks forward */
    uint64_t pending_until_ns;
    GHashTable *counted; /* by thread */
} Watch;

struct Triggers {
    char *session;
    TriggerOptions options; /* but for its strings */
    Snapshots *snapshots;
    TriggerCounts counts;
    size_t watch_count;
    Watch watches[];
};

Triggers *triggers_new(const TriggerOptions *options, Snapshots *snapshots)
{
    size_t count = g_strv_length((char **)options->rules);
    Triggers *triggers = g_malloc0(sizeof(Triggers) + count * sizeof(Watch));
    *triggers = (Triggers){
        .session = g_strdup(options->session),
        .options = *options,
        .snapshots = snapshots,
        .watch_count = count,
    };
    for (size_t i = 0; i < count; i++) {
        Watch *watch = &triggers->watches[i];
        trigger_rule_parse(options->rules[i], &watch->rule, NULL);
        watch->text = trigger_rule_normalise(options->rules[i]);
        watch->counted = g_hash_table_new_full(trace_thread_identity_hash,
                                               trace_thread_identity_equal, trace_release, g_free);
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
    if (watch->pending || time_ns < watch->quiet_until_ns) {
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
    if (G_LIKELY(event->type == EVENT_SWITCH_OUT || event->type == EVENT_SWITCH_IN ||
                 event->type == EVENT_WAKEUP))
        return;
    for (size_t i = 0; i < triggers->watch_count; i++) {
        Watch *watch = &triggers->watches[i];
        if (event_breaks_rule(watch->rule, event) && admit(triggers, watch, event->time_ns))
            fire(triggers, watch, event->thread, trace_event_start_ns(event), event->time_ns,
                 event->topic ? reason_for_span(event) : reason_for_death(event));
    }
}

/* The detector ends a stall at a gap or a loss, so all of its time was recorded. */
static bool breaks_rule(TriggerRule rule, const Stall *stall)
{
    if (interval_length_ns(&stall->interval) <= rule.threshold_ns)
        return false;
    if (rule.kind == TRIGGER_RUNNABLE)
        return stall->kind == STALL_DELAY;
    if (rule.kind == TRIGGER_BLOCKED)
        return stall->kind == STALL_WAIT && stall->interval.state == THREAD_BLOCKED;
    return rule.kind == TRIGGER_STALL && (stall->kind == STALL_WAIT || stall->kind == STALL_TURN) &&
           stall->certainty == STALL_CERTAIN && !stall->is_background;
}

/* A stall is seen again each time that the open ones are, and a turn overlaps the waits in it. */
void triggers_on_stall(Triggers *triggers, const Stall *stall)
{
    const Interval *interval = &stall->interval;
    for (size_t i = 0; i < triggers->watch_count; i++) {
        Watch *watch = &triggers->watches[i];
        if (!breaks_rule(watch->rule, stall))
            continue;
        const Counted *counted = g_hash_table_lookup(watch->counted, interval->thread);
        if ((!counted || counted->until_ns <= interval->entered_ns) &&
            admit(triggers, watch, interval->end_ns))
            fire(triggers, watch, interval->thread, interval->entered_ns, interval->end_ns,
                 reason_for_stall(stall));
        Counted latest = {MAX(interval->end_ns, counted ? counted->until_ns : 0), true};
        g_hash_table_replace(watch->counted, trace_ref(interval->thread),
                             g_memdup2(&latest, sizeof latest));
    }
}

uint64_t triggers_shortest_ns(char *const *rules)
{
    uint64_t shortest_ns = SHORTEST_STALL_NS;
    for (TriggerRule rule; rules && *rules; rules++)
        if (trigger_rule_parse(*rules, &rule, NULL) && rule.kind != TRIGGER_CRASH &&
            rule.kind != TRIGGER_OOM)
            shortest_ns = MIN(shortest_ns, rule.threshold_ns + 1);
    return shortest_ns;
}

static void follow_pending(Watch *watch, uint64_t time_ns)
{
    if (watch->pending && time_ns >= watch->pending_until_ns)
        pending_snapshot_save(g_steal_pointer(&watch->pending));
    else if (watch->pending)
        pending_snapshot_gather(watch->pending);
}

static gboolean has_gone_stale(G_GNUC_UNUSED void *thread, void *counted,
                               G_GNUC_UNUSED void *unused)
{
    bool was_seen = ((Counted *)counted)->was_seen;
    ((Counted *)counted)->was_seen = false;
    return !was_seen;
}

/* A turn in which a wait has been counted may yet become a stall itself. */
static void keep_counted(void *context, const TraceThread *thread, const Turn *turn)
{
    const Triggers *triggers = context;
    for (size_t i = 0; turn->start_ns && i < triggers->watch_count; i++) {
        Counted *counted = g_hash_table_lookup(triggers->watches[i].counted, thread);
        if (counted && counted->until_ns > turn->start_ns)
            counted->was_seen = true;
    }
}

void triggers_advance(Triggers *triggers, const StallDetector *detector, uint64_t time_ns)
{
    stall_detector_show_open(detector, time_ns, (StallSink)triggers_on_stall, triggers);
    stall_detector_visit_turns(detector, keep_counted, triggers);
    for (size_t i = 0; i < triggers->watch_count; i++) {
        g_hash_table_foreach_remove(triggers->watches[i].counted, has_gone_stale, NULL);
        follow_pending(&triggers->watches[i], time_ns);
    }
}
