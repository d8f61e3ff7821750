#include "cli/analysis/stack_names.h"
#include "cli/selection/times.h"
#include "cli/why/chain_reasons.h"
#include "cli/why/chain_words.h"
#include "lib/base/text.h"
#include "lib/events/labels.h"

#define MAX_LISTED_SAMPLE_STACKS 5

static void set_count(json_t *object, const char *field, uint64_t count)
{
    json_object_set_new(object, field, json_integer((json_int_t)count));
}

/* Frees the sentence. */
static void set_sentence(json_t *object, const char *field, char *sentence)
{
    json_object_set_new(object, field, text_json(sentence));
    g_free(sentence);
}

static json_t *thread_json(const TraceThread *thread)
{
    if (!thread)
        return json_pack("{s:n, s:n, s:n}", "pid", "tid", "thread");
    return json_pack("{s:I, s:I, s:o}", "pid", (json_int_t)thread->process->pid, "tid",
                     (json_int_t)thread->tid, "thread", text_json(thread_name(thread)));
}

static json_t *other_thread_json(const TraceThread *thread)
{
    if (!thread)
        return json_null();
    json_t *object = thread_json(thread);
    json_object_set_new(object, "recorded", json_boolean(thread_is_recorded(thread)));
    return object;
}

static json_t *holder_json(const TraceThread *holder)
{
    json_t *object = other_thread_json(holder);
    g_autofree char *cgroup = holder ? process_cgroup(holder->process) : NULL;
    if (holder)
        json_object_set_new(object, "cgroup", text_json(cgroup));
    return object;
}

static json_t *holders_json(const ChainPart *part)
{
    json_t *array = json_array();
    for (guint i = 0; part_has_timed_holders(part) && part->shares && i < part->shares->len; i++) {
        const Share *share = &g_array_index(part->shares, Share, i);
        json_t *object = share->object ? holder_json(share->object) : thread_json(NULL);
        set_count(object, "duration_ns", share->amount);
        json_array_append_new(array, object);
    }
    return array;
}

static json_t *stack_or_none_json(const TraceStack *stack)
{
    return stack ? stack_json(stack) : json_array();
}

static void set_wait(json_t *object, WaitKind kind, WakerContext context, const TraceThread *waker,
                     const TraceStack *waker_stack)
{
    json_object_set_new(object, "wait", json_string(wait_kind_name(kind)));
    json_object_set_new(object, "waker_context", json_string(waker_context_name(context)));
    json_object_set_new(object, "waker", other_thread_json(waker));
    json_object_set_new(object, "waker_stack", stack_or_none_json(waker_stack));
}

static void set_samples(json_t *object, const ChainPart *part)
{
    json_t *samples = json_array();
    for (guint i = 0; part->shares && i < MIN(part->shares->len, MAX_LISTED_SAMPLE_STACKS); i++) {
        const Share *share = &g_array_index(part->shares, Share, i);
        json_array_append_new(samples, json_pack("{s:I, s:o}", "count", (json_int_t)share->amount,
                                                 "stack", stack_json(share->object)));
    }
    set_count(object, "sample_count", part->sample_set ? part->sample_set->seen : 0);
    json_object_set_new(object, "samples", samples);
}

static const char *const part_kind_names[] = {
    [PART_RUNNING] = "running",     [PART_QUEUED] = "runnable", [PART_THROTTLED] = "throttled",
    [PART_WAKING] = "waking",       [PART_UNKNOWN] = "unknown", [PART_OTHER] = "other",
    [PART_INTERRUPT] = "interrupt", [PART_SOFTIRQ] = "softirq",
};

static const char *part_state_name(const ChainPart *part)
{
    return part->kind == PART_WAIT ? thread_state_name(part->state) : part_kind_names[part->kind];
}

