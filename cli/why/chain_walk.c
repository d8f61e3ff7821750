/*
 * Walks each stall's critical path backwards in time. While a thread waited, what mattered was the
 * thread that ended the wait; so the walk crosses to the waker, and comes back where the wait
 * began. Every moment of the stall is thus given to exactly one thread.
 */
#include "cli/why/chain_parts.h"
#include "cli/why/slice.h"
#include "lib/events/names_only.h"
#include "lib/stalls/throttling.h"
#include "lib/stalls/wait_end.h"

#define SLICE_EVENTS 400000

/* Each read begins at a checkpoint, so stalls that lie close together share one. */
#define MAX_SEPARATE_READS 100

/* A queue for a lock is as deep as it is long. Beyond this, waits are followed but not listed. */
#define MAX_LISTED_DEPTH 12
#define MAX_VISITS 65536

/* Shared among the stalls. What a walk has not reached by then is marked as not listed. */
#define MAX_STEPS 30000000
#define MIN_STEPS_PER_STALL 5000

/* The walk's time with one thread. */
typedef struct Visit {
    const TraceThread *thread; /* a reference */
    const TraceThread *woken;  /* whose wait led here, until the thread's first step */
    uint64_t floor_ns;         /* where that wait began */
    ChainPart *above;
    uint64_t throttled_since_ns; /* the evidence may lie in a later slice than the start */
    uint64_t timed_since_ns; /* the same, for a wait for a CPU whose holders have been counted */
} Visit;

typedef struct Walk {
    Chain *chain;
    PartSet *parts;
    GArray *visits;   /* the innermost last */
    uint64_t time_ns; /* all that is later has been accounted for */
    int64_t steps_left;
    ObjectCache *places;
} Walk;

/* What a SliceVisitor adds to. */
typedef struct Tallying {
    Walk *walk;
    ChainPart *part;
} Tallying;

static void release_visit(void *visit)
{
    trace_unref(((Visit *)visit)->thread);
}

static void begin_visit(Walk *walk, Visit visit)
{
    trace_ref(visit.thread);
    g_array_append_val(walk->visits, visit);
}

/* The names of a stack's user frames. One fsync waits at several places in the kernel. */
static const TraceStack *place_of(const Walk *walk, const TraceStack *stack)
{
    const TraceStack *place = stack ? object_cache_get(walk->places, stack) : NULL;
    if (place || !stack)
        return place;
    TraceStack user = {.end = stack->end, .depth = stack->depth, .frames = stack->frames};
    for (; user.depth && !user.frames[0]->module; user.depth--)
        user.frames++;
    return object_cache_put(walk->places, stack, (void *)names_only_stack(&user));
}

/* Gives a part the time from `from_ns` to where the walk stands, and moves there. */
static ChainPart *spend(Walk *walk, ChainPart description, uint64_t from_ns)
{
    const TraceStack *place =
        description.kind == PART_WAIT ? place_of(walk, description.stack) : NULL;
    ChainPart *part = part_set_add(walk->parts, &description, place, walk->time_ns - from_ns);
    if (!description.is_followed)
        walk->time_ns = from_ns;
    return part;
}

static ChainPart describe_wait(const Walk *walk, const Interval *wait, ChainPart *above)
{
    bool was_cut_short = wait_was_cut_short(wait);
    return (ChainPart){
        .kind = PART_WAIT,
        .end = wait_end(wait),
        .thread = wait->thread,
        .stack = wait->stack,
        .above = above,
        .state = wait->state,
        .wait_kind = wait->wait_kind,
        .is_stall = wait->is_stall,
        .waker_context = wait->waker_context,
        .waker = wait->waker,
        .waker_stack = wait->waker_stack,
        .is_followed =
            thread_is_recorded(wait->waker) && !was_cut_short && walk->visits->len < MAX_VISITS,
        .is_unfinished = !wait->finished,
        .was_cut_short = was_cut_short,
    };
}

