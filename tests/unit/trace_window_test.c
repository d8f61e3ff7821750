/* Windows, snapshots, holes and clocks. */
#include "cli/report/report.h"
#include "cli/selection/times.h"
#include "lib/base/clock.h"
#include "lib/trace/block.h"
#include "lib/trace/extract.h"
#include "tests/unit/playback.h"

#define HOUR_NS ((int64_t)(3600 * NS_PER_S))

/* Half of the ends fall just on an event, and so some on the edge of a block or segment. */
static TraceWindow random_window(GRand *random, const TraceReader *reader, const GArray *events)
{
    uint64_t ends[2];
    for (int i = 0; i < 2; i++) {
        guint index = g_rand_int_range(random, 0, (int)events->len);
        double span_ns = (double)(reader->end_ns - reader->start_ns);
        ends[i] = g_rand_boolean(random)
                      ? g_array_index(events, TraceEvent, index).time_ns
                      : reader->start_ns + (uint64_t)g_rand_double_range(random, 0, span_ns);
    }
    TraceWindow window = {reader->end_ns, reader->end_ns};
    trace_reader_window(reader, MIN(ends[0], ends[1]), MAX(ends[0], ends[1]), &window);
    return window;
}

/* In a simulation any event ends a gap, as does a hole. */
static bool starts_in_gap(const Playback *all, const TraceEvent *first, TraceWindow window)
{
    if (first == (const TraceEvent *)all->events->data || first[-1].type != EVENT_GAP)
        return false;
    for (guint i = 0; i < all->holes->len; i++) {
        uint64_t start_ns = g_array_index(all->holes, TraceHole, i).start_ns;
        if (start_ns >= first[-1].time_ns && start_ns <= window.since_ns)
            return false;
    }
    return true;
}

static void assert_is_part(Playback *part, const Playback *all, TraceWindow window)
{
    const TraceEvent *first = (const TraceEvent *)all->events->data;
    guint count = 0;
    for (guint i = 0; i < all->events->len; i++) {
        uint64_t time_ns = g_array_index(all->events, TraceEvent, i).time_ns;
        first += time_ns < window.since_ns;
        count += time_ns >= window.since_ns && time_ns <= window.until_ns;
    }
    if (starts_in_gap(all, first, window)) {
        TraceEvent gap = {window.since_ns, .type = EVENT_GAP, .detail = first[-1].detail};
        g_assert_true(part->events->len && events_equal((TraceEvent *)part->events->data, &gap));
        g_array_remove_index(part->events, 0);
    }
    assert_events(part, first, count);

    const Interval *got = (const Interval *)part->intervals->data;
    uint64_t unaccounted_ns = 0;
    for (guint i = 0; i < all->intervals->len; i++) {
        const Interval *wanted = &g_array_index(all->intervals, Interval, i);
        uint64_t start_ns = MAX(wanted->start_ns, window.since_ns);
        if (start_ns >= MIN(wanted->end_ns, window.until_ns))
            continue;
        unaccounted_ns += MIN(wanted->end_ns, window.until_ns) - start_ns;
        if (wanted->end_ns >= window.until_ns)
            continue;
        g_assert_true(got->thread == wanted->thread && got->state == wanted->state &&
                      got->start_ns == start_ns && got->end_ns == wanted->end_ns &&
                      got->entered_ns == wanted->entered_ns && got->stack == wanted->stack &&
                      got->waker == wanted->waker && got->cpu_held_by == wanted->cpu_held_by &&
                      got->entry_seen == wanted->entry_seen && got->cpu == wanted->cpu);
        got++;
    }
    for (guint i = 0; i < part->intervals->len; i++) {
        got = &g_array_index(part->intervals, Interval, i);
        unaccounted_ns -= got->end_ns - got->start_ns;
    }
    g_assert_cmpuint(unaccounted_ns, ==, 0);
}

static char *report_of(TraceReader *reader, TraceWindow window)
{
    g_autoptr(Findings) findings = findings_new(reader, window);
    TraceConsumer consumer = findings_consumer(findings);
    trace_replay(reader, window, &consumer);
    findings_finish(findings);
    json_t *json =
        report_json(&(Report){reader, findings_summary(findings), findings, .top_stacks = 100});
    char *text = json_dumps(json, 0);
    json_decref(json);
    return text;
}

static void assert_snapshot_reports_the_same(TraceReader *reader, TraceWindow window)
{
    g_autoptr(GString) bytes = g_string_new(NULL);
    uint64_t event_count;
    g_assert_true(trace_extract(reader, window, trace_sink_string, bytes, &event_count, NULL));
    g_autoptr(TraceReader) copy = source_from_bytes(bytes->str, bytes->len, NULL);
    g_autofree char *wanted = report_of(reader, window);
    g_autofree char *got = report_of(copy, (TraceWindow){copy->start_ns, copy->end_ns});
    g_assert_cmpstr(got, ==, wanted);
    g_assert_cmpuint(copy->faults->len, ==, 0);
}

