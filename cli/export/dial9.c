/* One process as the dial9 library would have recorded it: workers that park, and their samples. */
#include "cli/analysis/annotations.h"
#include "cli/analysis/stack_names.h"
#include "cli/export/dial9_writer.h"
#include "cli/export/exporter.h"
#include "cli/export/overview.h"
#include "lib/stalls/stall_words.h"
#include "lib/stalls/user_code.h"
#include "lib/stalls/wait_classifier.h"

#define MAX_LISTED_PROCESSES 8

enum {
    FIRST_RESERVED_ID = 254,
    NO_WORKER_ID = 255
};
enum {
    SOURCE_CPU_CLOCK,
    SOURCE_SWITCH
};

typedef struct Worker {
    uint64_t id;
    uint32_t tid;
    enum {
        UNSEEN,
        ACTIVE,
        PARKED
    } phase;
    uint64_t reached_ns;
    uint64_t running_ns;
    uint64_t queued_ns; /* time on a run queue since the worker parked */
} Worker;

typedef struct Dial9 {
    ThreadFilter *filter;
    ObjectCache verdicts;      /* for each stack: 2 if it runs through Tokio's scheduler, else 1 */
    GHashTable *tokio_threads; /* by identity */
    GHashTable *workers;       /* by identity */
    GPtrArray *worker_list;
    FILE *stream;
    Dial9Writer *writer;
    bool has_polls; /* the trace has recorded polls, so none is inferred */
    uint64_t last_span_id;
} Dial9;

static void look_for_tokio(Dial9 *dial9, const TraceThread *thread, const TraceStack *stack)
{
    if (!stack)
        return;
    void *verdict = object_cache_get(&dial9->verdicts, stack);
    if (!verdict)
        verdict =
            object_cache_put(&dial9->verdicts, stack,
                             GINT_TO_POINTER(1 + stack_has_trait(stack, TRAIT_ASYNC_SCHEDULER)));
    if (GPOINTER_TO_INT(verdict) > 1)
        g_hash_table_add(dial9->tokio_threads, trace_ref(thread));
}

static bool find_workers_by_event(void *context, const TraceEvent *event)
{
    Dial9 *dial9 = context;
    dial9->has_polls |= event->type == EVENT_POLL;
    if (event->type == EVENT_SAMPLE)
        look_for_tokio(dial9, event->thread, event->stack);
    return true;
}

static void find_workers_by_interval(void *dial9, const Interval *interval)
{
    look_for_tokio(dial9, interval->thread, interval->stack);
}

static const TraceThread *thread_at(const Summary *summary, guint index)
{
    return ((const ThreadSummary *)summary->threads->pdata[index])->thread;
}

static bool check_one_process(const Summary *summary, GError **error)
{
    g_autoptr(GString) list = g_string_new(NULL);
    unsigned count = 0;
    for (guint i = 0; i < summary->threads->len; i++) {
        const TraceProcess *process = thread_at(summary, i)->process;
        const TraceProcess *last = i ? thread_at(summary, i - 1)->process : NULL;
        if (last && last->pid == process->pid && last->born_ns != process->born_ns)
            return fail(error, ERROR_USAGE,
                        "a dial9 trace holds one process, and two had the PID %u; choose one with "
                        "--since or --until",
                        process->pid);
        if ((!last || last->pid != process->pid) && ++count <= MAX_LISTED_PROCESSES)
            g_string_append_printf(list, "%s%u (%s)", last ? ", " : "", process->pid,
                                   process->name ? process->name : "");
    }
    return count <= 1 ||
           fail(error, ERROR_USAGE,
                "a dial9 trace holds one process, and here are %u; choose one with --pid: %s%s",
                count, list->str, count > MAX_LISTED_PROCESSES ? ", ..." : "");
}

/* In a program without Tokio, every thread is a worker. */
static void appoint_workers(Dial9 *dial9, const Summary *summary)
{
    for (guint i = 0; i < summary->threads->len; i++) {
        const TraceThread *thread = thread_at(summary, i);
        if (g_hash_table_size(dial9->tokio_threads) &&
            !g_hash_table_contains(dial9->tokio_threads, thread))
            continue;
        guint index = dial9->worker_list->len;
        Worker *worker = g_new(Worker, 1);
        *worker = (Worker){index < FIRST_RESERVED_ID ? index : index + 2, thread->tid};
        g_ptr_array_add(dial9->worker_list, worker);
        g_hash_table_insert(dial9->workers, trace_ref(thread), worker);
    }
}

static void park(Dial9 *dial9, Worker *worker, uint64_t time_ns)
{
    dial9_writer_add(dial9->writer, DIAL9_PARK, time_ns,
                     (uint64_t[]){worker->id, 0, worker->running_ns, worker->tid});
    worker->phase = PARKED;
}