/* The end of a wait, back to the start of the interrupt that ended it, but not past `floor_ns`. */
static void take_handlers(Walk *walk, const Slice *slice, const Interval *wait, uint64_t floor_ns,
                          ChainPart *above)
{
    WakingHandlers handlers = slice_waking_handlers(slice, wait);
    const struct {
        PartKind kind;
        const TraceTopic *handler;
        uint64_t start_ns;
    } stages[] = {
        {PART_WAKING, handlers.softirq.name ?: handlers.interrupt.name, handlers.woke_ns},
        {PART_SOFTIRQ, handlers.softirq.name, handlers.softirq.start_ns},
        {PART_INTERRUPT, handlers.interrupt.name, handlers.interrupt.start_ns},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(stages); i++) {
        uint64_t from_ns = MAX(stages[i].start_ns, floor_ns);
        if (stages[i].handler && from_ns < walk->time_ns)
            spend(walk,
                  (ChainPart){stages[i].kind, ENDS_AT_INTERRUPT, wait->thread, .above = above,
                              .handler = stages[i].handler},
                  from_ns);
    }
}

/* `slice` may be NULL. */
static void take_wait(Walk *walk, const Slice *slice, const Interval *wait, uint64_t from_ns,
                      ChainPart *above, bool is_the_stall)
{
    if (slice && wait->waker_context != WAKER_TASK) {
        take_handlers(walk, slice, wait, from_ns, above);
        if (walk->time_ns == from_ns)
            return;
    }
    ChainPart description = describe_wait(walk, wait, above);
    bool is_unlisted = is_the_stall || (above && above->depth + 1 >= MAX_LISTED_DEPTH);
    if (!description.is_followed || !is_unlisted)
        above = spend(walk, description, from_ns);
    if (description.is_followed)
        begin_visit(walk, (Visit){wait->waker, wait->thread, from_ns, above});
}

static void tally_sample(void *context, const void *stack, uint64_t amount)
{
    Tallying *tallying = context;
    tallying->part->sample_set = tallying->part->sample_set ?: g_new0(SampleSet, 1);
    sample_set_add(tallying->part->sample_set, stack);
    if (!stack)
        return;
    /* The first stack at each place stands for the rest, since a place has only names. */
    const TraceStack *place = trace_ref(place_of(tallying->walk, stack));
    const GArray *shares = tallying->part->shares;
    for (guint i = 0; shares && i < shares->len; i++) {
        const TraceStack *known = g_array_index(shares, Share, i).object;
        if (place_of(tallying->walk, known) == place)
            stack = known;
    }
    trace_unref(place);
    part_add_share(tallying->part, stack, amount);
}

/* An unrecorded process goes by the first of its threads that was met. */
static void tally_timed_holder(void *context, const void *object, uint64_t amount)
{
    ChainPart *part = ((Tallying *)context)->part;
    const TraceThread *holder = object;
    for (guint i = 0;
         holder && !thread_is_recorded(holder) && part->shares && i < part->shares->len; i++) {
        const TraceThread *known = g_array_index(part->shares, Share, i).object;
        if (known && known->process == holder->process)
            holder = known;
    }
    if (amount)
        part_add_share(part, holder, amount);
}

static void tally_holder(void *context, const void *thread, uint64_t amount)
{
    if (thread && !trace_thread_identity_equal(thread, ((Tallying *)context)->part->thread))
        tally_timed_holder(context, thread, amount);
}

static void take_running(Walk *walk, const Slice *slice, const Visit *visit,
                         const Interval *interval)
{
    TraceWindow span = {MAX(interval->start_ns, visit->floor_ns), walk->time_ns};
    ChainPart description = {PART_RUNNING, ENDS_AT_RUNNING, interval->thread,
                             .above = visit->above};
    Tallying tallying = {walk, spend(walk, description, span.since_ns)};
    if (tallying.part->kind == PART_RUNNING)
        walk->steps_left -=
            (int64_t)slice_visit_samples(slice, interval->thread, span, tally_sample, &tallying);
}

static void take_runnable(Walk *walk, const Slice *slice, Visit *visit, const Interval *interval)
{
    TraceWindow span = {MAX(interval->start_ns, visit->floor_ns), walk->time_ns};
    ChainPart description = {PART_QUEUED,     ENDS_AT_UNRECORDED,    interval->thread,
                             interval->stack, .above = visit->above, .cpu = interval->cpu};
    if (interval_is_throttled(interval) || visit->throttled_since_ns == interval->entered_ns) {
        visit->throttled_since_ns = interval->entered_ns;
        description.kind = PART_THROTTLED;
        description.end = ENDS_AT_TIMER; /* the one that begins the quota's next period */
    }
    Tallying tallying = {walk, spend(walk, description, span.since_ns)};
    if (tallying.part->kind != PART_QUEUED || visit->timed_since_ns == interval->entered_ns)
        return;
    uint64_t whole_ns = span.until_ns - MAX(interval->entered_ns, visit->floor_ns);
    if (slice_visit_timed_holders(slice, interval, whole_ns, tally_timed_holder, &tallying)) {
        visit->timed_since_ns = interval->entered_ns;
        tallying.part->timed_ns += whole_ns;
    } else {
        walk->steps_left -=
            (int64_t)slice_visit_cpu_holders(slice, interval, span, tally_holder, &tallying);
    }
}

