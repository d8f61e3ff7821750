/* The table of signature nodes, read as bpf/recognise.h reads it, against a plain array. */

#include "daemon/kernel/node_map.h"

enum {
    CAPACITY = 48,
    CHAINS = 16,
    KEYS = 100
};

static struct node_key key_for(unsigned number)
{
    return (struct node_key){FIRST_NODE_ID + number / 10, number % 10};
}

static uint32_t id_under(const NodeMap *map, struct node_key key)
{
    for (uint32_t index = map->chains[node_chain(&key, map->chain_count)]; index;
         index = map->cells[index].next) {
        const struct node_cell *cell = &map->cells[index];
        g_assert_cmpuint(cell->version % 2, ==, 0);
        if (cell->node.key.parent == key.parent && cell->node.key.value == key.value)
            return cell->node.id;
    }
    return 0;
}

static void test_it_holds_what_was_put_and_not_removed(void)
{
    static uint64_t chains[CHAINS];
    static struct node_cell cells[CAPACITY + 1];
    NodeMap map = {chains, cells, CHAINS, CAPACITY};
    NodeTable table = node_map_table(&map);
    g_autoptr(GRand) random = g_rand_new_with_seed(9);
    uint32_t ids[KEYS] = {0}, count = 0;

    for (uint32_t id = 1; id < 5000; id++) {
        unsigned number = g_rand_int_range(random, 0, KEYS);
        struct node_key key = key_for(number);
        if (g_rand_boolean(random)) {
            table.remove(table.context, &key, 1);
            count -= ids[number] != 0;
            ids[number] = 0;
        } else {
            bool fits = ids[number] || count < CAPACITY;
            uint32_t cell = table.put(table.context, &(struct signature_node){key, id});
            g_assert_cmpuint(cells[cell].node.id, ==, fits ? id : 0);
            count += fits && !ids[number];
            ids[number] = fits ? id : 0;
        }
        for (number = 0; number < KEYS; number++)
            g_assert_cmpuint(id_under(&map, key_for(number)), ==, ids[number]);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/node-map/it-holds-what-was-put-and-not-removed",
                    test_it_holds_what_was_put_and_not_removed);
    return g_test_run();
}
