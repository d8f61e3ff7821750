/* Properties of the walk, on made-up code and stacks. */
#include "daemon/stacks/unwind.h"

#define SEED 9
#define CODE_START 0x400000
#define SITE_BYTES 16
#define SITE_COUNT 32
#define STACK_WORDS 16384
#define RED_ZONE_WORDS (RED_ZONE_BYTES / 8)

/* Each site covers SITE_BYTES of code. Site 0 is the root. */
typedef struct World {
    GRand *random;
    const TraceFrame *frames[SITE_COUNT];
    CodeSite sites[SITE_COUNT];
    CodeMap code;
} World;

typedef struct Stack {
    StackCopy copy;
    StackChunk chunks[2];
    uint64_t words[STACK_WORDS];
    Unwound unwound;
} Stack;

static bool contains(G_GNUC_UNUSED void *context, uint64_t address)
{
    return address - CODE_START < SITE_COUNT * SITE_BYTES;
}

static bool find(void *context, uint64_t address, const CodeSite **site)
{
    const World *world = context;
    *site = contains(context, address) ? &world->sites[(address - CODE_START) / SITE_BYTES] : NULL;
    return true;
}

static uint64_t address_of(unsigned site)
{
    return CODE_START + site * SITE_BYTES + SITE_BYTES / 2;
}

static int below(const World *world, int bound)
{
    return g_rand_int_range(world->random, 0, bound);
}

/* Odd sites keep a frame pointer, and every other of those has no rule that says so. */
static void set_up(World *world, G_GNUC_UNUSED const void *data)
{
    world->random = g_rand_new_with_seed(SEED);
    world->code = (CodeMap){find, contains, world};
    for (unsigned i = 0; i < SITE_COUNT; i++) {
        CodeSite *site = &world->sites[i];
        world->frames[i] = trace_frame_intern(&(TraceFrame){.offset = i});
        *site = (CodeSite){.frames = &world->frames[i], .frame_count = 1};
        if (i % 2 == 0)
            site->rule = unwind_rule_for_call(REGISTER_SP, 8 * (1 + below(world, 8)));
        else if (i % 4 == 1)
            site->rule = unwind_rule_for_frame_pointer();
    }
    world->sites[0].rule.kind = RULE_ROOT;
}

static void tear_down(World *world, G_GNUC_UNUSED const void *data)
{
    for (unsigned i = 0; i < SITE_COUNT; i++)
        trace_unref(world->frames[i]);
    g_rand_free(world->random);
}

static void stack_free(Stack *stack)
{
    trace_unref(stack->unwound.stack);
    g_free(stack);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Stack, stack_free)

static Stack *stack_new(const World *world, size_t word_count)
{
    Stack *stack = g_malloc(sizeof *stack);
    uint64_t address = 0x7f0000000000 + 8 * below(world, 1 << 20);
    memset(stack->words, 0, 8 * word_count);
    stack->chunks[0] = (StackChunk){address, 8 * word_count, (uint8_t *)stack->words};
    stack->copy = (StackCopy){.chunks = stack->chunks, .chunk_count = 1};
    stack->copy.registers[REGISTER_SP] = address + RED_ZONE_BYTES;
    stack->unwound.stack = NULL;
    return stack;
}

static const TraceStack *walk(const World *world, Stack *stack)
{
    trace_unref(stack->unwound.stack);
    g_assert_true(unwind_stack(&world->code, &stack->copy, &stack->unwound));
    return stack->unwound.stack;
}

/* Lays out a chain of calls as a program would, and writes its sites to `chain`, leaf first. */
static Stack *stack_of_calls(const World *world, unsigned *chain, unsigned depth)
{
    Stack *stack = stack_new(world, STACK_WORDS);
    uint64_t *ip = &stack->copy.registers[REGISTER_IP], *fp = &stack->copy.registers[REGISTER_FP];
    size_t word = RED_ZONE_WORDS;
    for (unsigned i = 0; i < depth; i++) {
        chain[i] = i + 1 < depth ? 1 + below(world, SITE_COUNT - 1) : 0;
        *ip = address_of(chain[i]);
        if (chain[i] % 2 == 0) {
            word += world->sites[chain[i]].rule.cfa.offset / 8;
        } else {
            word += below(world, 6) + 2;
            *fp = stack->chunks[0].address + 8 * (word - 2);
            fp = &stack->words[word - 2];
        }
        ip = &stack->words[word - 1];
    }
    return stack;
}

static void assert_follows(const TraceStack *stack, const unsigned *chain)
{
    for (unsigned i = 0; i < stack->depth; i++)
        g_assert_cmpuint(stack->frames[i]->offset, ==, chain[i]);
}

