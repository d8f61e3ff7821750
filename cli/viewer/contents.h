/* What the parts of a timeline page share while they are written. */
#pragma once

#include "cli/viewer/stack_tree.h"
#include "cli/viewer/thread_list.h"
#include "lib/trace/reader.h"

typedef struct Contents {
    Page *page;
    TraceWindow window;
    WaitClassifier *classifier; /* the reader's, for the sums of digests */
    ThreadList *threads;
    StackTree *stacks;
} Contents;

/* Page time starts with the window, so that JavaScript's numbers hold it exactly. */
static inline uint64_t contents_time(const Contents *contents, uint64_t time_ns)
{
    TraceWindow window = contents->window;
    return CLAMP(time_ns, window.since_ns, window.until_ns) - window.since_ns;
}
