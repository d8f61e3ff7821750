#include "lib/stalls/detector.h"

#include "lib/stalls/user_code.h"
#include "lib/stalls/wait_end.h"
#include "lib/stalls/watch.h"

/* A thread that has waited at homes more often than this was not born for one request. */
#define MAX_WAITS_OF_REQUEST 8

#define LONGEST_TURN_NS (30 * NS_PER_S) /* in which a thread keeps coming back to one site */

/* The turn in which a thread exits is its way out, unless it lasts this long. */
#define LONGEST_EXIT_NS NS_PER_S

void detector_emit(void *context, const Stall *stall)
{
    const StallSinks *sinks = &((const StallDetector *)context)->sinks;
    if (sinks->stall)
        sinks->stall(sinks->context, stall);
}

static void emit_in_doubt(void *detector, const Stall *stall)
{
    Stall doubted = *stall;
    doubted.certainty = STALL_DOUBTFUL;
    detector_emit(detector, &doubted);
}

static void count_turn(StallDetector *detector, const Watch *watch, const Site *home,
                       uint64_t start_ns, uint64_t end_ns)
{
    if (!home->role)
        return;
    role_add_turn(home->role, end_ns - start_ns);
    if (detector->sinks.turn)
        detector->sinks.turn(detector->sinks.context,
                             &(FinishedTurn){watch->thread, home->role->name, start_ns, end_ns,
                                             watch->turn.by_timer && home->kind != WAIT_SLEEP});
}

static void show_load(const Watch *watch, const Load *load, StallSink sink, void *context)
{
    if (load->since_ns && watch->turn.home && !watch->turn.home->is_background)
        load_show(load, watch->thread, role_usual_ns(role_of(watch)), sink, context);
}

/* The next window begins at `time_ns`. */
static void end_load(StallDetector *detector, Watch *watch, uint64_t time_ns)
{
    show_load(watch, &watch->load, detector_emit, detector);
    watch->load = (Load){time_ns};
}

static inline void add_load(StallDetector *detector, Watch *watch, uint64_t end_ns)
{
    const Turn *turn = &watch->turn;
    uint64_t length_ns = end_ns - turn->start_ns;
    Load last;
    if (G_UNLIKELY(length_ns >= SHORTEST_SATURATION_NS))
        end_load(detector, watch, end_ns);
    else if (load_add_turn(&watch->load, end_ns, length_ns - MIN(turn->work.waited_ns, length_ns),
                           turn->work.queued_ns) &&
             load_close_window(&watch->load, end_ns, &last))
        show_load(watch, &last, detector_emit, detector);
}

static inline void end_turn(StallDetector *detector, Watch *watch, uint64_t time_ns, bool is_seen)
{
    Turn *turn = &watch->turn;
    if (G_UNLIKELY(watch->open))
        wait_stalls_close(detector, watch);
    if (!turn->start_ns)
        return;
    /* Samples may have followed the turn into an interval that was then found to be unknown. */
    time_ns = MAX(time_ns, turn->work.start_ns);
    /* A turn from birth counts only if the thread's exit ends it. */
    if (G_LIKELY(turn->home->stack || !watch->turn.born_ns)) {
        bool is_one =
            time_ns - turn->start_ns < SHORTEST_LONG_TURN_NS ||
            turn_judge(turn, &(Interval){watch->thread, time_ns, time_ns, .finished = is_seen},
                       detector_emit, detector);
        if (is_one && is_seen && turn->is_whole)
            count_turn(detector, watch, turn->home, turn->start_ns, time_ns);
        add_load(detector, watch, time_ns);
    }
    turn_clear(turn);
}

static void classify_wait(const StallDetector *detector, Watch *watch, const Interval *wait)
{
    Place stackless = {0};
    const Place *place = &stackless;
    if (G_UNLIKELY(trace_stack_is_missing(wait->stack)))
        stackless.class = wait_classify(detector->classifier, wait->state, wait->stack);
    else
        place = roles_place(detector->roles, watch->pool, wait->state, wait->stack);
    watch->site = place->site;
    watch->wait_kind = place->class.kind;
    watch->is_stall = place->class.is_stall;
}

/* A thread may take up another job for good, as one does that begins to stream to a replica. */
static bool has_moved_to(const Turn *turn, const Site *site, const Interval *wait)
{
    return turn->sites & site->bit && turn->start_ns &&
           wait->entered_ns - turn->start_ns > LONGEST_TURN_NS;
}

