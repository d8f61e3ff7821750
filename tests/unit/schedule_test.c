#include "cli/export/schedule.h"
#include "tests/unit/playback.h"

#define MAX_CPUS 8

typedef struct Account {
    ThreadState state;
    uint64_t since_ns;
    uint64_t told_ns[THREAD_STATE_COUNT];
    uint64_t true_ns[THREAD_STATE_COUNT];
    int64_t untold_switches;
    uint64_t born_ns;
} Account;

/* Knows only what it is told, as Perfetto does. */
typedef struct Reader {
    GHashTable *accounts; /* by tid */
    uint32_t on_cpu[MAX_CPUS];
    uint64_t now_ns;
} Reader;

static Account *account_of(Reader *reader, const TraceThread *thread)
{
    Account *account = g_hash_table_lookup(reader->accounts, GUINT_TO_POINTER(thread->tid));
    if (!account) {
        account = g_new0(Account, 1);
        g_hash_table_insert(reader->accounts, GUINT_TO_POINTER(thread->tid), account);
    }
    return account;
}

static void enter(Reader *reader, Account *account, ThreadState state, uint64_t time_ns)
{
    g_assert_cmpuint(time_ns, >=, reader->now_ns);
    account->told_ns[account->state] += time_ns - account->since_ns;
    account->state = state;
    reader->now_ns = account->since_ns = time_ns;
}

static void on_switch(void *context, const Switch *change)
{
    Reader *reader = context;
    g_assert_cmpuint(reader->on_cpu[change->cpu], ==, change->prev ? change->prev->tid : 0);
    reader->on_cpu[change->cpu] = change->next ? change->next->tid : 0;
    if (change->prev) {
        enter(reader, account_of(reader, change->prev), change->prev_state, change->time_ns);
        account_of(reader, change->prev)->untold_switches -= !change->is_synthetic;
    }
    if (change->next) {
        g_assert_cmpint(account_of(reader, change->next)->state, !=, THREAD_RUNNING);
        enter(reader, account_of(reader, change->next), THREAD_RUNNING, change->time_ns);
    }
}

static void on_wakeup(void *reader, const TraceEvent *event, G_GNUC_UNUSED uint16_t cpu)
{
    Account *account = account_of(reader, event->thread);
    if (account->state != THREAD_RUNNING)
        enter(reader, account, THREAD_RUNNABLE, event->time_ns);
}

static void on_thread(void *reader, G_GNUC_UNUSED uint64_t time_ns, G_GNUC_UNUSED uint16_t cpu,
                      const TraceThread *thread, bool reuses_tid)
{
    Account *account = account_of(reader, thread);
    g_assert_cmpint(reuses_tid, ==, account->born_ns && account->born_ns != thread->born_ns);
    account->born_ns = thread->born_ns;
}

static void on_sample(G_GNUC_UNUSED void *reader, const TraceEvent *event)
{
    g_assert_cmpint(event->type, ==, EVENT_SAMPLE);
}

static bool has_failed(G_GNUC_UNUSED void *reader)
{
    return false;
}

static void note_truth(Reader *reader, const Playback *playback)
{
    for (guint i = 0; i < playback->intervals->len; i++) {
        const Interval *interval = &g_array_index(playback->intervals, Interval, i);
        account_of(reader, interval->thread)->true_ns[interval->state] +=
            interval->end_ns - interval->start_ns;
    }
    for (guint i = 0; i < playback->events->len; i++) {
        const TraceEvent *event = &g_array_index(playback->events, TraceEvent, i);
        if (event->type == EVENT_SWITCH_OUT)
            account_of(reader, event->thread)->untold_switches++;
    }
}

static void check_retelling(const Simulation *simulation, bool may_tell_less)
{
    g_autoptr(GString) bytes = simulation_write(simulation, (WritingPlan){.rotate_every = 700});
    g_auto(Selection) selection = {.filter.verdicts = object_cache_make(NULL)};
    selection.reader = source_from_bytes(bytes->str, bytes->len, NULL);
    uint64_t tenth_ns = (simulation->end_ns - simulation->start_ns) / 10;
    selection.window =
        (TraceWindow){simulation->start_ns + tenth_ns, simulation->end_ns - tenth_ns};

    g_autoptr(Corrections) corrections = corrections_new(selection.window);
    TraceConsumer consumer = corrections_consumer(corrections);
    trace_replay(selection.reader, selection.window, &consumer);
    g_autoptr(GHashTable) accounts = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    Reader reader = {accounts};
    schedule_replay(
        &selection, corrections,
        &(ScheduleSink){&reader, on_thread, on_switch, on_wakeup, on_sample, has_failed});

    g_autoptr(Playback) playback = play_window(selection.reader, selection.window);
    note_truth(&reader, playback);
    g_assert_cmpuint(g_hash_table_size(accounts), >, 0);
    g_autoptr(GList) all = g_hash_table_get_values(accounts);
    for (const GList *link = all; link; link = link->next) {
        Account *account = link->data;
        enter(&reader, account, THREAD_UNKNOWN, selection.window.until_ns);
        g_assert_cmpint(account->untold_switches, ==, 0);
        for (ThreadState state = THREAD_RUNNING; state < THREAD_EXITED; state++) {
            g_assert_cmpuint(account->told_ns[state], <=, account->true_ns[state]);
            if (!may_tell_less || state != THREAD_RUNNING)
                g_assert_cmpuint(account->told_ns[state], ==, account->true_ns[state]);
        }
    }
}

static void test_a_reader_arrives_at_the_timeline_despite_losses(void)
{
    for (uint32_t seed = 1; seed <= 30; seed++) {
        g_autoptr(Simulation) simulation = simulation_run(seed, 3000);
        simulation_lose_events(simulation, seed);
        check_retelling(simulation, false);
    }
}

/* Two threads may then seem to have one CPU, which these formats cannot say. */
static void test_events_that_silently_go_missing_invent_no_time(void)
{
    for (uint32_t seed = 1; seed <= 30; seed++) {
        g_autoptr(Simulation) simulation = simulation_run(seed, 3000);
        for (guint i = seed; i + 1 < simulation->events->len; i += 40 + seed)
            g_array_remove_index(simulation->events, i);
        check_retelling(simulation, true);
    }
}

static void test_a_reused_tid_is_another_thread(void)
{
    g_autoptr(Simulation) simulation = simulation_new(1000);
    for (uint64_t time_ns = 1000; time_ns < 9000; time_ns += 1000) {
        const TraceThread *thread = simulation_thread(simulation, 7, time_ns, "brief");
        simulation_add(simulation, (TraceEvent){time_ns, thread, .type = EVENT_WAKEUP});
        simulation_add(simulation, (TraceEvent){time_ns + 100, thread, .type = EVENT_SWITCH_IN});
        simulation_add(simulation, (TraceEvent){time_ns + 500, thread, .type = EVENT_SWITCH_OUT,
                                                .detail = THREAD_EXITED});
    }
    check_retelling(simulation, false);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/schedule/a-reader-arrives-at-the-timeline-despite-losses",
                    test_a_reader_arrives_at_the_timeline_despite_losses);
    g_test_add_func("/schedule/events-that-silently-go-missing-invent-no-time",
                    test_events_that_silently_go_missing_invent_no_time);
    g_test_add_func("/schedule/a-reused-tid-is-another-thread",
                    test_a_reused_tid_is_another_thread);
    return g_test_run();
}