static void test_chains_are_exact_up_to_the_limit(World *world, G_GNUC_UNUSED const void *data)
{
    unsigned chain[UNWIND_MAX_FRAMES + 8];
    for (unsigned depth = 1; depth <= G_N_ELEMENTS(chain); depth++) {
        g_autoptr(Stack) stack = stack_of_calls(world, chain, depth);
        const TraceStack *result = walk(world, stack);
        g_assert_cmpint(result->end, ==, depth > UNWIND_MAX_FRAMES ? STACK_CUT_DEPTH : STACK_WHOLE);
        g_assert_cmpuint(result->depth, ==, MIN(depth, UNWIND_MAX_FRAMES));
        assert_follows(result, chain);
        g_assert_true(stack->unwound.repeatable);
    }
}

static void test_a_short_copy_gives_the_leaf_end(World *world, G_GNUC_UNUSED const void *data)
{
    for (int round = 0; round < 2000; round++) {
        unsigned chain[64];
        g_autoptr(Stack) stack = stack_of_calls(world, chain, G_N_ELEMENTS(chain));
        stack->chunks[0].size = RED_ZONE_BYTES + below(world, 8 * 60);
        g_assert_cmpint(walk(world, stack)->end, !=, STACK_WHOLE);
        assert_follows(stack->unwound.stack, chain);
        g_assert_false(stack->unwound.repeatable);

        bool unreadable = stack->unwound.stack->end == STACK_CUT_UNREADABLE;
        stack->copy.limit = stack->chunks[0].address + stack->chunks[0].size;
        g_assert_cmpint(walk(world, stack)->end == STACK_CUT_DEPTH, ==, unreadable);
        g_assert_cmpint(stack->unwound.repeatable, ==, unreadable);
    }
}

static void test_a_hole_in_a_frame_is_passed(World *world, G_GNUC_UNUSED const void *data)
{
    world->sites[2].rule = unwind_rule_for_call(REGISTER_SP, 1 << 20);
    g_autoptr(Stack) stack = stack_new(world, 32);
    uint64_t root = address_of(0);
    stack->copy.registers[REGISTER_IP] = address_of(2);
    stack->chunks[stack->copy.chunk_count++] =
        (StackChunk){stack->copy.registers[REGISTER_SP] + (1 << 20) - 8, 8, (uint8_t *)&root};
    g_assert_cmpint(walk(world, stack)->end, ==, STACK_WHOLE);
    g_assert_true(stack->unwound.repeatable);
    g_assert_cmpuint(stack->unwound.slot_count, ==, 1);
    g_assert_cmpint(stack->unwound.slots[0].offset, ==, (1 << 20) - 8);
}

#define NOISE_WORDS 96

static RuleValue random_value(const World *world, unsigned target, unsigned usual_base)
{
    const unsigned bases[] = {usual_base, usual_base, usual_base, REGISTER_FP,
                              below(world, REGISTER_COUNT)};
    return (RuleValue){.target = target,
                       .base = bases[below(world, G_N_ELEMENTS(bases))],
                       .load = (below(world, 8) > 0) == (usual_base == RULE_BASE_CFA),
                       .offset = 8 * below(world, 4) * (usual_base == RULE_BASE_CFA ? -1 : 1)};
}

static void randomise_rules(World *world)
{
    const RuleKind kinds[] = {RULE_CALL, RULE_CALL,   RULE_CALL,  RULE_CALL,
                              RULE_ROOT, RULE_SIGNAL, RULE_CLONE, RULE_UNSUPPORTED};
    for (unsigned i = 0; i < SITE_COUNT; i++) {
        UnwindRule *rule = &world->sites[i].rule;
        *rule = (UnwindRule){
            .kind = kinds[below(world, G_N_ELEMENTS(kinds))],
            .unchanged = CALLEE_SAVED_REGISTERS,
            .cfa = random_value(world, 0, REGISTER_SP),
            .value_count = 1 + below(world, 3),
            .values = {random_value(world, REGISTER_IP, RULE_BASE_CFA),
                       random_value(world, REGISTER_FP, RULE_BASE_CFA),
                       random_value(world, below(world, REGISTER_COUNT), RULE_BASE_CFA)},
        };
    }
}

static uint64_t plausible_word(const World *world, const Stack *stack)
{
    return below(world, 4) ? address_of(below(world, SITE_COUNT))
                           : stack->chunks[0].address + 8 * below(world, NOISE_WORDS);
}

static Stack *stack_of_noise(const World *world, uint64_t ip)
{
    Stack *stack = stack_new(world, NOISE_WORDS);
    for (size_t i = 0; i < NOISE_WORDS; i++)
        stack->words[i] = plausible_word(world, stack);
    for (unsigned number = 0; number < REGISTER_COUNT; number++)
        if (number != REGISTER_SP)
            stack->copy.registers[number] = plausible_word(world, stack);
    stack->copy.registers[REGISTER_IP] = ip;
    return stack;
}

