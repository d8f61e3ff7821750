/*
 * A loop under full load never waits at its home, so its many short iterations look like one turn.
 * Its samples give it away: they keep finding it in socket calls, or under different callees of the
 * loop's own frame. Each such sample is a *round*. The time between two rounds is judged as a turn
 * is, if it is so much longer than the others that it cannot be chance.
 */
#include "lib/stalls/turn.h"

#include "lib/stalls/user_code.h"

#include <math.h>

#define LOOPING_ROUNDS 3
#define LONGEST_SATURATION_NS (10 * NS_PER_S) /* a longer one is reported in pieces */
#define LONGEST_TICK_NS (50 * NS_PER_MS)

/* A time between two rounds stands out if chance would make it this rarely. */
#define GAP_CHANCE 1e-8
#define DOUBTED_ROUNDS 8 /* makes a rate that comes from few rounds count for less */

/* Under heavy load, a turn of the usual code is one piece only if so few rounds are this rare. */
#define CROWDED_CHANCE 1e-3
#define TELLING_SAMPLES 5
#define RECENT_SAMPLES 1024

static void work_clear(Work *work)
{
    trace_unref(work->wait_stack);
    sample_set_free(work->samples);
    *work = (Work){0};
}

static void forget_samples(Turn *turn)
{
    g_clear_pointer(&turn->work.samples, sample_set_free);
    trace_unref(g_steal_pointer(&turn->callee));
    if (!turn->loop)
        return;
    work_clear(&turn->loop->whole);
    work_clear(&turn->loop->longest);
    g_clear_pointer(&turn->loop, g_free);
}

void turn_clear(Turn *turn)
{
    Work *work = &turn->work;
    if (G_UNLIKELY(work->samples || turn->loop))
        forget_samples(turn);
    if (work->wait_stack)
        trace_unref(g_steal_pointer(&work->wait_stack));
    work->waited_ns = work->queued_ns = work->longest_stall_ns = work->wait_lead_ns = 0;
    turn->start_ns = turn->sites = 0;
}

/* A weighted majority vote. Returns whether the wait has taken the lead. */
static bool vote_for_wait(Work *work, const Interval *wait)
{
    uint64_t length_ns = work_advance(work, wait);
    work->waited_ns += length_ns;
    bool leads = wait->stack != work->wait_stack && length_ns > work->wait_lead_ns;
    if (wait->stack == work->wait_stack)
        work->wait_lead_ns += length_ns;
    else
        work->wait_lead_ns =
            leads ? length_ns - work->wait_lead_ns : work->wait_lead_ns - length_ns;
    if (leads || wait->stack == work->wait_stack) {
        work->wait_state = wait->state;
        work->wait_kind = wait->wait_kind;
    }
    return leads;
}

void turn_add_wait(Turn *turn, const Interval *wait)
{
    if (!vote_for_wait(&turn->work, wait))
        return;
    trace_unref(turn->work.wait_stack);
    turn->work.wait_stack = trace_ref(wait->stack);
}

static SampleSet *samples_of(Work *work)
{
    return work->samples = work->samples ?: g_new0(SampleSet, 1);
}

static const TraceFrame *next_from_root(const TraceStack *stack, uint32_t *left)
{
    while (*left && stack->frames[*left - 1]->inlined)
        --*left;
    return *left ? stack->frames[--*left] : NULL;
}

/*
 * The function through which a sample's stack leaves the way to the home, if that tells which step
 * of the loop it is in. An interpreter's callees do not, nor do calls into libc.
 */
static const TraceFrame *loop_callee(const TraceStack *sample, const Site *home)
{
    if (!home->stack || home->is_cut || sample->end != STACK_WHOLE)
        return NULL;
    const TraceFrame *loop = NULL, *callee, *towards_home;
    uint32_t sample_left = sample->depth, home_left = home->stack->depth;
    while ((callee = next_from_root(sample, &sample_left)) &&
           (towards_home = next_from_root(home->stack, &home_left)) &&
           frames_look_alike(callee, towards_home))
        loop = callee;
    bool tells = loop && callee && frame_is_of_program(loop) && frame_is_of_program(callee);
    return tells ? callee : NULL;
}

