/*
 * Notices a thread that is saturated although it still reaches its home: its turns are short, and
 * there is next to no rest between them.
 */
#pragma once

#include "lib/base/clock.h"
#include "lib/stalls/stall.h"

#define LOAD_WINDOW_NS (250 * NS_PER_MS)

/* It starts zeroed. */
typedef struct Load {
    uint64_t window_ns; /* when the present window began */
    uint64_t busy_ns;   /* on a CPU or waiting for one, in that window */
    uint64_t queued_ns;
    uint64_t turns;

    /* The run of saturated windows that ends where the present one begins, if `since_ns` is set. */
    uint64_t since_ns;
    uint64_t run_queued_ns;
} Load;

/* Gives the sink that run, if it is long enough to mention. */
void load_show(const Load *load, const TraceThread *thread, uint64_t usual_ns, StallSink sink,
               void *context);

/* Ends the window. Returns true if that ends a run, and `last` is then the load to show. */
bool load_close_window(Load *load, uint64_t time_ns, Load *last);

/* Returns whether the window is due to be closed. */
static inline bool load_add_turn(Load *load, uint64_t end_ns, uint64_t busy_ns, uint64_t queued_ns)
{
    load->busy_ns += busy_ns;
    load->queued_ns += queued_ns;
    load->turns++;
    return end_ns - load->window_ns >= LOAD_WINDOW_NS;
}
