/* Which of its network's listeners a process holds. Only its table of descriptors tells that. */
#pragma once

#include "daemon/sources/counters/networks.h"

#define MAX_HELD_LISTENERS 64

/* It starts zeroed. */
typedef struct Listeners {
    Network *network;
    GHashTable *held; /* by inode: the number of the search that last found it */
    size_t search_count;
    long position; /* in /proc/PID/fd, of a search that is under way */
    uint64_t searched_ns;
    uint64_t searched_arrivals;
    bool has_run_since_search;
} Listeners;

void listeners_clear(Listeners *listeners);

/* Brings them up to date, with a bounded amount of searching. Yields what it holds, borrowed. */
GPtrArray *listeners_read(Listeners *listeners, GHashTable *networks, pid_t tid, bool has_run,
                          uint64_t round);
