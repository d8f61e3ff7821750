/* Counts the stacks that are cut, missing or partly unnamed, by module and cause. */
#pragma once

#include "lib/events/model.h"

typedef struct StackProblem {
    const char *kind;          /* cut, missing, unnamed, or warning for a module's other troubles */
    const char *reason;        /* a word for scripts */
    const char *cause;         /* the same for people */
    const char *fix;           /* or NULL */
    const TraceModule *module; /* or NULL; its `problem` may say more */
    uint64_t stacks;
} StackProblem;

typedef struct StackProblems StackProblems;

StackProblems *stack_problems_new(void);
void stack_problems_free(StackProblems *problems);

/* NULL is a stack that is missing altogether. One stack may count towards several problems. */
void stack_problems_add(StackProblems *problems, const TraceProcess *process,
                        const TraceStack *stack);

/* Of StackProblem: cut and missing stacks before the others, and then the commonest first. */
const GPtrArray *stack_problems_sorted(StackProblems *problems);

/* How many stacks have a frame without a name. */
uint64_t stack_problems_unnamed(const StackProblems *problems);
