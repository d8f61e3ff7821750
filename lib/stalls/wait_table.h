/* The built-in rules that say what a thread waits for. docs/triggers.md gives the reasons. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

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

const char *wait_kind_name(WaitKind kind);
bool wait_kind_is_stall(WaitKind kind);

/* Both lists are of globs, with spaces between them. */
typedef struct WaitRule {
    WaitKind kind;
    enum {
        IN_USER,
        IN_KERNEL
    } space;
    const char *functions; /* any one of these */
    const char *callers; /* if not NULL, the next frames towards the root; * fits the unnamed too */
} WaitRule;

/* The first rule that fits any frame of a stack decides. */
extern const WaitRule wait_rules[];
extern const size_t wait_rule_count; /* 64 at most */
