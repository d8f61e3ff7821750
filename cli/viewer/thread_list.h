/* Numbers the threads of a page from 1, by identity. 0 stands for none. */
#pragma once

#include "cli/analysis/summary.h"
#include "cli/page/page.h"
#include "cli/viewer/display_state.h"
#include "lib/events/object_cache.h"

/* The most threads that can have a lane. As many again may be named as wakers and the like. */
#define MAX_PAGE_THREADS 50000

typedef struct ListedThread {
    const TraceThread *thread; /* under its last name */
    uint32_t number;
    uint64_t display_ns[DISPLAY_STATE_COUNT];
    bool is_sum; /* the lane holds many ended threads, whose intervals may overlap */
} ListedThread;

typedef struct ThreadList ThreadList;

/* The threads that the summary has summed share a lane for each stand-in. */
ThreadList *thread_list_new(const Summary *summary);
void thread_list_free(ThreadList *list);

/* Lists a thread that has a lane. */
ListedThread *thread_list_entry(ThreadList *list, const TraceThread *thread);

/* Numbers a thread that is only named. Returns 0 for NULL, and for a new thread in a full list. */
uint32_t thread_list_number(ThreadList *list, const TraceThread *thread);

void thread_list_put(const ThreadList *list, Page *page);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(ThreadList, thread_list_free)
