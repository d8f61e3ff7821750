#include "daemon/stream/merge.h"

#define INPUTS 5
#define DISORDER_NS 50

static void test_nearly_ordered_inputs_come_out_ordered(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(9);
    g_autoptr(Merge) merge = merge_new(INPUTS);
    uint64_t now_ns = 1000, last_ns = 0, added = 0, sum_ns = 0;
    for (unsigned round = 0; round <= 200; round++) {
        for (int count = g_rand_int_range(random, 0, round % 50 ? 300 : 60000); count; count--) {
            now_ns += g_rand_int_range(random, 0, 10);
            uint64_t time_ns = now_ns - g_rand_int_range(random, 0, DISORDER_NS);
            merge_add(merge, g_rand_int_range(random, 0, INPUTS), time_ns)->header.time_ns =
                time_ns;
            added++;
            sum_ns += time_ns;
        }
        uint64_t horizon_ns = round < 200 ? now_ns - DISORDER_NS : now_ns;
        for (const QueuedRecord *queued; (queued = merge_peek(merge, horizon_ns));
             merge_pop(merge)) {
            g_assert_cmpuint(queued->header.time_ns, >=, last_ns);
            g_assert_cmpuint(queued->header.time_ns, <=, horizon_ns);
            last_ns = queued->header.time_ns;
            added--;
            sum_ns -= last_ns;
        }
        g_assert_cmpuint(merge_count(merge), ==, added);
    }
    g_assert_cmpuint(added, ==, 0);
    g_assert_cmpuint(sum_ns, ==, 0);
}

/* A stack's copy has the time of its event, and must come first. */
static void test_equal_times_keep_their_order(void)
{
    g_autoptr(Merge) merge = merge_new(2);
    for (uint32_t i = 0; i < 10; i++) {
        merge_add(merge, 1, 7)->header = (struct record_header){.time_ns = 7, .tid = i};
        merge_add(merge, 1, 8)->header = (struct record_header){.time_ns = 8};
    }
    for (uint32_t i = 0; i < 10; i++, merge_pop(merge))
        g_assert_cmpuint(merge_peek(merge, 7)->header.tid, ==, i);
    g_assert_null(merge_peek(merge, 7));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/merge/nearly-ordered-inputs-come-out-ordered",
                    test_nearly_ordered_inputs_come_out_ordered);
    g_test_add_func("/merge/equal-times-keep-their-order", test_equal_times_keep_their_order);
    return g_test_run();
}
