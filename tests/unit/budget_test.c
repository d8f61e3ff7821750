#include "daemon/control/budget.h"
#include "lib/base/clock.h"

#define CORES 0.04

/* One second of a process whose switches cost less at each level. */
static Shedding run_second(Budget *budget, uint64_t switches)
{
    static const uint64_t switch_ns[SHEDDING_COUNT] = {2000, 1500, 1000, 0};
    budget_review(budget,
                  (Usage){NS_PER_S, switches * switch_ns[budget->level] + NS_PER_MS, switches});
    return budget->level;
}

static void test_a_short_burst_keeps_its_detail(void)
{
    Budget budget = budget_make(CORES);
    for (unsigned second = 0; second < 100; second++)
        g_assert_cmpint(run_second(&budget, second % 10 ? 1000 : 80000), ==, SHED_NOTHING);
}

static void test_it_sheds_no_more_than_it_must(void)
{
    static const uint64_t loads[SHEDDING_COUNT] = {15000, 24000, 35000, 300000};
    for (Shedding level = 0; level < SHEDDING_COUNT; level++) {
        Budget budget = budget_make(CORES);
        for (unsigned second = 0; second < 40; second++)
            g_assert_cmpint(run_second(&budget, loads[level]), <=, level);
        g_assert_cmpint(budget.level, ==, level);
    }
}

static Budget shed_everything(void)
{
    Budget budget = budget_make(CORES);
    for (unsigned second = 0; second < 10; second++)
        run_second(&budget, 300000);
    return budget;
}

static void test_it_recovers_when_the_load_passes(void)
{
    Budget budget = shed_everything();
    for (unsigned second = 0; second < 6; second++)
        run_second(&budget, 1000);
    g_assert_cmpint(budget.level, ==, SHED_NOTHING);
}

/* Waits for a step back, and returns the level after the second that pays for its survey. */
static Shedding go_back(Budget *budget, uint64_t switches)
{
    for (Shedding level = budget->level; budget->level == level;)
        run_second(budget, switches);
    budget_review(budget, (Usage){NS_PER_S, NS_PER_S, switches});
    return budget->level;
}

static void test_the_cost_of_a_step_back_does_not_undo_it(void)
{
    Budget budget = shed_everything();
    g_assert_cmpint(go_back(&budget, 1000), ==, SHED_SHORT_WAIT_STACKS);
    g_assert_cmpint(go_back(&budget, 1000), ==, SHED_PREEMPTION_STACKS);
    g_assert_cmpint(go_back(&budget, 1000), ==, SHED_NOTHING);
}

static void test_a_lasting_load_undoes_it_at_once(void)
{
    Budget budget = shed_everything();
    g_assert_cmpint(go_back(&budget, 300000), ==, SHED_TIMELINE);
}

static void test_no_budget_sheds_nothing(void)
{
    Budget budget = budget_make(0);
    g_assert_cmpint(run_second(&budget, 300000), ==, SHED_NOTHING);
}

static void test_costly_probes_go_first_and_are_tried_again(void)
{
    Budget budget = budget_make(CORES);
    budget_review(&budget, (Usage){NS_PER_S, NS_PER_S, .probe_ns = NS_PER_S - NS_PER_MS});
    for (unsigned second = 1; second <= 60; second++) {
        g_assert_true(budget.sheds_probes);
        g_assert_cmpint(run_second(&budget, 1000), ==, SHED_NOTHING);
    }
    g_assert_false(budget.sheds_probes);
}

static void test_cheap_probes_go_last(void)
{
    Budget budget = budget_make(CORES);
    for (unsigned second = 0; second <= SHED_TIMELINE; second++) {
        g_assert_false(budget.sheds_probes);
        budget_review(&budget, (Usage){NS_PER_S, NS_PER_S, .probe_ns = NS_PER_MS});
    }
    g_assert_true(budget.sheds_probes);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/budget/a-short-burst-keeps-its-detail", test_a_short_burst_keeps_its_detail);
    g_test_add_func("/budget/sheds-no-more-than-it-must", test_it_sheds_no_more_than_it_must);
    g_test_add_func("/budget/recovers-when-the-load-passes", test_it_recovers_when_the_load_passes);
    g_test_add_func("/budget/a-step-back-holds", test_the_cost_of_a_step_back_does_not_undo_it);
    g_test_add_func("/budget/a-lasting-load-undoes-it", test_a_lasting_load_undoes_it_at_once);
    g_test_add_func("/budget/no-budget-sheds-nothing", test_no_budget_sheds_nothing);
    g_test_add_func("/budget/costly-probes-go-first",
                    test_costly_probes_go_first_and_are_tried_again);
    g_test_add_func("/budget/cheap-probes-go-last", test_cheap_probes_go_last);
    return g_test_run();
}
