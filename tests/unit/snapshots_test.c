#include "daemon/triggers/block_range.h"
#include "daemon/triggers/snapshot_dir.h"
#include "lib/protocol.h"
#include "lib/trace/block.h"
#include "tests/unit/playback.h"

#include <glib/gstdio.h>

#define NO_LIMIT UINT64_MAX

/* The trace is long enough for segments with several checkpoints. */
typedef struct Recorded {
    Simulation *simulation;
    GString *trace;
    GArray *flushes;
} Recorded;

static Recorded recorded;

/* The segments as they stood after so many flushes. */
static GPtrArray *chunks_until(guint flush_count)
{
    GPtrArray *chunks = trace_chunks_new();
    const char *start = recorded.trace->str;
    const char *end = start + g_array_index(recorded.flushes, Flush, flush_count - 1).bytes;
    while (start) {
        const char *next = memmem(start + 1, end - start - 1, TRACE_MAGIC, TRACE_MAGIC_BYTES);
        g_autoptr(GBytes) bytes = g_bytes_new(start, (next ? next : end) - start);
        trace_chunks_add_bytes(chunks, bytes);
        start = next;
    }
    return chunks;
}

/* Gathers in three overlapping rounds, as during a look-forward. */
static TraceReader *take(TraceWindow window, uint64_t max_bytes, bool is_cut)
{
    g_autoptr(BlockRange) range = block_range_new(window.since_ns, window.until_ns);
    for (guint round = 1; round <= 3; round++) {
        g_autoptr(GPtrArray) chunks = chunks_until(recorded.flushes->len * round / 3);
        block_range_extend(range, chunks, max_bytes);
    }
    g_assert_true(block_range_settle(range, max_bytes, NULL));
    g_assert_cmpint(block_range_is_cut(range), ==, is_cut);

    g_autoptr(GString) bytes = g_string_new(NULL);
    g_assert_true(block_range_write(range, trace_sink_string, bytes, NULL));
    g_assert_cmpuint(bytes->len, <=, max_bytes);
    return source_from_bytes(bytes->str, bytes->len, NULL);
}

static void assert_reads_as_the_whole(TraceReader *part, TraceWindow window)
{
    g_autoptr(TraceReader) whole =
        source_from_bytes(recorded.trace->str, recorded.trace->len, NULL);
    g_autoptr(Playback) wanted = play_window(whole, window);
    g_autoptr(Playback) got = play_window(part, window);
    g_assert_cmpuint(wanted->events->len, >, 0);
    assert_events(got, (const TraceEvent *)wanted->events->data, wanted->events->len);
    g_assert_cmpuint(got->intervals->len, ==, wanted->intervals->len);
    g_assert_cmpuint(got->holes->len, ==, 0);
    g_assert_cmpuint(part->faults->len, ==, 0);
    g_assert_true(trace_reader_segment(part, part->segments->len - 1)->sealed);
}

static void test_a_range_has_its_window_and_little_else(void)
{
    const GArray *events = recorded.simulation->events;
    for (guint first = 1000; first + 60000 < events->len; first += 45000) {
        TraceWindow window = {g_array_index(events, TraceEvent, first).time_ns,
                              g_array_index(events, TraceEvent, first + 60000).time_ns};
        g_autoptr(TraceReader) part = take(window, NO_LIMIT, false);
        assert_reads_as_the_whole(part, window);
        g_autoptr(Playback) all = play_all(part);
        g_assert_cmpuint(all->events->len, <, 60000 + 80000);
    }
}

static void test_a_range_that_is_too_large_keeps_its_newest_part(void)
{
    TraceWindow all = {0, recorded.simulation->end_ns};
    g_autoptr(TraceReader) part = take(all, recorded.trace->len / 3, true);
    g_assert_cmpuint(part->end_ns, ==, all.until_ns);
    assert_reads_as_the_whole(part, (TraceWindow){part->start_ns + 1, part->end_ns});

    g_autoptr(TraceReader) sliver = take(all, recorded.trace->len / 20, true);
    assert_reads_as_the_whole(sliver, (TraceWindow){sliver->start_ns + 1, sliver->end_ns - 1});
}

/* Saves the same range each time, within a budget for `max_count` of it. */
static char *add(SnapshotDir *dir, uid_t owner, char *session, unsigned max_count)
{
    g_autoptr(BlockRange) range = block_range_new(0, UINT64_MAX);
    g_autoptr(GPtrArray) chunks = chunks_until(1);
    block_range_extend(range, chunks, NO_LIMIT);
    g_assert_true(block_range_settle(range, NO_LIMIT, NULL));
    TriggerHit hit = {session, owner, "crash", "a reason"};
    char *path = snapshot_dir_save(dir, &hit, range, max_count * block_range_bytes(range), NULL);
    g_assert_nonnull(path);
    return path;
}

static void assert_sessions(const SnapshotDir *dir, const char *wanted)
{
    g_autoptr(json_t) list = snapshot_dir_describe(dir);
    g_autoptr(GString) sessions = g_string_new(NULL);
    for (size_t i = 0; i < json_array_size(list); i++)
        g_string_append(sessions,
                        json_string_value(json_object_get(json_array_get(list, i), "session")));
    g_assert_cmpstr(sessions->str, ==, wanted);
}

static void test_the_budget_takes_from_whoever_uses_most(void)
{
    g_autofree char *directory = g_dir_make_tmp("dial9-XXXXXX", NULL);
    SnapshotDir *dir = snapshot_dir_open(directory, NULL);
    g_autofree char *roots = add(dir, 0, "r", 6);
    g_free(add(dir, 0, "r", 6));
    g_free(add(dir, 7, "a", 6));
    for (int i = 0; i < 9; i++)
        g_free(add(dir, 7, "b", 6));
    assert_sessions(dir, "rrabbb");

    /* More sessions get an owner no more room. */
    for (char session[] = "c"; *session <= 'g'; ++*session)
        g_free(add(dir, 7, session, 6));
    assert_sessions(dir, "rrdefg");

    g_autofree char *debris = g_strconcat(roots, UNFINISHED_SUFFIX, NULL);
    g_assert_true(g_file_set_contents(debris, "", 0, NULL));
    snapshot_dir_free(dir);
    dir = snapshot_dir_open(directory, NULL);
    assert_sessions(dir, "rrdefg");
    GStatBuf one;
    g_assert_no_errno(g_stat(roots, &one));
    snapshot_dir_make_room(dir, 4 * one.st_size, NULL, 0);
    assert_sessions(dir, "rrfg");

    snapshot_dir_make_room(dir, 0, NULL, 0);
    snapshot_dir_free(dir);
    g_assert_no_errno(g_rmdir(directory));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    recorded.simulation = simulation_run(1, 320000);
    recorded.flushes = g_array_new(false, false, sizeof(Flush));
    recorded.trace = simulation_write(
        recorded.simulation,
        (WritingPlan){.flush_every = 3000, .rotate_every = 170000, .flushes = recorded.flushes});
    g_test_add_func("/snapshots/a-range-has-its-window-and-little-else",
                    test_a_range_has_its_window_and_little_else);
    g_test_add_func("/snapshots/a-range-that-is-too-large-keeps-its-newest-part",
                    test_a_range_that_is_too_large_keeps_its_newest_part);
    g_test_add_func("/snapshots/the-budget-takes-from-whoever-uses-most",
                    test_the_budget_takes_from_whoever_uses_most);
    return g_test_run();
}
