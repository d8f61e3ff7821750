/*
 * A saved register is not read until a rule needs it, and each read is noted as a slot. So every
 * address that the walk computes is sp plus an amount that the slots before it have fixed, and two
 * stacks are read at the same offsets until a slot differs. Whatever else the walk looks at makes
 * it unrepeatable.
 */
#include "daemon/stacks/unwind.h"

#include "daemon/stacks/runtimes/frame_pointers.h"

/* The largest frame that is searched for a return address before its frame pointer is trusted. */
#define MAX_UNPROVEN_FRAME_BYTES 16384

#define WORD_BYTES sizeof(uint64_t)

typedef enum Origin {
    ORIGIN_LIVE,    /* `value` is the number of a register of the copy, not looked at so far */
    ORIGIN_SAVED,   /* `value` is the address of a word, not read so far */
    ORIGIN_ADDRESS, /* `value` is a stack address that the slots account for */
} Origin;

typedef struct Register {
    Origin origin;
    uint64_t value;
} Register;

typedef struct Walk {
    const CodeMap *code;
    const StackCopy *copy;
    Unwound *unwound;
    TraceStackEnd end;

    /* The frame at hand. */
    uint64_t ip;
    bool interrupted;  /* the ip is the next instruction to run, not a return address */
    RegisterSet known; /* the registers that can be recovered */
    Register registers[REGISTER_COUNT + 1]; /* the last is RULE_BASE_CFA */
} Walk;

static bool stop(Walk *walk, TraceStackEnd end)
{
    walk->end = end;
    return false;
}

static bool stop_unrepeatably(Walk *walk, TraceStackEnd end)
{
    walk->unwound->repeatable = false;
    return stop(walk, end);
}

bool stack_copy_read(const StackCopy *copy, uint64_t address, uint64_t *word)
{
    for (size_t i = 0; i < copy->chunk_count; i++) {
        const StackChunk *chunk = &copy->chunks[i];
        if (chunk->size >= WORD_BYTES && address - chunk->address <= chunk->size - WORD_BYTES) {
            memcpy(word, chunk->bytes + (address - chunk->address), WORD_BYTES);
            return true;
        }
    }
    return false;
}

static uint64_t slot_value(const StackCopy *copy, bool relative, uint64_t word)
{
    return relative ? word - copy->registers[REGISTER_SP] : word & CODE_ADDRESS_MASK;
}

bool stack_copy_fill_slot(const StackCopy *copy, StackSlot *slot)
{
    uint64_t word = copy->registers[slot->offset == SLOT_LIVE_LINK ? REGISTER_LINK : REGISTER_FP];
    if (!slot_is_register(slot) &&
        !stack_copy_read(copy, copy->registers[REGISTER_SP] + slot->offset, &word))
        return false;
    slot->value = slot_value(copy, slot->relative, word);
    return true;
}

static void note_slot(Walk *walk, int32_t offset, bool relative, uint64_t word)
{
    Unwound *unwound = walk->unwound;
    uint64_t value = slot_value(walk->copy, relative, word);
    if (unwound->slot_count < UNWIND_MAX_SLOTS)
        unwound->slots[unwound->slot_count++] = (StackSlot){offset, relative, value};
    else
        unwound->repeatable = false;
}

static bool read_slot(Walk *walk, uint64_t address, bool relative, uint64_t *word)
{
    const StackCopy *copy = walk->copy;
    if (!stack_copy_read(copy, address, word))
        return copy->limit && address > copy->limit - WORD_BYTES
                   ? stop(walk, STACK_CUT_DEPTH)
                   : stop_unrepeatably(walk, STACK_CUT_UNREADABLE);

    int64_t offset = (int64_t)(address - copy->registers[REGISTER_SP]);
    if (offset >= INT32_MIN && offset < SLOT_LIVE_FRAME_POINTER)
        note_slot(walk, (int32_t)offset, relative, *word);
    else
        walk->unwound->repeatable = false;
    return true;
}

static uint64_t read_live_register(Walk *walk, unsigned number, bool relative)
{
    uint64_t word = walk->copy->registers[number];
    if (number == REGISTER_FP || number == REGISTER_LINK)
        note_slot(walk, number == REGISTER_FP ? SLOT_LIVE_FRAME_POINTER : SLOT_LIVE_LINK, relative,
                  word);
    else
        walk->unwound->repeatable = false;
    return word;
}

static bool is_known(const Walk *walk, unsigned number)
{
    return walk->known & REGISTER_BIT(number);
}

/* The value of a register that holds a stack address. */
static bool stack_address(Walk *walk, unsigned number, uint64_t *address)
{
    if (!is_known(walk, number))
        return stop(walk, STACK_CUT_NO_RULE);

    Register *reg = &walk->registers[number];
    *address = reg->value;
    if (reg->origin == ORIGIN_SAVED && !read_slot(walk, reg->value, true, address))
        return false;
    if (reg->origin == ORIGIN_LIVE)
        *address = read_live_register(walk, reg->value, true);
    *reg = (Register){ORIGIN_ADDRESS, *address};
    return true;
}

