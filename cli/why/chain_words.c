#include "cli/why/chain_words.h"

#include "cli/analysis/stack_names.h"
#include "cli/why/chain_reasons.h"
#include "lib/base/units.h"
#include "lib/events/labels.h"
#include "lib/stalls/stall_words.h"
#include "lib/stalls/turn.h"
#include "lib/stalls/user_code.h"

#define MAX_NAMED_HOLDERS 3
#define MINOR_HOLDER_FRACTION 10
#define NOTABLE_CALLEE_PERCENT 25
#define UNUSUAL_WORK_FACTOR 20 /* times the usual turn */

/* " in fsync under write_log" */
static void append_call(GString *text, const TraceStack *stack)
{
    bool has_call = program_function(stack) && call_index(stack) < program_index(stack);
    if (has_call)
        append_frame_name(text, " in ", stack->frames[call_index(stack)]);
    append_known_frame(text, has_call ? " under " : " in ", stack);
}

static void append_thread(GString *text, const TraceThread *thread)
{
    g_string_append_printf(text, "%s[%u]%s", thread_name(thread), thread->tid,
                           thread_is_recorded(thread) ? "" : " (not recorded)");
}

char *stall_sentence(const Chain *chain)
{
    const Interval *stall = &chain->stall.interval;
    if (chain->span) {
        g_autofree char *name = abridged_name(chain->span->name ?: "");
        return g_strdup_printf("%s spent %s in a %s of %s", thread_name(stall->thread),
                               duration_text(chain_duration_ns(chain)).text,
                               chain->is_poll ? "poll" : "call", name);
    }
    g_autofree char *predicate = stall_predicate(&chain->stall);
    return g_strconcat(thread_name(stall->thread), " ", predicate, NULL);
}

char *waker_sentence(const TraceThread *waker, const TraceStack *waker_stack)
{
    if (!waker)
        return NULL;
    GString *text = g_string_new(NULL);
    append_thread(text, waker);
    g_string_append(text, " woke it");
    append_known_frame(text, " from ", waker_stack);
    return g_string_free(text, false);
}

static void append_wait(GString *text, const ChainPart *part)
{
    g_string_append_printf(text, " %s", wait_kind_verb(part->wait_kind));
    if (part->is_followed)
        g_string_append_printf(text, " %s of that", duration_text(part->total_ns).text);
    g_string_append(text, wait_kinds[part->wait_kind].phrase);
    if (part->is_followed)
        append_known_frame(text, " in ", part->stack);
    else
        append_call(text, part->stack);
    /* A count alone would suggest many short waits. */
    if (part->count > 1 && part->longest_ns > part->total_ns / 2)
        g_string_append_printf(text, " (%" G_GUINT64_FORMAT " times, once for %s)", part->count,
                               duration_text(part->longest_ns).text);
    else if (part->count > 1)
        g_string_append_printf(text, " (%" G_GUINT64_FORMAT " times)", part->count);

    g_autofree char *waker = waker_sentence(part->waker, part->waker_stack);
    if (part->was_cut_short)
        g_string_append(text, ", until a signal or an exit");
    else if (waker)
        g_string_append_printf(text, "; %s", waker);
    else if (part->end == ENDS_AT_TIMER)
        g_string_append(text, ", until a timer");
    else if (part->end == ENDS_AT_INTERRUPT)
        g_string_append(text, ", until an interrupt");
    else
        g_string_append(text, "; no wakeup was recorded");
}

static void append_holder(GString *text, const TraceThread *holder)
{
    if (!holder || !holder->tid)
        g_string_append(text, holder ? "nobody" : "others");
    else if (!thread_is_recorded(holder) && holder->process->cgroup)
        g_string_append_printf(text, "%s[%u] (not recorded, in cgroup %s)", thread_name(holder),
                               holder->tid, holder->process->cgroup);
    else
        append_thread(text, holder);
}

static void append_timed_holders(GString *text, const ChainPart *part)
{
    for (guint i = 0; i < MIN(part->shares->len, MAX_NAMED_HOLDERS); i++) {
        const Share *share = &g_array_index(part->shares, Share, i);
        if (i && share->amount < part->duration_ns / MINOR_HOLDER_FRACTION)
            break;
        g_string_append(text, i ? ", " : ", which ");
        append_holder(text, share->object);
        g_string_append_printf(text, "%s for %s", i ? "" : " held",
                               duration_text(share->amount).text);
    }
}