/* Returns how much of a pass through the loop the sample shows: none, half or a whole one. */
static double pass_shown(Turn *turn, const TraceStack *stack)
{
    if (trace_stack_is_missing(stack))
        return 0;
    const TraceFrame *callee = loop_callee(stack, turn->home), *last = turn->callee;
    bool has_moved_on = callee && last && !frames_look_alike(callee, last);
    if (callee) {
        turn->callee = trace_ref(callee);
        trace_unref(last);
    }
    return stack_has_trait(stack, TRAIT_SOCKET_IO) ? 1 : has_moved_on / 2.0;
}

static Certainty certainty_of(const Turn *turn, const Work *work, uint64_t length_ns)
{
    const Site *home = turn->home;
    bool is_periodic_job = turn->by_timer && !home->is_server && !home->is_declared_home &&
                           turn->idled_ns > LONGEST_TICK_NS;
    if (length_ns < SHORTEST_LONG_TURN_NS || home->is_background || is_periodic_job)
        return STALL_IDLE;
    /* A thread that has a connection to itself may be waiting for its client's next request. */
    bool is_reading = work->waited_ns > length_ns / 2 &&
                      (work->wait_kind == WAIT_INPUT || work->wait_kind == WAIT_EVENT_LOOP);
    if (!role_is_known(home->role)) {
        bool may_be_idle = !home->is_server || (home->kind == WAIT_ACCEPT && is_reading);
        return may_be_idle || !turn->is_whole ? STALL_IDLE : STALL_DOUBTFUL;
    }
    if (!role_finds_long(home->role, length_ns))
        return STALL_IDLE;
    return !home->stack && is_reading ? STALL_DOUBTFUL : STALL_CERTAIN;
}

bool turn_finds_long(const Turn *turn, uint64_t length_ns)
{
    return certainty_of(turn, &turn->work, length_ns) == STALL_CERTAIN;
}

/* `span` gives the thread and the two ends. */
static void report(const Turn *turn, const Work *work, Interval span, StallKind kind,
                   StallSink sink, void *context)
{
    uint64_t length_ns = interval_length_ns(&span), off_cpu_ns = work->waited_ns + work->queued_ns;
    Stall stall = {span, span.end_ns, .kind = kind};
    if (kind == STALL_TURN)
        stall.certainty = certainty_of(turn, work, length_ns);
    /* A turn that is little more than one stalled wait is reported as that wait. */
    if (stall.certainty == STALL_IDLE || turn->home->is_background ||
        (kind == STALL_TURN && work->longest_stall_ns > length_ns / 4 * 3))
        return;

    stall.usual_ns = role_usual_ns(turn->home->role);
    stall.lost_ns = kind == STALL_TURN ? length_ns - MIN(stall.usual_ns, length_ns) : off_cpu_ns;
    const TraceStack *shared = sample_set_shared_frames(work->samples, NEARLY_ALL_PERCENT, NULL);
    uint64_t ran_ns = length_ns - MIN(off_cpu_ns, length_ns);
    stall.interval.state = work->queued_ns > ran_ns ? THREAD_RUNNABLE : THREAD_RUNNING;
    stall.interval.stack = shared;
    if (work->waited_ns > MAX(ran_ns, work->queued_ns) && thread_state_is_wait(work->wait_state)) {
        stall.interval.state = work->wait_state;
        stall.interval.wait_kind = work->wait_kind;
        stall.interval.stack = work->wait_stack;
    }
    if (!stack_is_background(stall.interval.stack))
        sink(context, &stall);
    trace_unref(shared);
}

static Interval span_of(const TraceThread *thread, uint64_t start_ns, uint64_t end_ns)
{
    return stall_of_stretch(STALL_TURN, thread, start_ns, end_ns).interval;
}

