/* Rotation, retention and recovery in a real directory, measured as du would. None needs root. */
#include "cli/analysis/summary.h"
#include "daemon/store/recording.h"
#include "daemon/store/recovery.h"
#include "daemon/store/retention.h"
#include "tests/unit/playback.h"

#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define KIB UINT64_C(1024)
#define HOUR_NS (3600 * NS_PER_S)

typedef struct Fixture {
    char *directory;
    Store *store;
    StoreLimits limits;
    Simulation *objects;
} Fixture;

/* One thread, which takes turns to run and to sleep. */
typedef struct Feed {
    Store *store;
    Recording *recording;
    RecordingCounts counts;
    const TraceThread *thread;
    uint64_t start_ns;
    uint64_t time_ns;
    uint64_t events;
    uint64_t running_ns;
    uint64_t observed_running_ns;
} Feed;

static void restart(Fixture *fixture)
{
    store_free(fixture->store);
    fixture->store = store_open(fixture->directory, NULL);
    store_set_limits(fixture->store, &fixture->limits);
    recover_store(fixture->store);
    store_tidy(fixture->store);
    store_drain(fixture->store);
}

static void set_up(Fixture *fixture, G_GNUC_UNUSED gconstpointer data)
{
    *fixture = (Fixture){
        .directory = g_dir_make_tmp("dial9-store-XXXXXX", NULL),
        .limits = {512 * KIB, HOUR_NS, HOUR_NS, 60 * NS_PER_S, 1024 * KIB, 1024 * KIB},
        .objects = simulation_new(0),
    };
    restart(fixture);
}

static int remove_entry(const char *path, G_GNUC_UNUSED const struct stat *status,
                        G_GNUC_UNUSED int type, G_GNUC_UNUSED struct FTW *walk)
{
    return remove(path);
}

static void remove_tree(const char *path)
{
    g_assert_cmpint(nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS), ==, 0);
}

static void tear_down(Fixture *fixture, G_GNUC_UNUSED gconstpointer data)
{
    store_free(fixture->store);
    remove_tree(fixture->directory);
    g_free(fixture->directory);
    simulation_free(fixture->objects);
}

static uint64_t bytes_below(const char *directory)
{
    uint64_t bytes = 0;
    g_autoptr(GDir) entries = g_dir_open(directory, 0, NULL);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        g_autofree char *path = g_build_filename(directory, name, NULL);
        struct stat status;
        g_assert_cmpint(lstat(path, &status), ==, 0);
        g_assert_cmpuint(status.st_mode & 077, ==, 0);
        bytes += status.st_blocks * 512 + (S_ISDIR(status.st_mode) ? bytes_below(path) : 0);
    }
    return bytes;
}

static char *path_of(const Fixture *fixture, const char *name)
{
    return g_build_filename(fixture->directory, "sessions", name, NULL);
}

static uint64_t used_bytes(const Fixture *fixture)
{
    g_autofree char *path = path_of(fixture, NULL);
    return bytes_below(path);
}

static void observe(void *context, const Interval *interval)
{
    if (interval->state == THREAD_RUNNING)
        ((Feed *)context)->observed_running_ns += interval->end_ns - interval->start_ns;
}

static void feed_open(Feed *feed, Fixture *fixture, const char *name, uint64_t memory_bytes)
{
    *feed = (Feed){fixture->store, .thread = simulation_thread(fixture->objects, 1, 1, "one")};
    feed->start_ns = feed->time_ns = monotonic_ns();
    static const WaitPatterns none;
    RecordingOptions options = {feed->start_ns, memory_bytes, &none, {feed}, observe};
    feed->recording = recording_open(fixture->store, name, &options, &feed->counts, NULL);
    g_assert_nonnull(feed->recording);
}

/* The writes stay in the queue, as they do for a disk that is stuck. */
static void queue_rounds(Feed *feed, unsigned rounds)
{
    static const TraceEvent round[] = {
        {.type = EVENT_WAKEUP},
        {.type = EVENT_SWITCH_IN},
        {.type = EVENT_SWITCH_OUT, .detail = THREAD_SLEEPING},
    };
    for (unsigned i = 0; i < rounds * G_N_ELEMENTS(round); i++, feed->events++) {
        TraceEvent event = round[i % G_N_ELEMENTS(round)];
        uint64_t delay_ns = g_test_rand_int_range(1, 4096);
        feed->running_ns += event.type == EVENT_SWITCH_OUT ? delay_ns : 0;
        event.time_ns = feed->time_ns += delay_ns;
        event.thread = feed->thread;
        recording_add(feed->recording, &event);
    }
    recording_flush(feed->recording, feed->time_ns);
}