/* A wait that cannot be placed may be at a home, so it ends the turn, at an unknown point. */
static void enter_wait(StallDetector *detector, Watch *watch, const Interval *wait)
{
    classify_wait(detector, watch, wait);
    Turn *turn = &watch->turn;
    Site *site = watch->site;
    watch->wait_ns = wait->entered_ns;
    watch->stance = STANCE_IN_TURN;
    if (watch->is_stall || (site && site != turn->home && !has_moved_to(turn, site, wait) &&
                            !site_admit(site, turn->home, &turn->sites)))
        return;
    end_turn(detector, watch, wait->entered_ns, site != NULL);
    watch->stance = STANCE_AT_HOME;
    if (!site)
        return;
    if (G_UNLIKELY(!site->role))
        site_promote(site, turn->home);
    turn->home = site;
    site->visits++;
    if (G_UNLIKELY(watch->turn.born_ns) &&
        (++turn->home_waits > MAX_WAITS_OF_REQUEST || site->is_declared_home || site->is_server ||
         role_is_known(watch->pool->birth->role)))
        watch->turn.born_ns = 0;
}

static void leave_home(Watch *watch, const Interval *wait)
{
    Turn *turn = &watch->turn;
    if (!wait->finished || !turn->home || !turn->home->stack)
        return;
    turn_begin(turn, wait->end_ns, watch->site != NULL);
    turn->by_timer = wait->waker_context == WAKER_IRQ;
    turn->idled_ns = interval_length_ns(wait);
    turn->short_rests =
        turn->idled_ns < SHORT_REST_NS ? MIN(turn->short_rests + 1, CROWDED_RESTS) : 0;
}

static void follow_wait(StallDetector *detector, Watch *watch, Interval *wait)
{
    if (G_UNLIKELY(watch->stance == STANCE_UNDECIDED || watch->wait_ns != wait->entered_ns))
        enter_wait(detector, watch, wait);
    Turn *turn = &watch->turn;
    if (watch->wait_kind == WAIT_WORK && wait_was_ended_by_unlock(wait) &&
        !wait_classify(detector->classifier, wait->state, wait->stack).is_declared) {
        watch->wait_kind = WAIT_LOCK;
        watch->is_stall = true;
    }
    wait->wait_kind = watch->wait_kind;
    wait->is_stall = watch->is_stall;
    if (watch->stance == STANCE_AT_HOME) {
        leave_home(watch, wait);
        return;
    }
    if (wait->is_stall && detector->sinks.stalled_wait)
        detector->sinks.stalled_wait(detector->sinks.context, wait);
    if (watch->site && wait->finished)
        site_count_inner_wait(watch->site, turn->home, wait->waker_context == WAKER_IRQ);
    if (!turn->start_ns)
        return;
    turn_add_wait(turn, wait);
    uint64_t length_ns = interval_length_ns(wait);
    if (!wait->is_stall && length_ns >= SHORTEST_LONG_TURN_NS)
        wait->is_stall = turn_finds_long(turn, length_ns);
}

/* Until the pool is known to have such threads, one that is born learns its homes like any other.
 */
static void begin_life(Watch *watch)
{
    if (!watch->pool || !role_is_known(watch->pool->birth->role))
        return;
    watch->turn.home = watch->pool->birth;
    turn_begin(&watch->turn, watch->turn.born_ns, true);
}

static void join_pool(StallDetector *detector, Watch *watch, const TraceThread *thread)
{
    g_autofree char *name = pool_name(thread);
    Pool *pool = roles_join(detector->roles, thread->process->name ?: "", name);
    pool_leave(watch->pool);
    if (watch->thread && watch->thread->process != thread->process)
        watch->turn.born_ns = 0;
    trace_unref(watch->thread);
    watch->thread = trace_ref(thread);
    if (pool == watch->pool)
        return;
    watch->pool = pool;
    turn_clear(&watch->turn);
    watch->turn.home = NULL;
    watch->stance = STANCE_UNDECIDED;
    if (watch->turn.born_ns)
        begin_life(watch);
}

static inline Watch *watch_of(StallDetector *detector, void **note, const TraceThread *thread)
{
    Watch *watch = *note;
    if (G_UNLIKELY(!watch))
        watch = *note = g_new0(Watch, 1);
    if (G_UNLIKELY(watch->thread != thread))
        join_pool(detector, watch, thread);
    return watch;
}

