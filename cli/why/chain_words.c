#include "cli/why/chain_words.h"

#include "cli/analysis/runtimes.h"
#include "cli/analysis/stack_names.h"
#include "lib/base/units.h"
#include "lib/stalls/user_code.h"

static const char *const waited_for[WAIT_KIND_COUNT] = {
    [WAIT_UNKNOWN] = "",
    [WAIT_LOCK] = " for a lock",
    [WAIT_DISK] = " for the disk",
    [WAIT_PAGE_FAULT] = " for a page fault",
    [WAIT_UNINTERRUPTIBLE] = " uninterruptibly",
    [WAIT_FULL_BUFFER] = " for room to write",
    [WAIT_CONNECT] = " for a connection",
    [WAIT_STOPPED] = " to be resumed",
    [WAIT_IN_ASYNC_TASK] = " inside an async task",
    [WAIT_EVENT_LOOP] = " for events",
    [WAIT_ACCEPT] = " for a client",
    [WAIT_WORK] = " on a condition",
    [WAIT_INPUT] = " for input",
    [WAIT_SLEEP] = "",
    [WAIT_CHILD] = " for a child",
    [WAIT_SIGNAL] = " for a signal",
};

static const char *verb_of(WaitKind kind)
{
    return kind == WAIT_SLEEP ? "slept" : "waited";
}

static bool is_named_from(const TraceFrame *frame, const char *prefix)
{
    return frame->function && g_str_has_prefix(frame->function, prefix);
}

/* The index of the program's innermost function; the depth if it has none, or a task inlined it. */
static uint32_t program_index(const TraceStack *stack)
{
    const char *function = program_function(stack);
    for (uint32_t i = 0; function && !is_named_from(stack->frames[i], "tokio::runtime::task::");
         i++)
        if (stack->frames[i]->function == function)
            return i;
    return stack->depth;
}

/* Where a stripped program or an interpreter entered libc, which says more than libc's insides. */
static uint32_t library_entry_index(const TraceStack *stack, uint32_t first_user)
{
    uint32_t end = first_user;
    while (end < stack->depth && frame_is_of_system_library(stack->frames[end]))
        end++;
    bool is_known = end > first_user && end < stack->depth && stack->frames[end - 1]->function;
    return is_known ? end - 1 : first_user;
}

/* The index of what the program called, or of its own function if that called nothing by name. */
static uint32_t call_index(const TraceStack *stack)
{
    uint32_t first_user = 0, program = program_index(stack);
    while (first_user < stack->depth && !stack->frames[first_user]->module)
        first_user++;
    if (program == stack->depth)
        return first_user < stack->depth ? library_entry_index(stack, first_user) : 0;
    return program > first_user && stack->frames[program - 1]->function ? program - 1 : program;
}

static void append_frame(GString *text, const char *before, const TraceFrame *frame)
{
    g_autofree char *name = frame_name(frame);
    g_autofree char *abridged = abridged_name(name);
    g_string_append_printf(text, "%s%s", before, abridged);
}

/* " in fsync under write_log" */
static void append_place(GString *text, const char *preposition, const TraceStack *stack,
                         bool with_call)
{
    if (!stack || trace_stack_is_missing(stack) || !stack->depth)
        return;
    uint32_t call = call_index(stack), program = program_index(stack);
    if (program == stack->depth) {
        if (stack->frames[call]->module)
            append_frame(text, preposition, stack->frames[call]);
        return;
    }
    if (with_call && call < program) {
        append_frame(text, preposition, stack->frames[call]);
        preposition = " under ";
    }
    append_frame(text, preposition, stack->frames[program]);
}

char *stack_line(const TraceStack *stack, size_t max_bytes)
{
    if (!stack || !stack->depth)
        return NULL;
    GString *line = g_string_new(NULL);
    for (uint32_t first = call_index(stack), i = first; i < stack->depth; i++) {
        size_t length = line->len;
        append_frame(line, i > first ? " < " : "", stack->frames[i]);
        if (i > first + 1 && line->len > max_bytes)
            return g_string_free(g_string_append(g_string_truncate(line, length), " < ..."), false);
    }
    return g_string_free(g_string_append(line, stack->end == STACK_WHOLE ? "" : " < " CUT_NAME),
                         false);
}

static void append_thread(GString *text, const TraceThread *thread)
{
    g_string_append_printf(text, "%s[%u]%s", thread_name(thread), thread->tid,
                           thread_is_recorded(thread) ? "" : " (not recorded)");
}

char *stall_sentence(const Chain *chain)
{
    const Interval *stall = &chain->stall;
    if (chain->span) {
        g_autofree char *name = abridged_name(chain->span->name ?: "");
        return g_strdup_printf("%s spent %s in a %s of %s", thread_name(stall->thread),
                               duration_text(chain_duration_ns(chain)).text,
                               chain->is_poll ? "poll" : "call", name);
    }
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%s %s %s%s%s", thread_name(stall->thread), verb_of(chain->wait_kind),
                    stall->entry_seen && stall->finished ? "" : "at least ",
                    duration_text(interval_stay_ns(stall)).text,
                    stall->state == THREAD_RUNNABLE ? " for a CPU" : waited_for[chain->wait_kind]);
    append_place(text, " in ", stall->stack, false);
    return g_string_free(text, false);
}

char *waker_sentence(const TraceThread *waker, const TraceStack *waker_stack)
{
    if (!waker)
        return NULL;
    GString *text = g_string_new(NULL);
    append_thread(text, waker);
    g_string_append(text, " woke it");
    append_place(text, " from ", waker_stack, false);
    return g_string_free(text, false);
}

