/* The sentence that says why a trigger fired. It is printable, whatever the target's names hold. */
#pragma once

#include "lib/stalls/stall.h"

char *reason_for_stall(const Stall *stall);

char *reason_for_span(const TraceEvent *event);  /* or a poll */
char *reason_for_death(const TraceEvent *event); /* for EVENT_CRASH and EVENT_OOM */
