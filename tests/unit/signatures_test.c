/* The signature tree, walked as bpf/recognise.h walks it, against stacks with a known truth. */

#include "daemon/kernel/node_map.h"
#include "daemon/stacks/signature_node.h"
#include "daemon/stacks/signatures.h"
#include "lib/base/clock.h"

#define SPACE FIRST_SPACE
#define IP 0x401000
#define CODE 0x500000
#define FUNCTION_BYTES 0x100
#define FUNCTION_COUNT 6
#define STACK_WORDS 16384

typedef struct Fixture {
    NodeMap map; /* what BPF would see */
    unsigned shortcuts_taken;
    unsigned shortcuts_astray;
    Signatures *signatures;
    GRand *random;
} Fixture;

typedef struct Stack {
    uint64_t words[STACK_WORDS];
    StackChunk chunk;
    StackCopy copy;
    Unwound unwound;
} Stack;

static void set_up(Fixture *fixture, gconstpointer data)
{
    uint32_t capacity = GPOINTER_TO_SIZE(data);
    size_t cell_bytes = sizeof(struct node_cell);
    fixture->map = (NodeMap){
        .chains = g_new0(uint64_t, capacity),
        .cells = g_aligned_alloc0(capacity + 1, cell_bytes, G_ALIGNOF(struct node_cell)),
        .chain_count = capacity,
        .capacity = capacity,
    };
    fixture->signatures = signatures_new(node_map_table(&fixture->map));
    fixture->random = g_rand_new_with_seed(9);
}

static void tear_down(Fixture *fixture, G_GNUC_UNUSED gconstpointer data)
{
    signatures_free(fixture->signatures);
    g_free(fixture->map.chains);
    g_aligned_free(fixture->map.cells);
    g_rand_free(fixture->random);
}

static unsigned node_count(const Fixture *fixture)
{
    unsigned count = 0;
    for (uint32_t cell = 1; cell <= fixture->map.last_cell; cell++)
        count += fixture->map.cells[cell].node.id != 0;
    return count;
}

static void stack_free(Stack *stack)
{
    trace_unref(stack->unwound.stack);
    g_free(stack);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Stack, stack_free)

static uint64_t return_address(unsigned function)
{
    return CODE + function * FUNCTION_BYTES + 5;
}

/*
 * Lays out a call chain among stale return addresses. Each function has a frame size of its own;
 * one's spans pages, and one's needs a saved frame pointer.
 */
static Stack *make_stack(GRand *random, const unsigned *functions, size_t depth)
{
    static const size_t frame_words[FUNCTION_COUNT] = {1, 2, 2, 5, 3, 700};
    Stack *stack = g_new0(Stack, 1);
    uint64_t sp = 0x7f0000000000 + 16 * (uint64_t)g_rand_int(random);
    for (size_t i = 0; i < STACK_WORDS; i++)
        stack->words[i] = return_address(i * sp / 16 % 7 % FUNCTION_COUNT);
    stack->chunk = (StackChunk){sp, sizeof stack->words, (const uint8_t *)stack->words};
    stack->copy = (StackCopy){.chunks = &stack->chunk, .chunk_count = 1};
    stack->copy.registers[REGISTER_SP] = sp;
    stack->copy.registers[REGISTER_FP] = sp + 64;

    stack->copy.registers[REGISTER_LINK] = return_address(functions[0]);

    Unwound *unwound = &stack->unwound;
    g_autoptr(GString) name = g_string_new(NULL);
    unwound->slots[unwound->slot_count++] = (StackSlot){SLOT_LIVE_FRAME_POINTER, true, 64};
    unwound->slots[unwound->slot_count++] =
        (StackSlot){SLOT_LIVE_LINK, false, return_address(functions[0])};
    size_t word = 0;
    for (size_t i = 0; i <= depth; i++) {
        stack->words[word] = i < depth ? return_address(functions[i]) : 0;
        unwound->slots[unwound->slot_count++] = (StackSlot){word * 8, false, stack->words[word]};
        if (i == depth)
            break;
        if (functions[i] == 4) {
            stack->words[word + 1] = sp + word * 8;
            unwound->slots[unwound->slot_count++] = (StackSlot){word * 8 + 8, true, word * 8};
        }
        word += frame_words[functions[i]];
        g_string_append_printf(name, "%u", functions[i]);
    }
    const TraceFrame *frame = trace_frame_intern(&(TraceFrame){.function = name->str});
    unwound->stack = trace_stack_intern(&(TraceStack){.frames = &frame, .depth = 1});
    unwound->repeatable = true;
    trace_unref(frame);
    return stack;
}

static Stack *random_stack(GRand *random)
{
    unsigned functions[60];
    size_t depth = g_rand_int_range(random, 1, g_rand_boolean(random) ? 5 : 60);
    for (size_t i = 0; i < depth; i++)
        functions[i] = g_rand_int_range(random, 0, i < 10 ? FUNCTION_COUNT : 2);
    return make_stack(random, functions, depth);
}

