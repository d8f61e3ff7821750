/* What keeps a page bounded, whatever the size of the trace. */
#include "cli/viewer/length_histogram.h"
#include "cli/viewer/slices.h"
#include "cli/viewer/stack_tree.h"
#include "lib/base/clock.h"

#define OTHER_DETAIL 999999

/* Of the cells with this detail, in the slices that start before a position. */
static uint64_t amount_before(const Slices *slices, uint32_t detail, uint64_t position)
{
    uint64_t amount = 0;
    GHashTableIter iterator;
    Cell *cell;
    g_hash_table_iter_init(&iterator, slices->cells);
    while (g_hash_table_iter_next(&iterator, (void **)&cell, NULL)) {
        if (cell->detail == detail && cell->slice * slices->width < position)
            amount += cell->amount;
    }
    return amount;
}

static void test_slices_widen_and_lose_nothing(void)
{
    Slices slices = slices_make(60000, (SliceLimits){1, 1, 100, OTHER_DETAIL});
    for (uint64_t start = 0; start < 60000; start += 8) {
        slices_add_stretch(&slices, (Cell){.detail = 1, .amount = 1}, start, start + 3);
        slices_add_stretch(&slices, (Cell){.detail = 2, .amount = 10}, start + 3, start + 8);
        g_assert_cmpuint(g_hash_table_size(slices.cells), <=, 100);
    }
    g_assert_cmpuint(slices.width, ==, 2048);
    g_assert_false(slices.is_rough);
    g_assert_cmpuint(amount_before(&slices, 1, 4096), ==, 4096 / 8 * UINT64_C(3));
    g_assert_cmpuint(amount_before(&slices, 2, 60000), ==, 60000 / 8 * UINT64_C(50));
    slices_clear(&slices);
}

static void test_light_details_go_before_the_last_slices(void)
{
    Slices slices = slices_make(8000, (SliceLimits){1000, 64, 100, OTHER_DETAIL});
    for (uint32_t position = 0; position < 8000; position++) {
        slices_add(&slices, (Cell){.detail = 1, .rough_detail = 2, .amount = 50}, position);
        slices_add(&slices, (Cell){.detail = position + 3, .rough_detail = 2, .amount = 1},
                   position);
        g_assert_cmpuint(g_hash_table_size(slices.cells), <=, 100);
    }
    g_assert_true(slices.is_rough);
    g_assert_cmpuint(slices.width, ==, 1000);
    g_assert_cmpuint(amount_before(&slices, 1, 8000), ==, UINT64_C(8000) * 50);
    g_assert_cmpuint(amount_before(&slices, 2, 8000), >, 7900);
    slices_clear(&slices);
}

static void test_rough_details_are_bounded_too(void)
{
    Slices slices = slices_make(1000, (SliceLimits){1, 64, 100, OTHER_DETAIL});
    for (uint32_t i = 0; i < 1000; i++)
        slices_add(&slices, (Cell){.detail = i, .rough_detail = i, .amount = 1}, i);
    guint named = g_hash_table_size(slices.cells) - 1;
    g_assert_cmpuint(named, <, 100);
    g_assert_cmpuint(amount_before(&slices, OTHER_DETAIL, 1000), ==, 1000 - named);
    slices_clear(&slices);
}

static void test_idle_waits_do_not_crowd_out_stalls(void)
{
    LengthHistogram histogram = {0};
    for (int i = 0; i < 400; i++) {
        length_histogram_add(&histogram, DISPLAY_IDLE, NS_PER_S);
        length_histogram_add(&histogram, DISPLAY_RUNNABLE, 3 * NS_PER_US);
    }
    for (int i = 0; i < 40; i++)
        length_histogram_add(&histogram, DISPLAY_STALLED, NS_PER_MS);

    Exactness all = length_histogram_exactness(&histogram, 840),
              some = length_histogram_exactness(&histogram, 100);
    g_assert_cmpuint(all.stall_ns + all.other_ns, ==, 0);
    g_assert_true(exactness_keeps(&some, DISPLAY_STALLED, NS_PER_MS));
    g_assert_false(exactness_keeps(&some, DISPLAY_RUNNABLE, 3 * NS_PER_US));
    g_assert_false(exactness_keeps(&some, DISPLAY_IDLE, NS_PER_S));
}

static uint32_t add_long_name(StackTree *tree, unsigned serial, StackRank rank)
{
    g_autofree char *name = g_strdup_printf("%08192u", serial);
    const TraceFrame *frame = trace_frame_intern(&(TraceFrame){.function = name});
    const TraceStack *stack = trace_stack_intern(&(TraceStack){.depth = 1, .frames = &frame});
    uint32_t node = stack_tree_add(tree, stack, rank);
    trace_unref(stack);
    trace_unref(frame);
    return node;
}

static void test_a_full_tree_has_room_for_a_stall(void)
{
    g_autoptr(StackTree) tree = stack_tree_new();
    uint32_t first = add_long_name(tree, 0, RANK_ORDINARY);
    for (unsigned serial = 1; serial < 600; serial++)
        add_long_name(tree, serial, RANK_ORDINARY);
    g_assert_cmpuint(add_long_name(tree, 0, RANK_ORDINARY), ==, first);
    g_assert_cmpuint(add_long_name(tree, 600, RANK_ORDINARY), ==, NODE_OTHER);
    g_assert_cmpuint(add_long_name(tree, 600, RANK_STALL), >, first);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/viewer/slices-widen-and-lose-nothing", test_slices_widen_and_lose_nothing);
    g_test_add_func("/viewer/light-details-go-before-the-last-slices",
                    test_light_details_go_before_the_last_slices);
    g_test_add_func("/viewer/rough-details-are-bounded-too", test_rough_details_are_bounded_too);
    g_test_add_func("/viewer/idle-waits-do-not-crowd-out-stalls",
                    test_idle_waits_do_not_crowd_out_stalls);
    g_test_add_func("/viewer/a-full-tree-has-room-for-a-stall",
                    test_a_full_tree_has_room_for_a_stall);
    return g_test_run();
}