static void unpark(Dial9 *dial9, Worker *worker, uint64_t time_ns)
{
    dial9_writer_add(
        dial9->writer, DIAL9_UNPARK, time_ns,
        (uint64_t[]){worker->id, 0, worker->running_ns, worker->queued_ns, worker->tid});
    worker->phase = ACTIVE;
    worker->queued_ns = 0;
}

/*
 * Ends what is known of a worker. Readers ignore the time from an unpark to another unpark, or to
 * the end of the trace.
 */
static void lose_sight(Dial9 *dial9, Worker *worker)
{
    if (worker->phase == ACTIVE)
        park(dial9, worker, worker->reached_ns);
    if (worker->phase == PARKED)
        unpark(dial9, worker, worker->reached_ns);
    worker->phase = UNSEEN;
}

/* Where polls were not recorded, a worker's stall shows that a poll lasted at least that long. */
static void infer_poll(Dial9 *dial9, const Worker *worker, const Interval *wait)
{
    const TraceFrame *frame = stack_async_function(wait->stack);
    uint64_t place = dial9_writer_string(dial9->writer, frame ? frame->function : "[unknown]");
    dial9_writer_add(dial9->writer, DIAL9_POLL_START, wait->start_ns,
                     (uint64_t[]){worker->id, 0, 0, place});
    dial9_writer_add(dial9->writer, DIAL9_POLL_END, wait->end_ns, &worker->id);
}

static void write_interval(void *context, const Interval *interval)
{
    Dial9 *dial9 = context;
    Worker *worker = g_hash_table_lookup(dial9->workers, interval->thread);
    bool is_wait = thread_state_is_wait(interval->state);
    bool is_idle = is_wait && !interval->is_stall;
    /* A sleep without its stack may have been a park or a stall. */
    if (!worker || !thread_filter_matches(dial9->filter, interval->thread) ||
        interval->state == THREAD_UNKNOWN || (is_idle && trace_stack_is_missing(interval->stack)))
        return;

    if (interval->start_ns != worker->reached_ns)
        lose_sight(dial9, worker);
    uint64_t duration_ns = interval->end_ns - interval->start_ns;
    if (worker->phase == PARKED && interval->state == THREAD_RUNNABLE)
        worker->queued_ns += duration_ns;
    else if (worker->phase == UNSEEN || (worker->phase == PARKED && !is_idle))
        unpark(dial9, worker, interval->start_ns);
    if (worker->phase == ACTIVE && is_idle)
        park(dial9, worker, interval->start_ns);

    if (interval->state == THREAD_RUNNING)
        worker->running_ns += duration_ns;
    if (is_wait && !dial9->has_polls && is_in_async_task(stack_traits(interval->stack)))
        infer_poll(dial9, worker, interval);
    worker->reached_ns = interval->end_ns;
}

static uint64_t details_of(Dial9Writer *writer, const TraceEvent *event)
{
    g_autofree char *text = annotation_details_text(event);
    return dial9_writer_string(writer, text);
}

/*
 * The library's own events for resources and memory need what a trace lacks, such as an
 * allocation's address and true size. Those become custom events.
 */
static void write_annotation(Dial9 *dial9, const TraceEvent *event)
{
    Dial9Writer *writer = dial9->writer;
    const Worker *worker =
        event->thread ? g_hash_table_lookup(dial9->workers, event->thread) : NULL;
    uint64_t id = worker ? worker->id : NO_WORKER_ID, tid = event->thread ? event->thread->tid : 0;
    uint64_t start_ns = trace_event_start_ns(event), time_ns = event->time_ns;
    uint64_t name = dial9_writer_string(writer, annotation_name(event));
    const TraceEventLayout *layout = &trace_event_layouts[event->type];

    if (event->type == EVENT_POLL && worker) {
        dial9_writer_add(writer, DIAL9_POLL_START, start_ns,
                         (uint64_t[]){id, 0, event->value, name});
        dial9_writer_add(writer, DIAL9_POLL_END, time_ns, &id);
    } else if (event->type == EVENT_TASK_WAKE) {
        dial9_writer_add(writer, DIAL9_WAKE, time_ns,
                         (uint64_t[]){0, event->value, MIN(id, NO_WORKER_ID)});
    } else if (event->type == EVENT_SPAN) {
        const uint64_t values[] = {id, ++dial9->last_span_id, name};
        dial9_writer_add(writer, DIAL9_SPAN_ENTER, start_ns, values);
        dial9_writer_add(writer, DIAL9_SPAN_EXIT, time_ns, values);
    } else if (event->type == EVENT_COUNTER) {
        dial9_writer_add(writer, DIAL9_COUNTER, time_ns,
                         (uint64_t[]){name, details_of(writer, event), event->value});
    } else if (layout->stack && layout->value) {
        uint64_t stack = dial9_writer_stack(writer, event->stack);
        dial9_writer_add(writer, DIAL9_WEIGHTED, time_ns,
                         (uint64_t[]){name, tid, event->value, event->duration_ns, stack});
    } else {
        uint64_t kind = dial9_writer_string(writer, layout->name);
        dial9_writer_add(
            writer, DIAL9_ANNOTATION, time_ns,
            (uint64_t[]){kind, tid, name, details_of(writer, event), event->duration_ns});
    }
}

