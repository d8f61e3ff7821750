#include "lib/digest/incidents.h"

static void release_incident(void *incident)
{
    trace_unref(((TraceEvent *)incident)->thread);
}

Incidents incidents_make(unsigned limit)
{
    Incidents incidents = {.limit = limit};
    for (int kind = 0; kind < INCIDENT_KIND_COUNT; kind++) {
        incidents.lists[kind].listed = g_array_new(false, false, sizeof(TraceEvent));
        g_array_set_clear_func(incidents.lists[kind].listed, release_incident);
    }
    return incidents;
}

void incidents_clear(Incidents *incidents)
{
    for (int kind = 0; kind < INCIDENT_KIND_COUNT; kind++)
        g_clear_pointer(&incidents->lists[kind].listed, g_array_unref);
}

static TraceEvent *last_of(const IncidentList *list)
{
    return list->listed->len ? (TraceEvent *)incident_at(list, list->listed->len - 1) : NULL;
}

static void extend(IncidentList *list, uint64_t time_ns)
{
    TraceEvent *last = last_of(list);
    if (list->is_open)
        last->duration_ns = MAX(time_ns, last->time_ns) - last->time_ns;
}

static void end(IncidentList *list, uint64_t time_ns)
{
    extend(list, time_ns);
    list->is_open = false;
}

/*
 * Whether an incident that starts where the last one ends is more of the same. One outage leaves
 * several signs: a mark as the daemon stops, a hole, and a mark as it starts; or a mark and a loss.
 */
static bool carries_on(const TraceEvent *last, const TraceEvent *next)
{
    if (last->type == EVENT_SHED)
        return last->detail == next->detail;
    if (last->type != EVENT_GAP)
        return false;
    if (next->type == EVENT_LOST)
        return last->detail == GAP_WRITE_FAILED && !last->duration_ns;
    if (next->detail == GAP_MISSING &&
        (last->detail == GAP_DAEMON_STOPPED || last->detail == GAP_PAUSED))
        return true;
    return last->detail == next->detail ||
           (last->detail == GAP_MISSING && next->detail == GAP_DAEMON_STOPPED);
}

/* Returns whether it is listed. */
static bool append(IncidentList *list, unsigned limit, const TraceEvent *incident)
{
    end(list, incident->time_ns);
    TraceEvent *last = last_of(list);
    if (last && last->time_ns + last->duration_ns == incident->time_ns &&
        carries_on(last, incident)) {
        last->duration_ns += incident->duration_ns;
        last->value += incident->value;
        if (last->detail == GAP_MISSING)
            last->detail = incident->detail;
        return true;
    }
    if (list->listed->len == limit) {
        list->unlisted++;
        return false;
    }
    trace_ref(incident->thread);
    g_array_append_vals(list->listed, incident, 1);
    return true;
}

/* Where the last of the listed losses ends, or 0. */
static uint64_t losses_end_ns(const IncidentList *gaps)
{
    uint64_t end_ns = 0;
    for (guint i = 0; i < gaps->listed->len; i++) {
        const TraceEvent *gap = incident_at(gaps, i);
        if (gap->type == EVENT_LOST || gap->detail == GAP_WRITE_FAILED)
            end_ns = MAX(end_ns, gap->time_ns + gap->duration_ns);
    }
    return end_ns;
}

void incidents_append(Incidents *incidents, const TraceEvent *incident)
{
    /* A loss of no events is the rest of one that was counted where it began. */
    if (incident->type == EVENT_LOST && !incident->value &&
        losses_end_ns(&incidents->lists[INCIDENT_GAP]) >= incident->time_ns + incident->duration_ns)
        return;
    if (incident->type == EVENT_LOST || incident->type == EVENT_GAP)
        append(&incidents->lists[INCIDENT_GAP], incidents->limit, incident);
    else if (incident->type == EVENT_SHED)
        append(&incidents->lists[INCIDENT_SHED], incidents->limit, incident);
    else if (incident->type == EVENT_CRASH || incident->type == EVENT_OOM)
        append(&incidents->lists[INCIDENT_DEATH], incidents->limit, incident);
}