static json_t *part_json(const ChainPart *part, bool is_cause)
{
    json_t *object = thread_json(part->thread);
    json_object_set_new(object, "state", json_string(part_state_name(part)));
    set_count(object, "duration_ns", part->duration_ns);
    set_count(object, "total_ns", part->total_ns);
    set_count(object, "depth", part->depth);
    json_object_set_new(object, "is_cause", json_boolean(is_cause));
    set_sentence(object, "summary", part_sentence(part));
    json_object_set_new(object, "stack", stack_or_none_json(part->stack));
    json_object_set_new(object, "cpu_held_by", holder_json(part_cpu_holder(part)));
    if (part->kind == PART_WAIT) {
        set_count(object, "count", part->count);
        set_wait(object, part->wait_kind, part->waker_context, part->waker, part->waker_stack);
    } else if (part->kind == PART_RUNNING) {
        set_samples(object, part);
    } else if (part->kind == PART_QUEUED || part->kind == PART_THROTTLED) {
        set_count(object, "cpu", part->cpu);
        json_object_set_new(object, "cpu_holders", holders_json(part));
    } else if (part->handler) {
        json_object_set_new(object, "handler", text_json(part->handler->name));
    }
    return object;
}

static json_t *activities_json(const GArray *activities)
{
    json_t *object = json_object();
    for (guint i = 0; i < activities->len; i++) {
        const Activity *activity = &g_array_index(activities, Activity, i);
        const char *name = part_kind_names[activity->kind];
        if (activity->kind == PART_WAIT)
            name = activity->wait_kind ? wait_kind_name(activity->wait_kind) : "unknown_wait";
        set_count(object, name, activity->duration_ns);
    }
    return object;
}

static json_t *others_json(const GPtrArray *others)
{
    json_t *array = json_array();
    for (guint i = 0; i < others->len; i++) {
        const Stall *stall = &((const Chain *)others->pdata[i])->stall;
        json_t *object = thread_json(stall->interval.thread);
        set_count(object, "start_ns", stall_start_ns(stall));
        set_count(object, "duration_ns", stall_length_ns(stall));
        json_array_append_new(array, object);
    }
    return array;
}

json_t *chain_json(const Chain *chain, const ReaderClock *clock)
{
    static const char *const certainties[] = {
        [STALL_CERTAIN] = "no", [STALL_DOUBTFUL] = "maybe", [STALL_IDLE] = "yes"};
    const Interval *stall = &chain->stall.interval;
    json_t *object = thread_json(stall->thread);
    json_set_time(object, "start_ns", "time", clock, stall->entered_ns);
    set_count(object, "duration_ns", chain_duration_ns(chain));
    const char *span_state = chain->is_poll ? "poll" : "span";
    json_object_set_new(object, "state",
                        json_string(chain->span ? span_state : stall_state_name(&chain->stall)));
    if (chain->span)
        json_object_set_new(object, "name", text_json(chain->span->name));
    json_object_set_new(object, "whole", json_boolean(stall->entry_seen && stall->finished));
    json_object_set_new(object, "idle", json_string(certainties[chain->stall.certainty]));
    json_object_set_new(object, "digested", json_boolean(chain->is_digested));
    set_sentence(object, "summary", stall_sentence(chain));
    set_sentence(object, "cause", cause_sentence(chain));
    json_object_set_new(object, "usual_ns",
                        chain->stall.usual_ns ? json_integer((json_int_t)chain->stall.usual_ns)
                                              : json_null());
    json_object_set_new(object, "others", others_json(chain->others));
    json_object_set_new(object, "stack",
                        stall_is_stretch(&chain->stall) ? stack_or_none_json(stall->stack)
                                                        : stack_json(stall->stack));
    if (chain->stall.kind == STALL_WAIT)
        set_wait(object, stall->wait_kind, stall->waker_context, stall->waker, stall->waker_stack);
    json_object_set_new(object, "ends_at", json_string(chain_end_name(chain_end(chain))));
    set_sentence(object, "ending", ending_sentence(chain));

    json_t *notes = json_array(), *parts = json_array();
    g_autoptr(GPtrArray) sentences = chain_reasons(chain);
    g_ptr_array_extend_and_steal(sentences, chain_notes(chain));
    for (guint i = 0; i < sentences->len; i++)
        json_array_append_new(notes, text_json(sentences->pdata[i]));
    for (guint i = 0; i < chain->parts->len; i++) {
        const ChainPart *part = chain->parts->pdata[i];
        json_array_append_new(parts, part_json(part, part == chain->cause));
    }
    json_object_set_new(object, "notes", notes);
    json_object_set_new(object, "totals_ns", activities_json(chain->activities));
    json_object_set_new(object, "chain", parts);
    return object;
}
