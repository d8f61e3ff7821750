/* The first pass of an export, which finds out what its threads are and what it lacks. */
#pragma once

#include "cli/analysis/long_turns.h"
#include "cli/analysis/summary.h"
#include "cli/selection/selection.h"

/*
 * Replays the selection into a summary and into `consumer`, and warns of losses. The summary lists
 * every gap. If the consumer takes no digests, their time is a gap too.
 */
Summary *overview_take(Selection *selection, const TraceConsumer *consumer);
Summary *overview_take_with_turns(Selection *selection, const TraceConsumer *consumer,
                                  LongTurns *turns);

static inline const IncidentList *overview_gaps(const Summary *summary)
{
    return &summary->incidents.lists[INCIDENT_GAP];
}

/* The origin of the segment in which the window starts. */
const TraceOrigin *overview_origin(const Selection *selection);

/* Something to tell the reader of a timeline: a gap, a stretch of shedding, or a crash. */
typedef struct Notice {
    IncidentKind kind;
    uint64_t start_ns;
    uint64_t end_ns;
    uint64_t lost_events;
    char *text; /* printable */
} Notice;

/* Returns Notices in the order of their starts. Those of one kind do not overlap. */
GArray *overview_notices(const Summary *summary);
