/* A trace for Perfetto: ftrace's switches and wakeups, stack samples, and tracks for the gaps. */
#include "cli/export/exporter.h"
#include "cli/export/overview.h"
#include "cli/export/perfetto_tracks.h"
#include "cli/export/schedule.h"
#include "cli/export/thread_texts.h"

enum {
    CLOCK_ID_REALTIME = 1,
    CLOCK_ID_MONOTONIC = 3,
    CLOCK_ID_BOOTTIME = 6
};
enum {
    MODE_KERNEL = 1,
    MODE_USER = 2
};

static const KernelStates kernel_states = {.exited = 0x10, .parked = 0x40};

static const uint32_t context_flags[WAKER_CONTEXT_COUNT] = {
    [WAKER_IRQ] = 0x08,
    [WAKER_SOFTIRQ] = 0x10,
};

#define WINDOW_TRACK INCIDENT_KIND_COUNT

static const char *const track_names[] = {
    [INCIDENT_GAP] = "dial9d: gaps",
    [INCIDENT_SHED] = "dial9d: shedding",
    [INCIDENT_DEATH] = "dial9d: crashes",
    [WINDOW_TRACK] = "dial9d: window",
};

typedef struct Perfetto {
    PerfettoPackets packets;
    ObjectCache names;
    ObjectCache wakers; /* the waking threads that have been described already */
    GHashTable *annotation_tracks;
    unsigned described_tracks;
} Perfetto;

static void write_bundle(Perfetto *perfetto, Perfetto__FtraceEventBundle bundle)
{
    perfetto_write(&perfetto->packets,
                   (Perfetto__TracePacket){PERFETTO(trace_packet), .ftrace_events = &bundle});
}

static void write_ftrace(Perfetto *perfetto, uint16_t cpu, Perfetto__FtraceEvent event)
{
    write_bundle(perfetto, (Perfetto__FtraceEventBundle){PERFETTO(ftrace_event_bundle), cpu, 1,
                                                         (Perfetto__FtraceEvent *[]){&event}});
}

static void describe_thread(Perfetto *perfetto, uint64_t time_ns, const TraceThread *thread)
{
    const TraceProcess *owner = thread->process;
    g_autoptr(GRefString) name = thread_text(&perfetto->names, thread);
    g_autofree char *command = text_printable(owner->name ? owner->name : "");
    Perfetto__Process process = {PERFETTO(process), owner->pid, 1, &command};
    Perfetto__Thread member = {PERFETTO(thread), thread->tid, name, owner->pid};
    Perfetto__ProcessTree tree = {PERFETTO(process_tree), owner->name != NULL,
                                  (Perfetto__Process *[]){&process}, 1,
                                  (Perfetto__Thread *[]){&member}};
    perfetto_write_at(&perfetto->packets, time_ns,
                      (Perfetto__TracePacket){PERFETTO(trace_packet), .process_tree = &tree});
}

/*
 * Perfetto ends a process when its leader is freed, though other threads may run on. So a thread is
 * freed only when its id is reused, and a moment earlier, since packets of equal times may change
 * places.
 */
static void on_thread(void *perfetto, uint64_t time_ns, uint16_t cpu, const TraceThread *thread,
                      bool reuses_tid)
{
    Perfetto__SchedProcessFreeFtraceEvent freed = {PERFETTO(sched_process_free_ftrace_event),
                                                   thread->tid};
    if (reuses_tid)
        write_ftrace(perfetto, cpu,
                     (Perfetto__FtraceEvent){PERFETTO(ftrace_event), time_ns - 1,
                                             .sched_process_free = &freed});
    describe_thread(perfetto, time_ns, thread);
}

static void on_switch(void *context, const Switch *change)
{
    Perfetto *perfetto = context;
    g_autoptr(GRefString) prev_name = thread_text(&perfetto->names, change->prev);
    g_autoptr(GRefString) next_name = thread_text(&perfetto->names, change->next);
    Perfetto__SchedSwitchFtraceEvent fields = {
        PERFETTO(sched_switch_ftrace_event),
        .prev_comm = prev_name,
        .prev_pid = tid_or_zero(change->prev),
        .prev_state = switch_kernel_state(change, kernel_states),
        .next_comm = next_name,
        .next_pid = tid_or_zero(change->next),
    };
    write_ftrace(perfetto, change->cpu,
                 (Perfetto__FtraceEvent){PERFETTO(ftrace_event), change->time_ns, fields.prev_pid,
                                         .sched_switch = &fields});
}

static void on_wakeup(void *context, const TraceEvent *event, uint16_t cpu)
{
    Perfetto *perfetto = context;
    const TraceThread *waker = event->other;
    if (tid_or_zero(waker) && !object_cache_get(&perfetto->wakers, waker)) {
        object_cache_put(&perfetto->wakers, waker, perfetto);
        describe_thread(perfetto, event->time_ns, waker);
    }
    g_autoptr(GRefString) name = thread_text(&perfetto->names, event->thread);
    Perfetto__SchedWakingFtraceEvent fields = {PERFETTO(sched_waking_ftrace_event), name,
                                               event->thread->tid, event->cpu};
    write_ftrace(perfetto, cpu,
                 (Perfetto__FtraceEvent){
                     PERFETTO(ftrace_event),
                     .timestamp = event->time_ns,
                     .pid = tid_or_zero(waker),
                     .has_common_flags = true,
                     .common_flags = context_flags[event->detail],
                     .sched_waking = &fields,
                 });
}

