/* Sends g_message() and g_warning() to stderr, a line each, as text whatever they quote. */
#pragma once

#include <stdbool.h>

void log_setup(bool quiet);

/*
 * From now on a thread writes the lines, since stderr may be a file on a frozen disk or the socket
 * of a journal that is stuck. Lines that overflow its queue are counted, and the count is logged.
 */
void log_start_thread(void);

/* Blocks until every line is written. */
void log_flush(void);
