/* Turns the scheduler's records into events for each subscription that records their thread. */
#pragma once

#include "daemon/targets/targets.h"

#define STRANGER_COUNT 1024

typedef struct Translator {
    Targets *targets;
    Counters *counters;
    uint64_t sampled_freq;      /* at which the CPU clocks run: the highest that anyone wants */
    uint32_t stray_tid;         /* the latest thread that is marked, but not on the roster */
    uint64_t unplaced_events;   /* of such threads */
    uint64_t unbroken_since_ns; /* no switch has been lost since */
    GArray *to_sweep;
    const TraceThread *strangers[STRANGER_COUNT];
} Translator;

void translator_clear(Translator *translator);

void translate_switch(Translator *translator, const struct switch_record *record);
void translate_wakeup(Translator *translator, const struct wakeup_record *record);
void translate_sample(Translator *translator, const struct stack_record *record);
void translate_found(Translator *translator, const struct stack_record *record);

/* Steps for the sources that have files of their own. */

/* Fills in all of `event` but its thread, and returns that, or NULL if it is not on the roster. */
const Thread *translate_weighted(Translator *translator, const struct weighted_record *record,
                                 TraceEventType type, TraceEvent *event);

/* Each sets the event's thread, and charges the subscription for the work. */
void view_deliver(const View *view, TraceEvent *event);
void view_deliver_sample(const View *view, TraceEvent *event);
