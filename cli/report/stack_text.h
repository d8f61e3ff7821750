/* Prints a stack as reports show it: leaf first, on as few lines as will hold it. */
#pragma once

#include "lib/events/model.h"

#define STACK_INDENT 6

void print_stack(const TraceStack *stack);
