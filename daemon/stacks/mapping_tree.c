/* A treap: a search tree by address and a heap by random priority, so of logarithmic depth. */
#include "daemon/stacks/mapping_tree.h"

struct MappingTree {
    Mapping mapping;
    MappingTree *left;
    MappingTree *right;
    uint32_t priority;
    unsigned references;
};

typedef struct Halves {
    MappingTree *low;
    MappingTree *high;
} Halves;

static MappingTree *node_new(const Mapping *mapping)
{
    MappingTree *node = g_new(MappingTree, 1);
    *node = (MappingTree){.mapping = *mapping, .priority = g_random_int(), .references = 1};
    module_ref(mapping->module);
    return node;
}

MappingTree *mapping_tree_copy(MappingTree *tree)
{
    if (tree)
        tree->references++;
    return tree;
}

void mapping_tree_free(MappingTree *tree)
{
    if (!tree || --tree->references > 0)
        return;
    mapping_tree_free(tree->left);
    mapping_tree_free(tree->right);
    module_unref(tree->mapping.module);
    g_free(tree);
}

/* Trades a reference for one to a node that no other tree has. */
static MappingTree *make_own(MappingTree *node)
{
    if (node->references == 1)
        return node;
    node->references--;
    MappingTree *own = node_new(&node->mapping);
    own->priority = node->priority;
    own->left = mapping_tree_copy(node->left);
    own->right = mapping_tree_copy(node->right);
    return own;
}

/* Takes both references. */
static MappingTree *join(MappingTree *low, MappingTree *high)
{
    if (!low || !high)
        return low ?: high;
    if (low->priority > high->priority) {
        low = make_own(low);
        low->right = join(low->right, high);
        return low;
    }
    high = make_own(high);
    high->left = join(low, high->left);
    return high;
}

/* Takes the reference, and parts the mappings by where they start. */
static Halves split(MappingTree *node, uint64_t address)
{
    if (!node)
        return (Halves){0};
    node = make_own(node);
    if (node->mapping.start < address) {
        Halves halves = split(node->right, address);
        node->right = halves.low;
        return (Halves){node, halves.high};
    }
    Halves halves = split(node->left, address);
    node->left = halves.high;
    return (Halves){halves.low, node};
}

Mapping *mapping_tree_find(MappingTree *tree, uint64_t address)
{
    while (tree && address - tree->mapping.start >= tree->mapping.end - tree->mapping.start)
        tree = address < tree->mapping.start ? tree->left : tree->right;
    return tree ? &tree->mapping : NULL;
}

/* Also parts a mapping that spans the address. The split has passed its node, and made it its own.
 */
static Halves cut(MappingTree *tree, uint64_t address)
{
    Halves halves = split(tree, address);
    Mapping *spanning = mapping_tree_find(halves.low, address);
    if (spanning) {
        Mapping rest = *spanning;
        rest.start = spanning->end = address;
        halves.high = join(node_new(&rest), halves.high);
    }
    return halves;
}

MappingTree *mapping_tree_replace(MappingTree **tree, uint64_t start, uint64_t end,
                                  const Mapping *added)
{
    Halves at_start = cut(*tree, start);
    Halves at_end = cut(at_start.high, end);
    *tree = join(join(at_start.low, added ? node_new(added) : NULL), at_end.high);
    return at_end.low;
}

void mapping_tree_each(const MappingTree *tree, MappingVisitor visit, void *context)
{
    for (; tree; tree = tree->right) {
        mapping_tree_each(tree->left, visit, context);
        visit(context, &tree->mapping);
    }
}