static void on_interval(void *context, void **note, Interval *interval)
{
    StallDetector *detector = context;
    Watch *watch = watch_of(detector, note, interval->thread);
    Turn *turn = &watch->turn;
    if (thread_state_is_wait(interval->state)) {
        follow_wait(detector, watch, interval);
    } else if (G_UNLIKELY(interval->state == THREAD_UNKNOWN)) {
        end_turn(detector, watch, interval->entered_ns, false);
        watch->turn.born_ns = 0;
    } else {
        if (G_UNLIKELY(!turn->start_ns && turn->home && turn->home->stack))
            turn_begin(turn, interval->entered_ns, false);
        if (interval->state == THREAD_RUNNABLE && turn->start_ns)
            turn->work.queued_ns += work_advance(&turn->work, interval);
    }
    if (watch->open || interval_length_ns(interval) >= detector->sinks.shortest_ns)
        wait_stalls_add(detector, watch, interval);
}

static void on_wait(void *context, void **note, const Interval *wait)
{
    Watch *watch = watch_of(context, note, wait->thread);
    watch->stance = STANCE_UNDECIDED;
    if (!trace_stack_is_missing(wait->stack))
        enter_wait(context, watch, wait);
}

static void on_sample(void *context, void **note, const TraceEvent *sample)
{
    Watch *watch = watch_of(context, note, sample->thread);
    if (watch->turn.start_ns)
        turn_add_sample(&watch->turn, sample, detector_emit, context);
}

static void on_birth(void *context, void **note, const TraceEvent *wakeup)
{
    StallDetector *detector = context;
    void **creator = wakeup->other ? timeline_note(detector->timeline, wakeup->other) : NULL;
    const Site *home = creator && *creator ? ((const Watch *)*creator)->turn.home : NULL;
    if (!home || (home->kind != WAIT_ACCEPT && home->kind != WAIT_EVENT_LOOP))
        return;
    Watch *watch = watch_of(detector, note, wakeup->thread);
    watch->turn.born_ns = wakeup->time_ns;
    begin_life(watch);
}

static void end_life(StallDetector *detector, Watch *watch, uint64_t time_ns)
{
    Site *birth = watch->pool->birth;
    uint64_t born_ns = watch->turn.born_ns;
    watch->turn.born_ns = 0;
    birth->visits++;
    birth->role = birth->role ?: role_new(birth);
    if (watch->turn.home == birth)
        end_turn(detector, watch, time_ns, true);
    else
        count_turn(detector, watch, birth, born_ns, time_ns);
}

static void free_watch(Watch *watch)
{
    turn_clear(&watch->turn);
    pool_leave(watch->pool);
    trace_unref(watch->thread);
    g_free(watch);
}

/*
 * A worker that hangs is often killed, and never comes home. A program that reads its input or
 * waits for its children, and then computes its result, is not such a worker.
 */
static bool has_hung_until_exit(const Turn *turn, uint64_t time_ns)
{
    return turn->start_ns && time_ns - turn->start_ns >= LONGEST_EXIT_NS &&
           (turn->home->is_declared_home || turn->home->kind == WAIT_ACCEPT ||
            turn->home->kind == WAIT_EVENT_LOOP || turn->home->kind == WAIT_WORK);
}

static void on_end(void *context, void *note, uint64_t time_ns, bool has_exited)
{
    Watch *watch = note;
    wait_stalls_close(context, watch);
    const Turn *turn = &watch->turn;
    Interval end = {watch->thread, time_ns, time_ns, .finished = has_exited};
    if (!has_exited && turn->start_ns && turn->born_ns && !turn->home->stack)
        turn_judge(turn, &end, emit_in_doubt, context);
    else if (!has_exited)
        end_turn(context, watch, time_ns, false);
    else if (watch->turn.born_ns && watch->pool)
        end_life(context, watch, time_ns);
    else if (has_hung_until_exit(turn, time_ns))
        turn_judge(turn, &end, detector_emit, context);
    end_load(context, watch, time_ns);
    free_watch(watch);
}

static void reset_thread(void *detector, void **note, G_GNUC_UNUSED const Interval *open)
{
    Watch *watch = g_steal_pointer(note);
    if (!watch)
        return;
    wait_stalls_close(detector, watch);
    free_watch(watch);
}

StallDetector *stall_detector_new(Timeline *timeline, WaitClassifier *classifier)
{
    StallDetector *detector = g_new(StallDetector, 1);
    *detector = (StallDetector){timeline, classifier, roles_new(classifier),
                                .sinks.shortest_ns = SHORTEST_STALL_NS};
    timeline_set_observer(
        timeline, (TimelineObserver){detector, on_interval, on_wait, on_sample, on_birth, on_end});
    return detector;
}

void stall_detector_free(StallDetector *detector)
{
    if (!detector)
        return;
    detector->sinks = (StallSinks){0};
    timeline_visit(detector->timeline, reset_thread, detector);
    timeline_set_observer(detector->timeline, (TimelineObserver){0});
    roles_free(detector->roles);
    g_free(detector);
}