static void feed_rounds(Feed *feed, unsigned rounds)
{
    queue_rounds(feed, rounds);
    store_drain(feed->store);
}

static void tidy(const Fixture *fixture)
{
    store_tidy(fixture->store);
    store_drain(fixture->store);
}

static GPtrArray *chunks_of(const Fixture *fixture, const char *name)
{
    g_autoptr(HistoryQuery) query =
        history_query_new(store_find(fixture->store, name), INT64_MIN, true);
    return history_query_run(query);
}

static void feed_close(Feed *feed)
{
    recording_close(feed->recording, feed->time_ns);
    store_drain(feed->store);
}

static TraceReader *read_chunks(const Fixture *fixture, const char *name)
{
    g_autoptr(GPtrArray) chunks = chunks_of(fixture, name);
    g_autoptr(GString) bytes = g_string_new(NULL);
    for (guint i = 0; i < chunks->len; i++) {
        TraceChunk *chunk = chunks->pdata[i];
        g_string_set_size(bytes, bytes->len + chunk->size);
        g_assert_true(trace_chunk_open(chunk));
        g_assert_true(
            trace_chunk_read(chunk, 0, bytes->str + bytes->len - chunk->size, chunk->size));
    }
    return source_from_bytes(bytes->str, bytes->len, NULL);
}

/* Takes over the source. */
static Summary *summarise(TraceReader *opened)
{
    g_autoptr(TraceReader) reader = opened;
    g_assert_nonnull(reader);
    Summary *summary = summary_new((TraceWindow){reader->start_ns, reader->end_ns});
    TraceConsumer consumer = summary_consumer(summary);
    trace_replay(reader, summary->window, &consumer);
    summary_finish(summary);
    g_assert_cmpuint(reader->faults->len, ==, 0);
    return summary;
}

static void assert_all_there(TraceReader *reader, const Feed *feed)
{
    g_autoptr(Summary) summary = summarise(reader);
    g_assert_cmpuint(summary->events, ==, feed->events);
    g_assert_cmpuint(((ThreadSummary *)summary->threads->pdata[0])->state_ns[THREAD_RUNNING], ==,
                     feed->running_ns);
}

static void test_the_largest_gives_way(void)
{
    Claim claims[] = {{40, 1},       {100, 2},      {70, 3, true}, {30, 5, true},
                      {20, 4, true}, {31, 6, true}, {30, 7, true}};
    g_assert_null(retention_choose(claims, 0));
    g_assert_true(retention_choose(claims, 6) == &claims[1]);
    g_assert_true(retention_choose(claims, 7) == &claims[4]);
}

static void
test_a_busy_session_keeps_to_the_budget_and_spares_a_quiet_one(Fixture *fixture,
                                                               G_GNUC_UNUSED gconstpointer data)
{
    Feed quiet, busy;
    feed_open(&quiet, fixture, "quiet", 0);
    feed_rounds(&quiet, 5000);
    feed_close(&quiet);
    feed_open(&busy, fixture, "busy", 0);
    while (store_bytes_written(fixture->store) < 2 * fixture->limits.max_bytes) {
        feed_rounds(&busy, 2000);
        g_assert_cmpuint(used_bytes(fixture), <=, fixture->limits.max_bytes);
        g_assert_cmpuint(used_bytes(fixture), ==, store_bytes(fixture->store));
    }
    feed_close(&busy);
    restart(fixture);
    g_assert_cmpuint(used_bytes(fixture), ==, store_bytes(fixture->store));
    g_assert_cmpuint(history_reach(store_find(fixture->store, "quiet")).detail_ns, ==,
                     quiet.time_ns - quiet.start_ns);

    HistoryReach reach = history_reach(store_find(fixture->store, "busy"));
    g_assert_cmpuint(reach.digest_ns, ==, busy.time_ns - busy.start_ns);
    g_assert_cmpuint(reach.detail_ns, <, reach.digest_ns / 2);
    g_autofree char *path = path_of(fixture, "busy");
    assert_all_there(trace_reader_open(path, NULL), &busy);
    assert_all_there(read_chunks(fixture, "busy"), &busy);

    fixture->limits.max_bytes /= 4;
    restart(fixture);
    g_assert_cmpuint(used_bytes(fixture), <=, fixture->limits.max_bytes);
}