static void append_queued(GString *text, const ChainPart *part)
{
    const TraceThread *holder = part_cpu_holder(part);
    g_string_append_printf(text, " waited for CPU %u", part->cpu);
    if (holder && !holder->tid) {
        g_string_append(text, ", which was idle");
    } else if (part->shares && part_has_timed_holders(part)) {
        append_timed_holders(text, part);
    } else if (holder && part->shares) {
        g_string_append(text, ", which ");
        append_thread(text, holder);
        if (thread_is_recorded(holder))
            g_string_append(text, part->shares->len > 1 ? " held most" : " held");
        else
            g_string_append(text,
                            part->shares->len > 1 ? " and others held" : " held at least in part");
    } else {
        g_string_append(text, ", which no recorded thread held");
    }
}

static void append_running(GString *text, const ChainPart *part)
{
    g_string_append(text, " ran");
    if (!part->stack)
        return;
    append_shared_frame(text, " in ", part->stack);
    const TraceStack *wider = sample_set_shared_frames(part->sample_set, NEARLY_ALL_PERCENT, NULL);
    const char *outer = program_function(wider);
    if (outer && g_strcmp0(outer, program_function(part->stack)) != 0)
        append_known_frame(text, " under ", wider);
    trace_unref(wider);
    g_string_append_printf(text, " (%s%" G_GUINT64_FORMAT " of %" G_GUINT64_FORMAT " samples)",
                           part->sample_set->halvings ? "about " : "", part->sharing,
                           part->sample_set->seen);

    unsigned percent;
    const TraceFrame *callee = sample_set_main_callee(part->sample_set, part->stack, &percent);
    if (callee && percent >= NOTABLE_CALLEE_PERCENT &&
        !frame_is_of_program(part->stack->frames[0])) {
        g_string_append_printf(text, ", %u%% of the time", percent);
        append_frame_name(text, " in ", callee);
    }
}

static const char *handler_noun(const ChainPart *part)
{
    return part->kind == PART_SOFTIRQ ? "softirq" : "interrupt";
}

char *part_sentence(const ChainPart *part)
{
    static const char *const fixed[] = {
        [PART_THROTTLED] = " was throttled: its cgroup had used up its CPU quota",
        [PART_WAKING] = " was being woken from another CPU",
        [PART_UNKNOWN] = " did what the trace does not show",
        [PART_OTHER] = "too many other parts to list",
    };
    GString *text = g_string_new(NULL);
    if (part->thread)
        append_thread(text, part->thread);
    if (part->kind == PART_WAIT)
        append_wait(text, part);
    else if (part->kind == PART_RUNNING)
        append_running(text, part);
    else if (part->kind == PART_QUEUED)
        append_queued(text, part);
    else if (part->handler && part->kind == PART_WAKING)
        g_string_append(text, " was being woken");
    else if (part->handler)
        g_string_append_printf(text, " waited for the %s %s to reach it", part->handler->name,
                               handler_noun(part));
    else
        g_string_append(text, fixed[part->kind]);
    g_autofree char *cgroup =
        part->thread && part->kind == PART_THROTTLED ? process_cgroup(part->thread->process) : NULL;
    if (cgroup && !g_str_equal(cgroup, "/"))
        g_string_append_printf(text, " (%s)", cgroup);
    return g_string_free(text, false);
}

char *activities_sentence(const Chain *chain)
{
    static const char *const doing[] = {
        [PART_RUNNING] = "running",         [PART_QUEUED] = "waiting for a CPU",
        [PART_THROTTLED] = "throttled",     [PART_WAKING] = "being woken",
        [PART_UNKNOWN] = "unknown",         [PART_OTHER] = "not followed",
        [PART_INTERRUPT] = "in interrupts", [PART_SOFTIRQ] = "in softirqs",
    };
    GString *text = g_string_new("In all:");
    for (guint i = 0; i < chain->activities->len; i++) {
        const Activity *activity = &g_array_index(chain->activities, Activity, i);
        double percent = 100.0 * (double)activity->duration_ns / (double)chain_duration_ns(chain);
        if (percent < 1)
            break;
        const char *verb = activity->wait_kind == WAIT_SLEEP ? "asleep" : "waiting";
        g_string_append_printf(text, "%s %.0f%% %s%s", i ? "," : "", percent,
                               activity->kind == PART_WAIT ? verb : doing[activity->kind],
                               wait_kinds[activity->wait_kind].phrase);
    }
    return g_string_free(g_string_append_c(text, '.'), false);
}

