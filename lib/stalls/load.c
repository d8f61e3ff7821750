#include "lib/stalls/load.h"

#define SATURATED_PERCENT 85
#define LEAST_TURNS 25 /* in a window; with fewer, it is long turns that keep it busy */
#define SHORTEST_RUN_NS (2 * LOAD_WINDOW_NS)
#define LONGEST_RUN_NS (10 * NS_PER_S) /* a longer one is reported in pieces */

void load_show(const Load *load, const TraceThread *thread, uint64_t usual_ns, StallSink sink,
               void *context)
{
    uint64_t length_ns = load->window_ns - load->since_ns;
    if (!load->since_ns || length_ns < SHORTEST_RUN_NS)
        return;
    Stall stall = stall_of_stretch(STALL_SATURATED, thread, load->since_ns, load->window_ns);
    stall.usual_ns = usual_ns;
    stall.lost_ns = load->run_queued_ns;
    if (load->run_queued_ns > length_ns / 2)
        stall.interval.state = THREAD_RUNNABLE;
    sink(context, &stall);
}

bool load_close_window(Load *load, uint64_t time_ns, Load *last)
{
    bool is_saturated = load->turns >= LEAST_TURNS &&
                        load->busy_ns >= (time_ns - load->window_ns) / 100 * SATURATED_PERCENT;
    *last = *load;
    *load = (Load){time_ns};
    if (!is_saturated)
        return last->since_ns;
    load->since_ns = last->since_ns ?: last->window_ns;
    load->run_queued_ns = last->run_queued_ns + last->queued_ns;
    if (time_ns - load->since_ns < LONGEST_RUN_NS)
        return false;
    *last = *load;
    *load = (Load){time_ns};
    return true;
}
