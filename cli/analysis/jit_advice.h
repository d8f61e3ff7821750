/* How to make each runtime's generated code walkable and named. */
#pragma once

#include "lib/events/model.h"

/* A member is NULL if nothing is known to help. */
typedef struct JitAdvice {
    const char *for_unwinding;
    const char *for_names;
} JitAdvice;

/* Knows the runtime by the files in the stack, or else by the name of the process. */
JitAdvice jit_advice(const TraceProcess *process, const TraceStack *stack);