static void check_windows(const GString *bytes, int count)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(bytes->len);
    g_autoptr(TraceReader) reader = source_from_bytes(bytes->str, bytes->len, NULL);
    g_autoptr(Playback) all = play_all(reader);
    for (int i = 0; i < count; i++) {
        TraceWindow window = i ? random_window(random, reader, all->events)
                               : (TraceWindow){reader->start_ns, reader->end_ns};
        g_autoptr(Playback) part = play_window(reader, window);
        assert_is_part(part, all, window);
        assert_snapshot_reports_the_same(reader, window);
    }
}

static void drop_second_segment(GString *bytes)
{
    char *second = memmem(bytes->str + 1, bytes->len - 1, TRACE_MAGIC, TRACE_MAGIC_BYTES);
    char *third =
        memmem(second + 1, bytes->str + bytes->len - second - 1, TRACE_MAGIC, TRACE_MAGIC_BYTES);
    g_string_erase(bytes, second - bytes->str, third - second);
}

static void append_next_boot(GString *bytes, const Simulation *simulation)
{
    TraceOrigin origin = simulated_origin;
    origin.boot_id = "boot-2";
    WritingPlan plan = {.rotate_every = 100, .origin = &origin, .wall_step_ns = NS_PER_S};
    g_autoptr(GString) more = simulation_write(simulation, plan);
    g_string_append_len(bytes, more->str, (gssize)more->len);
}

static void test_windows_across_losses_holes_and_reboots(void)
{
    for (uint32_t seed = 0; seed < 20; seed++) {
        g_autoptr(Simulation) simulation = simulation_run(seed, 400);
        simulation_lose_events(simulation, seed);
        g_autoptr(GString) bytes =
            simulation_write(simulation, (WritingPlan){.flush_every = 7, .rotate_every = 50});
        if (seed % 2)
            drop_second_segment(bytes);
        if (seed % 3 == 0)
            append_next_boot(bytes, simulation);
        check_windows(bytes, 30);
    }
}

static void test_windows_from_checkpoints(void)
{
    g_autoptr(Simulation) simulation = simulation_run(1, 200000);
    g_autoptr(GString) bytes = simulation_write(simulation, (WritingPlan){0});
    check_windows(bytes, 5);

    /* Damage shows whether a block was read. */
    bytes->str[bytes->len / 4] ^= 1;
    g_autoptr(TraceReader) reader = source_from_bytes(bytes->str, bytes->len, NULL);
    g_autoptr(Playback) last =
        play_window(reader, (TraceWindow){reader->end_ns - 2000, reader->end_ns});
    g_assert_cmpuint(last->events->len, >, 0);
    g_assert_cmpuint(reader->damaged_count, ==, 0);
    g_autoptr(Playback) all = play_all(reader);
    g_assert_cmpuint(reader->damaged_count, ==, 1);
}

static void test_hole_is_unknown_time(void)
{
    g_autoptr(Simulation) simulation = simulation_run(2, 300);
    g_autoptr(GString) bytes = simulation_write(simulation, (WritingPlan){.rotate_every = 100});
    drop_second_segment(bytes);
    g_autoptr(TraceReader) reader = source_from_bytes(bytes->str, bytes->len, NULL);
    g_autoptr(Playback) all = play_all(reader);
    g_assert_cmpuint(all->holes->len, ==, 1);
    TraceHole hole = g_array_index(all->holes, TraceHole, 0);
    g_assert_cmpuint(hole.start_ns, ==, g_array_index(simulation->events, TraceEvent, 99).time_ns);
    g_assert_cmpuint(hole.end_ns, ==, g_array_index(simulation->events, TraceEvent, 200).time_ns);

    g_autoptr(Playback) within = play_window(reader, (TraceWindow){hole.start_ns, hole.end_ns});
    g_assert_cmpuint(within->intervals->len, >, 0);
    for (guint i = 0; i < within->intervals->len; i++)
        g_assert_cmpint(g_array_index(within->intervals, Interval, i).state, ==, THREAD_UNKNOWN);
}

static bool fail_when_told(void *context, const void *bytes, size_t size, GError **error)
{
    GString **out = context;
    return *out ? trace_sink_string(*out, bytes, size, error) : fail(error, ERROR_FAILED, "full");
}

