/* What a thread can wait for. docs/stalls.md says why each kind is a stall or is idle. */
#pragma once

#include <stdbool.h>

typedef enum WaitKind {
    WAIT_UNKNOWN, /* no rule fits, or it is no wait */
    WAIT_LOCK,
    WAIT_DISK,
    WAIT_PAGE_FAULT,
    WAIT_UNINTERRUPTIBLE, /* for anything but the three above */
    WAIT_FULL_BUFFER,
    WAIT_CONNECT,
    WAIT_STOPPED,
    WAIT_IN_ASYNC_TASK, /* what would be idle on a thread of its own */
    WAIT_EVENT_LOOP,
    WAIT_ACCEPT,
    WAIT_WORK,
    WAIT_INPUT,
    WAIT_SLEEP,
    WAIT_CHILD,
    WAIT_SIGNAL,
    WAIT_KIND_COUNT,
} WaitKind;

typedef struct WaitKindInfo {
    const char *name;
    const char *phrase;  /* follows the verb, as in "waited for a lock"; may be empty */
    unsigned precedence; /* where a stack fits several kinds, the highest decides */
    bool is_stall;       /* even outside a turn */
} WaitKindInfo;

extern const WaitKindInfo wait_kinds[WAIT_KIND_COUNT];

static inline const char *wait_kind_name(WaitKind kind)
{
    return wait_kinds[kind].name;
}

static inline bool wait_kind_is_stall(WaitKind kind)
{
    return wait_kinds[kind].is_stall;
}

static inline const char *wait_kind_verb(WaitKind kind)
{
    return kind == WAIT_SLEEP ? "slept" : "waited";
}