static void test_a_flood_of_tiny_sessions_spares_a_quiet_one(Fixture *fixture,
                                                             G_GNUC_UNUSED gconstpointer data)
{
    Feed quiet, tiny;
    feed_open(&quiet, fixture, "quiet", 0);
    feed_rounds(&quiet, 5000);
    feed_close(&quiet);
    for (int i = 0; i < 300; i++) {
        g_autofree char *name = g_strdup_printf("tiny-%d", i);
        feed_open(&tiny, fixture, name, 0);
        feed_rounds(&tiny, 1);
        feed_close(&tiny);
        g_assert_cmpuint(used_bytes(fixture), <=, fixture->limits.max_bytes);
    }
    tidy(fixture);
    g_assert_null(store_find(fixture->store, "tiny-0"));
    g_assert_nonnull(store_find(fixture->store, "tiny-299"));
    g_assert_cmpuint(history_reach(store_find(fixture->store, "quiet")).detail_ns, ==,
                     quiet.time_ns - quiet.start_ns);
}

/* To the next daemon, files from 1970 are what a step of the wall clock looks like. */
static void test_age_follows_the_monotonic_clock(Fixture *fixture, G_GNUC_UNUSED gconstpointer data)
{
    Feed feed;
    feed_open(&feed, fixture, "old", 0);
    feed_rounds(&feed, 10);
    feed_close(&feed);
    g_autofree char *segment = path_of(fixture, "old/0000000001.d9");
    g_assert_cmpint(utimensat(AT_FDCWD, segment, (struct timespec[2]){0}, 0), ==, 0);
    restart(fixture);
    g_assert_cmpint(access(segment, F_OK), ==, 0);

    fixture->limits.max_age_ns = 1;
    restart(fixture);
    g_assert_cmpint(access(segment, F_OK), <, 0);
    assert_all_there(read_chunks(fixture, "old"), &feed);
    fixture->limits.digest_age_ns = 1;
    store_set_limits(fixture->store, &fixture->limits);
    tidy(fixture);
    g_assert_null(store_find(fixture->store, "old"));
    g_assert_cmpuint(used_bytes(fixture), ==, 0);
}

static void test_a_segment_torn_anywhere_is_recovered(Fixture *fixture,
                                                      G_GNUC_UNUSED gconstpointer data)
{
    Feed feed;
    feed_open(&feed, fixture, "torn", 0);
    feed_rounds(&feed, 10);
    size_t first_size = store_find(fixture->store, "torn")->open->size;
    feed_rounds(&feed, 10);
    feed_close(&feed);
    g_autofree char *segment = path_of(fixture, "torn/0000000001.d9");
    g_autofree char *digest = path_of(fixture, "torn/0000000001.digest");
    g_autofree char *directory = path_of(fixture, "torn");
    g_autofree char *contents = NULL;
    size_t size;
    g_assert_true(g_file_get_contents(segment, &contents, &size, NULL));

    for (size_t length = 0; length <= size; length += 3) {
        mkdir(directory, 0700);
        g_file_set_contents_full(segment, contents, (gssize)length, 0, 0600, NULL);
        g_file_set_contents_full(digest, contents, (gssize)(length % 16), 0, 0600, NULL);
        restart(fixture);
        g_assert_cmpuint(used_bytes(fixture), ==, store_bytes(fixture->store));
        if (length < first_size && access(segment, F_OK) < 0)
            continue;
        g_autoptr(TraceReader) reader = trace_reader_open(segment, NULL);
        g_assert_true(trace_reader_segment(reader, 0)->sealed);
        g_autoptr(Summary) detail = summarise(g_steal_pointer(&reader));
        g_assert_cmpuint(detail->events, >=, length >= first_size ? 30 : 0);
        if (detail->events) {
            g_autoptr(Summary) digested = summarise(trace_reader_open(digest, NULL));
            g_assert_cmpuint(digested->events, ==, detail->events);
        }
    }
}

static void test_segments_before_the_last_are_recovered_too(Fixture *fixture,
                                                            G_GNUC_UNUSED gconstpointer data)
{
    fixture->limits.segment_ns = NS_PER_MS;
    restart(fixture);
    Feed feed;
    feed_open(&feed, fixture, "torn", 0);
    for (int i = 0; i < 4; i++)
        feed_rounds(&feed, 300);
    feed_close(&feed);
    g_autofree char *segment = path_of(fixture, "torn/0000000002.d9");
    g_autofree char *digest = path_of(fixture, "torn/0000000002.digest");
    struct stat status;
    g_assert_no_errno(stat(segment, &status));
    g_assert_no_errno(truncate(segment, status.st_size - 1));
    g_assert_no_errno(truncate(digest, 40));

    restart(fixture);
    g_assert_cmpuint(used_bytes(fixture), ==, store_bytes(fixture->store));
    g_autoptr(TraceReader) reader = trace_reader_open(segment, NULL);
    g_assert_true(trace_reader_segment(reader, 0)->sealed);
    g_assert_no_errno(unlink(segment));
    assert_all_there(read_chunks(fixture, "torn"), &feed);
}