void incidents_merge(Incidents *incidents, const Incidents *later)
{
    incidents->lost_events += later->lost_events;
    for (int kind = 0; kind < INCIDENT_KIND_COUNT; kind++) {
        const IncidentList *list = &later->lists[kind];
        incidents->lists[kind].unlisted += list->unlisted;
        for (guint i = 0; i < list->listed->len; i++)
            incidents_append(incidents, incident_at(list, i));
    }
}

static void begin(Incidents *incidents, IncidentKind kind, const TraceEvent *event)
{
    IncidentList *list = &incidents->lists[kind];
    list->is_open = append(list, incidents->limit, event);
}

/* A loss does not end the gap in which it falls, as one may while the timeline is shed. */
static void add_loss(Incidents *incidents, uint64_t time_ns, uint64_t duration_ns, uint64_t count)
{
    IncidentList *gaps = &incidents->lists[INCIDENT_GAP];
    bool was_open = gaps->is_open;
    uint8_t reason = was_open ? last_of(gaps)->detail : 0;
    incidents->lost_events += count;
    incidents_append(incidents, &(TraceEvent){.type = EVENT_LOST,
                                              .time_ns = time_ns,
                                              .duration_ns = duration_ns,
                                              .value = count});
    if (was_open && !gaps->is_open)
        begin(incidents, INCIDENT_GAP,
              &(TraceEvent){.type = EVENT_GAP, .detail = reason, .time_ns = time_ns});
}

void incidents_resume(Incidents *incidents, const Checkpoint *states)
{
    uint64_t left_ns = checkpoint_loss_left_ns(states);
    if (left_ns)
        add_loss(incidents, states->time_ns, left_ns, 0);
}

void incidents_add_hole(Incidents *incidents, uint64_t start_ns, uint64_t end_ns, bool is_reboot)
{
    incidents_end(incidents, start_ns);
    incidents_append(incidents, &(TraceEvent){.type = EVENT_GAP,
                                              .detail = is_reboot ? GAP_REBOOT : GAP_MISSING,
                                              .time_ns = start_ns,
                                              .duration_ns = end_ns - start_ns});
}

const char *incident_gap_reason(const TraceEvent *gap)
{
    if (gap->type == EVENT_LOST)
        return "lost";
    if (gap->detail < GAP_REASON_COUNT)
        return gap_reason_name(gap->detail);
    return gap->detail == GAP_REBOOT ? "reboot" : "missing";
}

void incidents_follow(Incidents *incidents, const TraceEvent *event)
{
    IncidentList *gaps = &incidents->lists[INCIDENT_GAP], *sheds = &incidents->lists[INCIDENT_SHED];
    if (gaps->is_open && trace_event_ends_gap(event, last_of(gaps)->detail))
        end(gaps, event->time_ns);

    if (event->type == EVENT_LOST) {
        add_loss(incidents, event->time_ns, event->duration_ns, event->value);
    } else if (event->type == EVENT_GAP) {
        end(sheds, event->time_ns);
        begin(incidents, INCIDENT_GAP, event);
    } else if (event->type == EVENT_SHED && event->detail == SHED_NOTHING) {
        end(sheds, event->time_ns);
    } else if (event->type == EVENT_SHED) {
        begin(incidents, INCIDENT_SHED, event);
    } else {
        incidents_append(incidents, event);
    }
}

void incidents_extend(Incidents *incidents, uint64_t time_ns)
{
    for (int kind = 0; kind < INCIDENT_KIND_COUNT; kind++)
        extend(&incidents->lists[kind], time_ns);
}

void incidents_end(Incidents *incidents, uint64_t time_ns)
{
    for (int kind = 0; kind < INCIDENT_KIND_COUNT; kind++)
        end(&incidents->lists[kind], time_ns);
}

void incidents_carry_on(Incidents *incidents, const Incidents *earlier, uint64_t time_ns)
{
    uint64_t loss_end_ns = losses_end_ns(&earlier->lists[INCIDENT_GAP]);
    if (loss_end_ns > time_ns)
        add_loss(incidents, time_ns, loss_end_ns - time_ns, 0);
    for (int kind = 0; kind < INCIDENT_KIND_COUNT; kind++) {
        const TraceEvent *last = last_of(&earlier->lists[kind]);
        if (earlier->lists[kind].is_open)
            begin(incidents, kind,
                  &(TraceEvent){.type = last->type, .detail = last->detail, .time_ns = time_ns});
    }
}
