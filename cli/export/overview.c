#include "cli/export/overview.h"

#include "cli/terminal/output.h"

#include <inttypes.h>

typedef struct Tee {
    TraceConsumer summary;
    const TraceConsumer *other;
} Tee;

static bool pass_event(void *context, const TraceEvent *event)
{
    const Tee *tee = context;
    tee->summary.event(tee->summary.context, event);
    return !tee->other->event || tee->other->event(tee->other->context, event);
}

static void pass_interval(void *context, const Interval *interval)
{
    const Tee *tee = context;
    tee->summary.interval(tee->summary.context, interval);
    if (tee->other->interval)
        tee->other->interval(tee->other->context, interval);
}

static void pass_hole(void *context, const TraceHole *hole)
{
    const Tee *tee = context;
    tee->summary.hole(tee->summary.context, hole);
}

static void pass_digest(void *context, const TraceSegment *segment, Digest *digest)
{
    const Tee *tee = context;
    if (tee->other->digest) {
        tee->summary.digest(tee->summary.context, segment, digest);
        tee->other->digest(tee->other->context, segment, digest);
    } else {
        pass_hole(context, &(TraceHole){digest->start_ns, digest->end_ns});
    }
}

Summary *overview_take(Selection *selection, const TraceConsumer *consumer)
{
    Summary *summary = summary_new(selection->window);
    summary->incidents.limit = G_MAXUINT;
    Tee tee = {summary_consumer(summary), consumer};
    selection_replay(selection,
                     &(TraceConsumer){&tee, pass_event, pass_interval, pass_hole, pass_digest});
    summary_finish(summary);

    g_autofree char *losses = summary_loss_message(summary);
    if (losses)
        output_warning("%s", losses);
    return summary;
}

const TraceOrigin *overview_origin(const Selection *selection)
{
    const TraceReader *reader = selection->reader;
    size_t index = 0;
    while (index + 1 < reader->segments->len &&
           trace_reader_segment(reader, index)->end_ns < selection->window.since_ns)
        index++;
    return &trace_reader_segment(reader, index)->origin;
}

static char *describe(const TraceEvent *incident)
{
    if (incident->type == EVENT_SHED)
        return g_strconcat("shed: ", shedding_name(incident->detail), NULL);
    if (incident->type == EVENT_CRASH)
        return g_strdup_printf("crash: process %u, signal %" PRIu64, incident->thread->process->pid,
                               incident->value);
    if (incident->type == EVENT_OOM)
        return g_strdup_printf("oom: process %u", incident->thread->process->pid);
    if (incident->value)
        return g_strdup_printf("gap: %s (%" PRIu64 " events)", summary_gap_reason(incident),
                               incident->value);
    return g_strconcat("gap: ", summary_gap_reason(incident), NULL);
}

static void clear_notice(void *notice)
{
    g_free(((Notice *)notice)->text);
}

static int by_start(const void *a, const void *b)
{
    const Notice *first = a, *second = b;
    return (first->start_ns > second->start_ns) - (first->start_ns < second->start_ns);
}

GArray *overview_notices(const Summary *summary)
{
    GArray *notices = g_array_new(false, false, sizeof(Notice));
    g_array_set_clear_func(notices, clear_notice);
    for (IncidentKind kind = 0; kind < INCIDENT_KIND_COUNT; kind++) {
        const IncidentList *list = &summary->incidents.lists[kind];
        uint64_t reached_ns = 0;
        for (guint i = 0; i < list->listed->len; i++) {
            const TraceEvent *incident = incident_at(list, i);
            Notice notice = {
                .kind = kind,
                .start_ns = MAX(incident->time_ns, reached_ns),
                .end_ns = MAX(incident->time_ns + incident->duration_ns, reached_ns),
                .lost_events = kind == INCIDENT_GAP ? incident->value : 0,
                .text = describe(incident),
            };
            g_array_append_val(notices, notice);
            reached_ns = notice.end_ns;
        }
    }
    g_array_sort(notices, by_start);
    return notices;
}
