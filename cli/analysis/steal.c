#include "cli/analysis/steal.h"

#include "cli/selection/times.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "lib/events/counter.h"

/* The counter moves in steps of 10 ms, so one step proves next to nothing. */
#define LEAST_STOLEN_NS (20 * NS_PER_MS)
#define LARGE_SHARE 0.05

typedef struct Reading {
    uint64_t time_ns;
    uint64_t total_ns; /* since the first */
} Reading;

Steal steal_make(void)
{
    return (Steal){g_array_new(false, false, sizeof(Reading))};
}

void steal_clear(Steal *steal)
{
    g_clear_pointer(&steal->readings, g_array_unref);
}

static Reading *reading_at(const Steal *steal, guint index)
{
    return &g_array_index(steal->readings, Reading, index);
}

/* Every process shows the same total, so of a run of equal readings only the ends are kept. */
void steal_add(Steal *steal, const TraceEvent *counter)
{
    if (g_strcmp0(counter->topic->name, counter_layouts[COUNTER_STEAL].name) != 0)
        return;
    guint count = steal->readings->len;
    Reading next = {counter->time_ns};
    if (count)
        next.total_ns = reading_at(steal, count - 1)->total_ns +
                        (MAX(counter->value, steal->last_value) - steal->last_value);
    steal->last_value = counter->value;
    if (count >= 2 && reading_at(steal, count - 2)->total_ns == next.total_ns)
        *reading_at(steal, count - 1) = next;
    else
        g_array_append_val(steal->readings, next);
}

static Stolen stolen_between(const Steal *steal, TraceWindow window)
{
    if (steal->readings->len < 2)
        return (Stolen){0};
    guint first = 0, last = steal->readings->len - 1;
    while (first < last && reading_at(steal, first + 1)->time_ns <= window.since_ns)
        first++;
    while (last > first && reading_at(steal, last - 1)->time_ns >= window.until_ns)
        last--;
    const Reading *before = reading_at(steal, first), *after = reading_at(steal, last);
    uint64_t stolen_ns = after->total_ns - before->total_ns;
    return (Stolen){stolen_ns < LEAST_STOLEN_NS ? 0 : stolen_ns, {before->time_ns, after->time_ns}};
}

static double span_ns(Stolen stolen)
{
    return (double)(stolen.between.until_ns - stolen.between.since_ns);
}

static double share(const Steal *steal, Stolen stolen)
{
    return (double)stolen.stolen_ns / MAX(span_ns(stolen), 1) / MAX(steal->cpu_count, 1);
}

Stolen steal_during(const Steal *steal, TraceWindow window)
{
    Stolen stolen = stolen_between(steal, window);
    return share(steal, stolen) >= LARGE_SHARE ? stolen : (Stolen){0};
}

Stolen steal_around_stall(const Steal *steal, uint64_t start_ns, uint64_t length_ns)
{
    Stolen stolen = stolen_between(steal, (TraceWindow){start_ns, start_ns + length_ns});
    Stolen all = stolen_between(steal, (TraceWindow){0, UINT64_MAX});
    double usual_ns = (double)(all.stolen_ns - stolen.stolen_ns) * span_ns(stolen) /
                      MAX(span_ns(all) - span_ns(stolen), 1);
    bool explains = (double)stolen.stolen_ns - usual_ns >= (double)length_ns / 2 &&
                    (double)stolen.stolen_ns >= 2 * usual_ns;
    return explains || share(steal, stolen) >= LARGE_SHARE ? stolen : (Stolen){0};
}

char *stolen_sentence(const Steal *steal, Stolen stolen, const ReaderClock *clock)
{
    if (!stolen.stolen_ns)
        return NULL;
    return g_strdup_printf(
        "Steal time: the hypervisor took %s from this host's CPUs (%.1f%% of their time) in the %s "
        "from %s. Threads seem to run or to wait while that happens.",
        duration_text(stolen.stolen_ns).text, 100 * share(steal, stolen),
        duration_text(stolen.between.until_ns - stolen.between.since_ns).text,
        date_time_text(clock, stolen.between.since_ns).text);
}
