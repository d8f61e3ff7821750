#include "cli/export/overview.h"

#include "cli/terminal/output.h"

#include <inttypes.h>

Summary *overview_take(Selection *selection, const TraceConsumer *consumer)
{
    Summary *summary = summary_new(selection->window);
    summary->incidents.limit = G_MAXUINT;
    TraceConsumer sums = summary_consumer(summary), first = *consumer;
    first.next = &sums;
    sums.next = consumer->next;
    selection_replay(selection, &first);
    summary_finish(summary);

    g_autofree char *losses = summary_loss_message(summary);
    if (losses)
        output_warning("%s", losses);
    return summary;
}

Summary *overview_take_with_turns(Selection *selection, const TraceConsumer *consumer,
                                  LongTurns *turns)
{
    TraceConsumer first = *consumer, collector = long_turns_consumer(turns);
    first.next = &collector;
    return overview_take(selection, &first);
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
        return g_strdup_printf("gap: %s (%" PRIu64 " events)", incident_gap_reason(incident),
                               incident->value);
    return g_strconcat("gap: ", incident_gap_reason(incident), NULL);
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