static bool write_event(void *context, const TraceEvent *event)
{
    Dial9 *dial9 = context;
    if (event_is_annotation(event) &&
        (!event->thread || thread_filter_matches(dial9->filter, event->thread)))
        write_annotation(dial9, event);
    if (!event->thread || !trace_event_needs_stack(event) || !trace_event_is_scheduling(event) ||
        !thread_filter_matches(dial9->filter, event->thread))
        return true;
    const Worker *worker = g_hash_table_lookup(dial9->workers, event->thread);
    uint64_t name = dial9_writer_string(dial9->writer, event->thread->name);
    uint64_t stack = dial9_writer_stack(dial9->writer, event->stack);
    uint64_t source = event->type == EVENT_SAMPLE ? SOURCE_CPU_CLOCK : SOURCE_SWITCH;
    dial9_writer_add(dial9->writer, DIAL9_SAMPLE, event->time_ns,
                     (uint64_t[]){worker ? worker->id : NO_WORKER_ID, event->thread->tid, source,
                                  name, stack, event->cpu});
    return !ferror(dial9->stream);
}

static void write_turns(Dial9Writer *writer, const GArray *turns, uint64_t since_ns)
{
    for (guint i = 0; i < turns->len; i++) {
        const Stall *turn = &g_array_index(turns, Stall, i);
        uint64_t start_ns = MAX(stall_start_ns(turn), since_ns);
        g_autofree char *text = stall_main_activity(turn);
        uint64_t kind = dial9_writer_string(writer, stall_state_name(turn));
        uint64_t activity = dial9_writer_string(writer, text);
        uint64_t stack = dial9_writer_stack(writer, turn->interval.stack);
        dial9_writer_add(writer, DIAL9_TURN, start_ns,
                         (uint64_t[]){kind, turn->interval.thread->tid, turn->end_ns - start_ns,
                                      turn->usual_ns, activity, stack});
    }
}

static void write_trace(Dial9 *dial9, Selection *selection, const Summary *summary,
                        const GArray *turns)
{
    g_autoptr(Dial9Writer) writer = dial9_writer_new(dial9->stream);
    dial9->writer = writer;
    uint64_t wall_ns = reader_clock_wall_ns(&selection->reader->clock, selection->window.since_ns);
    dial9_writer_add(writer, DIAL9_CLOCK_SYNC, selection->window.since_ns, &wall_ns);

    g_autoptr(GArray) notices = overview_notices(summary);
    for (guint i = 0; i < notices->len; i++) {
        const Notice *notice = &g_array_index(notices, Notice, i);
        uint64_t text = dial9_writer_string(writer, notice->text);
        dial9_writer_add(
            writer, DIAL9_NOTICE, notice->start_ns,
            (uint64_t[]){text, notice->end_ns - notice->start_ns, notice->lost_events});
    }

    write_turns(writer, turns, selection->window.since_ns);
    appoint_workers(dial9, summary);
    trace_replay(selection->reader, selection->window,
                 &(TraceConsumer){dial9, write_event, write_interval});
    for (guint i = 0; i < dial9->worker_list->len; i++)
        lose_sight(dial9, dial9->worker_list->pdata[i]);
}

static GHashTable *table_by_identity(void)
{
    return g_hash_table_new_full(trace_thread_identity_hash, trace_thread_identity_equal,
                                 trace_release, NULL);
}

static bool write_dial9(Export *export, GError **error)
{
    g_autoptr(GHashTable) tokio_threads = table_by_identity();
    g_autoptr(GHashTable) workers = table_by_identity();
    g_autoptr(GPtrArray) worker_list = g_ptr_array_new_with_free_func(g_free);
    Dial9 dial9 = {&export->selection->filter, object_cache_make(NULL), tokio_threads, workers,
                   worker_list};
    g_autoptr(LongTurns) turns = long_turns_new(G_MAXUINT);
    g_autoptr(Summary) summary = overview_take_with_turns(
        export->selection,
        &(TraceConsumer){&dial9, find_workers_by_event, find_workers_by_interval}, turns);
    object_cache_clear(&dial9.verdicts);

    if (!check_one_process(summary, error) || !(dial9.stream = export_open(export, error)))
        return false;
    write_trace(&dial9, export->selection, summary, long_turns_finish(turns));
    return true;
}

const Exporter dial9_exporter = {
    .name = "dial9",
    .endings = {".dial9", ".bin"},
    .write = write_dial9,
};
