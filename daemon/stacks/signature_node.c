#include "daemon/stacks/signature_node.h"

#define WORD_BYTES 8

bool slots_are_encodable(const StackSlot *slots, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!slot_is_register(&slots[i]) && slots[i].offset % WORD_BYTES)
            return false;
    return true;
}

static struct extent extent_union(struct extent a, struct extent b)
{
    if (!a.size || !b.size)
        return a.size ? a : b;
    int32_t from = MIN(a.from, b.from);
    int32_t to = MAX(a.from + (int32_t)a.size, b.from + (int32_t)b.size);
    return (struct extent){.from = from, .size = to - from};
}

/* Returns how many slots the extent takes in. It stops before a gap of a page or more. */
static size_t gather(const StackSlot *slots, size_t count, struct extent *extent)
{
    *extent = (struct extent){0};
    for (size_t i = 0; i < count; i++) {
        if (slot_is_register(&slots[i]))
            continue;
        struct extent wider =
            extent_union(*extent, (struct extent){.from = slots[i].offset, .size = WORD_BYTES});
        if (wider.size > WINDOW_BYTES || wider.size - extent->size > SMALLEST_PAGE_BYTES)
            return i;
        *extent = wider;
    }
    return count;
}

struct extent slots_read_ahead(const StackSlot *slots, size_t count)
{
    struct extent extent;
    gather(slots, count, &extent);
    return extent;
}

/* A value that is too wide for a check has to decide, since a child's key holds it whole. */
size_t slots_in_one_node(const StackSlot *slots, size_t count, bool *is_leaf)
{
    struct extent extent;
    size_t room = gather(slots, MIN(count, NODE_SLOTS), &extent), checks = 0;
    while (checks < room && CHECK_VALUE(CHECK(0, slots[checks].value)) == slots[checks].value)
        checks++;
    *is_leaf = checks == count;
    return MIN(checks + 1, room);
}

static uint16_t encode_slot(const struct signature_node *node, const StackSlot *slot)
{
    uint16_t place = slot_is_register(slot)
                         ? SLOT_REGISTER | (slot->offset - SLOT_LIVE_FRAME_POINTER) * WORD_BYTES
                         : slot->offset - node->need.from;
    return place | (slot->relative ? SLOT_RELATIVE : 0);
}

void node_encode(struct signature_node *node, const StackSlot *slots, size_t count, bool is_leaf,
                 struct extent read_ahead)
{
    node->need = (struct extent){0};
    for (size_t i = 0; i < count; i++)
        node->need = extent_union(node->need, slots_read_ahead(&slots[i], 1));
    node->read = node->need;
    node_read_further(node, read_ahead);

    node->is_leaf = is_leaf;
    node->count = is_leaf ? count : count - 1;
    node->deciding_slot = is_leaf ? 0 : encode_slot(node, &slots[count - 1]);
    for (size_t i = 0; i < node->count; i++)
        node->checks[i] = CHECK(encode_slot(node, &slots[i]), slots[i].value);
}

bool node_add_shortcut(struct signature_node *node, uint64_t deciding_value, uint32_t cell)
{
    for (size_t i = 0; cell && i < NODE_SHORTCUTS; i++) {
        if (!node->shortcuts[i]) {
            node->shortcuts[i] = SHORTCUT(cell, deciding_value);
            return true;
        }
    }
    return false;
}

bool node_read_further(struct signature_node *node, struct extent more)
{
    struct extent wider = extent_union(node->read, more);
    if (wider.size > WINDOW_BYTES || wider.size == node->read.size)
        return false;
    node->read = wider;
    return true;
}

size_t node_slot_count(const struct signature_node *node)
{
    return node->count + !node->is_leaf;
}

StackSlot node_slot(const struct signature_node *node, size_t index)
{
    bool decides = index == node->count;
    uint16_t slot = decides ? node->deciding_slot : CHECK_SLOT(node->checks[index]);
    return (StackSlot){
        .offset = slot & SLOT_REGISTER ? SLOT_LIVE_FRAME_POINTER + slot / WORD_BYTES
                                       : node->need.from + (slot & ~SLOT_RELATIVE),
        .relative = slot & SLOT_RELATIVE,
        .value = decides ? 0 : CHECK_VALUE(node->checks[index]),
    };
}
