/* Puts a stack on a line of text. */
#pragma once

#include "lib/events/model.h"

/*
 * From the program's call into the system towards the root, within about so many bytes. To fit, it
 * puts "..." for frames that are not the program's own, and then for the insides of its parts.
 * NULL if there are no frames.
 */
char *stack_line(const TraceStack *stack, size_t max_bytes);

/* Every frame. */
char *whole_stack_line(const TraceStack *stack);
