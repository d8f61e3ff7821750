/* The sentence that gives a stall's cause. */
#include "cli/why/chain_words.h"
#include "lib/base/clock.h"
#include "tests/unit/playback.h"

#define START_NS NS_PER_S

/* Of a turn that usually takes 1 ms, and this time waits 900 ms for a CPU and then runs. */
static char *cause_of_starved_turn(uint64_t ran_ns)
{
    g_autoptr(Simulation) simulation = simulation_new(START_NS);
    const TraceThread *thread = simulation_thread(simulation, 1, 1, "server");
    uint64_t run_ns = START_NS + 900 * NS_PER_MS, end_ns = run_ns + ran_ns;
    simulation_add(simulation, (TraceEvent){START_NS, thread, .type = EVENT_WAKEUP});
    simulation_add(simulation, (TraceEvent){run_ns, thread, .type = EVENT_SWITCH_IN});
    simulation_add(simulation, (TraceEvent){end_ns, thread, .type = EVENT_SWITCH_OUT,
                                            .detail = THREAD_SLEEPING});
    g_autoptr(GString) bytes = simulation_write(simulation, (WritingPlan){0});
    g_autoptr(TraceReader) reader = source_from_bytes(bytes->str, bytes->len, NULL);

    Stall turn = stall_of_stretch(STALL_TURN, thread, START_NS, end_ns);
    turn.usual_ns = NS_PER_MS;
    g_autoptr(GPtrArray) chains = g_ptr_array_new_with_free_func((GDestroyNotify)chain_free);
    g_ptr_array_add(chains, chain_new(&turn));
    chains_explain(reader, chains);
    return cause_sentence(chains->pdata[0]);
}

static void test_a_busy_host_is_not_all_the_cause_of_unusual_work(void)
{
    g_autofree char *usual = cause_of_starved_turn(NS_PER_MS);
    g_assert_true(g_str_has_prefix(usual, "Cause: for 900 ms, server[1] waited for CPU 0"));
    g_assert_null(strstr(usual, " ran"));
    g_autofree char *unusual = cause_of_starved_turn(300 * NS_PER_MS);
    g_assert_nonnull(strstr(unusual, "long without that: for 300 ms, server[1] ran"));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/cause/a-busy-host-is-not-all-the-cause-of-unusual-work",
                    test_a_busy_host_is_not_all_the_cause_of_unusual_work);
    return g_test_run();
}
