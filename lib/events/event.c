#include "lib/events/event.h"

static const char *const state_names[THREAD_STATE_COUNT] = {
    [THREAD_UNKNOWN] = "unknown",   [THREAD_RUNNING] = "running", [THREAD_RUNNABLE] = "runnable",
    [THREAD_SLEEPING] = "sleeping", [THREAD_BLOCKED] = "blocked", [THREAD_STOPPED] = "stopped",
    [THREAD_EXITED] = "exited",
};

static const char *const context_names[WAKER_CONTEXT_COUNT] = {
    [WAKER_TASK] = "task",
    [WAKER_SOFTIRQ] = "softirq",
    [WAKER_IRQ] = "irq",
    [WAKER_UNKNOWN] = "unknown",
};

static const char *const reason_names[GAP_REASON_COUNT] = {
    [GAP_PAUSED] = "paused",
    [GAP_WRITE_FAILED] = "write_failed",
    [GAP_DAEMON_STOPPED] = "daemon_stopped",
    [GAP_SHED] = "shed",
    [GAP_UNKNOWN] = "unknown",
};

static const char *const shedding_names[SHEDDING_COUNT] = {
    [SHED_NOTHING] = "nothing",
    [SHED_PREEMPTION_STACKS] = "preemption_stacks",
    [SHED_SHORT_WAIT_STACKS] = "short_wait_stacks",
    [SHED_TIMELINE] = "timeline",
};

static const TraceDetails states = {state_names, THREAD_STATE_COUNT, THREAD_UNKNOWN};
static const TraceDetails contexts = {context_names, WAKER_CONTEXT_COUNT, WAKER_UNKNOWN};
static const TraceDetails reasons = {reason_names, GAP_REASON_COUNT, GAP_UNKNOWN};
static const TraceDetails sheddings = {shedding_names, SHEDDING_COUNT, SHED_TIMELINE};

#define SCHEDULING .is_scheduling = true
#define ANNOTATION .is_annotation = true
#define ON_CPU .has_thread = true, .has_cpu = true
#define LASTED(field) .duration = (field), .duration_is_past = true

const TraceEventLayout trace_event_layouts[EVENT_TYPE_COUNT] = {
    [EVENT_SAMPLE] = {"sample", SCHEDULING, ON_CPU, .stack = "stack", .value = "period_ns"},
    [EVENT_SWITCH_OUT] = {"switch_out", SCHEDULING, ON_CPU, .detail = "state", .details = &states,
                          .other = "next", .stack = "stack", .value = "weight",
                          .value_is_optional = true},
    [EVENT_SWITCH_IN] = {"switch_in", SCHEDULING, ON_CPU, .other = "prev"},
    [EVENT_WAKEUP] = {"wakeup", SCHEDULING, ON_CPU, .detail = "waker_context", .details = &contexts,
                      .other = "waker", .stack = "waker_stack", .stack_is_optional = true},
    [EVENT_LOST] = {"lost", .value = "count", .duration = "duration_ns"},
    [EVENT_FOUND] = {"found", ON_CPU, .detail = "state", .details = &states, .stack = "stack",
                     .stack_is_optional = true},
    [EVENT_BORN] = {"born", .has_thread = true, .other = "creator"},
    [EVENT_RENAME] = {"rename", .has_thread = true},
    [EVENT_LEFT] = {"left", .has_thread = true},
    [EVENT_GAP] = {"gap", .detail = "reason", .details = &reasons},
    [EVENT_SHED] = {"shed", .detail = "shedding", .details = &sheddings},
    [EVENT_CRASH] = {"crash", .has_thread = true, .value = "signal"},
    [EVENT_OOM] = {"oom", .has_thread = true},
    [EVENT_COUNTER] = {"counter", ANNOTATION, .has_thread = true, .topic_details = "labels",
                       .value = "value"},
    [EVENT_MARK] = {"mark", ANNOTATION, .topic_details = "args"},
    [EVENT_PROBE] = {"probe", ANNOTATION, ON_CPU, .topic_details = "args"},
    [EVENT_SPAN] = {"span", ANNOTATION, ON_CPU, .topic_details = "labels", LASTED("duration_ns"),
                    .stack = "stack", .stack_is_optional = true},
    [EVENT_POLL] = {"poll", ANNOTATION, ON_CPU, .topic_details = "labels", LASTED("duration_ns"),
                    .value = "task"},
    [EVENT_TASK_WAKE] = {"task_wake", ANNOTATION, ON_CPU, .value = "task"},
    [EVENT_FAULT] = {"fault", ANNOTATION, ON_CPU, .stack = "stack", .value = "bytes"},
    [EVENT_ALLOCATION] = {"allocation", ANNOTATION, ON_CPU, .stack = "stack", .value = "bytes"},
    [EVENT_FREE] = {"free", ANNOTATION, ON_CPU, .stack = "stack", .stack_is_optional = true,
                    .value = "bytes", LASTED("age_ns")},
    [EVENT_INTERRUPT] = {"interrupt", ANNOTATION, ON_CPU, .detail = "context", .details = &contexts,
                         .topic_details = "labels", LASTED("duration_ns")},
    [EVENT_PERF_SAMPLE] = {"sample", ANNOTATION, ON_CPU, .topic_details = "labels",
                           .stack = "stack", .value = "period"},
    [EVENT_CPU_HELD] = {"cpu_held", ON_CPU, .other = "holder", .value = "threads",
                        .value_is_optional = true, .duration = "duration_ns",
                        .duration_is_sum = true},
};

static const char *detail_name(const TraceDetails *details, unsigned value)
{
    return details->names[value < details->count ? value : details->unknown];
}

const char *trace_event_type_name(TraceEventType type)
{
    return type < EVENT_TYPE_COUNT ? trace_event_layouts[type].name : "unknown";
}

const char *thread_state_name(ThreadState state)
{
    return detail_name(&states, state);
}

const char *waker_context_name(WakerContext context)
{
    return detail_name(&contexts, context);
}

const char *gap_reason_name(GapReason reason)
{
    return detail_name(&reasons, reason);
}

const char *shedding_name(Shedding level)
{
    return detail_name(&sheddings, level);
}
