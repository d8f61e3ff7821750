/* Picks from a stack, or a thread's name, what a programmer would recognise as theirs. */
#pragma once

#include "lib/events/model.h"

/* Whether it lies in libc, the loader or the like. */
bool frame_is_of_system_library(const TraceFrame *frame);

/* The innermost named function that is not of the kernel, libc or a language's runtime, or NULL. */
const char *program_function(const TraceStack *stack);

/* The async function as its source names it; if that was inlined away, program_function(). */
char *async_function(const TraceStack *stack);

/* Whether any frame's name fits one of the globs, which end in NULL. */
bool stack_has_function(const TraceStack *stack, const char *const *globs);

/* Whether it is of a job that Tokio runs on a thread of its own. */
bool is_blocking_job(const TraceStack *stack);

/* The thread's name with `*` for each number in it, and so a glob for --thread. */
char *pool_name(const TraceThread *thread);