static void test_a_directory_restored_meanwhile_is_continued(Fixture *fixture,
                                                             G_GNUC_UNUSED gconstpointer data)
{
    Feed feed;
    feed_open(&feed, fixture, "backup", 0);
    feed_rounds(&feed, 100);
    feed_close(&feed);
    g_autofree char *backup = path_of(fixture, "backup");
    g_autofree char *restored = path_of(fixture, "restored");
    g_assert_no_errno(rename(backup, restored));

    Feed later;
    feed_open(&later, fixture, "restored", 0);
    feed_rounds(&later, 10);
    feed_close(&later);
    g_autofree char *first = path_of(fixture, "restored/0000000001.d9");
    g_autofree char *second = path_of(fixture, "restored/0000000002.d9");
    assert_all_there(trace_reader_open(first, NULL), &feed);
    assert_all_there(trace_reader_open(second, NULL), &later);
    tidy(fixture);
    g_assert_cmpuint(used_bytes(fixture), ==, store_bytes(fixture->store));
}

static void limit_file_size(rlim_t bytes)
{
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = MIN(bytes, limit.rlim_max);
    g_assert_cmpint(setrlimit(RLIMIT_FSIZE, &limit), ==, 0);
}

static void test_failed_writes_wait_and_lose_nothing(Fixture *fixture,
                                                     G_GNUC_UNUSED gconstpointer data)
{
    Feed feed;
    feed_open(&feed, fixture, "full", 0);
    feed_rounds(&feed, 100);
    const History *history = store_find(fixture->store, "full");
    limit_file_size(history->open->size + 100);
    for (int i = 0; i < 20; i++)
        feed_rounds(&feed, 3000);
    limit_file_size(RLIM_INFINITY);
    g_autofree char *problem = store_write_problem(fixture->store, history);
    g_assert_nonnull(strstr(problem, g_strerror(EFBIG)));
    g_assert_cmpuint(history->files[TIER_DETAIL].length, >, 1);
    assert_all_there(read_chunks(fixture, "full"), &feed);

    feed_close(&feed);
    g_assert_cmpuint(history->queued_bytes, ==, 0);
    g_assert_cmpuint(used_bytes(fixture), ==, store_bytes(fixture->store));
    g_autofree char *path = path_of(fixture, "full");
    assert_all_there(trace_reader_open(path, NULL), &feed);
}

static void test_a_full_queue_makes_a_counted_gap(Fixture *fixture,
                                                  G_GNUC_UNUSED gconstpointer data)
{
    fixture->limits.queue_bytes = 16 * KIB;
    restart(fixture);
    Feed feed, quiet;
    feed_open(&feed, fixture, "full", 0);
    feed_open(&quiet, fixture, "quiet", 0);
    feed_rounds(&feed, 100);
    uint64_t failed_ns = 0;
    while (!recording_problem(feed.recording)) {
        failed_ns = feed.time_ns;
        queue_rounds(&feed, 100);
        g_assert_cmpuint(store_find(fixture->store, "full")->queued_bytes, <=, 9 * KIB);
    }
    for (int i = 0; i < 2; i++) {
        queue_rounds(&feed, 100);
        queue_rounds(&quiet, 100);
    }
    feed_close(&quiet);
    assert_all_there(read_chunks(fixture, "quiet"), &quiet);
    g_assert_nonnull(recording_problem(feed.recording));
    feed_rounds(&feed, 0);
    g_assert_null(recording_problem(feed.recording));
    uint64_t resumed_ns = feed.time_ns;
    feed_rounds(&feed, 100);
    feed_close(&feed);

    g_assert_cmpuint(feed.counts.unwritten_events, ==, 900);
    g_assert_cmpuint(feed.observed_running_ns, ==, feed.running_ns);
    g_autoptr(Summary) summary = summarise(read_chunks(fixture, "full"));
    g_assert_cmpuint(summary->incidents.lost_events, ==, 900);
    const TraceEvent *gap = incident_at(&summary->incidents.lists[INCIDENT_GAP], 0);
    g_assert_cmpstr(incident_gap_reason(gap), ==, "write_failed");
    g_assert_cmpuint(gap->time_ns, ==, failed_ns);
    g_assert_cmpuint(gap->duration_ns, ==, resumed_ns - failed_ns);
    g_assert_cmpuint(((ThreadSummary *)summary->threads->pdata[0])->state_ns[THREAD_UNKNOWN], ==,
                     resumed_ns - failed_ns);

    g_autofree char *segment = path_of(fixture, "full/0000000001.d9");
    unlink(segment);
    assert_all_there(read_chunks(fixture, "full"), &feed);
}

