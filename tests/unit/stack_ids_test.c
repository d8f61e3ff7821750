/* The ids of recognised stacks: a late or stale one must never stand for another stack. */

#include "bpf/shared.h"
#include "daemon/stacks/stack_ids.h"
#include "lib/base/clock.h"

enum {
    CAPACITY = 16,
    SPACE = 7
};

static const TraceStack *stack_new(uint64_t offset)
{
    const TraceFrame *frame = trace_frame_intern(&(TraceFrame){.offset = offset});
    const TraceStack *stack = trace_stack_intern(&(TraceStack){.frames = &frame, .depth = 1});
    trace_unref(frame);
    return stack;
}

/* The stack's only frame has `offset`. */
static uint32_t add(StackIds *ids, uint64_t space, uint64_t offset)
{
    const TraceStack *stack = stack_new(offset);
    uint32_t id = stack_ids_add(ids, space, stack);
    trace_unref(stack);
    g_assert_cmpuint(id, >, STACK_SHED);
    g_assert_cmpuint(id, <, STACK_TICKET);
    return id;
}

/* 0 if the id stands for nothing. */
static uint64_t offset_under(StackIds *ids, uint32_t id)
{
    const StackIdEntry *entry = stack_ids_find(ids, id);
    return entry ? entry->stack->frames[0]->offset : 0;
}

static void test_an_id_keeps_its_stack_or_has_none(void)
{
    g_autoptr(StackIds) ids = stack_ids_new(CAPACITY);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct {
        uint32_t id;
        uint64_t retired_ns;
    } given[500] = {0};
    size_t count = 0;
    for (uint64_t now_ns = 1; count < G_N_ELEMENTS(given); now_ns += 10 * NS_PER_MS) {
        if (!stack_ids_are_full(ids)) {
            given[count].id = add(ids, SPACE, count + 1);
            count++;
        }
        size_t chosen = g_rand_int_range(random, 0, (int)count);
        if (!given[chosen].retired_ns)
            stack_ids_retire(ids, given[chosen].id, given[chosen].retired_ns = now_ns);
        stack_ids_forget(ids, now_ns);

        size_t kept = 0;
        for (size_t i = 0; i < count; i++) {
            bool is_kept = !given[i].retired_ns || now_ns < given[i].retired_ns + NS_PER_S;
            g_assert_cmpuint(offset_under(ids, given[i].id), ==, is_kept ? i + 1 : 0);
            kept += is_kept;
        }
        g_assert_cmpuint(stack_ids_count(ids), ==, kept);
    }
}

static void test_new_code_voids_only_the_retired_of_its_space(void)
{
    g_autoptr(StackIds) ids = stack_ids_new(CAPACITY);
    uint32_t live = add(ids, SPACE, 1), retired = add(ids, SPACE, 2),
             foreign = add(ids, SPACE + 1, 3);
    stack_ids_retire(ids, retired, 1);
    stack_ids_retire(ids, foreign, 1);
    stack_ids_void_retired(ids, SPACE);
    g_assert_cmpuint(offset_under(ids, live), ==, 1);
    g_assert_cmpuint(offset_under(ids, retired), ==, 0);
    g_assert_cmpuint(offset_under(ids, foreign), ==, 3);
}

static void test_ids_wrap_before_they_look_like_tickets(void)
{
    g_autoptr(StackIds) ids = stack_ids_new(STACK_TICKET / 16);
    uint32_t last = STACK_NONE;
    for (uint64_t use = 1; use <= 100; use++) {
        uint32_t id = add(ids, SPACE, use);
        g_assert_cmpuint(offset_under(ids, id), ==, use);
        g_assert_cmpuint(offset_under(ids, last), ==, 0);
        stack_ids_retire(ids, last = id, 1);
        stack_ids_forget(ids, UINT64_MAX);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/stack-ids/an-id-keeps-its-stack-or-has-none",
                    test_an_id_keeps_its_stack_or_has_none);
    g_test_add_func("/stack-ids/new-code-voids-only-the-retired-of-its-space",
                    test_new_code_voids_only_the_retired_of_its_space);
    g_test_add_func("/stack-ids/ids-wrap-before-they-look-like-tickets",
                    test_ids_wrap_before_they_look_like_tickets);
    return g_test_run();
}
