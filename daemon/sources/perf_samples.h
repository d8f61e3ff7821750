/* --event: each subscription that asks for one has perf events of its own. */
#pragma once

#include "daemon/sources/scheduler.h"

typedef struct PerfSamples PerfSamples;

PerfSamples *perf_samples_new(Translator *translator);
void perf_samples_free(PerfSamples *samples);

/* Starts and stops events as the subscriptions want. `afresh` reopens those that run. */
bool perf_samples_update(PerfSamples *samples, bool afresh, GError **error);

void perf_samples_translate(PerfSamples *samples, const struct weighted_record *record);
