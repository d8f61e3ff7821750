/* How the kernel's notes of who held a CPU become the events of a wait; and steal time. */
#include "daemon/sources/counters/usage.h"
#include "lib/base/clock.h"
#include "tests/unit/pipeline.h"
#include "tests/unit/unwinding.h"

#define WAITER ID(1)

/* Times are in milliseconds from `start_ns`. */
typedef struct Story {
    Pipeline *pipeline;
    uint64_t start_ns;
} Story;

static Story story_new(void)
{
    Pipeline *pipeline = pipeline_new(2);
    pipeline_attach(pipeline, WAITER, "waiter");
    return (Story){pipeline, monotonic_ns() - 200 * NS_PER_MS};
}

static void story_clear(Story *story)
{
    pipeline_free(story->pipeline);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Story, story_clear)

static void send_record(const Story *story, struct holders_record *record)
{
    record->header.time_ns = simulated_now_ns(story->pipeline->kernel);
    record->header.kind = RECORD_CPU_HOLDERS;
    simulated_send(story->pipeline->kernel, record->header.cpu, record,
                   offsetof(struct holders_record, holders) +
                       record->count * sizeof *record->holders);
}

static void hold(const Story *story, unsigned cpu, uint32_t pid, uint32_t tid, unsigned from,
                 unsigned to)
{
    struct cpu_holder holder = {story->start_ns + from * NS_PER_MS,
                                story->start_ns + to * NS_PER_MS, (to - from) * NS_PER_MS,
                                .tid = tid, .task = {pid, "other"}};
    send_record(story, &(struct holders_record){{.cpu = cpu}, .count = 1, .holders = {holder}});
}

static void leave_queue(const Story *story, unsigned cpu, enum wait_change change,
                        unsigned waiting_since, unsigned queued_since)
{
    send_record(story, &(struct holders_record){
                           {.detail = change, .cpu = cpu, .tid = WAITER},
                           .waiting_since_ns = story->start_ns + waiting_since * NS_PER_MS,
                           .queued_since_ns = story->start_ns + queued_since * NS_PER_MS});
}

/* Each event is written TID@CPU=MS, with "*THREADS" for several and "rest" for no holder. */
static void assert_holders(const Story *story, const char *expected)
{
    pipeline_settle(story->pipeline);
    g_autoptr(GString) text = g_string_new(NULL);
    for (guint i = 0; i < story->pipeline->events->len; i++) {
        const TraceEvent *event = &g_array_index(story->pipeline->events, TraceEvent, i);
        g_assert_cmpuint(event->type, ==, EVENT_CPU_HELD);
        if (event->other)
            g_string_append_printf(text, "%u@%u", event->other->tid % SIMULATED_PID, event->cpu);
        else
            g_string_append(text, "rest");
        if (event->value)
            g_string_append_printf(text, "*%u", (unsigned)event->value);
        g_string_append_printf(text, "=%g ", (double)event->duration_ns / NS_PER_MS);
    }
    g_assert_cmpstr(g_strchomp(text->str), ==, expected);
}

static void test_only_time_within_the_wait_counts_and_threads_are_summed(void)
{
    g_auto(Story) story = story_new();
    hold(&story, 0, ID(10), ID(10), 0, 20);
    hold(&story, 0, ID(20), ID(20), 20, 60);
    hold(&story, 1, ID(40), ID(40), 0, 100);
    hold(&story, 0, ID(30), ID(31), 60, 70);
    hold(&story, 0, ID(30), ID(32), 70, 95);
    hold(&story, 0, 0, 0, 95, 100);
    leave_queue(&story, 0, WAIT_ENDS, 50, 50);
    assert_holders(&story, "32@0*2=35 20@0=10 0@0=5");
}

static void test_a_moved_wait_has_the_holders_of_both_cpus(void)
{
    g_auto(Story) story = story_new();
    hold(&story, 0, ID(10), ID(10), 0, 70);
    leave_queue(&story, 0, WAIT_MOVES, 0, 0);
    hold(&story, 0, ID(10), ID(10), 70, 100);
    hold(&story, 1, ID(20), ID(20), 0, 100);
    leave_queue(&story, 1, WAIT_ENDS, 0, 70);
    assert_holders(&story, "10@0=70 20@1=30");
}

static void test_a_move_of_an_earlier_wait_is_forgotten(void)
{
    g_auto(Story) story = story_new();
    hold(&story, 0, ID(10), ID(10), 0, 40);
    leave_queue(&story, 0, WAIT_MOVES, 0, 0);
    hold(&story, 1, ID(20), ID(20), 50, 100);
    leave_queue(&story, 1, WAIT_ENDS, 50, 50);
    assert_holders(&story, "20@1=50");
}

static void test_the_holders_past_the_sixth_are_summed(void)
{
    g_auto(Story) story = story_new();
    for (unsigned i = 1, from = 0; i <= 9; from += 2 * i++)
        hold(&story, 0, ID(10 + i), ID(10 + i), from, from + 2 * i);
    leave_queue(&story, 0, WAIT_ENDS, 0, 0);
    assert_holders(&story, "19@0=18 18@0=16 17@0=14 16@0=12 15@0=10 14@0=8 rest=12");
}

static void test_a_user_gets_only_the_sum_of_unrecorded_holders(void)
{
    g_auto(Story) story = story_new();
    story.pipeline->subscription.owner.uid = 1000;
    hold(&story, 0, ID(10), ID(10), 0, 40);
    hold(&story, 0, ID(20), ID(20), 40, 90);
    hold(&story, 0, 0, 0, 90, 100);
    leave_queue(&story, 0, WAIT_ENDS, 0, 0);
    assert_holders(&story, "0@0=10 rest=90");
}

static void test_steal_is_the_eighth_sum_of_proc_stat(void)
{
    g_assert_cmpuint(
        usage_parse_steal_ns("cpu  1 2 3 4 5 6 7 250 9 10\ncpu0 1 2 3 4 5 6 7 8 9 10\n"), ==,
        2500 * NS_PER_MS);
    g_assert_cmpuint(usage_parse_steal_ns("cpu  1 2 3 4\ncpu0 1 2 3 4 5 6 7 8\n"), ==,
                     USAGE_UNKNOWN);
    g_assert_cmpuint(usage_parse_steal_ns(""), ==, USAGE_UNKNOWN);
    g_assert_cmpuint(usage_parse_steal_ns(NULL), ==, USAGE_UNKNOWN);
}

static void add_tests(void)
{
    g_test_add_func("/cpu-holders/only-time-within-the-wait-counts-and-threads-are-summed",
                    test_only_time_within_the_wait_counts_and_threads_are_summed);
    g_test_add_func("/cpu-holders/a-moved-wait-has-the-holders-of-both-cpus",
                    test_a_moved_wait_has_the_holders_of_both_cpus);
    g_test_add_func("/cpu-holders/a-move-of-an-earlier-wait-is-forgotten",
                    test_a_move_of_an_earlier_wait_is_forgotten);
    g_test_add_func("/cpu-holders/the-holders-past-the-sixth-are-summed",
                    test_the_holders_past_the_sixth_are_summed);
    g_test_add_func("/cpu-holders/a-user-gets-only-the-sum-of-unrecorded-holders",
                    test_a_user_gets_only_the_sum_of_unrecorded_holders);
    g_test_add_func("/cpu-holders/steal-is-the-eighth-sum-of-proc-stat",
                    test_steal_is_the_eighth_sum_of_proc_stat);
}

int main(int argc, char **argv)
{
    return unwinding_main(argc, argv, add_tests);
}