/* Whether the time between two rounds stands out, among those up to the last. */
static bool is_long_gap(const Turn *turn, uint64_t gap_ns, bool is_counted)
{
    const Loop *loop = turn->loop;
    uint64_t others_ns =
        turn->work.start_ns - turn->start_ns - loop->reported_ns - (is_counted ? gap_ns : 0);
    if (loop->rounds < LOOPING_ROUNDS || !loop->period_ns)
        return false;
    double period_ns = (double)loop->period_ns;
    double share = MIN(loop->passes * period_ns / (double)MAX(others_ns, 1), 1) *
                   (double)loop->rounds / (double)(loop->rounds + DOUBTED_ROUNDS);
    return pow(1 - MIN(share, 0.8), (double)gap_ns / period_ns) < GAP_CHANCE;
}

/* The sum borrows what it takes of the part. */
static void add_work(Work *sum, const Work *part)
{
    if (part->waited_ns > sum->waited_ns) {
        sum->wait_stack = part->wait_stack;
        sum->wait_state = part->wait_state;
        sum->wait_kind = part->wait_kind;
    }
    sum->waited_ns += part->waited_ns;
    sum->queued_ns += part->queued_ns;
    sum->longest_stall_ns = MAX(sum->longest_stall_ns, part->longest_stall_ns);
}

static void absorb_work(Work *sum, const Work *part)
{
    const TraceStack *held = sum->wait_stack;
    add_work(sum, part);
    trace_ref(sum->wait_stack);
    trace_unref(held);
    sample_set_merge(samples_of(sum), part->samples);
}

static void go_round(Turn *turn, const TraceEvent *sample, StallSink sink, void *context)
{
    Loop *loop = turn->loop;
    Work last = turn->work;
    uint64_t gap_ns = sample->time_ns - last.start_ns;
    absorb_work(&loop->whole, &last);
    turn->work = (Work){sample->time_ns, sample->time_ns};
    loop->rounds++;
    if (gap_ns > loop->longest_ns) {
        work_clear(&loop->longest);
        loop->longest = last;
        loop->longest_ns = gap_ns;
    } else {
        work_clear(&last);
    }
    if (!is_long_gap(turn, loop->longest_ns, true))
        return;

    Work *longest = &loop->longest;
    report(turn, longest,
           span_of(sample->thread, longest->start_ns, longest->start_ns + loop->longest_ns),
           STALL_TURN, sink, context);
    loop->whole.waited_ns -= longest->waited_ns;
    loop->whole.queued_ns -= longest->queued_ns;
    loop->reported_ns += loop->longest_ns;
    loop->longest_ns = 0;
    work_clear(longest);
}

static void note_usual_code(const Turn *turn, const TraceStack *stack)
{
    Role *role = turn->home->role;
    if (!role || turn->short_rests < CROWDED_RESTS)
        return;
    if (role->samples && role->samples->seen == RECENT_SAMPLES)
        g_clear_pointer(&role->samples, sample_set_free);
    sample_set_add(role->samples = role->samples ?: g_new0(SampleSet, 1), stack);
}

void turn_add_sample(Turn *turn, const TraceEvent *sample, StallSink sink, void *context)
{
    if (sample->time_ns - turn->start_ns < SHORTEST_LONG_TURN_NS / 2) {
        note_usual_code(turn, sample->stack);
        return;
    }
    sample_set_add(samples_of(&turn->work), sample->stack);
    double passes = pass_shown(turn, sample->stack);
    if (!passes)
        return;
    turn->loop = turn->loop ?: g_new0(Loop, 1);
    turn->loop->passes += passes;
    turn->loop->period_ns = sample->value;
    go_round(turn, sample, sink, context);
    Interval now = span_of(sample->thread, sample->time_ns, sample->time_ns);
    if (sample->time_ns - turn->start_ns < LONGEST_SATURATION_NS ||
        turn->loop->whole.waited_ns > LONGEST_SATURATION_NS / 4 ||
        turn->loop->longest_ns > LONGEST_SATURATION_NS / 4)
        return;
    turn_judge(turn, &now, sink, context);
    turn_clear(turn);
    turn_begin(turn, sample->time_ns, false);
    turn->short_rests = CROWDED_RESTS;
}

