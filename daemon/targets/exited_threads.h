/* A session's latest threads to exit. One may have held a CPU in a wait that ends only later. */
#pragma once

#include "lib/events/model.h"

#define KEPT_EXITED_THREADS 256

/* It starts zeroed, and holds references. */
typedef struct ExitedThreads {
    struct {
        const TraceThread *thread;
        uint64_t exited_ns;
    } latest[KEPT_EXITED_THREADS];
    unsigned next;
} ExitedThreads;

void exited_threads_add(ExitedThreads *exited, const TraceThread *thread, uint64_t time_ns);
void exited_threads_clear(ExitedThreads *exited);

/* The one with this id that was alive at some time between the two, or NULL. */
const TraceThread *exited_threads_find(const ExitedThreads *exited, uint32_t tid, uint64_t from_ns,
                                       uint64_t to_ns);