static void test_files_may_be_deleted_under_a_recording(Fixture *fixture,
                                                        G_GNUC_UNUSED gconstpointer data)
{
    Feed feed;
    feed_open(&feed, fixture, "gone", 0);
    feed_rounds(&feed, 100);
    g_autofree char *segment = path_of(fixture, "gone/0000000001.d9");
    unlink(segment);
    feed_rounds(&feed, 30000);
    assert_all_there(read_chunks(fixture, "gone"), &feed);

    g_autofree char *directory = path_of(fixture, "gone");
    remove_tree(directory);
    feed_rounds(&feed, 100);
    feed_rounds(&feed, 100);
    feed_close(&feed);
    tidy(fixture);
    g_assert_cmpuint(used_bytes(fixture), ==, store_bytes(fixture->store));
    g_autoptr(Summary) summary = summarise(read_chunks(fixture, "gone"));
    g_assert_cmpuint(summary->events, >=, 600);
    g_assert_cmpuint(summary->window.until_ns, ==, feed.time_ns);
}

static void test_a_memory_ring_is_bounded_and_writes_nothing(Fixture *fixture,
                                                             G_GNUC_UNUSED gconstpointer data)
{
    Feed feed;
    feed_open(&feed, fixture, "ring", 128 * KIB);
    for (int i = 0; i < 20; i++) {
        feed_rounds(&feed, 5000);
        g_autoptr(GPtrArray) chunks = chunks_of(fixture, "ring");
        g_assert_cmpuint(trace_chunks_size(chunks), <=, 128 * KIB);
    }
    g_autoptr(Summary) live = summarise(read_chunks(fixture, "ring"));
    feed_close(&feed);
    tidy(fixture);
    g_autoptr(Summary) ended = summarise(read_chunks(fixture, "ring"));
    g_assert_cmpuint(live->window.until_ns, ==, feed.time_ns);
    g_assert_cmpuint(ended->window.until_ns, ==, feed.time_ns);
    g_assert_cmpuint(ended->events, >, 30000);
    g_assert_cmpuint(ended->events, <, feed.events / 2);
    g_assert_cmpuint(feed.counts.lost_events, ==, 0);
    g_assert_cmpuint(used_bytes(fixture), ==, 0);
}

/* The log may be a file, which would count against limit_file_size(). */
static void ignore_message(G_GNUC_UNUSED const char *domain, G_GNUC_UNUSED GLogLevelFlags level,
                           G_GNUC_UNUSED const char *message, G_GNUC_UNUSED gpointer context)
{
}

static void add(const char *name, void (*test)(Fixture *, gconstpointer))
{
    g_test_add(name, Fixture, NULL, set_up, test, tear_down);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL);
    (void)signal(SIGXFSZ, SIG_IGN);
    g_log_set_handler(NULL, G_LOG_LEVEL_WARNING | G_LOG_LEVEL_MESSAGE, ignore_message, NULL);
    g_test_add_func("/retention/largest-gives-way", test_the_largest_gives_way);
    add("/store/busy-spares-quiet", test_a_busy_session_keeps_to_the_budget_and_spares_a_quiet_one);
    add("/store/flood-spares-quiet", test_a_flood_of_tiny_sessions_spares_a_quiet_one);
    add("/store/age-is-monotonic", test_age_follows_the_monotonic_clock);
    add("/store/torn-anywhere", test_a_segment_torn_anywhere_is_recovered);
    add("/store/failed-writes", test_failed_writes_wait_and_lose_nothing);
    add("/store/full-queue", test_a_full_queue_makes_a_counted_gap);
    add("/store/torn-before-the-last", test_segments_before_the_last_are_recovered_too);
    add("/store/restored-directory", test_a_directory_restored_meanwhile_is_continued);
    add("/store/deleted-files", test_files_may_be_deleted_under_a_recording);
    add("/store/memory-ring", test_a_memory_ring_is_bounded_and_writes_nothing);
    return g_test_run();
}
