/* Turns events into the intervals that each thread spent in one state. */
#pragma once

#include "lib/events/event.h"

/*
 * A thread's intervals follow each other without a break. They borrow their objects. The time in
 * one state is split into several intervals where the thread is renamed.
 */
typedef struct Interval {
    const TraceThread *thread;
    uint64_t start_ns; /* clipped to the window, like end_ns */
    uint64_t end_ns;
    uint64_t entered_ns;     /* since when the thread is known to be in this state; not clipped */
    const TraceStack *stack; /* where it left the CPU, if it is off it */
    /* Of a finished wait: what ended it. */
    const TraceThread *waker;
    const TraceStack *waker_stack;
    /* Of a runnable thread: who had the CPU just before it, or until then who preempted it. */
    const TraceThread *cpu_held_by;
    uint32_t weight;       /* of the switch-out, if it was sampled to keep its stack; else 0 */
    uint16_t cpu;          /* the one that it runs on, waits for, or left */
    uint8_t state;         /* a ThreadState other than THREAD_EXITED */
    uint8_t waker_context; /* WAKER_UNKNOWN unless this is a finished wait */
    bool entry_seen;       /* it entered the state at entered_ns, and was not merely found in it */
    bool finished;         /* it was seen to leave the state at end_ns */
    bool preempted;
    bool cpu_idled; /* it was preempted, and the CPU that it wanted was seen to go idle */
    bool was_shed;  /* it began a wait without a stack, though it may have been given one since */

    /* The verdict, if a stall detector observes the timeline. */
    uint8_t wait_kind; /* a WaitKind */
    bool is_stall;     /* it is a wait that holds the thread up, as opposed to an idle one */
} Interval;

/* A copy that holds references to its objects, and a GDestroyNotify that gives them up. */
Interval interval_keep(const Interval *interval);
void interval_release(void *interval);

typedef void (*IntervalSink)(void *context, const Interval *interval);

static inline bool thread_state_is_wait(ThreadState state)
{
    return state == THREAD_SLEEPING || state == THREAD_BLOCKED || state == THREAD_STOPPED;
}

/* How long the thread had been in the state by the interval's end, whatever the window. */
static inline uint64_t interval_length_ns(const Interval *interval)
{
    return interval->end_ns - interval->entered_ns;
}

/* Whether it is a wait for a CPU that was seen from start to finish. */
static inline bool interval_is_whole_delay(const Interval *interval)
{
    return interval->state == THREAD_RUNNABLE && interval->entry_seen && interval->finished;
}

/*
 * How many times it counts in totals by stack: see LONG_WAIT_NS. Time on the run queue after a wait
 * has that wait's stack, and so its weight. A wait that a window cuts short is judged by its length
 * so far, which biases no total, since waits are sampled without regard to length.
 */
static inline uint32_t interval_weight(const Interval *interval)
{
    if (G_LIKELY(!interval->weight && !interval->was_shed) ||
        (interval->state != THREAD_RUNNABLE && interval_length_ns(interval) >= LONG_WAIT_NS))
        return 1;
    return interval->weight;
}

/* The stack under which it counts there: none, if that was shed. */
static inline const TraceStack *interval_stack(const Interval *interval)
{
    return trace_stack_is_shed(interval->stack) ? NULL : interval->stack;
}

/* A gap lasts from its event until trace_event_ends_gap(). */
typedef struct OpenGap {
    bool exists;
    uint8_t reason;
} OpenGap;

static inline bool gap_is_open(OpenGap gap, GapReason reason)
{
    return gap.exists && gap.reason == reason;
}

/* All that a timeline knows at one moment. */
typedef struct Checkpoint {
    uint64_t time_ns;
    uint64_t trusted_from_ns; /* earlier events fall within a loss, and establish no state */
    GArray *open;             /* an Interval for each live thread, ending at time_ns */
    OpenGap gap;
} Checkpoint;

void checkpoint_clear(Checkpoint *checkpoint);

/* For how much longer events are being lost, by an EVENT_LOST that came before it. */
uint64_t checkpoint_loss_left_ns(const Checkpoint *checkpoint);

typedef struct Timeline Timeline;

/* The sink, which may be NULL, gets each interval as it ends, less the part before `since_ns`. */
Timeline *timeline_new(IntervalSink sink, void *context, uint64_t since_ns);
void timeline_free(Timeline *timeline);
void timeline_set_sink(Timeline *timeline, IntervalSink sink, void *context);

/*
 * Follows each thread, with a note of its own that starts as NULL. It sees the time before
 * `since_ns` too.
 */
typedef struct TimelineObserver {
    void *context;
    void (*interval_ends)(void *context, void **note, Interval *interval); /* before the sink */
    void (*wait_begins)(void *context, void **note, const Interval *wait);
    void (*sampled)(void *context, void **note, const TraceEvent *sample);
    void (*born)(void *context, void **note, const TraceEvent *first_wakeup);
    void (*thread_ends)(void *context, void *note, uint64_t time_ns, bool has_exited);
} TimelineObserver;

void timeline_set_observer(Timeline *timeline, TimelineObserver observer);

/* The observer's note on a thread, or NULL if the thread is not alive. */
void **timeline_note(const Timeline *timeline, const TraceThread *thread);

/* Visits each live thread, oldest first. The open interval has no end. */
typedef void (*TimelineVisitor)(void *context, void **note, const Interval *open);
void timeline_visit(const Timeline *timeline, TimelineVisitor visit, void *context);

/* Times must not decrease, from this call or any of the following to the next. */
void timeline_add(Timeline *timeline, const TraceEvent *event);

/* Nothing was recorded from here on: every state becomes unknown. */
void timeline_forget_states(Timeline *timeline, uint64_t time_ns);

/* Ends the time of every thread: at the end of the window, or of a boot. */
void timeline_finish(Timeline *timeline, uint64_t time_ns);

/* Shows the open intervals. Their objects are borrowed until the timeline next changes. */
Checkpoint timeline_checkpoint(const Timeline *timeline, uint64_t time_ns);

/* Adopts a checkpoint's states. Threads that it leaves out end there. */
void timeline_restore(Timeline *timeline, const Checkpoint *checkpoint);

size_t timeline_thread_count(const Timeline *timeline);
OpenGap timeline_gap(const Timeline *timeline);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Timeline, timeline_free)
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Checkpoint, checkpoint_clear)
