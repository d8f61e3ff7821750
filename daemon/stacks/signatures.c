#include "daemon/stacks/signatures.h"

#include "daemon/stacks/signature_node.h"
#include "lib/base/clock.h"

#define TIDIES_BETWEEN_PURGES 10

typedef struct Node {
    struct signature_node published;
    const struct Node *parent;
} Node;

/* The nodes of one address space, or of one kernel hook. */
typedef struct Forest {
    uint64_t space;
    GPtrArray *nodes;
} Forest;

struct Signatures {
    NodeTable table;
    GHashTable *nodes;   /* by key */
    GHashTable *forests; /* by space */
    StackIds *ids;
    size_t leaf_counts[2];
    uint32_t last_id; /* given to a node that is not a leaf */
    bool was_full;
    unsigned tidies_since_purge;
};

static guint key_hash(gconstpointer pointer)
{
    const struct node_key *key = pointer;
    return (guint)(((key->parent * 31 + key->value) * 0x9e3779b97f4a7c15U) >> 32);
}

static gboolean key_equal(gconstpointer a, gconstpointer b)
{
    return memcmp(a, b, sizeof(struct node_key)) == 0;
}

static void forest_free(gpointer pointer)
{
    Forest *forest = pointer;
    g_ptr_array_unref(forest->nodes);
    g_free(forest);
}

Signatures *signatures_new(NodeTable table)
{
    Signatures *signatures = g_new(Signatures, 1);
    *signatures = (Signatures){
        .table = table,
        .nodes = g_hash_table_new(key_hash, key_equal),
        .forests = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, forest_free),
        .ids = stack_ids_new(2 * table.capacity), /* as many again may be retired */
        .last_id = FIRST_NODE_ID,
    };
    return signatures;
}

void signatures_free(Signatures *signatures)
{
    if (!signatures)
        return;
    g_hash_table_unref(signatures->nodes);
    g_hash_table_unref(signatures->forests);
    stack_ids_free(signatures->ids);
    g_free(signatures);
}

static enum stack_side side_of(uint64_t space)
{
    return space < FIRST_SPACE ? SIDE_KERNEL : SIDE_USER;
}

/* Publishing */

/* One signature on its way into the tree. */
typedef struct Insertion {
    Signatures *signatures;
    Forest *forest;
    const StackCopy *copy;
    const TraceStack *stack;
    const StackSlot *slots; /* those that no node on the path so far has checked */
    size_t slot_count;
    struct extent read_ahead;
} Insertion;

static Forest *forest_for(Signatures *signatures, uint64_t space)
{
    Forest *forest = g_hash_table_lookup(signatures->forests, &space);
    if (!forest) {
        forest = g_new(Forest, 1);
        *forest = (Forest){.space = space, .nodes = g_ptr_array_new_with_free_func(g_free)};
        g_hash_table_insert(signatures->forests, &forest->space, forest);
    }
    return forest;
}

static Node *node_new(Insertion *insertion, const Node *parent, struct node_key key, bool is_leaf)
{
    Signatures *signatures = insertion->signatures;
    uint64_t space = insertion->forest->space;
    Node *node = g_new0(Node, 1);
    node->parent = parent;
    node->published.key = key;
    node->published.id =
        is_leaf ? stack_ids_add(signatures->ids, space, insertion->stack) : ++signatures->last_id;
    signatures->leaf_counts[side_of(space)] += is_leaf;
    g_ptr_array_add(insertion->forest->nodes, node);
    return node;
}

/* If the table has no room the node stays absent there, which only costs misses. */
static uint32_t node_put(Signatures *signatures, Node *node)
{
    g_hash_table_replace(signatures->nodes, &node->published.key, node);
    uint32_t cell = signatures->table.put(signatures->table.context, &node->published);
    signatures->was_full |= !cell;
    return cell;
}

/*
 * Adds nodes for the slots that remain, and returns the cell of the first. That goes in last, so
 * BPF sees all or none.
 */
