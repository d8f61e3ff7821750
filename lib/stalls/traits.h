/*
 * What the tables in runtimes/ make of a frame or a stack. Every stack here may be NULL. Like the
 * frames themselves, the cache behind this belongs to the process and is not thread-safe.
 */
#pragma once

#include "lib/events/model.h"
#include "lib/stalls/runtimes/table.h"

/* A bit for each Trait and WaitKind. */
typedef uint64_t Traits;

static inline bool has_trait(Traits traits, unsigned trait)
{
    return traits >> trait & 1;
}

/* Inlined calls count for no kind of wait and no home, so that DWARF changes no verdict. */
Traits stack_traits(const TraceStack *stack);

/* Less those that depend on the rest of its stack. */
Traits frame_traits(const TraceFrame *frame);

static inline bool stack_has_trait(const TraceStack *stack, unsigned trait)
{
    return has_trait(stack_traits(stack), trait);
}

/* Whether it lies in libc, the loader or the like. */
bool frame_is_of_system_library(const TraceFrame *frame);

/* Whether it is a named function that is not of the kernel, such a library or a runtime. */
bool frame_is_of_program(const TraceFrame *frame);

/* Or NULL. */
const Reason *stack_reason(const TraceStack *stack);

/* The innermost function of the stack that is one of the reason's operations, or NULL. */
const char *reason_operation(const Reason *reason, const TraceStack *stack);

/* A bit for each runtime that the stack shows, and what cannot be seen in those runtimes. */
unsigned stack_runtimes(const TraceStack *stack);
GPtrArray *blind_spot_sentences(unsigned runtimes);

/* Globs for functions. They are compiled into an array of GPatternSpec. */
GPtrArray *function_patterns_new(const char *globs, const char *separator);
bool function_patterns_fit(const GPtrArray *patterns, const char *function);
