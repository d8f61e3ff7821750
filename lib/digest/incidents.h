/* Collects the rare events that a summary lists one by one, and works out how long each lasted. */
#pragma once

#include "lib/timeline/timeline.h"

/* Stored in digests, so it only grows. */
typedef enum IncidentKind {
    INCIDENT_GAP,   /* EVENT_LOST and EVENT_GAP */
    INCIDENT_SHED,  /* a stretch at one level of EVENT_SHED */
    INCIDENT_DEATH, /* EVENT_CRASH and EVENT_OOM */
    INCIDENT_KIND_COUNT,
} IncidentKind;

/* Holes are listed as gaps, with reasons that no event has. */
enum {
    GAP_MISSING = GAP_REASON_COUNT,
    GAP_REBOOT,
};

typedef struct IncidentList {
    GArray *listed; /* of TraceEvents with their durations, which hold references to threads */
    uint64_t unlisted;
    bool is_open; /* the last one is still going on */
} IncidentList;

typedef struct Incidents {
    IncidentList lists[INCIDENT_KIND_COUNT];
    unsigned limit; /* of each list */
    uint64_t lost_events;
} Incidents;

Incidents incidents_make(unsigned limit);
void incidents_clear(Incidents *incidents);

/*
 * Appends one whose duration is known, or joins it to the last if it carries on from that. An event
 * that is no incident is ignored.
 */
void incidents_append(Incidents *incidents, const TraceEvent *incident);
void incidents_merge(Incidents *incidents, const Incidents *later);

/* For time that the source does not cover. */
void incidents_add_hole(Incidents *incidents, uint64_t start_ns, uint64_t end_ns, bool is_reboot);

/* Lists the rest of a loss that began before a stretch of recorded time, unless it is listed. */
void incidents_resume(Incidents *incidents, const Checkpoint *states);

void incidents_follow(Incidents *incidents, const TraceEvent *event);

/* Takes every event. */
static inline void incidents_add(Incidents *incidents, const TraceEvent *event)
{
    if (G_UNLIKELY(event->type > EVENT_WAKEUP || incidents->lists[INCIDENT_GAP].is_open))
        incidents_follow(incidents, event);
}

/* Has those that are going on last up to `time_ns`. Ending them also closes them. */
void incidents_extend(Incidents *incidents, uint64_t time_ns);
void incidents_end(Incidents *incidents, uint64_t time_ns);

/* Has those that are going on in `earlier` start anew at `time_ns`. */
void incidents_carry_on(Incidents *incidents, const Incidents *earlier, uint64_t time_ns);

/* Of an incident of INCIDENT_GAP. */
const char *incident_gap_reason(const TraceEvent *gap);

static inline const TraceEvent *incident_at(const IncidentList *list, guint index)
{
    return &g_array_index(list->listed, TraceEvent, index);
}

static inline uint64_t incident_count(const IncidentList *list)
{
    return list->listed->len + list->unlisted;
}
