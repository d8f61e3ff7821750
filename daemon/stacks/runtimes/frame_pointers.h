/* Tells whether a process's generated code keeps frame pointers, which no file says. */
#pragma once

#include "lib/events/model.h"

#include <sys/types.h>

/* V8's generated code always keeps them. V8 shows in the names of a stack's frames. */
bool stack_shows_v8(const TraceStack *stack);

/* The JVM's keeps them if it was started with an option that says so. */
bool process_preserves_frame_pointers(pid_t pid);

/* Many of V8's built-in functions, its bytecode handlers among them, set up no frame. */
bool frame_may_be_frameless(const TraceFrame *frame);
