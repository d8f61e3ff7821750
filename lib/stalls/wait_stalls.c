/* Finds the stalls that are one wait, a run of attempts at one lock, or one wait for a CPU. */
#include "lib/stalls/wait_end.h"
#include "lib/stalls/watch.h"

/* The latest wait that was a stall, to which the thread's next intervals may still belong. */
typedef struct OpenStall {
    Stall stall;         /* holds references */
    uint64_t attempt_ns; /* when its last wait began */
    uint64_t ran_ns;     /* since that wait */
} OpenStall;

static Certainty certainty_of(const Watch *watch, const Interval *interval)
{
    if (watch->is_stall)
        return STALL_CERTAIN;
    /* Waiting for an answer looks like waiting for a request, until the thread's turns are known.
     */
    bool may_be_answer = interval->wait_kind == WAIT_INPUT || interval->wait_kind == WAIT_UNKNOWN;
    return may_be_answer && thread_is_recorded(interval->waker) && !role_is_known(role_of(watch)) &&
                   !trace_stack_is_missing(interval->stack) && !wait_was_cut_short(interval)
               ? STALL_DOUBTFUL
               : STALL_IDLE;
}

static void weigh(const StallDetector *detector, const Watch *watch, Stall *stall)
{
    const Site *home = watch->turn.home;
    const Interval *interval = &stall->interval;
    stall->usual_ns = watch->turn.start_ns ? role_usual_ns(role_of(watch)) : 0;
    stall->lost_ns = stall_length_ns(stall) - MIN(stall->usual_ns, stall_length_ns(stall));
    stall->is_background =
        ((home && home->is_background) || stack_is_background(interval->stack)) &&
        !wait_classify(detector->classifier, interval->state, interval->stack).is_declared;
}

static void note_stall(Watch *watch, const Stall *stall)
{
    Work *work = &watch->turn.work;
    if (stall->certainty == STALL_CERTAIN && watch->turn.start_ns)
        work->longest_stall_ns = MAX(work->longest_stall_ns, stall_length_ns(stall));
}

uint64_t wait_stalls_longest_ns(const Watch *watch)
{
    Watch copy = *watch;
    if (watch->open)
        note_stall(&copy, &watch->open->stall);
    return copy.turn.work.longest_stall_ns;
}

void wait_stalls_close(StallDetector *detector, Watch *watch)
{
    if (!watch->open)
        return;
    g_autofree OpenStall *open = g_steal_pointer(&watch->open);
    weigh(detector, watch, &open->stall);
    note_stall(watch, &open->stall);
    detector_emit(detector, &open->stall);
    stall_release(&open->stall);
}

/* Whether an interval is a later sighting of the stall's wait, or a later attempt at its lock. */
static bool resumes(const OpenStall *open, const Interval *interval)
{
    const Interval *last = &open->stall.interval;
    return interval->state == last->state &&
           (last->finished ? interval->stack == last->stack && wait_may_be_retried(last)
                           : interval->entered_ns == open->attempt_ns);
}

/* It borrows from the interval. A stall that resumes keeps its start. */
static Stall stall_up_to(const Watch *watch, const Interval *interval)
{
    Interval whole = *interval;
    if (watch->open && resumes(watch->open, interval)) {
        whole.entered_ns = stall_start_ns(&watch->open->stall);
        whole.entry_seen = watch->open->stall.interval.entry_seen;
    }
    Stall stall = stall_of_interval(&whole);
    stall.certainty = certainty_of(watch, interval);
    return stall;
}

static void hold_stall(Watch *watch, const Stall *stall, const Interval *interval)
{
    OpenStall next = {stall_keep(stall), interval->entered_ns};
    if (watch->open)
        stall_release(&watch->open->stall);
    else
        watch->open = g_new(OpenStall, 1);
    *watch->open = next;
}

static bool follows_wakeup(const Stall *stall, const Interval *interval)
{
    return stall->interval.finished && interval->state == THREAD_RUNNABLE &&
           interval->entered_ns == stall->interval.end_ns;
}

/* Returns whether the interval is accounted for. */
static bool continue_stall(StallDetector *detector, Watch *watch, const Interval *interval)
{
    OpenStall *open = watch->open;
    if (resumes(open, interval)) {
        Stall stall = stall_up_to(watch, interval);
        hold_stall(watch, &stall, interval);
        return true;
    }
    bool is_part = follows_wakeup(&open->stall, interval);
    if (is_part)
        open->stall.end_ns = interval->end_ns;
    if (interval->state == THREAD_RUNNING)
        open->ran_ns += interval->end_ns - interval->start_ns;
    if (open->ran_ns <= MAX_RETRY_NS && wait_may_be_retried(&open->stall.interval) &&
        (interval->state == THREAD_RUNNING || interval->state == THREAD_RUNNABLE))
        return is_part;

    /* After a wait that may be idle, the wait for a CPU is also a stall in its own right. */
    is_part &= open->stall.certainty == STALL_CERTAIN;
    wait_stalls_close(detector, watch);
    return is_part;
}

static bool is_reported(const StallDetector *detector, const Stall *stall)
{
    return stall->certainty != STALL_IDLE || stall->interval.state == THREAD_BLOCKED ||
           detector->sinks.wants_idle;
}

static void report_delay(const StallDetector *detector, const Watch *watch, const Interval *delay,
                         bool follows_wait, StallSink sink, void *context)
{
    if (interval_length_ns(delay) < detector->sinks.shortest_ns)
        return;
    Stall stall = stall_of_interval(delay);
    stall.follows_wait = follows_wait;
    weigh(detector, watch, &stall);
    sink(context, &stall);
}

void wait_stalls_add(StallDetector *detector, Watch *watch, const Interval *interval)
{
    bool is_part = watch->open && continue_stall(detector, watch, interval);
    if (interval->state == THREAD_RUNNABLE)
        report_delay(detector, watch, interval, is_part, detector_emit, detector);
    if (is_part || !thread_state_is_wait(interval->state) ||
        interval_length_ns(interval) < detector->sinks.shortest_ns)
        return;
    Stall stall = stall_up_to(watch, interval);
    if (is_reported(detector, &stall))
        hold_stall(watch, &stall, interval);
}

static void show_wait(const StallDetector *detector, Watch *watch, Stall stall, StallSink sink,
                      void *context)
{
    if (!is_reported(detector, &stall) || stall_length_ns(&stall) < detector->sinks.shortest_ns)
        return;
    weigh(detector, watch, &stall);
    note_stall(watch, &stall);
    sink(context, &stall);
}

void wait_stalls_show(const StallDetector *detector, Watch *watch, const Interval *open,
                      StallSink sink, void *context)
{
    bool is_part = watch->open && follows_wakeup(&watch->open->stall, open);
    if (watch->open && !resumes(watch->open, open)) {
        Stall last = watch->open->stall;
        last.end_ns = is_part ? open->end_ns : last.end_ns;
        show_wait(detector, watch, last, sink, context);
    }
    if (thread_state_is_wait(open->state))
        show_wait(detector, watch, stall_up_to(watch, open), sink, context);
    else if (open->state == THREAD_RUNNABLE)
        report_delay(detector, watch, open, is_part, sink, context);
}
