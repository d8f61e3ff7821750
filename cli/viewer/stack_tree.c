#include "cli/viewer/stack_tree.h"

#include "cli/analysis/stack_names.h"
#include "lib/digest/digest.h"
#include "lib/events/object_cache.h"
#include "lib/stalls/user_code.h"

static const struct {
    unsigned nodes;
    size_t name_bytes;
} limits[] = {
    [RANK_ORDINARY] = {300000, 4 << 20},
    [RANK_STALL] = {400000, 5 << 20},
};

typedef struct Node {
    uint32_t parent;
    uint32_t name;
} Node;

static const Column columns[] = {
    COLUMN(Node, parent, "parent", true),
    COLUMN(Node, name, "name", false),
    {0},
};

struct StackTree {
    GArray *nodes;
    GHashTable *node_numbers; /* by parent and name, packed into the key */
    json_t *names;
    GHashTable *name_numbers;
    size_t name_bytes;
    ObjectCache leaves;
    ObjectCache places; /* each plus one */
    bool has_overflowed;
};

/* Spreads the bits that g_direct_hash() would drop. */
static guint hash_node(const void *key)
{
    return GPOINTER_TO_SIZE(key) * UINT64_C(0x9e3779b97f4a7c15) >> 32;
}

static bool is_full(const StackTree *tree, StackRank rank)
{
    return tree->nodes->len >= limits[rank].nodes || tree->name_bytes >= limits[rank].name_bytes;
}

/* 0 if it is new and there is no room. */
static uint32_t name_number(StackTree *tree, const char *name, StackRank rank)
{
    uint32_t number = GPOINTER_TO_UINT(g_hash_table_lookup(tree->name_numbers, name));
    if (number || is_full(tree, rank))
        return number;
    number = json_array_size(tree->names);
    json_array_append_new(tree->names, page_text(name));
    g_hash_table_insert(tree->name_numbers, g_strdup(name), GUINT_TO_POINTER(number));
    tree->name_bytes += strlen(name);
    return number;
}

/* Likewise. */
static uint32_t node_number(StackTree *tree, Node node, StackRank rank)
{
    void *key = GSIZE_TO_POINTER((size_t)node.parent << 32 | node.name);
    uint32_t number = GPOINTER_TO_UINT(g_hash_table_lookup(tree->node_numbers, key));
    if (number || is_full(tree, rank))
        return number;
    g_hash_table_insert(tree->node_numbers, key, GUINT_TO_POINTER(tree->nodes->len));
    g_array_append_val(tree->nodes, node);
    return tree->nodes->len - 1;
}

static uint32_t child_of(StackTree *tree, uint32_t parent, const char *name, StackRank rank)
{
    return node_number(tree, (Node){parent, name_number(tree, name, rank)}, rank);
}

StackTree *stack_tree_new(void)
{
    StackTree *tree = g_new(StackTree, 1);
    *tree = (StackTree){
        .nodes = g_array_new(false, true, sizeof(Node)),
        .node_numbers = g_hash_table_new(hash_node, NULL),
        .names = json_pack("[s]", ""),
        .name_numbers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .leaves = object_cache_make(NULL),
        .places = object_cache_make(NULL),
    };
    g_array_set_size(tree->nodes, 1);
    child_of(tree, NODE_NONE, OTHER_NAME, RANK_ORDINARY);
    child_of(tree, NODE_NONE, CUT_NAME, RANK_ORDINARY);
    return tree;
}

void stack_tree_free(StackTree *tree)
{
    if (!tree)
        return;
    g_array_unref(tree->nodes);
    g_hash_table_unref(tree->node_numbers);
    json_decref(tree->names);
    g_hash_table_unref(tree->name_numbers);
    object_cache_clear(&tree->leaves);
    object_cache_clear(&tree->places);
    g_free(tree);
}

static uint32_t find_leaf(StackTree *tree, const TraceStack *stack, StackRank rank)
{
    g_auto(GStrv) names = stack_names(stack);
    uint32_t node = NODE_NONE;
    for (guint i = g_strv_length(names); i > 0; i--) {
        node = child_of(tree, node, names[i - 1], rank);
        if (!node) {
            tree->has_overflowed = true;
            return NODE_OTHER;
        }
    }
    return node;
}

uint32_t stack_tree_add(StackTree *tree, const TraceStack *stack, StackRank rank)
{
    if (!stack)
        return NODE_NONE;
    uint32_t node = GPOINTER_TO_UINT(object_cache_get(&tree->leaves, stack));
    if (!node) {
        node = find_leaf(tree, stack, rank);
        if (node)
            object_cache_put(&tree->leaves, stack, GUINT_TO_POINTER(node));
    }
    return node == NODE_OTHER && rank == RANK_STALL ? find_leaf(tree, stack, rank) : node;
}

uint32_t stack_tree_place(StackTree *tree, const TraceStack *stack)
{
    if (!stack)
        return 0;
    void *known = object_cache_get(&tree->places, stack);
    if (known)
        return GPOINTER_TO_UINT(known) - 1;
    const char *function = program_function(stack);
    g_autofree char *name = function ? abridged_name(function) : NULL;
    uint32_t number = name ? name_number(tree, name, RANK_STALL) : 0;
    object_cache_put(&tree->places, stack, GUINT_TO_POINTER(number + 1));
    return number;
}

uint32_t stack_tree_rough(StackTree *tree, const TraceStack *stack)
{
    uint32_t place = stack_tree_place(tree, stack);
    uint32_t node = place ? node_number(tree, (Node){NODE_OTHER, place}, RANK_STALL) : NODE_NONE;
    return node ? node : NODE_OTHER;
}

void stack_tree_put(const StackTree *tree, Page *page)
{
    page_set(page, "names", json_incref(tree->names));
    page_set(page, "hasDroppedStacks", json_boolean(tree->has_overflowed));
    page_set_table(page, "nodes", columns, tree->nodes);
}
