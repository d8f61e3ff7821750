#include "daemon/control/budget.h"

#include "lib/base/clock.h"

/* Unused budget is saved up for this long, so that a short burst keeps its detail. */
#define CREDIT_NS (5 * NS_PER_S)

#define CALM_SHARE 0.7
#define CALM_NS (2 * NS_PER_S)

/* What made a level costly may have passed though the load is the same, so it is tried again. */
#define RETRY_NS (60 * NS_PER_S)

Budget budget_make(double cores)
{
    return (Budget){.cores = cores, .credit_ns = cores * CREDIT_NS};
}

static bool move_to(Budget *budget, Shedding level)
{
    budget->has_gone_back = level < budget->level;
    budget->level = level;
    budget->level_age_ns = budget->calm_ns = 0;
    return true;
}

/* What these switches would cost at a level, if each cost what it did when that was last left. */
static double cost_of_switches_ns(const Budget *budget, Shedding level, const Usage *usage)
{
    const Usage *then = &budget->when_left[level];
    return (double)then->cpu_ns * (double)usage->switches / MAX((double)then->switches, 1);
}

static double cost_with_more_detail_ns(const Budget *budget, const Usage *usage)
{
    return MAX(cost_of_switches_ns(budget, budget->level - 1, usage), (double)usage->cpu_ns);
}

/* Going back a level scans every thread, and that one cost must not undo the step. */
static double charge_ns(const Budget *budget, const Usage *usage)
{
    if (!budget->has_gone_back)
        return (double)usage->cpu_ns;
    return MIN(cost_of_switches_ns(budget, budget->level, usage), (double)usage->cpu_ns);
}

bool budget_review(Budget *budget, Usage usage)
{
    if (budget->cores <= 0)
        return false;
    double allowed_ns = budget->cores * (double)usage.elapsed_ns;
    budget->credit_ns += allowed_ns - charge_ns(budget, &usage);
    budget->has_gone_back = false;
    bool is_overdrawn = budget->credit_ns < 0;
    budget->credit_ns = CLAMP(budget->credit_ns, 0, budget->cores * CREDIT_NS);
    budget->level_age_ns += usage.elapsed_ns;

    budget->probeless_ns += usage.elapsed_ns;
    budget->sheds_probes &= budget->probeless_ns < RETRY_NS;
    /* Probes go first if they are most of the cost, and otherwise last. */
    if (is_overdrawn && usage.probe_ns > (budget->level < SHED_TIMELINE ? usage.cpu_ns / 2 : 0)) {
        budget->sheds_probes = true;
        budget->probeless_ns = 0;
        return false;
    }
    if (is_overdrawn && budget->level < SHED_TIMELINE) {
        budget->when_left[budget->level] = usage;
        return move_to(budget, budget->level + 1);
    }
    if (is_overdrawn || budget->level == SHED_NOTHING)
        return false;

    bool is_calm = cost_with_more_detail_ns(budget, &usage) < allowed_ns * CALM_SHARE;
    budget->calm_ns = is_calm ? budget->calm_ns + usage.elapsed_ns : 0;
    if (budget->calm_ns >= CALM_NS || budget->level_age_ns >= RETRY_NS)
        return move_to(budget, budget->level - 1);
    return false;
}
