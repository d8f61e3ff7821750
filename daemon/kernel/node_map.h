/* The daemon's side of the hash table from which BPF reads signature nodes. */
#pragma once

#include "daemon/stacks/signatures.h"

/* The arrays start zeroed. There is a cell more than `capacity`. */
typedef struct NodeMap {
    uint64_t *chains;
    struct node_cell *cells;
    uint32_t chain_count;
    uint32_t capacity;
    uint32_t last_cell;  /* none after it has been used */
    uint32_t free_cells; /* the first of a chain */
} NodeMap;

NodeTable node_map_table(NodeMap *map);
