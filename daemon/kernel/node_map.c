/*
 * BPF may be at any cell at any time. If the cell changes or moves to another chain under it, the
 * worst that follows is a miss.
 */
#include "daemon/kernel/node_map.h"

static void write_cell(struct node_cell *cell, const struct signature_node *node)
{
    __atomic_store_n(&cell->version, cell->version + 1, __ATOMIC_RELAXED);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    cell->node = *node;
    __atomic_store_n(&cell->version, cell->version + 1, __ATOMIC_RELEASE);
}

static uint64_t *head_for(const NodeMap *map, const struct node_key *key)
{
    return &map->chains[node_chain(key, map->chain_count)];
}

/* Returns the key's cell, or 0. `previous` is the one before it in its chain, or 0. */
static uint32_t find(const NodeMap *map, const struct node_key *key, uint32_t *previous)
{
    uint32_t index = *head_for(map, key);
    for (*previous = 0; index && memcmp(&map->cells[index].node.key, key, sizeof *key) != 0;
         index = map->cells[index].next)
        *previous = index;
    return index;
}

static uint32_t take_free_cell(NodeMap *map)
{
    uint32_t index = map->free_cells;
    if (!index)
        return map->last_cell < map->capacity ? ++map->last_cell : 0;
    map->free_cells = map->cells[index].next;
    return index;
}

static uint32_t put(void *context, const struct signature_node *node)
{
    NodeMap *map = context;
    uint32_t previous, index = find(map, &node->key, &previous);
    bool is_new = !index;
    if (is_new && !(index = take_free_cell(map)))
        return 0;
    write_cell(&map->cells[index], node);
    if (is_new) {
        uint64_t *head = head_for(map, &node->key);
        __atomic_store_n(&map->cells[index].next, *head, __ATOMIC_RELAXED);
        __atomic_store_n(head, index, __ATOMIC_RELEASE);
    }
    return index;
}

static void remove_one(NodeMap *map, const struct node_key *key)
{
    uint32_t previous, index = find(map, key, &previous);
    if (!index)
        return;
    struct node_cell *cell = &map->cells[index];
    if (previous)
        __atomic_store_n(&map->cells[previous].next, cell->next, __ATOMIC_RELAXED);
    else
        __atomic_store_n(head_for(map, key), cell->next, __ATOMIC_RELAXED);
    write_cell(cell, &(struct signature_node){0});
    __atomic_store_n(&cell->next, map->free_cells, __ATOMIC_RELAXED);
    map->free_cells = index;
}

static void remove_all(void *map, const struct node_key *keys, size_t count)
{
    for (size_t i = 0; i < count; i++)
        remove_one(map, &keys[i]);
}

NodeTable node_map_table(NodeMap *map)
{
    return (NodeTable){put, remove_all, map, map->capacity};
}
