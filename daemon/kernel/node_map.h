/* The daemon's side of the hash table from which BPF reads signature nodes. */
#pragma once

#include "daemon/stacks/signatures.h"

/* The arrays start zeroed. `cells` has `capacity` + 1, since cell 0 is never used. */
typedef struct NodeMap {
    uint64_t *chains;
    struct node_cell *cells;
    uint32_t chain_count;
    uint32_t capacity;
    uint32_t last_cell;  /* the highest cell that has ever been used */
    uint32_t free_cells; /* the head of the chain of cells that were given back */
} NodeMap;

NodeTable node_map_table(NodeMap *map);
