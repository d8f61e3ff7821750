/* A kernel trace in LTTng's terms, for Trace Compass and babeltrace2. */
#include "cli/analysis/annotations.h"
#include "cli/export/ctf_writer.h"
#include "cli/export/exporter.h"
#include "cli/export/overview.h"
#include "cli/export/schedule.h"
#include "cli/export/thread_texts.h"
#include "lib/stalls/stall_words.h"

/* Trace Compass reads states by their values before Linux 4.14, and shows parked as unknown. */
static const KernelStates kernel_states = {.exited = 0x40, .parked = 0x200};

#define UNKNOWN_PARENT 0
#define UNKNOWN_STATUS 0

typedef struct Ctf {
    CtfWriter *writer;
    ObjectCache names;
} Ctf;

static void on_thread(void *context, uint64_t time_ns, uint16_t cpu, const TraceThread *thread,
                      bool reuses_tid)
{
    Ctf *ctf = context;
    g_autoptr(GRefString) name = thread_text(&ctf->names, thread);
    if (reuses_tid)
        ctf_writer_add(ctf->writer, cpu, time_ns, CTF_PROCESS_FREE, (CtfValue[]){{thread->tid}});
    CtfValue values[] = {
        {thread->tid}, {thread->process->pid}, {UNKNOWN_PARENT}, {.text = name}, {UNKNOWN_STATUS}};
    ctf_writer_add(ctf->writer, cpu, time_ns, CTF_PROCESS_STATE, values);
}

static void on_switch(void *context, const Switch *change)
{
    Ctf *ctf = context;
    g_autoptr(GRefString) prev_name = thread_text(&ctf->names, change->prev);
    g_autoptr(GRefString) next_name = thread_text(&ctf->names, change->next);
    CtfValue values[] = {
        {.text = prev_name},
        {tid_or_zero(change->prev)},
        {switch_kernel_state(change, kernel_states)},
        {.text = next_name},
        {tid_or_zero(change->next)},
        {change->is_synthetic},
    };
    ctf_writer_add(ctf->writer, change->cpu, change->time_ns, CTF_SWITCH, values);
}

static void on_wakeup(void *context, const TraceEvent *event, uint16_t cpu)
{
    Ctf *ctf = context;
    g_autoptr(GRefString) name = thread_text(&ctf->names, event->thread);
    CtfValue values[] = {{.text = name},
                         {event->thread->tid},
                         {event->cpu},
                         {.text = waker_context_name(event->detail)},
                         {tid_or_zero(event->other)}};
    ctf_writer_add(ctf->writer, cpu, event->time_ns, CTF_WAKING, values);
}

static char *stack_text(const TraceStack *stack)
{
    g_auto(GStrv) functions = stack_names(stack);
    g_autofree char *joined = g_strjoinv(" < ", functions);
    return text_printable(joined);
}

static void on_sample(void *context, const TraceEvent *event)
{
    Ctf *ctf = context;
    g_autoptr(GRefString) name = thread_text(&ctf->names, event->thread);
    g_autofree char *stack = stack_text(event->stack);
    CtfValue values[] = {{.text = name}, {event->thread->tid}, {.text = stack}};
    ctf_writer_add(ctf->writer, event->cpu, event->time_ns, CTF_SAMPLE, values);
}

static void on_annotation(void *context, const TraceEvent *event)
{
    Ctf *ctf = context;
    const TraceEventLayout *layout = &trace_event_layouts[event->type];
    g_autoptr(GRefString) thread = event->thread ? thread_text(&ctf->names, event->thread) : NULL;
    g_autofree char *name = text_printable(annotation_name(event));
    g_autofree char *details = annotation_details_text(event);
    g_autofree char *stack = event->stack ? stack_text(event->stack) : NULL;
    CtfValue values[] = {
        {.text = layout->name}, {.text = thread ?: ""},  {tid_or_zero(event->thread)},
        {.text = name},         {(int64_t)event->value}, {(int64_t)event->duration_ns},
        {.text = details},      {.text = stack ?: ""},
    };
    ctf_writer_add(ctf->writer, layout->has_cpu ? event->cpu : CTF_NO_CPU, event->time_ns,
                   CTF_ANNOTATION, values);
}

static bool has_failed(void *ctf)
{
    return ctf_writer_has_failed(((Ctf *)ctf)->writer);
}

static void write_notice(CtfWriter *writer, uint64_t start_ns, uint64_t end_ns, const char *text)
{
    ctf_writer_add(writer, CTF_NO_CPU, start_ns, CTF_NOTICE,
                   (CtfValue[]){{.text = text}, {(int64_t)(end_ns - start_ns)}});
}

/* A reader takes the first and last events for the ends of the trace. */
static void write_notices(CtfWriter *writer, const Summary *summary)
{
    TraceWindow window = summary->window;
    write_notice(writer, window.since_ns, window.since_ns, "window starts");
    g_autoptr(GArray) notices = overview_notices(summary);
    for (guint i = 0; i < notices->len; i++) {
        const Notice *notice = &g_array_index(notices, Notice, i);
        write_notice(writer, notice->start_ns, notice->end_ns, notice->text);
        if (notice->lost_events)
            ctf_writer_add_loss(writer, notice->start_ns, notice->end_ns, notice->lost_events);
    }
    write_notice(writer, window.until_ns, window.until_ns, "window ends");
}

static void write_turns(Ctf *ctf, const GArray *turns, uint64_t since_ns)
{
    for (guint i = 0; i < turns->len; i++) {
        const Stall *turn = &g_array_index(turns, Stall, i);
        uint64_t start_ns = MAX(stall_start_ns(turn), since_ns);
        g_autoptr(GRefString) name = thread_text(&ctf->names, turn->interval.thread);
        g_autofree char *activity = stall_main_activity(turn);
        g_autofree char *stack = turn->interval.stack ? stack_text(turn->interval.stack) : NULL;
        CtfValue values[] = {
            {.text = stall_state_name(turn)},
            {.text = name},
            {turn->interval.thread->tid},
            {(int64_t)(turn->end_ns - start_ns)},
            {(int64_t)turn->usual_ns},
            {.text = activity},
            {.text = stack ?: ""},
        };
        ctf_writer_add(ctf->writer, CTF_NO_CPU, start_ns, CTF_TURN, values);
    }
}

static bool write_ctf(Export *export, GError **error)
{
    g_autoptr(CtfWriter) writer = ctf_writer_open(export->path, error);
    if (!writer)
        return false;
    Selection *selection = export->selection;
    g_autoptr(Corrections) corrections = corrections_new(selection->window);
    TraceConsumer consumer = corrections_consumer(corrections);
    g_autoptr(LongTurns) turns = long_turns_new(G_MAXUINT);
    g_autoptr(Summary) summary = overview_take_with_turns(selection, &consumer, turns);

    Ctf ctf = {writer, thread_texts_make()};
    write_notices(writer, summary);
    write_turns(&ctf, long_turns_finish(turns), selection->window.since_ns);
    schedule_replay(selection, corrections,
                    &(ScheduleSink){&ctf, on_thread, on_switch, on_wakeup, on_sample, has_failed,
                                    on_annotation});
    object_cache_clear(&ctf.names);

    uint64_t since_ns = selection->window.since_ns;
    int64_t wall_ns = reader_clock_wall_ns(&selection->reader->clock, since_ns);
    return ctf_writer_commit(writer, overview_origin(selection), wall_ns - (int64_t)since_ns,
                             error);
}

const Exporter ctf_exporter = {
    .name = "ctf",
    .endings = {".ctf"},
    .is_directory = true,
    .write = write_ctf,
};
