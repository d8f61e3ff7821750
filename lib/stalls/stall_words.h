/* Says a stall in words, for a trigger's log and for `why` alike. Strings are new, and printable.
 */
#pragma once

#include "lib/stalls/stall.h"

/* "waited 212 ms for a lock in cache_get", which follows the thread's name. */
char *stall_predicate(const Stall *stall);

/* Of a turn: "running in keysCommand". */
char *stall_main_activity(const Stall *stall);

/* Appends `preposition` and the name of the stack's known_frame(), if it has one. */
void append_known_frame(GString *text, const char *preposition, const TraceStack *stack);

/* The same for the frames that samples share, where an unnamed one stands for many addresses. */
void append_shared_frame(GString *text, const char *preposition, const TraceStack *stack);
