/* What the ELF reader is told about language runtimes, whose function names it does not know. */
#pragma once

#include <stdbool.h>

typedef enum FunctionRole {
    ROLE_ORDINARY,
    ROLE_ROOT,     /* it is the outermost function on its stack */
    ROLE_HANDLER,  /* the runtime's own walk stops here, but a signal's frame is above it */
    ROLE_INJECTED, /* a signal handler has made it look as if the interrupted code called it */
    ROLE_BORROWER, /* it calls C or the vDSO on another stack, with its own sp kept in a register */
    ROLE_CLONE,    /* it starts a thread */
} FunctionRole;

/* A runtime whose tasks are timed by probing the functions that poll and wake them. */
typedef struct TaskRuntime {
    const char *subject;     /* what is probed, for messages */
    const char *symbol_part; /* in the mangled name of each such function */
    const char *source_file; /* a text that even a stripped program has */
    bool (*is_poll)(const char *function);
    bool (*is_wake)(const char *function);
    char *(*task_of)(const char *poll_function); /* NULL if the name does not say, or is NULL */
    bool (*may_block)(const char *task);
} TaskRuntime;

typedef struct RuntimeKnowledge {
    FunctionRole (*role_of)(const char *symbol);
    const TaskRuntime *tasks;
} RuntimeKnowledge;
