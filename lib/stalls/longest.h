/* Keeps the longest of the stalls that it is shown. */
#pragma once

#include "lib/stalls/stall.h"

typedef struct StallList {
    GArray *stalls; /* longest first; they hold references */
    unsigned limit;
} StallList;

StallList stall_list_make(unsigned limit);
void stall_list_clear(StallList *list);

/* A later sighting of one stall replaces the earlier. */
void stall_list_add(StallList *list, const Stall *stall);

static inline const Stall *stall_at(const StallList *list, guint index)
{
    return &g_array_index(list->stalls, Stall, index);
}
