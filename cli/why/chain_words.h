/* Says in words what a chain found. Each string is new, and holds raw bytes from the trace. */
#pragma once

#include "cli/why/chain.h"

/* "worker-3 waited 212ms for a lock in cache_get" */
char *stall_sentence(const Chain *chain);

/* "Cause: for 194 ms, flusher[7] waited for the disk in ...", and then its chain_reasons(). */
char *cause_sentence(const Chain *chain);

/* Of the stalls that are folded into it, or NULL. */
char *others_sentence(const Chain *chain);

/* "flusher[7] woke it from cache_unlock", or NULL if no thread did. */
char *waker_sentence(const TraceThread *waker, const TraceStack *waker_stack);

/* "flusher[7] waited for the disk in fsync under write_log, until an interrupt" */
char *part_sentence(const ChainPart *part);

/* "In all: 77% waiting for the disk, 23% running." */
char *activities_sentence(const Chain *chain);

/* "The chain ends at a timer." */
char *ending_sentence(const Chain *chain);

/* The caveats that a reader of this chain needs. */
GPtrArray *chain_notes(const Chain *chain);