static void take_unknown(Walk *walk, const Visit *visit, uint64_t from_ns)
{
    spend(walk, (ChainPart){PART_UNKNOWN, ENDS_AT_GAP, visit->thread, .above = visit->above},
          MAX(from_ns, visit->floor_ns));
}

/* Before a thread's time in the slice: it was being started, or nothing is known. */
static void take_absence(Walk *walk, const Slice *slice, Visit *visit, uint64_t since_ns)
{
    const TraceThread *creator = slice_creator(slice, visit->thread, walk->time_ns);
    if (!thread_is_recorded(creator)) {
        take_unknown(walk, visit, since_ns);
        return;
    }
    trace_unref(visit->thread);
    visit->thread = trace_ref(creator);
}

/* A wakeup crosses to another CPU by interrupt, and its sender may have slept or exited by then. */
static bool take_wakeup_in_flight(Walk *walk, const Visit *visit, const Interval *interval)
{
    bool has_exited = interval->end_ns < walk->time_ns;
    bool is_asleep = thread_state_is_wait(interval->state) && interval->entry_seen &&
                     !(interval->finished && interval->end_ns == walk->time_ns);
    uint64_t from_ns = has_exited ? interval->end_ns : interval->entered_ns;
    if (!(has_exited ? interval->finished : is_asleep) || from_ns < visit->floor_ns)
        return false;
    spend(walk, (ChainPart){PART_WAKING, ENDS_AT_INTERRUPT, visit->woken, .above = visit->above},
          from_ns);
    return true;
}

/* When the thread began to wait: at its first attempt, if earlier ones timed out. */
static uint64_t first_attempt_ns(Walk *walk, const Slice *slice, const Interval *wait,
                                 uint64_t floor_ns)
{
    uint64_t first_ns = wait->entered_ns, ran_ns = 0;
    if (wait->wait_kind == WAIT_SLEEP)
        return MAX(first_ns, floor_ns);
    for (uint64_t time_ns = first_ns; time_ns > floor_ns && ran_ns <= MAX_RETRY_NS;) {
        const Interval *interval = slice_interval_before(slice, wait->thread, time_ns);
        if (!interval || interval->end_ns != time_ns)
            break;
        if (interval->state == THREAD_RUNNING) {
            ran_ns += interval_length_ns(interval);
        } else if (interval->state != THREAD_RUNNABLE) {
            if (interval->stack != wait->stack || !wait_may_resume(interval))
                break;
            first_ns = interval->entered_ns;
            ran_ns = 0;
        }
        time_ns = interval->entered_ns;
        walk->steps_left--;
    }
    return MAX(first_ns, floor_ns);
}

static void step(Walk *walk, const Slice *slice, uint64_t since_ns, Visit *visit)
{
    const Interval *interval = slice_interval_before(slice, visit->thread, walk->time_ns);
    bool was_in_flight = interval && visit->woken && take_wakeup_in_flight(walk, visit, interval);
    visit->woken = NULL;
    if (was_in_flight)
        return;
    if (!interval)
        take_absence(walk, slice, visit, since_ns);
    else if (interval->end_ns < walk->time_ns)
        take_unknown(walk, visit, interval->end_ns);
    else if (interval->state == THREAD_RUNNING)
        take_running(walk, slice, visit, interval);
    else if (interval->state == THREAD_RUNNABLE)
        take_runnable(walk, slice, visit, interval);
    else if (interval->state == THREAD_UNKNOWN || interval->end_ns > walk->time_ns)
        take_unknown(walk, visit, interval->start_ns);
    else
        take_wait(walk, slice, interval, first_attempt_ns(walk, slice, interval, visit->floor_ns),
                  visit->above, false);
}

/* The visit that the walk is on, or NULL once it has reached the stall's start. */
static Visit *current_visit(Walk *walk, const Slice *slice)
{
    const Interval *stall = &walk->chain->stall.interval;
    while (walk->time_ns > stall->entered_ns) {
        if (!walk->visits->len) {
            take_wait(walk, slice, stall, stall->entered_ns, NULL, true);
            continue;
        }
        Visit *visit = &g_array_index(walk->visits, Visit, walk->visits->len - 1);
        if (walk->time_ns > visit->floor_ns)
            return visit;
        g_array_set_size(walk->visits, walk->visits->len - 1);
    }
    return NULL;
}