static bool take_return_address(Walk *walk)
{
    const Register *reg = &walk->registers[REGISTER_IP];
    if (!is_known(walk, REGISTER_IP) || reg->origin == ORIGIN_ADDRESS)
        return stop(walk, STACK_CUT_NO_RULE);
    if (reg->origin == ORIGIN_LIVE)
        walk->ip = read_live_register(walk, reg->value, false);
    else if (!read_slot(walk, reg->value, false, &walk->ip))
        return false;
    walk->ip &= CODE_ADDRESS_MASK;
    return true;
}

static bool find_cfa(Walk *walk, const UnwindRule *rule)
{
    uint64_t sp, cfa;
    if (!stack_address(walk, REGISTER_SP, &sp) || !stack_address(walk, rule->cfa.base, &cfa))
        return false;
    cfa += rule->cfa.offset;
    if (rule->cfa.load && !read_slot(walk, cfa, true, &cfa))
        return false;
    cfa += rule->cfa_addend;

    /* Callers lie higher up. Only a function that has popped its return address has no frame. */
    int64_t frame_bytes = (int64_t)(cfa - sp);
    bool same_stack = rule->kind != RULE_SIGNAL && rule->kind != RULE_SWITCH;
    if (same_stack && frame_bytes < (walk->interrupted ? 0 : 1))
        return stop(walk, STACK_CUT_NO_RULE);
    walk->registers[RULE_BASE_CFA] = (Register){ORIGIN_ADDRESS, cfa};
    walk->known |= REGISTER_BIT(RULE_BASE_CFA);
    return true;
}

/*
 * In a function that realigns its stack, gcc says that the caller's frame pointer is saved where
 * this one points, and goes on saying so after the epilogue has restored it. Loading it once more
 * would skip the caller. A frame pointer that points outside the frame shows that moment.
 */
static bool is_already_restored(const Walk *walk, const RuleValue *value, uint64_t base)
{
    uint64_t sp = walk->registers[REGISTER_SP].value;
    return walk->interrupted && value->load && value->target == REGISTER_FP &&
           value->base == REGISTER_FP && base - sp >= walk->registers[RULE_BASE_CFA].value - sp;
}

static bool locate(Walk *walk, const RuleValue *value, Register *reg)
{
    uint64_t base;
    if (!value->load && value->offset == 0) {
        *reg = walk->registers[value->base];
        return is_known(walk, value->base);
    }
    if (!stack_address(walk, value->base, &base))
        return false;
    if (is_already_restored(walk, value, base))
        *reg = walk->registers[REGISTER_FP];
    else
        *reg = (Register){value->load ? ORIGIN_SAVED : ORIGIN_ADDRESS, base + value->offset};
    return true;
}

static bool follow_rule(Walk *walk, const UnwindRule *rule)
{
    if (!find_cfa(walk, rule))
        return false;

    /* Each value is in terms of this frame's registers, so none is replaced until all are found. */
    Register located[REGISTER_COUNT];
    RegisterSet known = (walk->known & rule->unchanged) | REGISTER_BIT(REGISTER_SP);
    for (unsigned i = 0; i < rule->value_count; i++) {
        RegisterSet bit = REGISTER_BIT(rule->values[i].target);
        located[i] = (Register){0};
        known = locate(walk, &rule->values[i], &located[i]) ? known | bit : known & ~bit;
    }
    walk->registers[REGISTER_SP] = walk->registers[RULE_BASE_CFA];
    for (unsigned i = 0; i < rule->value_count; i++)
        walk->registers[rule->values[i].target] = located[i];
    walk->known = known;
    walk->interrupted = rule->kind == RULE_SIGNAL;
    return take_return_address(walk);
}

static bool may_hold_return_address(const Walk *walk, uint64_t address, uint64_t size)
{
    for (uint64_t offset = 0; offset < size; offset += WORD_BYTES) {
        uint64_t word;
        if (!stack_copy_read(walk->copy, address + offset, &word) ||
            walk->code->contains(walk->code->context, word))
            return true;
    }
    return false;
}

/*
 * If this code keeps no frame pointer, the register is some ancestor's, and following it would skip
 * callers. Their return addresses would lie between sp and it, so that stretch has to be free of
 * code addresses. Where the code is known to keep one, only its first and last instructions are in
 * doubt, which leave one at sp, or just above the frame pointer that they have pushed.
 *
 * The words searched are not slots. Finding none shows that the code at this ip owns the frame,
 * which holds for every stack; finding one may be the doing of a stale word, which does not.
 */
static bool follow_frame_pointer(Walk *walk, bool prologue_known)
{
    uint64_t sp, fp;
    if (!stack_address(walk, REGISTER_SP, &sp) || !stack_address(walk, REGISTER_FP, &fp))
        return false;
    uint64_t frame_bytes = fp - sp;
    if (frame_bytes % WORD_BYTES != 0 ||
        frame_bytes > (prologue_known ? INT32_MAX : MAX_UNPROVEN_FRAME_BYTES))
        return stop(walk, STACK_CUT_NO_RULE);

    uint64_t doubtful_bytes = frame_bytes;
    if (prologue_known) {
        uint64_t top = 0;
        bool has_just_pushed = stack_copy_read(walk->copy, sp, &top) && top == fp;
        doubtful_bytes = walk->interrupted ? MIN(frame_bytes, WORD_BYTES << has_just_pushed) : 0;
    }
    if (may_hold_return_address(walk, sp, doubtful_bytes))
        return stop_unrepeatably(walk, STACK_CUT_NO_RULE);

    UnwindRule rule = unwind_rule_for_frame_pointer();
    if (!follow_rule(walk, &rule))
        return false;
    return walk->code->contains(walk->code->context, walk->ip - 1) ||
           stop_unrepeatably(walk, STACK_CUT_NO_RULE);
}

