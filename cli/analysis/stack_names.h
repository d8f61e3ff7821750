/* How output names the frames of a stack. */
#pragma once

#include "lib/events/frame_names.h"

#include <jansson.h>

#define CUT_NAME "[cut]"

/*
 * Leaf first, as raw bytes: `function`, `function_[k]` or `module+0xOFFSET`, and at last CUT_NAME
 * unless the stack is whole. NULL is a stack of which all is cut.
 */
char **stack_names(const TraceStack *stack);
json_t *stack_json(const TraceStack *stack);

/* An object for each frame, with all that is known of it. Nothing stands for CUT_NAME. */
json_t *stack_frames_json(const TraceStack *stack);

/* Printable. Folded stacks have no escapes, so a semicolon becomes a colon. */
char *folded_name(const char *name);
