/*
 * The form of the tables in this folder, which hold all that is known of the functions of the
 * kernel, of libraries and of language runtimes. lib/stalls/traits.h matches stacks against them.
 */
#pragma once

#include "lib/timeline/wait_kind.h"

#include <stddef.h>

/* What a function on a stack says about the thread. Each WaitKind is a trait too. */
typedef enum Trait {
    TRAIT_NONE = WAIT_KIND_COUNT, /* the rule only gives a reason */
    TRAIT_HOME,                   /* an idle wait here is a wait for the next piece of work */
    TRAIT_BACKGROUND,             /* the thread does housekeeping, for which no request waits */
    TRAIT_INTERPRETER,            /* one frame runs any number of the program's functions */
    TRAIT_EPOLL,                  /* waits on a standing set of descriptors, as event loops do */
    TRAIT_POLLING,                /* a signal is one of the things that it may be waiting for */
    TRAIT_SOCKET_IO,
    TRAIT_TIMER,           /* a waker: a timer has expired */
    TRAIT_TCP_INPUT,       /* a waker: a TCP segment has arrived */
    TRAIT_LOCAL_PACKET,    /* a waker: a packet has come over loopback or a virtual link */
    TRAIT_SIGNAL,          /* a waker: it sends a signal */
    TRAIT_KILLING,         /* a waker: its process is ending */
    TRAIT_EXIT,            /* the thread releases what it held, as it exits */
    TRAIT_TASK_ROOT,       /* the frames towards the leaf are an async task's */
    TRAIT_LEAVES_TASK,     /* the task has handed its worker's queue to another thread */
    TRAIT_ASYNC_SCHEDULER, /* the thread is an async runtime's worker */
    TRAIT_BLOCKING_POOL,   /* the thread is of the pool that runs workers and blocking jobs */
    TRAIT_RUNTIME_LOCK,    /* a lock taken here is no fault of the program's */
    TRAIT_UNLOCKS, /* a waker: what it releases is held as a lock, whatever the wait looks like */
    TRAIT_FUTEX,
    TRAIT_PROACTIVE_RECLAIM, /* memory is reclaimed on request, and not for want of it */
    TRAIT_NO_SAFEPOINT,      /* an operation of the JVM that lets other threads run on */
    TRAIT_COUNT,
} Trait;

typedef enum ReasonKind {
    REASON_OTHER,
    REASON_MEMORY,
    REASON_SAFEPOINT,
} ReasonKind;

/* Why the kernel or a runtime took time, where a stack shows it. */
typedef struct Reason {
    const char *sentence;
    ReasonKind kind;
    const char *operations; /* globs for a function, on any thread, that says more; or NULL */
} Reason;

/*
 * Both lists are of globs, with spaces between them. They are matched against names without their
 * compiler's suffixes. A function belongs in a rule for a wait only if it never calls back into the
 * program, or if all that it calls is meant.
 */
typedef struct FrameRule {
    unsigned trait; /* a Trait or a WaitKind */
    enum {
        IN_USER,
        IN_KERNEL
    } space;
    const char *functions; /* any one of these */
    const char *callers; /* if not NULL, the next frames towards the root; * fits the unnamed too */
    Reason reason;       /* of those that fit one stack, the first in the tables counts */
    /* Traits that the stack must have, or lack, by a rule that has no conditions. 0 for none. */
    unsigned needs;
    unsigned unless;
} FrameRule;

typedef struct RuntimeTable {
    const FrameRule *rules;    /* ends in one that has no functions */
    const char *own_functions; /* a regular expression for the start of their names, or NULL */
    const char *own_modules;   /* globs, or NULL */
    const char *blind_spot;    /* tells a user who meets those functions what cannot be seen */
} RuntimeTable;

extern const RuntimeTable linux_functions, libc_functions, rust_functions, tokio_functions,
    go_functions, cpython_functions, hotspot_functions, v8_functions, postgresql_functions,
    redis_functions, sqlite_functions;