static uint32_t add_branch(Insertion *insertion, const Node *parent, struct node_key key)
{
    Signatures *signatures = insertion->signatures;
    const StackSlot *slots = insertion->slots;
    bool is_leaf;
    size_t count = slots_in_one_node(slots, insertion->slot_count, &is_leaf);
    Node *node = node_new(insertion, parent, key, is_leaf);
    node_encode(&node->published, slots, count, is_leaf,
                slots_read_ahead(slots, insertion->slot_count));

    if (!is_leaf) {
        insertion->slots += count;
        insertion->slot_count -= count;
        struct node_key next = {node->published.id, slots[count - 1].value};
        node_add_shortcut(&node->published, next.value, add_branch(insertion, node, next));
    }
    return node_put(signatures, node);
}

/* Makes slot `index` of a node decide. The rest keeps the node's id, so its children stay put. */
static Node *split(Insertion *insertion, Node *lower, size_t index)
{
    struct signature_node whole = lower->published;
    StackSlot slots[NODE_SLOTS];
    size_t count = node_slot_count(&whole);
    for (size_t i = 0; i < count; i++)
        slots[i] = node_slot(&whole, i);

    Node *upper = node_new(insertion, lower->parent, whole.key, false);
    node_encode(&upper->published, slots, index + 1, false, whole.read);
    node_read_further(&upper->published, insertion->read_ahead);

    g_hash_table_remove(insertion->signatures->nodes, &whole.key);
    lower->parent = upper;
    lower->published.key = (struct node_key){upper->published.id, slots[index].value};
    node_encode(&lower->published, slots + index + 1, count - index - 1, whole.is_leaf, whole.read);
    node_add_shortcut(&upper->published, slots[index].value,
                      node_put(insertion->signatures, lower));
    node_put(insertion->signatures, upper);
    return upper;
}

/* What BPF would find in one of a node's slots on the stack that is being inserted. */
typedef struct Finding {
    uint64_t value;
    bool matters; /* the slot is the signature's own next one, as it usually is */
} Finding;

static bool take_slot(Insertion *insertion, StackSlot slot, Finding *finding)
{
    const StackSlot *next = insertion->slots;
    if (insertion->slot_count && next->offset == slot.offset && next->relative == slot.relative) {
        *finding = (Finding){next->value, true};
        insertion->slots++;
        insertion->slot_count--;
        return true;
    }

    if (!stack_copy_fill_slot(insertion->copy, &slot))
        return false;
    *finding = (Finding){slot.value, false};
    return true;
}

/* A word that is none of the signature's may differ each time, so it gets no child of its own. */
static struct node_key child_key(const Signatures *signatures, const Node *node, Finding finding)
{
    struct node_key key = {node->published.id, finding.value};
    if (finding.matters || g_hash_table_contains(signatures->nodes, &key))
        return key;
    return (struct node_key){node->published.id + NODE_OTHERWISE, 0};
}

/* Follows the path that BPF takes. Checking more slots than its own can add misses, but no false
 * hit. */
static void insert(Insertion *insertion, struct node_key key)
{
    Signatures *signatures = insertion->signatures;
    Node *parent = NULL;
    for (Node *node; (node = g_hash_table_lookup(signatures->nodes, &key)); parent = node) {
        if (!parent && node_read_further(&node->published, insertion->read_ahead))
            node_put(signatures, node);

        const struct signature_node *published = &node->published;
        Finding finding = {0};
        size_t index = 0;
        for (; index < node_slot_count(published); index++) {
            StackSlot slot = node_slot(published, index);
            if (!take_slot(insertion, slot, &finding))
                return;
            if (index == published->count || finding.value != slot.value)
                break;
        }
        if (index < published->count)
            node = split(insertion, node, index);
        else if (published->is_leaf)
            return;
        key = child_key(signatures, node, finding);
    }
    uint32_t cell = add_branch(insertion, parent, key);
    if (parent && key.parent == parent->published.id &&
        node_add_shortcut(&parent->published, key.value, cell))
        node_put(signatures, parent);
}

