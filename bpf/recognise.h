/* The fast path: matches a live stack against the signatures that the daemon has published. */
#pragma once

#include "bpf/state.h"

/* Only the daemon writes these two maps. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, __u32);
    __type(value, __u64);
} node_chains __weak SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, __u32);
    __type(value, struct node_cell);
} node_cells __weak SEC(".maps");

#define MAX_CELLS_WALKED 512

/* A walk down the tree. It lives in a map, so the verifier need not follow its values. */
struct walk {
    struct node_key key;
    __u32 cell;    /* the next to look at for that key */
    bool is_guess; /* a shortcut led to it, so its chain may be another key's */
    __u64 sp;
    __u64 live[2];  /* the frame pointer and the link register */
    __s64 readable; /* bytes from sp to the top of the stack */
    __u32 side;
    __u32 result;
    __s64 from; /* what `window` holds, measured from sp */
    __s64 to;
    __u64 window[WINDOW_BYTES / 8];
};

/* The hooks that use a CPU's walk run with interrupts off, so they cannot overlap. */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct walk);
} walks __weak SEC(".maps");

static __always_inline bool read_window(struct walk *walk, __s64 from, __s64 to)
{
    __u64 size = to - from;
    barrier_var(size);
    if (size > WINDOW_BYTES)
        return false;
    const void *start = (const void *)(walk->sp + from);
    walk->from = from;
    walk->to = to;
    if (walk->side == SIDE_USER)
        return bpf_probe_read_user(walk->window, size, start) == 0;
    return bpf_probe_read_kernel(walk->window, size, start) == 0;
}

/* A read costs far more than its bytes do, so read ahead for the nodes to come. */
static __always_inline bool load_slots(struct walk *walk, const struct signature_node *node)
{
    __s64 from = node->need.from, to = from + node->need.size;
    if (from == to || (from >= walk->from && to <= walk->to))
        return true;
    __s64 wide_from = node->read.from, wide_to = wide_from + node->read.size;
    if (wide_to > walk->readable)
        wide_to = walk->readable;
    if (wide_from <= from && wide_to >= to && read_window(walk, wide_from, wide_to))
        return true;
    return read_window(walk, from, to);
}

static __always_inline __u64 slot_value(const struct walk *walk, __u64 shift, __u64 slot)
{
    __u64 word = slot & SLOT_REGISTER ? walk->live[slot / 8 % 2]
                                      : walk->window[((shift + slot) / 8) % (WINDOW_BYTES / 8)];
    __u64 if_relative = -(slot & SLOT_RELATIVE);
    return (word & (CODE_ADDRESS_MASK | if_relative)) - (walk->sp & if_relative);
}

static __always_inline void seek(struct walk *walk, struct node_key key)
{
    __u32 chain = node_chain(&key, settings.chain_count);
    const __u64 *head = bpf_map_lookup_elem(&node_chains, &chain);
    walk->key = key;
    walk->cell = head ? *head : 0;
    walk->is_guess = false;
}

static __always_inline void descend(struct walk *walk, const struct signature_node *parent,
                                    struct node_key key)
{
    for (__u32 i = 0; i < NODE_SHORTCUTS; i++) {
        __u32 shortcut = parent->shortcuts[i];
        if (SHORTCUT_TAG(shortcut) == shortcut_tag(key.value)) {
            walk->key = key;
            walk->cell = SHORTCUT_CELL(shortcut);
            walk->is_guess = true;
            return;
        }
    }
    seek(walk, key);
}

/*
 * A bpf_loop() step: returns 0 to go on to the next cell.
 *
 * A cell is a seqlock. The daemon makes the version odd, fences, writes the node, and makes the
 * version even with a release store. The first barrier here pairs with that store, so the node that
 * is read is no older than the version. The second pairs with the fence: if any load saw a later
 * write, the version that is read again has changed. Only then do the id and the deciding value
 * count. Links and shortcuts need no such care, since a wrong one leads to a key that differs.
 */
static long visit_cell(__u32 step, struct walk **context)
{
    struct walk *walk = *context;
    __u32 index = walk->cell;
    const struct node_cell *cell = bpf_map_lookup_elem(&node_cells, &index);
    if (!cell || !index) {
        __u64 parent = walk->key.parent;
        if (parent < FIRST_NODE_ID || parent >= NODE_OTHERWISE)
            return 1;
        seek(walk, (struct node_key){.parent = parent + NODE_OTHERWISE});
        return 0;
    }
    __u32 version = *(volatile const __u32 *)&cell->version;
    read_barrier();
    const struct signature_node *node = &cell->node;
    if (node->key.parent != walk->key.parent || node->key.value != walk->key.value) {
        if (walk->is_guess)
            seek(walk, walk->key);
        else
            walk->cell = cell->next;
        return 0;
    }
    if (!load_slots(walk, node))
        return 1;

    __u64 shift = node->need.from - walk->from;
    for (__u32 i = 0; i < NODE_SLOTS && i < node->count; i++)
        if (slot_value(walk, shift, CHECK_SLOT(node->checks[i])) != CHECK_VALUE(node->checks[i]))
            return 1;
    __u32 id = node->id;
    bool is_leaf = node->is_leaf;
    __u64 deciding_value = slot_value(walk, shift, node->deciding_slot);

    read_barrier();
    if (version % 2 || *(volatile const __u32 *)&cell->version != version)
        return 1;
    if (is_leaf) {
        walk->result = id;
        return 1;
    }
    descend(walk, node, (struct node_key){.parent = id, .value = deciding_value});
    return 0;
}

/* Returns the stack's id, or STACK_NONE. `top` is where the stack ends, or 0 if that is unknown. */
static __always_inline __u32 recognise(enum stack_side side, struct node_key root,
                                       struct user_frame frame, __u64 top)
{
    __u32 zero = 0;
    struct walk *walk = bpf_map_lookup_elem(&walks, &zero);
    if (!walk)
        return STACK_NONE;
    seek(walk, root);
    walk->sp = frame.sp;
    walk->live[0] = frame.fp;
    walk->live[1] = frame.link;
    walk->readable = top ? top - frame.sp : COPY_MAX_BYTES;
    walk->side = side;
    walk->result = STACK_NONE;
    walk->from = walk->to = 0;
    bpf_loop(MAX_CELLS_WALKED, visit_cell, &(struct walk *){walk}, 0);
    return walk->result;
}
