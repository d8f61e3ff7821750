/* Prints lists, sentences and stacks, indented and broken to fit 100 columns. */
#pragma once

#include "lib/events/model.h"

#define STACK_INDENT 6

/* Takes printable items, breaks lines between them, and shortens any that is too long. */
void print_wrapped(char **items, const char *separator, int indent);
void print_sentence(const char *printable, int indent);

/* Leaf first, at STACK_INDENT. */
void print_stack(const TraceStack *stack);