static bool has_room(const Signatures *signatures, size_t slot_count)
{
    size_t most_nodes = slot_count + 2, capacity = signatures->table.capacity;
    return g_hash_table_size(signatures->nodes) + most_nodes <= capacity &&
           !stack_ids_are_full(signatures->ids) &&
           signatures->last_id + most_nodes < NODE_OTHERWISE;
}

void signatures_publish(Signatures *signatures, struct node_key root, const Unwound *unwound,
                        const StackCopy *copy)
{
    if (!slots_are_encodable(unwound->slots, unwound->slot_count))
        return;
    if (!has_room(signatures, unwound->slot_count)) {
        signatures->was_full = true;
        return;
    }
    Insertion insertion = {
        .signatures = signatures,
        .forest = forest_for(signatures, root.parent),
        .copy = copy,
        .stack = unwound->stack,
        .slots = unwound->slots,
        .slot_count = unwound->slot_count,
        .read_ahead = slots_read_ahead(unwound->slots, unwound->slot_count),
    };
    insert(&insertion, root);
}

/* Retiring */

/* A return address may lie just past the end of its function's mapping. */
static bool path_has_code_in(const Node *node, uint64_t start, uint64_t end)
{
    for (; node; node = node->parent) {
        const struct signature_node *published = &node->published;
        if (published->key.value >= start && published->key.value <= end)
            return true;
        for (size_t i = 0; i < published->count; i++) {
            uint64_t value = node_slot(published, i).value;
            if (value >= start && value <= end)
                return true;
        }
    }
    return false;
}

static void withdraw(Signatures *signatures, const Forest *forest, uint64_t start, uint64_t end)
{
    const GPtrArray *nodes = forest->nodes;
    g_autofree struct node_key *keys = g_new(struct node_key, nodes->len);
    for (guint i = 0; i < nodes->len; i++) {
        keys[i] = ((const Node *)nodes->pdata[i])->published.key;
        g_hash_table_remove(signatures->nodes, &keys[i]);
    }
    signatures->table.remove(signatures->table.context, keys, nodes->len);

    uint64_t now_ns = monotonic_ns();
    for (guint i = 0; i < nodes->len; i++) {
        const Node *node = nodes->pdata[i];
        if (!node->published.is_leaf)
            continue;
        stack_ids_retire(signatures->ids, node->published.id, now_ns);
        if (start < end && path_has_code_in(node, start, end))
            stack_ids_void(signatures->ids, node->published.id);
        signatures->leaf_counts[side_of(forest->space)]--;
    }
}

void signatures_retire(Signatures *signatures, uint64_t space, uint64_t start, uint64_t end)
{
    /* The code addresses of ids that were retired earlier are no longer known, so void them all. */
    if (start < end)
        stack_ids_void_retired(signatures->ids, space);

    const Forest *forest = g_hash_table_lookup(signatures->forests, &space);
    if (!forest)
        return;
    withdraw(signatures, forest, start, end);
    g_hash_table_remove(signatures->forests, &space);
}

static void purge(Signatures *signatures)
{
    GHashTableIter forests;
    g_hash_table_iter_init(&forests, signatures->forests);
    for (gpointer forest; g_hash_table_iter_next(&forests, NULL, &forest);) {
        withdraw(signatures, forest, 0, 0);
        g_hash_table_iter_remove(&forests);
    }
}

void signatures_tidy(Signatures *signatures, uint64_t reached_ns)
{
    stack_ids_forget(signatures->ids, reached_ns);
    /* Ids start again only when no hook can still be on its way down from an old one. */
    if (signatures->last_id > NODE_OTHERWISE / 2 && !stack_ids_count(signatures->ids))
        signatures->last_id = FIRST_NODE_ID;

    if (++signatures->tidies_since_purge >= TIDIES_BETWEEN_PURGES && signatures->was_full) {
        purge(signatures);
        signatures->was_full = false;
        signatures->tidies_since_purge = 0;
    }
}

StackIds *signatures_stack_ids(Signatures *signatures)
{
    return signatures->ids;
}

size_t signatures_count(const Signatures *signatures, enum stack_side side)
{
    return signatures->leaf_counts[side];
}
