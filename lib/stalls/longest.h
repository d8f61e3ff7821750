/* Keeps the longest of the waits that it is shown. */
#pragma once

#include "lib/timeline/timeline.h"

typedef struct StallList {
    GArray *stalls; /* of Intervals, longest first, which hold references */
    unsigned limit;
} StallList;

StallList stall_list_make(unsigned limit);
void stall_list_clear(StallList *list);

bool stall_list_has_room(const StallList *list, uint64_t length_ns);

/* A later sighting of one wait replaces the earlier. */
void stall_list_add(StallList *list, const Interval *stall);

static inline const Interval *stall_at(const StallList *list, guint index)
{
    return &g_array_index(list->stalls, Interval, index);
}
