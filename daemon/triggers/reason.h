/* The sentence that says why a trigger fired. It is printable, whatever the target's names hold. */
#pragma once

#include "lib/stalls/wait_classifier.h"

char *reason_for_wait(const Interval *wait, WaitKind kind);

/* For EVENT_CRASH and EVENT_OOM. */
char *reason_for_span(const TraceEvent *event); /* or a poll */
char *reason_for_death(const TraceEvent *event);
