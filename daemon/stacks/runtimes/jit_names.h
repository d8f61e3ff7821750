/*
 * Names the generated code in one process's stacks. A signature stands for addresses, but a JIT
 * puts new code at old addresses, so names are found for each event.
 */
#pragma once

#include "lib/events/model.h"

#include <sys/types.h>

typedef struct JitNames JitNames;

bool stack_has_generated_code(const TraceStack *stack);

/* `line_total` is for perf_map_new(). */
JitNames *jit_names_new(pid_t pid, size_t *line_total);
void jit_names_free(JitNames *names);

/* Reads what the map had gained by `time_ns`. False if that will take further calls. */
bool jit_names_catch_up(JitNames *names, uint64_t time_ns);

/* The stack with the names that held at that time. It is borrowed until the next call. */
const TraceStack *jit_names_apply(JitNames *names, const TraceStack *stack, uint64_t time_ns);