static void test_writer_recovers_from_a_failed_sink(void)
{
    g_autoptr(Simulation) simulation = simulation_run(3, 1);
    g_autoptr(GString) bytes = g_string_new(NULL);
    GString *out = bytes;
    g_autoptr(TraceWriter) writer = trace_writer_new(fail_when_told, &out);
    uint64_t start_ns = simulation->start_ns;
    g_assert_true(trace_writer_begin(writer, &simulated_origin, start_ns, 0, NULL));
    out = NULL;
    g_assert_false(trace_writer_flush(writer, start_ns, 0, NULL));
    g_assert_true(trace_writer_add(writer, (TraceEvent *)simulation->events->data, NULL));
    out = bytes;
    g_assert_true(trace_writer_begin(writer, &simulated_origin, start_ns + 100, 0, NULL));
    g_assert_true(trace_writer_seal(writer, start_ns + 130, 0, NULL));

    g_autoptr(TraceReader) reader = source_from_bytes(bytes->str, bytes->len, NULL);
    g_autoptr(Playback) all = play_all(reader);
    g_assert_true(all->events->len == 0 && all->holes->len == 1 && all->intervals->len == 1);
    Interval sleep = g_array_index(all->intervals, Interval, 0);
    g_assert_true(sleep.state == THREAD_SLEEPING && sleep.stack && sleep.entered_ns == start_ns &&
                  sleep.start_ns == start_ns + 100);
}

/* From 22:13:30 UTC for 20 s. Halfway, the wall clock steps an hour ahead. */
static TraceReader *source_with_a_clock_step(void)
{
    g_autoptr(GString) bytes = g_string_new(NULL);
    g_autoptr(TraceWriter) writer = trace_writer_new(trace_sink_string, bytes);
    g_assert_true(
        trace_writer_begin(writer, &simulated_origin, 10 * NS_PER_S, WALL_OFFSET_NS, NULL));
    g_assert_true(trace_writer_flush(writer, 20 * NS_PER_S, WALL_OFFSET_NS + HOUR_NS, NULL));
    g_assert_true(trace_writer_seal(writer, 30 * NS_PER_S, WALL_OFFSET_NS + HOUR_NS, NULL));
    return source_from_bytes(bytes->str, bytes->len, NULL);
}

static void test_times_as_people_type_them(void)
{
    static const struct {
        const char *text;
        int64_t time_ns;
    } cases[] = {
        {"12000000345", 12000000345},
        {"-5s", 25000000000},
        {"2023-11-14T22:13:32Z", 12000000000},
        {"2023-11-14T22:13:32.000000007Z", 12000000007},
        {"2023-11-14 17:13:32,5-05:00", 12500000000},
        {"2023-11-14T23:13:32", 12000000000},
        {"23:13:32.25", 12250000000},
        {"22:13:32 UTC", 12000000000},
        {"0:13:45", 25000000000},   /* after the step, and after midnight */
        {"23:40", 20000000000},     /* skipped by the step */
        {"0:14:00", 40000000000},   /* just after the end */
        {"23:13:00", -20000000000}, /* just before the start */
    };
    g_autoptr(TraceReader) reader = source_with_a_clock_step();
    int64_t time_ns;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_assert_true(time_parse(cases[i].text, &reader->clock, &time_ns, NULL));
        g_assert_cmpint(time_ns, ==, cases[i].time_ns);
    }
    const char *const bad[] = {"", "noon", "25:00", "2023-02-30", "9999-01-01", "-5", "5m", "\xff"};
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_false(time_parse(bad[i], &reader->clock, &time_ns, &error));
        g_assert_error(error, DIAL9_ERROR, ERROR_USAGE);
    }
    g_assert_cmpstr(date_time_text(&reader->clock, 25 * NS_PER_S).text, ==,
                    "2023-11-15 00:13:45.000");
    assert_snapshot_reports_the_same(reader, (TraceWindow){15 * NS_PER_S, 25 * NS_PER_S});
}

static int ascending(const void *a, const void *b)
{
    return (*(uint64_t *)a > *(uint64_t *)b) - (*(uint64_t *)a < *(uint64_t *)b);
}

static void test_percentiles_are_within_one_percent(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autofree Histogram *histogram = g_new0(Histogram, 1);
    uint64_t values[1000];
    for (size_t i = 0; i < G_N_ELEMENTS(values); i++) {
        values[i] = ((uint64_t)g_rand_int(random) << 32) >> g_rand_int_range(random, 0, 64);
        histogram_add(histogram, values[i]);
    }
    qsort(values, G_N_ELEMENTS(values), sizeof(*values), ascending);
    for (unsigned rank = 1; rank <= 1000; rank++)
        g_assert_cmpuint(histogram_quantile(histogram, rank) - values[rank - 1], <=,
                         values[rank - 1] / 100);
}

int main(int argc, char **argv)
{
    g_setenv("TZ", "CET-1", true);
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/window/across-losses-holes-and-reboots",
                    test_windows_across_losses_holes_and_reboots);
    g_test_add_func("/window/from-checkpoints", test_windows_from_checkpoints);
    g_test_add_func("/window/hole-is-unknown-time", test_hole_is_unknown_time);
    g_test_add_func("/window/writer-recovers-from-a-failed-sink",
                    test_writer_recovers_from_a_failed_sink);
    g_test_add_func("/window/times-as-people-type-them", test_times_as_people_type_them);
    g_test_add_func("/window/percentiles-are-within-one-percent",
                    test_percentiles_are_within_one_percent);
    return g_test_run();
}
