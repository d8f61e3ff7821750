/* Writes a window of a source as a trace that stands alone and reads just as the window does. */
#pragma once

#include "lib/trace/replay.h"

/* `event_count` gets how many events were copied. */
bool trace_extract(TraceReader *reader, TraceWindow window, TraceSink sink, void *context,
                   uint64_t *event_count, GError **error);