static const char *gap_explanation(const ChainPart *cause)
{
    if (cause->kind == PART_OTHER)
        return "it has too many steps to follow; explain fewer stalls at once";
    if (cause->was_cut_short)
        return "a signal or an exit cut the wait short, so what it waited for never came";
    if (cause->is_unfinished)
        return "the wait was still going on where the recording stops";
    return "the source has no events of that time";
}

char *ending_sentence(const Chain *chain)
{
    const ChainPart *cause = chain->cause;
    if (!cause)
        return g_strdup("There is no chain: only a digest of this time remains, and it holds no "
                        "wakeups. A trigger or a larger max-disk keeps the events.");
    const TraceThread *holder = part_cpu_holder(cause);
    const TraceThread *other = holder ? holder : cause->waker;
    switch (cause->end) {
    case ENDS_AT_RUNNING:
        return g_strdup_printf("The chain ends at a running thread, %s.",
                               thread_name(holder ? holder : cause->thread));
    case ENDS_AT_UNRECORDED:
        if (!other)
            return g_strdup("The chain ends at whatever had that CPU, which is not recorded.");
        if (holder && cause->shares->len > 1 && !part_has_timed_holders(cause))
            return g_strdup_printf("The chain ends at whatever had that CPU. Among others that was "
                                   "%s (PID %u), which is not recorded.",
                                   thread_name(holder), holder->process->pid);
        return g_strdup_printf("The chain ends at a process that is not recorded, %s (PID %u).",
                               thread_name(other), other->process->pid);
    case ENDS_AT_TIMER:
        return g_strdup(cause->kind == PART_THROTTLED
                            ? "The chain ends at a timer, the one that renews the quota."
                            : "The chain ends at a timer.");
    case ENDS_AT_INTERRUPT:
        return g_strdup("The chain ends at an interrupt.");
    default:
        return g_strdup_printf("The chain ends at a gap: %s.", gap_explanation(cause));
    }
}

static char *async_note(const Chain *chain)
{
    const TraceStack *stack = chain->stall.interval.stack;
    if (!stack_async_function(stack) && !program_function(stack))
        return g_strdup(
            "A task blocked its Tokio worker. Build with debug information to name it.");
    g_autofree char *function = async_function(stack);
    return g_strdup_printf("%s blocked its Tokio worker. Await instead, or use spawn_blocking.",
                           function);
}

/* The stages of the stalled thread's own wakeup, which are mostly too short for rows. Or NULL. */
static char *wakeup_note(const Chain *chain)
{
    static const PartKind stages[] = {PART_INTERRUPT, PART_SOFTIRQ, PART_WAKING};
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t stage = 0; stage < G_N_ELEMENTS(stages); stage++) {
        for (guint i = 0; i < chain->parts->len; i++) {
            const ChainPart *part = chain->parts->pdata[i];
            if (part->kind != stages[stage] || !part->handler || chain->stall.interval.waker ||
                chain->stall.kind != STALL_WAIT)
                continue;
            g_string_append(text, duration_text(part->duration_ns).text);
            if (part->kind == PART_WAKING)
                g_string_append(text, " waking, ");
            else
                g_string_append_printf(text, " in the %s %s, ", part->handler->name,
                                       handler_noun(part));
        }
    }
    return text->len ? g_strdup_printf(
                           "Its wakeup took %sthen %s on the run queue.", text->str,
                           duration_text(chain->stall.end_ns - chain->stall.interval.end_ns).text)
                     : NULL;
}