static void append_wait(GString *text, const ChainPart *part)
{
    g_string_append_printf(text, " %s", verb_of(part->wait_kind));
    if (part->is_followed)
        g_string_append_printf(text, " %s of that", duration_text(part->total_ns).text);
    g_string_append(text, waited_for[part->wait_kind]);
    append_place(text, " in ", part->stack, !part->is_followed);
    if (part->count > 1)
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

static void append_queued(GString *text, const ChainPart *part)
{
    const TraceThread *holder = part_cpu_holder(part);
    g_string_append_printf(text, " waited for CPU %u", part->cpu);
    if (holder && !holder->tid) {
        g_string_append(text, ", which was idle");
    } else if (holder) {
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
    if (!part->shares)
        return;
    append_place(text, " in ", part->stack, false);
    const TraceStack *top = part->stack;
    uint32_t index = program_index(top);
    uint64_t alike = 0;
    for (guint i = 0; i < part->shares->len; i++) {
        const Share *share = &g_array_index(part->shares, Share, i);
        const TraceStack *stack = share->object;
        uint32_t own = program_index(stack);
        if (stack == top ||
            (index < top->depth && own < stack->depth &&
             g_str_equal(stack->frames[own]->function, top->frames[index]->function)))
            alike += share->amount;
    }
    g_string_append_printf(text, " (%" G_GUINT64_FORMAT " of %" G_GUINT64_FORMAT " samples)", alike,
                           part->samples);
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
                               waited_for[activity->wait_kind]);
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
    const TraceThread *stranger = holder ? holder : cause->waker;
    switch (cause->end) {
    case ENDS_AT_RUNNING:
        return g_strdup_printf("The chain ends at a running thread, %s.",
                               thread_name(holder ? holder : cause->thread));
    case ENDS_AT_UNRECORDED:
        if (!stranger)
            return g_strdup("The chain ends at whatever had that CPU, which is not recorded.");
        if (holder && cause->shares->len > 1)
            return g_strdup_printf("The chain ends at whatever had that CPU. Among others that was "
                                   "%s (PID %u), which is not recorded.",
                                   thread_name(holder), holder->process->pid);
        return g_strdup_printf("The chain ends at a process that is not recorded, %s (PID %u).",
                               thread_name(stranger), stranger->process->pid);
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
    const TraceStack *stack = chain->stall.stack;
    if (!stack_async_function(stack))
        return g_strdup(
            "A task blocked its Tokio worker. Build with debug information to name it.");
    g_autofree char *function = async_function(stack);
    return g_strdup_printf("%s blocked its Tokio worker. Await instead, or use spawn_blocking.",
                           function);
}

/* A stripped interpreter has no take_gil, but none of its other locks is a timed condition. */
static bool is_for_gil(const TraceStack *stack)
{
    static const char *const named[] = {"take_gil*", NULL};
    static const char *const interpreter[] = {"*PyEval_*", NULL};
    static const char *const condition[] = {"*pthread_cond_timedwait*", NULL};
    return stack_has_function(stack, named) ||
           (stack_has_function(stack, interpreter) && stack_has_function(stack, condition) &&
            !program_function(stack));
}

/* The stages of the stalled thread's own wakeup, which are mostly too short for rows. Or NULL. */
static char *wakeup_note(const Chain *chain)
{
    static const PartKind stages[] = {PART_INTERRUPT, PART_SOFTIRQ, PART_WAKING};
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t stage = 0; stage < G_N_ELEMENTS(stages); stage++) {
        for (guint i = 0; i < chain->parts->len; i++) {
            const ChainPart *part = chain->parts->pdata[i];
            if (part->kind != stages[stage] || !part->handler || chain->stall.waker)
                continue;
            g_string_append(text, duration_text(part->duration_ns).text);
            if (part->kind == PART_WAKING)
                g_string_append(text, " waking, ");
            else
                g_string_append_printf(text, " in the %s %s, ", part->handler->name,
                                       handler_noun(part));
        }
    }
    return text->len ? g_strdup_printf("Its wakeup took %sthen %s on the run queue.", text->str,
                                       duration_text(chain->end_ns - chain->stall.end_ns).text)
                     : NULL;
}

GPtrArray *chain_notes(const Chain *chain)
{
    GPtrArray *notes = g_ptr_array_new_with_free_func(g_free);
    if (chain->certainty == STALL_DOUBTFUL)
        g_ptr_array_add(notes, g_strdup("The stack does not say whether the thread was held up or "
                                        "had nothing to do."));
    else if (chain->certainty == STALL_IDLE)
        g_ptr_array_add(notes, g_strdup("By its stack, the thread was idle."));
    if (chain->is_in_async_task && thread_state_is_wait(chain->stall.state))
        g_ptr_array_add(notes, async_note(chain));
    if (chain->wait_kind == WAIT_LOCK && is_for_gil(chain->stall.stack))
        g_ptr_array_add(notes, g_strdup("That lock is CPython's GIL."));

    const ChainPart *cause = chain->cause;
    const TraceThread *holder = cause ? part_cpu_holder(cause) : NULL;
    if (holder && !holder->tid)
        g_ptr_array_add(notes, g_strdup("An idle CPU is this slow if the hypervisor has taken it, "
                                        "or if the thread's cgroup is throttled."));
    if (cause && cause->kind == PART_WAIT && !wait_kind_is_stall(cause->wait_kind)) {
        g_autoptr(GPtrArray) blind_spots = runtime_blind_spots(runtime_of_stack(cause->stack));
        for (guint i = 0; i < blind_spots->len; i++)
            g_ptr_array_add(notes, g_strdup(blind_spots->pdata[i]));
    }
    char *wakeup = wakeup_note(chain);
    if (wakeup)
        g_ptr_array_add(notes, wakeup);
    return notes;
}