/* One helper under two handlers is two pieces of code. A cut stack cannot tell. */
static bool have_same_callers(const TraceStack *a, const TraceStack *b)
{
    const TraceFrame *of_a, *of_b;
    uint32_t a_left = a->depth, b_left = b->depth;
    if (a->end != STACK_WHOLE || b->end != STACK_WHOLE)
        return true;
    while ((of_a = next_from_root(a, &a_left)) && (of_b = next_from_root(b, &b_left)))
        if (frame_is_of_program(of_a) && !frames_look_alike(of_a, of_b))
            return false;
    return true;
}

static bool share_their_code(const SampleSet *a, const SampleSet *b)
{
    const TraceStack *first = sample_set_shared_frames(a, MOST_PERCENT, NULL);
    const TraceStack *second = sample_set_shared_frames(b, MOST_PERCENT, NULL);
    bool are_alike = program_function(first) &&
                     !g_strcmp0(program_function(first), program_function(second)) &&
                     have_same_callers(first, second);
    trace_unref(first);
    trace_unref(second);
    return are_alike;
}

/* A loop that spends nearly all its time in one handler is seldom sampled between two calls. */
static bool is_more_of_the_same(const Turn *turn, const SampleSet *samples)
{
    if (turn->short_rests < CROWDED_RESTS || !turn->home->role || !samples)
        return false;
    const SampleSet *usual = turn->home->role->samples;
    if (!usual || usual->seen < TELLING_SAMPLES)
        return turn->loop && turn->loop->rounds >= LOOPING_ROUNDS - 1;
    unsigned rounds = 0;
    for (unsigned i = 0; i < usual->count; i++)
        rounds += stack_has_trait(usual->kept[i], TRAIT_SOCKET_IO);
    double share = rounds / (double)(usual->count + DOUBTED_ROUNDS);
    return pow(1 - share, (double)samples->seen) > CROWDED_CHANCE &&
           share_their_code(usual, samples);
}

/* Whether its rounds show a busy loop, and not a few socket calls in one piece of work. */
static bool is_looping(const Turn *turn, const Work *whole, uint64_t end_ns)
{
    const Loop *loop = turn->loop;
    uint64_t length_ns = end_ns - turn->start_ns, last_gap_ns = end_ns - turn->work.start_ns;
    if (loop && loop->reported_ns)
        return true;
    if (whole->waited_ns > length_ns / 4)
        return false;
    if (loop && loop->rounds >= LOOPING_ROUNDS &&
        MAX(loop->longest_ns, last_gap_ns) < length_ns / 5 * 3)
        return true;
    return is_more_of_the_same(turn, loop && loop->longest_ns > last_gap_ns ? loop->longest.samples
                                                                            : turn->work.samples);
}

bool turn_judge(const Turn *turn, const Interval *last, StallSink sink, void *context)
{
    Work work = turn->work;
    if (last->state == THREAD_RUNNABLE)
        work.queued_ns += work_advance(&work, last);
    else if (thread_state_is_wait(last->state) && vote_for_wait(&work, last))
        work.wait_stack = last->stack;

    Work whole = work;
    if (turn->loop) {
        whole = turn->loop->whole;
        add_work(&whole, &work);
    }
    Interval span = span_of(last->thread, turn->start_ns, last->end_ns);
    span.entry_seen = turn->is_whole;
    span.finished = last->finished;
    uint64_t gap_ns = last->end_ns - work.start_ns;
    bool ends_in_long_gap = turn->loop && is_long_gap(turn, gap_ns, false);
    if (!ends_in_long_gap && !is_looping(turn, &whole, last->end_ns)) {
        if (turn->loop && gap_ns > interval_length_ns(&span) / 2)
            whole.samples = work.samples;
        report(turn, &whole, span, STALL_TURN, sink, context);
        return true;
    }

    if (ends_in_long_gap) {
        Interval gap = span_of(last->thread, work.start_ns, last->end_ns);
        gap.finished = last->finished;
        report(turn, &work, gap, STALL_TURN, sink, context);
        whole = turn->loop->whole;
        span.end_ns = work.start_ns;
    }
    uint64_t reported_ns = turn->loop ? turn->loop->reported_ns : 0;
    if (interval_length_ns(&span) - reported_ns >= SHORTEST_SATURATION_NS) {
        report(turn, &whole, span, STALL_SATURATED, sink, context);
    }
    return false;
}
