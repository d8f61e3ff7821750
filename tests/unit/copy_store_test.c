/* Stack copies come out of the store as they went in, and alike ones take little room. */
#include "daemon/stream/copy_store.h"

#include <glib.h>
#include <stdint.h>

#define SEED 14
#define WORDS 512
#define MAX_BYTES (4 << 20)

typedef struct Added {
    StoredCopy *stored;
    GBytes *record;
} Added;

static void take_first(CopyStore *store, GQueue *queue)
{
    g_autofree Added *added = g_queue_pop_head(queue);
    g_autoptr(GBytes) record = added->record;
    size_t size;
    const void *bytes = g_bytes_get_data(record, &size);
    g_assert_cmpmem(copy_store_read(store, added->stored), size, bytes, size);
    copy_store_remove(store, added->stored);
}

/* Adds copies of a few stacks, each with so many words changed, until one is refused. */
static guint fill(CopyStore *store, GQueue *queue, GRand *random, int changes)
{
    for (;;) {
        uint64_t words[WORDS] = {0};
        for (int i = 0; i < changes; i++)
            words[g_rand_int_range(random, 2, WORDS / 2)] = g_rand_int(random);
        size_t size = sizeof words - 8 * (size_t)g_rand_int_range(random, 0, 4);
        Added added = {copy_store_add(store, (struct record_header *)words, size)};
        if (!added.stored)
            return queue->length;
        added.record = g_bytes_new(words, size);
        g_queue_push_tail(queue, g_memdup2(&added, sizeof added));
        if (g_rand_int_range(random, 0, 4) == 0)
            take_first(store, queue);
    }
}

static void test_copies_come_back_whole_within_the_bound(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
    CopyStore *store = copy_store_new(MAX_BYTES);
    const guint whole_count = MAX_BYTES / (WORDS * 8);
    for (int round = 0; round < 4; round++) {
        GQueue queue = G_QUEUE_INIT;
        if (round % 2)
            g_assert_cmpuint(fill(store, &queue, random, 4), >, 10 * whole_count);
        else
            g_assert_cmpfloat_with_epsilon(fill(store, &queue, random, WORDS), whole_count, 20);
        while (queue.length)
            take_first(store, &queue);
    }
    copy_store_free(store);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/copy-store/whole", test_copies_come_back_whole_within_the_bound);
    return g_test_run();
}
