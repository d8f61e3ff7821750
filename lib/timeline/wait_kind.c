#include "lib/timeline/wait_kind.h"

/* Runtimes build their locks from what is otherwise idle, so the stalls take precedence. */
const WaitKindInfo wait_kinds[WAIT_KIND_COUNT] = {
    [WAIT_STOPPED] = {"stopped", " to be resumed", 15, true},
    [WAIT_PAGE_FAULT] = {"page_fault", " for a page fault", 14, true},
    [WAIT_DISK] = {"disk", " for the disk", 13, true},
    [WAIT_CONNECT] = {"connect", " for a connection", 12, true},
    [WAIT_FULL_BUFFER] = {"full_buffer", " for room to write", 11, true},
    [WAIT_LOCK] = {"lock", " for a lock", 10, true},
    [WAIT_IN_ASYNC_TASK] = {"in_async_task", " inside an async task", 9, true},
    [WAIT_UNINTERRUPTIBLE] = {"uninterruptible", " uninterruptibly", 8, true},
    [WAIT_EVENT_LOOP] = {"event_loop", " for events", 7},
    [WAIT_ACCEPT] = {"accept", " for a client", 6},
    [WAIT_SLEEP] = {"sleep", "", 5},
    [WAIT_CHILD] = {"child", " for a child", 4},
    [WAIT_SIGNAL] = {"signal", " for a signal", 3},
    [WAIT_INPUT] = {"input", " for input", 2},
    [WAIT_WORK] = {"work", " on a condition", 1},
    [WAIT_UNKNOWN] = {"unknown", "", 0},
};
