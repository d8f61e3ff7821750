/* One thing that happened, as the daemon records it and as readers get it back. */
#pragma once

#include "lib/events/model.h"

/* The enums in this file are stored in traces, so they only grow. */

/* The order of the types means nothing: trace_event_layouts says what each one is. */
typedef enum TraceEventType {
    EVENT_SAMPLE,     /* stack; value: the sampling period in ns */
    EVENT_SWITCH_OUT, /* detail: ThreadState; other: the next thread; stack, unless it has exited */
    EVENT_SWITCH_IN,  /* other: the previous thread */
    EVENT_WAKEUP, /* detail: WakerContext; other: the waker, if known; stack: its own, if taken */
    EVENT_LOST,   /* no thread; value: how many events; duration_ns: over what time */
    EVENT_FOUND,  /* detail: the ThreadState in which the thread was found, at an attach or after a
                     gap; stack, if it is off the CPU. Old news to a thread whose state is known. */
    EVENT_BORN,   /* other: its creator. Its time in the trace begins with its first wakeup. */
    EVENT_RENAME, /* thread: the same identity under its new name, or in its new process */
    EVENT_LEFT,   /* no longer recorded, though it was not seen to exit */
    EVENT_GAP,    /* no thread; detail: GapReason. Every state is unknown from here. */
    EVENT_SHED,   /* no thread; detail: Shedding. At each change, and each second while it lasts. */
    EVENT_CRASH,  /* value: the signal. Once for a process, just before its first thread exits. */
    EVENT_OOM,    /* the same, for a victim of the OOM killer */
    EVENT_COUNTER, /* thread: one of the process; topic; value: the reading */
    EVENT_MARK,    /* no thread; topic: an operator's text */
    EVENT_PROBE,   /* topic: a USDT probe, with its arguments */
    EVENT_SPAN,    /* topic: a function, which returns now after duration_ns; stack: its caller's */
    EVENT_POLL, /* topic: the task's future, whose poll ends now after duration_ns; value: task */
    EVENT_TASK_WAKE,   /* value: the task that the thread wakes */
    EVENT_FAULT,       /* stack; value: the bytes of resident memory that this sample stands for */
    EVENT_ALLOCATION,  /* stack; value: the bytes of heap that this sample stands for */
    EVENT_FREE,        /* of an allocation made duration_ns ago, with its thread, stack and value */
    EVENT_INTERRUPT,   /* detail: WakerContext; topic: the handler that woke the thread just now,
                          which began duration_ns ago */
    EVENT_PERF_SAMPLE, /* topic: a perf event that is no clock; stack; value: the period, a count */
    EVENT_CPU_HELD,    /* just before the switch-in that ends a long wait for a CPU. other: a task
                          whose process held `cpu` for duration_ns of that wait, or NULL for the sum
                          of those not named; value: over how many of its threads, if several */
    EVENT_TYPE_COUNT,
} TraceEventType;

typedef enum ThreadState {
    THREAD_UNKNOWN,
    THREAD_RUNNING,
    THREAD_RUNNABLE,
    THREAD_SLEEPING,
    THREAD_BLOCKED, /* uninterruptible */
    THREAD_STOPPED,
    THREAD_EXITED,
    THREAD_STATE_COUNT,
} ThreadState;

typedef enum WakerContext {
    WAKER_TASK,
    WAKER_SOFTIRQ,
    WAKER_IRQ,
    WAKER_UNKNOWN, /* the wakeup was under way when recording began */
    WAKER_CONTEXT_COUNT,
} WakerContext;

typedef enum GapReason {
    GAP_PAUSED,
    GAP_WRITE_FAILED,
    GAP_DAEMON_STOPPED,
    GAP_SHED,
    GAP_UNKNOWN, /* what a reader makes of a reason that is newer than itself */
    GAP_REASON_COUNT,
} GapReason;