static void plant(Stack *stack, const StackSlot *slot)
{
    uint64_t word = slot->value + (slot->relative ? stack->copy.registers[REGISTER_SP] : 0);
    if (slot->offset == SLOT_LIVE_FRAME_POINTER)
        stack->copy.registers[REGISTER_FP] = word;
    else if (slot->offset == SLOT_LIVE_LINK)
        stack->copy.registers[REGISTER_LINK] = word;
    else
        stack->words[RED_ZONE_WORDS + slot->offset / 8] = word;
}

/* Returns whether all slots are equal, having checked their places up to the first that is not. */
static bool compare_slots(const Unwound *a, const Unwound *b)
{
    for (size_t i = 0; i < MIN(a->slot_count, b->slot_count); i++) {
        g_assert_cmpint(a->slots[i].offset, ==, b->slots[i].offset);
        g_assert_cmpint(a->slots[i].relative, ==, b->slots[i].relative);
        if (a->slots[i].value != b->slots[i].value)
            return false;
    }
    g_assert_cmpuint(a->slot_count, ==, b->slot_count);
    return true;
}

static void test_equal_slots_imply_an_equal_stack(World *world, G_GNUC_UNUSED const void *data)
{
    unsigned deep_matches = 0;
    for (int round = 0; round < 100000; round++) {
        if (round % 16 == 0)
            randomise_rules(world);
        uint64_t ip = address_of(below(world, SITE_COUNT));
        g_autoptr(Stack) first = stack_of_noise(world, ip);
        walk(world, first);
        if (!first->unwound.repeatable)
            continue;

        g_autoptr(Stack) second = stack_of_noise(world, ip);
        size_t count = first->unwound.slot_count;
        size_t planted = below(world, 2) ? count : (size_t)below(world, (int)count + 1);
        for (size_t i = 0; i < planted; i++)
            plant(second, &first->unwound.slots[i]);
        walk(world, second);
        if (second->unwound.repeatable && compare_slots(&first->unwound, &second->unwound))
            g_assert_true(first->unwound.stack == second->unwound.stack);

        /* A word that served as both kinds of slot cannot be planted at another sp. */
        bool plantable = planted == count;
        for (size_t i = 0; i < count && plantable; i++)
            for (size_t j = 0; j < i; j++)
                plantable &= first->unwound.slots[i].offset != first->unwound.slots[j].offset ||
                             first->unwound.slots[i].relative == first->unwound.slots[j].relative;
        if (plantable) {
            g_assert_true(first->unwound.stack == second->unwound.stack);
            deep_matches += first->unwound.stack->depth > 2;
        }
    }
    g_assert_cmpuint(deep_matches, >, 500);
}

static void test_any_valid_rule_ends_within_bounds(World *world, G_GNUC_UNUSED const void *data)
{
    unsigned accepted = 0;
    for (int round = 0; round < 3000; round++) {
        randomise_rules(world);
        for (int flips = 0; flips < 256; flips++) {
            UnwindRule *rule = &world->sites[below(world, SITE_COUNT)].rule, changed = *rule;
            ((uint8_t *)&changed)[below(world, 48)] ^= 1 << below(world, 8);
            if (unwind_rule_is_valid(&changed)) {
                *rule = changed;
                accepted++;
            }
        }
        g_autoptr(Stack) stack = stack_of_noise(world, address_of(below(world, SITE_COUNT)));
        for (int i = 0; i < 32; i++)
            ((uint8_t *)stack->words)[below(world, 8 * NOISE_WORDS)] = below(world, 256);
        const TraceStack *result = walk(world, stack);
        g_assert_true(result->depth >= 1 && result->depth <= UNWIND_MAX_FRAMES);
        g_assert_cmpuint(stack->unwound.slot_count, <=, UNWIND_MAX_SLOTS);
    }
    g_assert_cmpuint(accepted, >, 0);
}

#define ADD_TEST(path, test) g_test_add(path, World, NULL, set_up, test, tear_down)

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    ADD_TEST("/unwind/chains", test_chains_are_exact_up_to_the_limit);
    ADD_TEST("/unwind/short-copy", test_a_short_copy_gives_the_leaf_end);
    ADD_TEST("/unwind/hole", test_a_hole_in_a_frame_is_passed);
    ADD_TEST("/unwind/equal-slots", test_equal_slots_imply_an_equal_stack);
    ADD_TEST("/unwind/arbitrary", test_any_valid_rule_ends_within_bounds);
    return g_test_run();
}