static uint64_t live_value(const Stack *stack, const struct signature_node *node, size_t index)
{
    StackSlot slot = node_slot(node, index);
    uint64_t word =
        stack->copy.registers[slot.offset == SLOT_LIVE_LINK ? REGISTER_LINK : REGISTER_FP];
    if (!slot_is_register(&slot)) {
        g_assert_cmpint(slot.offset + 8, <=, node->need.from + node->need.size);
        g_assert_cmpuint(node->need.size, <=, WINDOW_BYTES);
        word = stack->words[slot.offset / 8];
    }
    return slot.relative ? word - stack->copy.registers[REGISTER_SP] : word;
}

static bool has_key(const NodeMap *map, uint32_t cell, struct node_key key)
{
    return memcmp(&map->cells[cell].node.key, &key, sizeof key) == 0;
}

static const struct signature_node *find(Fixture *fixture, const struct signature_node *parent,
                                         struct node_key key)
{
    const NodeMap *map = &fixture->map;
    for (size_t i = 0; parent && i < NODE_SHORTCUTS; i++) {
        uint32_t shortcut = parent->shortcuts[i];
        if (SHORTCUT_TAG(shortcut) != shortcut_tag(key.value))
            continue;
        fixture->shortcuts_taken++;
        if (has_key(map, SHORTCUT_CELL(shortcut), key))
            return &map->cells[SHORTCUT_CELL(shortcut)].node;
        fixture->shortcuts_astray++;
        break;
    }
    uint32_t cell = map->chains[node_chain(&key, map->chain_count)];
    while (cell && !has_key(map, cell, key))
        cell = map->cells[cell].next;
    return cell ? &map->cells[cell].node : NULL;
}

static uint32_t recognise(Fixture *fixture, const Stack *stack)
{
    struct node_key key = {SPACE, IP};
    for (const struct signature_node *node = NULL;;) {
        node = find(fixture, node, key);
        if (!node && key.parent < NODE_OTHERWISE) {
            key = (struct node_key){key.parent + NODE_OTHERWISE, 0};
            continue;
        }
        for (size_t i = 0; node && i < node->count; i++)
            if (live_value(stack, node, i) != CHECK_VALUE(node->checks[i]))
                return STACK_NONE;
        if (!node || node->is_leaf)
            return node ? node->id : STACK_NONE;
        key = (struct node_key){node->id, live_value(stack, node, node->count)};
    }
}

static const TraceStack *stack_with_id(const Fixture *fixture, uint32_t id)
{
    const StackIdEntry *entry = stack_ids_find(signatures_stack_ids(fixture->signatures), id);
    return entry ? entry->stack : NULL;
}

static void publish(const Fixture *fixture, const Stack *stack)
{
    signatures_publish(fixture->signatures, (struct node_key){SPACE, IP}, &stack->unwound,
                       &stack->copy);
}

static void test_hits_are_true(Fixture *fixture, G_GNUC_UNUSED gconstpointer data)
{
    g_autoptr(GHashTable) published = g_hash_table_new_full(NULL, NULL, (void *)trace_unref, NULL);
    unsigned hits = 0;
    for (unsigned i = 0; i < 4000; i++) {
        g_autoptr(Stack) stack = random_stack(fixture->random);
        uint32_t id = recognise(fixture, stack);
        g_assert_cmpint(id != STACK_NONE, ==,
                        g_hash_table_contains(published, stack->unwound.stack));
        hits += id != STACK_NONE;
        publish(fixture, stack);
        g_assert_true(stack_with_id(fixture, recognise(fixture, stack)) == stack->unwound.stack);
        g_hash_table_add(published, trace_ref(stack->unwound.stack));
    }
    g_assert_cmpuint(hits, >, 1000);
    g_assert_cmpuint(signatures_count(fixture->signatures, SIDE_USER), ==,
                     g_hash_table_size(published));
}

static Stack *stack_spelling(GRand *random, unsigned number)
{
    unsigned functions[8];
    for (size_t bit = 0; bit < G_N_ELEMENTS(functions); bit++)
        functions[bit] = 1 + (number >> bit & 1);
    return make_stack(random, functions, G_N_ELEMENTS(functions));
}

/* The outer calls vary first, so nodes are split after they have had children. */
static void test_shortcuts_survive_splits(Fixture *fixture, G_GNUC_UNUSED gconstpointer data)
{
    for (unsigned i = 0; i < 256; i++) {
        g_autoptr(Stack) stack = stack_spelling(fixture->random, (i << 4 | i >> 4) % 256);
        publish(fixture, stack);
    }
    for (unsigned number = 0; number < 256; number++) {
        g_autoptr(Stack) stack = stack_spelling(fixture->random, number);
        g_assert_cmpuint(recognise(fixture, stack), !=, STACK_NONE);
    }
    g_assert_cmpuint(fixture->shortcuts_taken, ==, 256 * 8);
    g_assert_cmpuint(fixture->shortcuts_astray, ==, 0);
}