/*
 * The instructions do not show a frame here, but one may lie behind an indirect jump. Only the word
 * at sp can tell, so that is read as a slot.
 */
static bool follow_frameless(Walk *walk)
{
    uint64_t sp, top;
    if (!stack_address(walk, REGISTER_SP, &sp) || !read_slot(walk, sp, false, &top))
        return false;
    if (!walk->code->contains(walk->code->context, top))
        return follow_frame_pointer(walk, true);
    UnwindRule rule = unwind_rule_for_call(REGISTER_SP, CALL_PUSH_BYTES);
    return follow_rule(walk, &rule);
}

/* Whether the thread at a RULE_CLONE is the new one. A signal may have interrupted either. */
static bool is_new_thread(Walk *walk)
{
    const Register *result = &walk->registers[REGISTER_RESULT];
    walk->unwound->repeatable = false;
    if (!is_known(walk, REGISTER_RESULT))
        return false;
    if (result->origin == ORIGIN_LIVE)
        return walk->copy->registers[result->value] == 0;
    uint64_t word;
    return stack_copy_read(walk->copy, result->value, &word) && word == 0;
}

/* Moves to the caller of the frame at `site`, the `depth`th, or says why there is none. */
static bool step(Walk *walk, const CodeSite *site, uint32_t depth)
{
    RuleKind kind = site->rule.kind;
    if (site->unreadable)
        return site->provisional ? stop_unrepeatably(walk, STACK_CUT_NO_FILE)
                                 : stop(walk, STACK_CUT_NO_FILE);
    if (kind == RULE_ROOT || (kind == RULE_CLONE && is_new_thread(walk)))
        return stop(walk, STACK_WHOLE);
    if (depth == UNWIND_MAX_FRAMES)
        return stop(walk, STACK_CUT_DEPTH);
    if (kind == RULE_UNSUPPORTED)
        return stop(walk, STACK_CUT_NO_RULE);
    if (kind == RULE_NONE && walk->interrupted && frame_may_be_frameless(site->frames[0]))
        return follow_frameless(walk);
    if (kind == RULE_NONE || kind == RULE_FRAME_POINTER)
        return follow_frame_pointer(walk,
                                    kind == RULE_FRAME_POINTER || walk->code->keeps_frame_pointers);
    return follow_rule(walk, &site->rule);
}

/*
 * The leaf is looked up at its ip, in a system call or not, so that the ip alone decides. The
 * exception is a system call that ends its function, whose ip belongs to whatever comes next.
 */
static bool find_leaf(Walk *walk, const CodeSite **site)
{
    const CodeMap *code = walk->code;
    if (!code->find(code->context, walk->ip, site))
        return false;
    if (*site && !(*site)->rule.after_final_system_call)
        return true;
    walk->unwound->repeatable = false;
    return !walk->copy->in_system_call || code->find(code->context, walk->ip - 1, site);
}

bool unwind_stack(const CodeMap *code, const StackCopy *copy, Unwound *unwound)
{
    Walk walk = {
        .code = code,
        .copy = copy,
        .unwound = unwound,
        .ip = copy->registers[REGISTER_IP],
        .interrupted = true,
        .known = REGISTER_BIT(REGISTER_COUNT) - 1,
    };
    for (unsigned number = 0; number < REGISTER_COUNT; number++)
        walk.registers[number] = (Register){ORIGIN_LIVE, number};
    walk.registers[REGISTER_SP] = (Register){ORIGIN_ADDRESS, copy->registers[REGISTER_SP]};
    unwound->stack = NULL;
    unwound->repeatable = true;
    unwound->slot_count = 0;

    const TraceFrame *frames[TRACE_MAX_DEPTH];
    uint32_t depth = 0, calls = 0;
    const CodeSite *site;
    if (!find_leaf(&walk, &site))
        return false;
    while (site) {
        if (site->frame_count > TRACE_MAX_DEPTH - depth) {
            stop(&walk, STACK_CUT_DEPTH);
            break;
        }
        for (size_t i = 0; i < site->frame_count; i++)
            frames[depth++] = site->frames[i];
        if (!step(&walk, site, ++calls))
            break;
        /* A call may be the last instruction of its function, so look inside the call. */
        if (!code->find(code->context, walk.ip - !walk.interrupted, &site))
            return false;
    }
    if (!site)
        stop_unrepeatably(&walk, STACK_CUT_UNMAPPED);

    unwound->stack =
        trace_stack_intern(&(TraceStack){.end = walk.end, .depth = depth, .frames = frames});
    return true;
}