/* On a busy host any long computation mostly waits for a CPU, which must not hide that it ran. */
static void append_unusual_work(GString *text, const Chain *chain)
{
    uint64_t usual_ns = chain->stall.usual_ns;
    if (chain->stall.kind != STALL_TURN || !usual_ns ||
        (chain->cause->kind != PART_QUEUED && chain->cause->kind != PART_THROTTLED))
        return;
    for (guint i = 0; i < chain->parts->len; i++) {
        const ChainPart *part = chain->parts->pdata[i];
        if (part->kind != PART_RUNNING || part->duration_ns < SHORTEST_LONG_TURN_NS ||
            part->duration_ns / UNUSUAL_WORK_FACTOR < usual_ns ||
            !trace_thread_identity_equal(part->thread, chain->cause->thread))
            continue;
        g_autofree char *work = part_sentence(part);
        g_string_append_printf(text, " The turn would have been long without that: for %s, %s.",
                               duration_text(part->duration_ns).text, work);
        return;
    }
}

char *cause_sentence(const Chain *chain)
{
    const ChainPart *cause = chain->cause;
    GString *text = g_string_new(NULL);
    if (!cause || cause->kind == PART_UNKNOWN || cause->kind == PART_OTHER) {
        g_string_printf(text, "The cause is not known: %s.",
                        cause ? gap_explanation(cause) : "only a digest of this time remains");
    } else {
        g_autofree char *part = part_sentence(cause);
        g_string_printf(text, "Cause: for %s, %s.", duration_text(cause->duration_ns).text, part);
        append_unusual_work(text, chain);
    }
    g_autoptr(GPtrArray) reasons = chain_reasons(chain);
    for (guint i = 0; i < reasons->len; i++)
        g_string_append_printf(text, " %s", (const char *)reasons->pdata[i]);
    return g_string_free(text, false);
}

char *others_sentence(const Chain *chain)
{
    const GPtrArray *others = chain->others;
    if (!others->len)
        return NULL;
    const Stall *worst = &((const Chain *)others->pdata[0])->stall;
    g_autofree char *predicate = stall_predicate(worst);
    GString *text = g_string_new("For the same cause, ");
    append_thread(text, worst->interval.thread);
    g_string_append_printf(text, " %s", predicate);
    if (others->len > 1)
        g_string_append_printf(text, ". --each lists that stall and %u more", others->len - 1);
    return g_string_free(g_string_append_c(text, '.'), false);
}

static const char *doubt_note(const Stall *stall)
{
    if (stall->certainty == STALL_IDLE)
        return "By its stack, the thread was idle.";
    if (stall->kind == STALL_TURN && !stall->usual_ns)
        return "Too few of its turns were recorded to say whether this one was unusual.";
    return "The stack does not say whether the thread was held up or had nothing to do.";
}

GPtrArray *chain_notes(const Chain *chain)
{
    GPtrArray *notes = g_ptr_array_new_with_free_func(g_free);
    const Stall *stall = &chain->stall;
    if (stall->certainty != STALL_CERTAIN)
        g_ptr_array_add(notes, g_strdup(doubt_note(stall)));
    if (stall->is_background && stall->certainty != STALL_IDLE)
        g_ptr_array_add(notes,
                        g_strdup("This is background work, for which no request need wait."));
    if (is_in_async_task(stack_traits(stall->interval.stack)) &&
        thread_state_is_wait(stall->interval.state))
        g_ptr_array_add(notes, async_note(chain));

    const ChainPart *cause = chain->cause;
    const TraceThread *holder = cause ? part_cpu_holder(cause) : NULL;
    if (holder && !holder->tid)
        g_ptr_array_add(notes, g_strdup("An idle CPU is this slow if the hypervisor has taken it, "
                                        "or if the thread's cgroup is throttled."));
    if (cause && cause->kind == PART_WAIT && !wait_kind_is_stall(cause->wait_kind)) {
        g_autoptr(GPtrArray) blind_spots = blind_spot_sentences(stack_runtimes(cause->stack));
        for (guint i = 0; i < blind_spots->len; i++)
            g_ptr_array_add(notes, g_strdup(blind_spots->pdata[i]));
    }
    char *wakeup = wakeup_note(chain);
    if (wakeup)
        g_ptr_array_add(notes, wakeup);
    return notes;
}
