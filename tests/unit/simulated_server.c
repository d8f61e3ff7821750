#include "tests/unit/simulated_server.h"

#include "lib/base/clock.h"

#define START_NS NS_PER_S
#define SAMPLE_NS (10 * NS_PER_MS)

#define EPOLL "k:ep_poll ? event_loop main"
#define QUEUE "k:futex_wait pthread_cond_wait next_job work"
#define ACCEPT "k:__x64_sys_accept4 ? serve main"

/* One thread's story, which is told apart from the others'. */
typedef struct Actor {
    Simulation *simulation;
    GRand *chances;
    const TraceThread *thread;
    uint64_t now_ns;
} Actor;

static bool one_in(const Actor *actor, int count)
{
    return !g_rand_int_range(actor->chances, 0, count);
}

/* Up to 1 ms, or rarely up to 400. */
static uint64_t some_time_ns(const Actor *actor)
{
    return (uint64_t)g_rand_int_range(actor->chances, 1000, 1000000) *
           (one_in(actor, 60) ? 400 : 1);
}

static void add(const Actor *actor, TraceEvent event, const char *stack)
{
    event.time_ns = actor->now_ns;
    event.thread = actor->thread;
    event.stack = stack ? simulation_stack(actor->simulation, stack, STACK_WHOLE) : NULL;
    simulation_add(actor->simulation, event);
}

static void run(Actor *actor)
{
    uint64_t end_ns = actor->now_ns + some_time_ns(actor);
    while ((actor->now_ns += SAMPLE_NS) < end_ns)
        add(actor, (TraceEvent){.type = EVENT_SAMPLE, .value = SAMPLE_NS},
            "sort_keys handle event_loop main");
    actor->now_ns = end_ns;
}

static void wait_in(Actor *actor, uint64_t length_ns, const char *stack)
{
    if (!one_in(actor, 100))
        add(actor, (TraceEvent){.type = EVENT_SWITCH_OUT, .detail = THREAD_SLEEPING},
            one_in(actor, 100) ? NULL : stack);
    actor->now_ns += length_ns;
    add(actor, (TraceEvent){.type = EVENT_WAKEUP, .detail = WAKER_SOFTIRQ}, NULL);
    uint64_t delay_ns = some_time_ns(actor);
    actor->now_ns += delay_ns;
    if (delay_ns > NS_PER_MS / 4 * 3)
        add(actor,
            (TraceEvent){.type = EVENT_CPU_HELD,
                         .duration_ns = delay_ns,
                         .other = simulation_thread(actor->simulation, 999, 0, "hog")},
            NULL);
    add(actor, (TraceEvent){.type = EVENT_SWITCH_IN}, NULL);
}

static void handle_request(Actor *actor)
{
    static const char *const waits[] = {
        "k:vfs_read ? read_reply query handle event_loop main",
        "k:do_nanosleep ? nap handle event_loop main",
        "k:futex_wait pthread_mutex_lock look_up handle event_loop main",
    };
    run(actor);
    for (size_t i = 0; i < G_N_ELEMENTS(waits); i++) {
        if (one_in(actor, 2))
            continue;
        wait_in(actor, some_time_ns(actor), waits[i]);
        run(actor);
    }
}

static void start_handler(const Actor *listener, uint32_t tid)
{
    Actor handler = *listener;
    handler.thread = simulation_thread(handler.simulation, tid, handler.now_ns, "handler");
    add(&handler, (TraceEvent){.type = EVENT_WAKEUP, .other = listener->thread}, NULL);
    handler.now_ns++;
    add(&handler, (TraceEvent){.type = EVENT_SWITCH_IN}, NULL);
    handle_request(&handler);
    add(&handler, (TraceEvent){.type = EVENT_SWITCH_OUT, .detail = THREAD_EXITED}, NULL);
}

static int earlier_first(const void *a, const void *b)
{
    uint64_t first = ((const TraceEvent *)a)->time_ns, second = ((const TraceEvent *)b)->time_ns;
    return (first > second) - (first < second);
}

Simulation *simulation_serve(uint32_t seed, unsigned requests)
{
    static const struct {
        const char *name;
        const char *home;
    } threads[] = {{"listener", ACCEPT}, {"loop", EPOLL}, {"pool-1", QUEUE}, {"pool-2", QUEUE}};
    Simulation *simulation = simulation_new(START_NS);
    g_autoptr(GRand) chances = g_rand_new_with_seed(seed);
    for (uint32_t i = 0; i < G_N_ELEMENTS(threads); i++) {
        Actor actor = {simulation, chances,
                       simulation_thread(simulation, i + 1, 1, threads[i].name), START_NS};
        add(&actor, (TraceEvent){.type = EVENT_SWITCH_IN}, NULL);
        for (unsigned request = 0; request < requests; request++) {
            run(&actor);
            wait_in(&actor, 20 * NS_PER_MS, threads[i].home);
            if (i)
                handle_request(&actor);
            else
                start_handler(&actor, 1000 + request);
        }
    }
    simulation_add(simulation, (TraceEvent){.time_ns = START_NS + requests * 15 * NS_PER_MS,
                                            .type = EVENT_LOST,
                                            .duration_ns = requests * 4 * NS_PER_MS});
    GArray *events = simulation->events;
    g_array_sort(events, earlier_first);
    simulation->end_ns = g_array_index(events, TraceEvent, events->len - 1).time_ns;
    return simulation;
}