/* Five-level paging has addresses of 56 bits, and a cut stack may end in any word. */
static void test_wide_values_are_compared_whole(Fixture *fixture, G_GNUC_UNUSED gconstpointer data)
{
    for (size_t slot = 2; slot <= 5; slot++) {
        for (unsigned bit = 47; bit < 64; bit++) {
            g_autoptr(Stack) stack = make_stack(fixture->random, (unsigned[]){0, 0, 0}, 3);
            StackSlot *wide = &stack->unwound.slots[slot];
            stack->words[wide->offset / 8] = wide->value |= UINT64_C(1) << bit;
            g_assert_cmpuint(recognise(fixture, stack), ==, STACK_NONE);
            publish(fixture, stack);
            g_assert_cmpuint(recognise(fixture, stack), !=, STACK_NONE);

            stack->words[wide->offset / 8] ^= UINT64_C(1) << bit;
            g_assert_cmpuint(recognise(fixture, stack), ==, STACK_NONE);
            signatures_retire(fixture->signatures, SPACE, 0, 0);
        }
    }
}

/* The kernel aligns a tracepoint's context, so its stacks start at either of two offsets. */
static void test_junk_in_anothers_slot_is_ignored(Fixture *fixture,
                                                  G_GNUC_UNUSED gconstpointer data)
{
    g_autoptr(Stack) first = make_stack(fixture->random, (unsigned[]){1, 2}, 2);
    publish(fixture, first);
    for (unsigned i = 0; i < 100; i++) {
        g_autoptr(Stack) shifted = make_stack(fixture->random, (unsigned[]){3}, 1);
        memmove(shifted->words + 1, shifted->words, 64);
        shifted->words[0] = g_rand_int(fixture->random);
        for (size_t slot = 2; slot < shifted->unwound.slot_count; slot++)
            shifted->unwound.slots[slot].offset += 8;
        g_assert_cmpint(recognise(fixture, shifted) != STACK_NONE, ==, i > 0);
        publish(fixture, shifted);
    }
    g_assert_cmpuint(signatures_count(fixture->signatures, SIDE_USER), ==, 2);
    g_assert_true(stack_with_id(fixture, recognise(fixture, first)) == first->unwound.stack);
}

static void test_new_code_voids_only_its_stacks(Fixture *fixture, G_GNUC_UNUSED gconstpointer data)
{
    g_autoptr(Stack) touched = make_stack(fixture->random, (unsigned[]){0, 3, 1}, 3);
    g_autoptr(Stack) spared = make_stack(fixture->random, (unsigned[]){0, 2, 1}, 3);
    publish(fixture, touched);
    publish(fixture, spared);
    uint32_t touched_id = recognise(fixture, touched), spared_id = recognise(fixture, spared);

    signatures_retire(fixture->signatures, SPACE, CODE + 3 * FUNCTION_BYTES,
                      CODE + 4 * FUNCTION_BYTES);
    g_assert_cmpuint(node_count(fixture), ==, 0);
    g_assert_null(stack_with_id(fixture, touched_id));
    g_assert_true(stack_with_id(fixture, spared_id) == spared->unwound.stack);

    publish(fixture, touched);
    g_assert_true(stack_with_id(fixture, recognise(fixture, touched)) == touched->unwound.stack);
    g_assert_null(stack_with_id(fixture, touched_id));
    signatures_tidy(fixture->signatures, monotonic_ns() + 60 * NS_PER_S);
    g_assert_null(stack_with_id(fixture, spared_id));
}

static void test_full_table_makes_room(Fixture *fixture, gconstpointer capacity)
{
    for (unsigned i = 0; i < 500; i++) {
        g_autoptr(Stack) stack = random_stack(fixture->random);
        publish(fixture, stack);
    }
    g_assert_cmpuint(node_count(fixture), <=, GPOINTER_TO_SIZE(capacity));

    g_autoptr(Stack) newcomer = make_stack(fixture->random, (unsigned[40]){5, 5, 4, 4}, 40);
    for (unsigned second = 0; second < 20 && !recognise(fixture, newcomer); second++) {
        signatures_tidy(fixture->signatures, monotonic_ns() + second * NS_PER_S);
        publish(fixture, newcomer);
    }
    g_assert_cmpuint(recognise(fixture, newcomer), !=, STACK_NONE);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add("/signatures/recognise-exactly-the-published-stacks", Fixture,
               GSIZE_TO_POINTER(100000), set_up, test_hits_are_true, tear_down);
    g_test_add("/signatures/shortcuts-survive-splits", Fixture, GSIZE_TO_POINTER(1000), set_up,
               test_shortcuts_survive_splits, tear_down);
    g_test_add("/signatures/wide-values-are-compared-whole", Fixture, GSIZE_TO_POINTER(1000),
               set_up, test_wide_values_are_compared_whole, tear_down);
    g_test_add("/signatures/junk-in-anothers-slot-is-ignored", Fixture, GSIZE_TO_POINTER(1000),
               set_up, test_junk_in_anothers_slot_is_ignored, tear_down);
    g_test_add("/signatures/new-code-voids-only-its-stacks", Fixture, GSIZE_TO_POINTER(1000),
               set_up, test_new_code_voids_only_its_stacks, tear_down);
    g_test_add("/signatures/full-table-makes-room", Fixture, GSIZE_TO_POINTER(200), set_up,
               test_full_table_makes_room, tear_down);
    return g_test_run();
}