static bool needs_slice(Walk *walk, const Slice *slice, uint64_t since_ns)
{
    return current_visit(walk, slice) && walk->time_ns > since_ns && walk->steps_left > 0;
}

static void walk_slice(TraceReader *reader, TraceWindow window, Walk *walks, guint count)
{
    g_autoptr(Slice) slice = NULL;
    for (Walk *walk = walks; walk < walks + count; walk++) {
        for (; needs_slice(walk, slice, window.since_ns); walk->steps_left--) {
            slice = slice ? slice : slice_load(reader, window);
            step(walk, slice, window.since_ns, current_visit(walk, slice));
        }
    }
}

static Walk begin_walk(Chain *chain, ObjectCache *places, guint stall_count)
{
    Walk walk = {
        .chain = chain,
        .parts = part_set_new(chain_duration_ns(chain)),
        .visits = g_array_new(false, false, sizeof(Visit)),
        .time_ns = chain->stall.end_ns,
        .steps_left = MAX(MAX_STEPS / stall_count, MIN_STEPS_PER_STALL),
        .places = places,
    };
    g_array_set_clear_func(walk.visits, release_visit);
    const Interval *stall = &chain->stall.interval;
    uint64_t queued_ns = chain->stall.kind == STALL_WAIT ? stall->end_ns : stall->entered_ns;
    begin_visit(&walk, (Visit){.thread = stall->thread, .floor_ns = queued_ns});
    return walk;
}

/* What is left lies before the source's start, or beyond the walk's allowance. */
static void finish_walk(Walk *walk)
{
    for (const Visit *visit; (visit = current_visit(walk, NULL));) {
        if (walk->steps_left > 0)
            take_unknown(walk, visit, 0);
        else
            spend(walk, (ChainPart){.kind = PART_OTHER}, visit->floor_ns);
    }
    part_set_finish(walk->parts, walk->chain);
    g_array_unref(walk->visits);
}

static uint64_t walk_start_ns(const Walk *walk)
{
    return stall_start_ns(&walk->chain->stall);
}

static int earlier_first(const void *a, const void *b)
{
    return (walk_start_ns(a) > walk_start_ns(b)) - (walk_start_ns(a) < walk_start_ns(b));
}

/* Takes the walks that lie close together, from the first of `count`, and returns how many. */
static guint walk_together(TraceReader *reader, Walk *walks, guint count, unsigned slice_events)
{
    TraceWindow span = {MAX(walk_start_ns(walks), reader->start_ns), walks->time_ns};
    uint64_t reach_ns = (reader->end_ns - reader->start_ns) / MAX_SEPARATE_READS;
    guint taken = 1;
    for (; taken < count && walk_start_ns(&walks[taken]) <= span.until_ns + reach_ns; taken++)
        span.until_ns = MAX(span.until_ns, walks[taken].time_ns);

    g_autoptr(GArray) boundaries = slice_boundaries(reader, span, slice_events);
    const uint64_t *times_ns = (const uint64_t *)boundaries->data;
    for (guint i = boundaries->len - 1; i > 0; i--)
        walk_slice(reader, (TraceWindow){times_ns[i - 1], times_ns[i]}, walks, taken);
    for (guint i = 0; i < taken; i++)
        finish_walk(&walks[i]);
    return taken;
}

void chains_explain_in_slices(TraceReader *reader, GPtrArray *chains, unsigned slice_events)
{
    g_auto(ObjectCache) places = object_cache_make(trace_release);
    g_autoptr(GArray) walks = g_array_new(false, false, sizeof(Walk));
    for (guint i = 0; i < chains->len; i++) {
        Chain *chain = chains->pdata[i];
        if (chain->is_digested) {
            part_set_finish(part_set_new(0), chain);
            continue;
        }
        Walk walk = begin_walk(chain, &places, chains->len);
        g_array_append_val(walks, walk);
    }
    g_array_sort(walks, earlier_first);
    for (guint done = 0; done < walks->len;)
        done += walk_together(reader, &g_array_index(walks, Walk, done), walks->len - done,
                              slice_events);
}

void chains_explain(TraceReader *reader, GPtrArray *chains)
{
    chains_explain_in_slices(reader, chains, SLICE_EVENTS);
}
