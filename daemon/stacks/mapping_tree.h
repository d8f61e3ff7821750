/*
 * Disjoint mappings by address. A copy shares every node with its original, and a change copies
 * only the nodes on its way, so neither a fork nor a mapping costs more as a process grows.
 */
#pragma once

#include "daemon/stacks/modules.h"

typedef struct Mapping {
    uint64_t start;
    uint64_t end;
    uint64_t bias; /* an address minus this is an offset in the module */
    uint64_t settled_ns;
    Module *module;
    bool was_walked; /* in some tree that has it, so a signature may depend on it */
} Mapping;

/* NULL is the empty tree. */
typedef struct MappingTree MappingTree;

MappingTree *mapping_tree_copy(MappingTree *tree);
void mapping_tree_free(MappingTree *tree);

/* The mapping that holds the address, or NULL. */
Mapping *mapping_tree_find(MappingTree *tree, uint64_t address);

/*
 * Takes out all that lies in [start, end), and returns it as a tree. `added`, which has that extent
 * or is NULL, takes its place.
 */
MappingTree *mapping_tree_replace(MappingTree **tree, uint64_t start, uint64_t end,
                                  const Mapping *added);

/* Visits the mappings in order. */
typedef void (*MappingVisitor)(void *context, const Mapping *mapping);
void mapping_tree_each(const MappingTree *tree, MappingVisitor visit, void *context);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(MappingTree, mapping_tree_free)
