/*
 * A shell loop starts 50,000 threads a minute. Past a limit, those that have ended are shown as
 * sums, each under a stand-in: a thread with ids of 0, named after its process and its pool.
 */
#pragma once

#include "lib/events/model.h"

/* When so many have ended, all but the longest-lived are summed. */
#define MAX_ENDED_THREADS 20000
#define KEPT_ENDED_THREADS 5000

typedef struct StandIns StandIns;

StandIns *stand_ins_new(void);
void stand_ins_free(StandIns *stand_ins);

/* The result is borrowed. Past a thousand stand-ins, new names share one that is called [other]. */
const TraceThread *stand_in_for(StandIns *stand_ins, const TraceThread *thread);