void stall_detector_set_sinks(StallDetector *detector, StallSinks sinks)
{
    detector->sinks = sinks;
    detector->sinks.shortest_ns = sinks.shortest_ns ?: SHORTEST_STALL_NS;
}

void stall_detector_set_patterns(StallDetector *detector, WaitPatterns patterns)
{
    if (wait_classifier_set_patterns(detector->classifier, patterns))
        roles_reclassify(detector->roles);
}

typedef struct Showing {
    const StallDetector *detector;
    uint64_t time_ns;
    StallSink sink;
    void *context;
} Showing;

static void show_thread(void *context, void **note, const Interval *interval)
{
    const Showing *showing = context;
    const StallDetector *detector = showing->detector;
    Watch watch = *note ? *(const Watch *)*note : (Watch){0};
    Interval open = *interval;
    open.end_ns = showing->time_ns;
    bool is_wait = thread_state_is_wait(open.state);
    if (is_wait && (watch.stance == STANCE_UNDECIDED || watch.wait_ns != open.entered_ns)) {
        WaitClass class = wait_classify(detector->classifier, open.state, open.stack);
        watch.wait_kind = class.kind;
        watch.is_stall = class.is_stall;
        watch.stance = class.is_stall ? STANCE_IN_TURN : STANCE_AT_HOME;
    }
    open.wait_kind = is_wait ? watch.wait_kind : WAIT_UNKNOWN;
    open.is_stall = is_wait && watch.is_stall;

    wait_stalls_show(detector, &watch, &open, showing->sink, showing->context);
    show_load(&watch, &watch.load, showing->sink, showing->context);
    if (watch.turn.start_ns && watch.turn.home->stack && open.state != THREAD_UNKNOWN &&
        !(is_wait && watch.stance == STANCE_AT_HOME) &&
        open.end_ns - watch.turn.start_ns >= SHORTEST_LONG_TURN_NS)
        turn_judge(&watch.turn, &open, showing->sink, showing->context);
}

void stall_detector_show_open(const StallDetector *detector, uint64_t time_ns, StallSink sink,
                              void *context)
{
    timeline_visit(detector->timeline, show_thread, &(Showing){detector, time_ns, sink, context});
}

Roles *stall_detector_roles(const StallDetector *detector)
{
    return detector->roles;
}

typedef struct Visiting {
    TurnVisitor visit;
    void *context;
} Visiting;

/* A watch learns of a new name only as the thread's next interval ends. */
static bool stays_in_pool(const Watch *watch, const TraceThread *thread)
{
    if (watch->thread == thread)
        return true;
    g_autofree char *name = pool_name(thread);
    return watch->pool && watch->thread->process == thread->process &&
           g_str_equal(name, watch->pool->name);
}

static void visit_turn(void *context, void **note, const Interval *open)
{
    const Visiting *visiting = context;
    const Watch *watch = *note;
    if (!watch || (!watch->turn.home && !watch->turn.born_ns) ||
        !stays_in_pool(watch, open->thread))
        return;
    Turn turn = watch->turn;
    turn.work.longest_stall_ns = wait_stalls_longest_ns(watch);
    visiting->visit(visiting->context, open->thread, &turn);
}

void stall_detector_visit_turns(const StallDetector *detector, TurnVisitor visit, void *context)
{
    timeline_visit(detector->timeline, visit_turn, &(Visiting){visit, context});
}

void stall_detector_reset(StallDetector *detector)
{
    timeline_visit(detector->timeline, reset_thread, detector);
    roles_free(detector->roles);
    detector->roles = roles_new(detector->classifier);
}

Turn *stall_detector_turn(StallDetector *detector, const TraceThread *thread, Pool **pool)
{
    void **note = timeline_note(detector->timeline, thread);
    Watch *watch = note ? watch_of(detector, note, thread) : NULL;
    *pool = watch ? watch->pool : NULL;
    return *pool ? &watch->turn : NULL;
}

/* Such a wait was placed as it began, and placing it again would count it twice. */
static void resume_wait(void *detector, void **note, const Interval *open)
{
    Watch *watch = *note;
    if (!watch || !thread_state_is_wait(open->state) || !open->entry_seen || open->was_shed ||
        trace_stack_is_missing(open->stack))
        return;
    classify_wait(detector, watch, open);
    bool is_home = !watch->is_stall && (!watch->site || watch->site == watch->turn.home);
    watch->stance = is_home && !watch->turn.start_ns ? STANCE_AT_HOME : STANCE_IN_TURN;
    watch->wait_ns = open->entered_ns;
}

void stall_detector_resume(StallDetector *detector)
{
    timeline_visit(detector->timeline, resume_wait, detector);
}
