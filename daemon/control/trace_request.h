/* Finds the trace that a `read` asks for, without the loop having to look at a file. */
#pragma once

#include "daemon/control/transfer.h"
#include "daemon/store/store.h"

/* The callee takes the transfer, which is NULL if there is an error. */
typedef void (*TraceFound)(void *context, Transfer *transfer, uint64_t bytes, const GError *error);

/* Each takes its second argument, and calls back once: perhaps at once, and even if the disk hangs.
 */
void trace_request_history(Store *store, HistoryQuery *query, TraceFound found, void *context);
void trace_request_snapshot(Store *store, GPtrArray *chunks, TraceFound found, void *context);
