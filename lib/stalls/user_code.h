/*
 * Picks from a stack, or a thread's name, what a programmer would recognise as theirs. Every stack
 * here may be NULL, unless its function returns an index.
 */
#pragma once

#include "lib/stalls/traits.h"

/* The program's innermost function. It is the depth if there is none, or a task has inlined it. */
uint32_t program_index(const TraceStack *stack);

/* What that function called, if it is named; else where the program entered libc, or itself. */
uint32_t call_index(const TraceStack *stack);

/* The name at program_index(), or NULL. */
const char *program_function(const TraceStack *stack);

/* The one user frame that best tells a reader where a thread was, or NULL. It may be unnamed. */
const TraceFrame *known_frame(const TraceStack *stack);

/* Of a stack inside an async task: the program's innermost async function, or NULL. */
const TraceFrame *stack_async_function(const TraceStack *stack);

/* That function as its source names it; if it was inlined away, program_function(). */
char *async_function(const TraceStack *stack);

/* Whether two frames are of one function, as far as names tell. */
bool frames_look_alike(const TraceFrame *a, const TraceFrame *b);

/* The thread's name with `*` for each number in it, and so a glob for --thread. */
char *pool_name(const TraceThread *thread);
