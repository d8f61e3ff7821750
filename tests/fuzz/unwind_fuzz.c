/*
 * Unwinds any bytes by any valid rules. It also checks the promise on which recognition rests: a
 * stack that keeps only the slots of a repeatable walk unwinds in the same way.
 */
#include "daemon/stacks/unwind.h"
#include "tests/fuzz/fuzz.h"

#include <dwarf.h>

/* Site i is at the addresses from CODE_START + 16i. */
#define CODE_START 0x1000
#define SITE_BYTES 16
#define SITE_COUNT 8
#define MAX_INLINED 64
#define SEED_SP 0x8000

/* An input is one of these and then the stack's bytes. */
typedef struct Scene {
    uint64_t registers[REGISTER_COUNT];
    uint64_t limit;
    uint16_t hole_offset; /* of the bytes that are left out of the copy */
    uint16_t hole_bytes;
    uint8_t flags;
    uint8_t site_flags[SITE_COUNT];
    UnwindRule rules[SITE_COUNT];
} Scene;

enum {
    SCENE_IN_SYSTEM_CALL = 1,
    SITE_UNREADABLE = 1,
    SITE_PROVISIONAL = 2,
    SITE_INLINED = 4,
    SITE_GENERATED = 8,
};

static const TraceFrame *frames[SITE_COUNT][MAX_INLINED];

static bool contains(G_GNUC_UNUSED void *sites, uint64_t address)
{
    return address - CODE_START < SITE_COUNT * SITE_BYTES;
}

static bool find(void *sites, uint64_t address, const CodeSite **site)
{
    *site =
        contains(sites, address) ? (CodeSite *)sites + (address - CODE_START) / SITE_BYTES : NULL;
    return true;
}

static const UnwindRule *read_rule(void *sites, uint64_t address, G_GNUC_UNUSED bool is_return)
{
    return &((const CodeSite *)sites)[address / SITE_BYTES % SITE_COUNT].rule;
}

static void unwind(const Scene *scene, const uint8_t *stack, size_t size, Unwound *unwound)
{
    CodeSite sites[SITE_COUNT];
    for (size_t i = 0; i < SITE_COUNT; i++)
        sites[i] = (CodeSite){
            .frames = frames[i],
            .frame_count = scene->site_flags[i] & SITE_INLINED ? MAX_INLINED : 1,
            .unreadable = scene->site_flags[i] & SITE_UNREADABLE,
            .provisional = scene->site_flags[i] & SITE_PROVISIONAL,
            .is_generated = scene->site_flags[i] & SITE_GENERATED,
            .rule = unwind_rule_is_valid(&scene->rules[i]) ? scene->rules[i] : (UnwindRule){0},
        };
    CodeMap code = {find, contains, sites, read_rule};

    uint64_t start = scene->registers[REGISTER_SP] - RED_ZONE_BYTES;
    size_t before = MIN(scene->hole_bytes ? scene->hole_offset : size, size);
    size_t after = MIN(before + scene->hole_bytes, size);
    StackChunk chunks[] = {{start, before, stack}, {start + after, size - after, stack + after}};
    StackCopy copy = {
        .in_system_call = scene->flags & SCENE_IN_SYSTEM_CALL,
        .limit = scene->limit,
        .chunks = chunks,
        .chunk_count = G_N_ELEMENTS(chunks),
    };
    memcpy(copy.registers, scene->registers, sizeof copy.registers);
    g_assert_true(unwind_stack(&code, &copy, unwound));
    g_assert_cmpuint(unwound->stack->depth, <=, TRACE_MAX_DEPTH);
}

static void check_slots(Scene scene, size_t size, const Unwound *first)
{
    uint64_t sp = scene.registers[REGISTER_SP];
    for (unsigned number = 0; number < REGISTER_COUNT; number++)
        if (number != REGISTER_SP && number != REGISTER_IP)
            scene.registers[number] = 0;
    g_autofree uint8_t *stack = g_malloc0(size + 1);
    for (const StackSlot *slot = first->slots; slot < first->slots + first->slot_count; slot++) {
        uint64_t word = slot->value + (slot->relative ? sp : 0);
        if (slot->offset == SLOT_LIVE_FRAME_POINTER)
            scene.registers[REGISTER_FP] = word;
        else if (slot->offset == SLOT_LIVE_LINK)
            scene.registers[REGISTER_LINK] = word;
        else
            memcpy(stack + RED_ZONE_BYTES + slot->offset, &word, sizeof word);
    }

    /* Words that are searched, and are no slots, may make a walk give up but never go astray. */
    static Unwound second;
    unwind(&scene, stack, size, &second);
    g_assert_true(second.stack == first->stack || !second.repeatable);
    trace_unref(second.stack);
}

void fuzz_one(Cursor input)
{
    Cursor start = take_bytes(&input, sizeof(Scene));
    if (start.failed)
        return;
    Scene scene;
    memcpy(&scene, start.next, sizeof scene);
    static Unwound unwound;
    unwind(&scene, input.next, cursor_left(&input), &unwound);
    if (unwound.repeatable)
        check_slots(scene, cursor_left(&input), &unwound);
    trace_unref(unwound.stack);
}

/* Each site has a rule of another kind. Frames of two words lead from one of them to the root. */
static void add_seed(RuleKind leaf, unsigned depth)
{
    Scene scene;
    memset(&scene, 0, sizeof scene);
    scene.registers[REGISTER_IP] = CODE_START + leaf * SITE_BYTES + 1;
    scene.registers[REGISTER_SP] = scene.registers[REGISTER_FP] = SEED_SP;
    for (size_t i = 0; i < SITE_COUNT; i++) {
        scene.rules[i] = unwind_rule_for_frame_pointer();
        scene.rules[i].kind = i % RULE_KIND_COUNT;
        scene.rules[i].cfa.base = i % 2 ? REGISTER_FP : REGISTER_SP;
    }
    if (leaf == RULE_CLONE) {
        scene.rules[leaf].cfa = (RuleValue){.base = RULE_BASE_EXPRESSION};
        ExpressionWriter writer = {scene.rules[leaf].operations};
        expression_add(&writer, DW_OP_regx, REGISTER_FP);
        expression_add_offset(&writer, 16);
    }
    GString *seed = g_string_new_len((const char *)&scene, sizeof scene);
    g_string_append_len(seed, (const char[RED_ZONE_BYTES]){0}, RED_ZONE_BYTES);
    for (unsigned i = 1; i <= depth; i++) {
        uint64_t frame[2] = {SEED_SP + i * sizeof frame,
                             CODE_START + (i < depth ? leaf : RULE_ROOT) * SITE_BYTES + 1};
        g_string_append_len(seed, (const char *)frame, sizeof frame);
    }
    fuzz_add_seed(seed);
}

void fuzz_set_up(void)
{
    for (size_t i = 0; i < SITE_COUNT; i++)
        for (size_t k = 0; k < MAX_INLINED; k++)
            frames[i][k] = trace_frame_intern(&(TraceFrame){.function = "caller", .offset = i});
    for (RuleKind leaf = 0; leaf < RULE_KIND_COUNT; leaf++)
        add_seed(leaf, 4);
    add_seed(RULE_CALL, UNWIND_MAX_FRAMES);
}