static void on_sample(void *context, const TraceEvent *event)
{
    Perfetto *perfetto = context;
    const TraceStack *stack = event->stack;
    Perfetto__PerfSample sample = {
        PERFETTO(perf_sample),
        .cpu = event->cpu,
        .pid = event->thread->process->pid,
        .tid = event->thread->tid,
        .callstack_iid = perfetto_stack_iid(&perfetto->packets, stack),
    };
    if (stack && stack->depth)
        sample.cpu_mode = stack->frames[0]->module ? MODE_USER : MODE_KERNEL;
    perfetto_write_at(&perfetto->packets, event->time_ns,
                      (Perfetto__TracePacket){PERFETTO(trace_packet), .perf_sample = &sample});
}

static void on_annotation(void *context, const TraceEvent *event)
{
    Perfetto *perfetto = context;
    perfetto_write_annotation(&perfetto->packets, perfetto->annotation_tracks, event);
}

static bool has_failed(void *perfetto)
{
    return ferror(((Perfetto *)perfetto)->packets.stream);
}

static void write_slice(Perfetto *perfetto, unsigned track, uint64_t start_ns, uint64_t end_ns,
                        const char *text)
{
    uint64_t uuid = track + 1;
    Perfetto__TrackDescriptor descriptor = {PERFETTO(track_descriptor), uuid,
                                            (char *)track_names[track]};
    if (!(perfetto->described_tracks >> track & 1))
        perfetto_write(
            &perfetto->packets,
            (Perfetto__TracePacket){PERFETTO(trace_packet), .track_descriptor = &descriptor});
    perfetto->described_tracks |= 1U << track;

    Perfetto__TrackEvent begin = {PERFETTO(track_event), SLICE_BEGIN, uuid, (char *)text};
    Perfetto__TrackEvent end = {PERFETTO(track_event), SLICE_END, uuid};
    perfetto_write_at(&perfetto->packets, start_ns,
                      (Perfetto__TracePacket){PERFETTO(trace_packet), .track_event = &begin});
    perfetto_write_at(&perfetto->packets, end_ns,
                      (Perfetto__TracePacket){PERFETTO(trace_packet), .track_event = &end});
}

/* ftrace's times are on the boot clock, so that is declared to be the monotonic one. */
static void describe_machine(Perfetto *perfetto, const Selection *selection)
{
    uint64_t time_ns = selection->window.since_ns;
    Perfetto__Clock boot = {PERFETTO(clock), CLOCK_ID_BOOTTIME, time_ns};
    Perfetto__Clock monotonic = {PERFETTO(clock), CLOCK_ID_MONOTONIC, time_ns};
    Perfetto__Clock wall = {PERFETTO(clock), CLOCK_ID_REALTIME,
                            reader_clock_wall_ns(&selection->reader->clock, time_ns)};
    Perfetto__ClockSnapshot clocks = {PERFETTO(clock_snapshot), 3,
                                      (Perfetto__Clock *[]){&boot, &monotonic, &wall}};
    perfetto_write(&perfetto->packets,
                   (Perfetto__TracePacket){PERFETTO(trace_packet), .clock_snapshot = &clocks});

    g_autofree char *release = text_printable(overview_origin(selection)->kernel);
    g_autofree char *machine = text_printable(overview_origin(selection)->machine);
    Perfetto__Utsname kernel = {PERFETTO(utsname), "Linux", release, machine};
    Perfetto__SystemInfo system = {PERFETTO(system_info), &kernel};
    perfetto_write_at(&perfetto->packets, time_ns,
                      (Perfetto__TracePacket){PERFETTO(trace_packet), .system_info = &system});
}

static void write_notices(Perfetto *perfetto, const Selection *selection, const Summary *summary)
{
    g_autofree char *session = text_printable(overview_origin(selection)->session);
    write_slice(perfetto, WINDOW_TRACK, summary->window.since_ns, summary->window.until_ns,
                session);
    g_autoptr(GArray) notices = overview_notices(summary);
    for (guint i = 0; i < notices->len; i++) {
        const Notice *notice = &g_array_index(notices, Notice, i);
        write_slice(perfetto, notice->kind, notice->start_ns, notice->end_ns, notice->text);
    }
    if (summary->incidents.lost_events)
        write_bundle(perfetto,
                     (Perfetto__FtraceEventBundle){PERFETTO(ftrace_event_bundle),
                                                   .has_lost_events = true, .lost_events = true});
}

static bool write_perfetto(Export *export, GError **error)
{
    Selection *selection = export->selection;
    g_autoptr(Corrections) corrections = corrections_new(selection->window);
    TraceConsumer consumer = corrections_consumer(corrections);
    g_autoptr(LongTurns) turns = long_turns_new(G_MAXUINT);
    g_autoptr(Summary) summary = overview_take_with_turns(selection, &consumer, turns);
    FILE *stream = export_open(export, error);
    if (!stream)
        return false;

    g_autoptr(GHashTable) annotation_tracks = track_table_new(NULL);
    Perfetto perfetto = {perfetto_packets_make(stream), thread_texts_make(),
                         object_cache_make(NULL), annotation_tracks};
    describe_machine(&perfetto, selection);
    write_notices(&perfetto, selection, summary);
    schedule_replay(selection, corrections,
                    &(ScheduleSink){&perfetto, on_thread, on_switch, on_wakeup, on_sample,
                                    has_failed, on_annotation});
    const GArray *stalls = long_turns_finish(turns);
    for (guint i = 0; i < stalls->len; i++)
        perfetto_write_long_turn(&perfetto.packets, annotation_tracks,
                                 &g_array_index(stalls, Stall, i), selection->window.since_ns);
    perfetto_packets_clear(&perfetto.packets);
    object_cache_clear(&perfetto.names);
    object_cache_clear(&perfetto.wakers);
    return true;
}

const Exporter perfetto_exporter = {
    .name = "perfetto",
    .endings = {".pftrace", ".perfetto-trace", ".perfetto"},
    .write = write_perfetto,
};