/* What a session leaves out to stay within its cost budget. Each level includes those before it. */
typedef enum Shedding {
    SHED_NOTHING,
    SHED_PREEMPTION_STACKS,
    SHED_SHORT_WAIT_STACKS,
    SHED_TIMELINE,
    SHEDDING_COUNT,
} Shedding;

/*
 * While the stacks of short waits are shed, a switch-out whose stack is sampled has as `value`
 * the number of waits that it stands for. That weight applies only if the wait turns out shorter
 * than this. A longer wait stands for itself, and gets a stack from an EVENT_FOUND if it has none.
 */
#define LONG_WAIT_NS UINT64_C(50000000)

/* An event borrows its objects. Fields that its type does not use are zero. */
typedef struct TraceEvent {
    uint64_t time_ns;
    const TraceThread *thread;
    const TraceThread *other;
    const TraceStack *stack;
    uint64_t value;
    uint64_t duration_ns;
    uint16_t cpu; /* where it happened; for a wakeup, the CPU on which the thread was queued */
    uint8_t type;
    uint8_t detail;
    const TraceTopic *topic; /* no type has both this and `other` */
} TraceEvent;

/* The values that `detail` takes. */
typedef struct TraceDetails {
    const char *const *names;
    uint8_t count;
    uint8_t unknown; /* stands for any value from `count` up */
} TraceDetails;

/*
 * Which fields a type uses, for the writer, the reader and `dial9ctl events`. Each string is the
 * field's name in JSON, and NULL if the type does not use the field.
 */
typedef struct TraceEventLayout {
    const char *name;
    bool is_scheduling; /* a switch, wakeup or CPU clock sample; these are nearly all of a trace */
    bool is_annotation; /* it tells no thread's state, and is shown beside the timeline */
    bool has_thread;
    bool has_cpu;
    bool stack_is_optional; /* so that its absence is no loss */
    bool value_is_optional; /* so that 0 means none */
    bool duration_is_past;  /* so that it ends at the event's time, rather than starts */
    bool duration_is_sum;   /* of pieces, so that it has no start or end */
    const char *detail;
    const TraceDetails *details;
    const char *other; /* a prefix: "waker" makes waker_tid, waker_pid and waker_thread */
    const char *stack;
    const char *topic_details; /* if set, the type has a topic, whose name is "name" */
    const char *value;
    const char *duration;
} TraceEventLayout;

extern const TraceEventLayout trace_event_layouts[EVENT_TYPE_COUNT];

static inline bool trace_event_is_scheduling(const TraceEvent *event)
{
    return trace_event_layouts[event->type].is_scheduling;
}

/* Whether the event should have a stack, so that none is a loss. */
static inline bool trace_event_needs_stack(const TraceEvent *event)
{
    const TraceEventLayout *layout = &trace_event_layouts[event->type];
    bool is_exit = event->type == EVENT_SWITCH_OUT && event->detail == THREAD_EXITED;
    return layout->stack && !layout->stack_is_optional && !is_exit;
}

/* When what the event reports began, which may be before the window or the recording did. */
static inline uint64_t trace_event_start_ns(const TraceEvent *event)
{
    bool is_past = trace_event_layouts[event->type].duration_is_past;
    return event->time_ns - (is_past ? MIN(event->duration_ns, event->time_ns) : 0);
}

/* While the timeline is shed, samples go on and threads come and go. Any gap may have marks. */
static inline bool trace_event_ends_gap(const TraceEvent *event, GapReason reason)
{
    if (reason == GAP_SHED)
        return event->type == EVENT_SHED && event->detail != SHED_TIMELINE;
    return event->type != EVENT_LEFT && event->type != EVENT_MARK;
}

/* The names that the manual and JSON use. */
const char *trace_event_type_name(TraceEventType type);
const char *thread_state_name(ThreadState state);
const char *waker_context_name(WakerContext context);
const char *gap_reason_name(GapReason reason);
const char *shedding_name(Shedding level);
