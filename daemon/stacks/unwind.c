/*
 * A saved register is not read until a rule needs it, and each read is noted as a slot. So every
 * address that the walk computes is sp plus an amount that the slots before it have fixed, and two
 * stacks are read at the same offsets until a slot differs. Whatever else the walk looks at makes
 * it unrepeatable.
 */
#include "daemon/stacks/unwind.h"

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
    bool must_wait; /* for the CodeMap */

    /* The frame at hand. */
    uint64_t ip;
    bool interrupted; /* the ip is the next instruction to run, not a return address */
    bool is_at_fiber_exit;
    bool is_generated;
    bool is_sp_doubtful; /* the callee was generated code, and was left by its frame pointer */
    RegisterSet known;   /* the registers that can be recovered */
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
    /* Only an expression can have computed a return address, and its walk is unrepeatable. */
    if (!is_known(walk, REGISTER_IP) ||
        (reg->origin == ORIGIN_ADDRESS && walk->unwound->repeatable))
        return stop(walk, STACK_CUT_NO_RULE);
    if (reg->origin == ORIGIN_ADDRESS)
        walk->ip = reg->value;
    else if (reg->origin == ORIGIN_LIVE)
        walk->ip = read_live_register(walk, reg->value, false);
    else if (!read_slot(walk, reg->value, false, &walk->ip))
        return false;
    walk->ip &= CODE_ADDRESS_MASK;
    return true;
}

/* An expression may do anything with what it reads, so that is not noted in slots. */
static bool peek_register(void *context, unsigned number, uint64_t *value)
{
    const Walk *walk = context;
    if (number > RULE_BASE_CFA || !is_known(walk, number))
        return false;
    const Register *reg = &walk->registers[number];
    if (number == REGISTER_IP)
        *value = walk->ip;
    else if (reg->origin == ORIGIN_SAVED)
        return stack_copy_read(walk->copy, reg->value, value);
    else
        *value = reg->origin == ORIGIN_LIVE ? walk->copy->registers[reg->value] : reg->value;
    return true;
}

static bool peek_word(void *walk, uint64_t address, uint64_t *word)
{
    return stack_copy_read(((const Walk *)walk)->copy, address, word);
}

/* A rule's value before its load, if it has one. */
static bool evaluate(Walk *walk, const UnwindRule *rule, const RuleValue *value, uint64_t *result)
{
    if (value->base == RULE_BASE_EXPRESSION) {
        ExpressionFrame frame = {peek_register, peek_word, walk};
        walk->unwound->repeatable = false;
        return rule_expression_evaluate(rule->operations, value->offset, &frame, result) ||
               stop(walk, STACK_CUT_NO_RULE);
    }
    if (!stack_address(walk, value->base, result))
        return false;
    *result += value->offset;
    return true;
}

static bool find_cfa(Walk *walk, const UnwindRule *rule)
{
    uint64_t sp, cfa;
    if (!stack_address(walk, REGISTER_SP, &sp) || !evaluate(walk, rule, &rule->cfa, &cfa))
        return false;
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

static bool locate(Walk *walk, const UnwindRule *rule, const RuleValue *value, Register *reg)
{
    uint64_t result;
    if (!value->load && value->offset == 0 && value->base != RULE_BASE_EXPRESSION) {
        *reg = walk->registers[value->base];
        return is_known(walk, value->base);
    }
    if (!evaluate(walk, rule, value, &result))
        return false;
    if (is_already_restored(walk, value, result - value->offset))
        *reg = walk->registers[REGISTER_FP];
    else
        *reg = (Register){value->load ? ORIGIN_SAVED : ORIGIN_ADDRESS, result};
    return true;
}

static bool is_code(const Walk *walk, uint64_t address)
{
    return walk->code->contains(walk->code->context, address & CODE_ADDRESS_MASK);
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
        known = locate(walk, rule, &rule->values[i], &located[i]) ? known | bit : known & ~bit;
    }
    walk->registers[REGISTER_SP] = walk->registers[RULE_BASE_CFA];
    for (unsigned i = 0; i < rule->value_count; i++)
        walk->registers[rule->values[i].target] = located[i];
    walk->known = known;
    walk->is_sp_doubtful = walk->is_generated && rule->cfa.base == REGISTER_FP;
    walk->interrupted = rule->kind == RULE_SIGNAL;
    if (!take_return_address(walk))
        return false;
    if (rule->is_inferred)
        return is_code(walk, walk->ip - 1) || stop_unrepeatably(walk, STACK_CUT_NO_RULE);
    /*
     * Some coroutine libraries put a zero under a first function. So does assembly that pushes one
     * and does not say so, but its rule states no frame.
     */
    return walk->ip != 0 || rule->kind != RULE_CALL || unwind_rule_is_frameless(rule) ||
           stop(walk, STACK_WHOLE);
}

/* Some prologues and epilogues take the return address off the stack for a moment. */
static bool register_may_hold_return_address(Walk *walk)
{
    uint64_t value;
    for (unsigned number = 0; walk->interrupted && number < REGISTER_COUNT; number++)
        if (number != REGISTER_IP && peek_register(walk, number, &value) && is_code(walk, value))
            return true;
    return false;
}

/*
 * If this code keeps no frame pointer, the register is some ancestor's, and following it would skip
 * callers. Their return addresses would lie between sp and it, so that stretch has to be free of
 * code addresses.
 *
 * The words searched are not slots. Finding none shows that the code at this ip owns the frame,
 * which holds for every stack; finding one may be the doing of a stale word, which does not.
 */
static bool stack_proves_frame_pointer(Walk *walk)
{
    uint64_t sp, fp, word;
    if (!peek_register(walk, REGISTER_SP, &sp) || !peek_register(walk, REGISTER_FP, &fp) ||
        (fp - sp) % WORD_BYTES != 0 || fp - sp > MAX_UNPROVEN_FRAME_BYTES)
        return false;
    /* HotSpot's prologue copies sp to the frame pointer, and only then adds the frame's size. */
    if (fp == sp && walk->interrupted && walk->is_generated)
        return false;
    for (uint64_t address = sp; address != fp; address += WORD_BYTES)
        if (!stack_copy_read(walk->copy, address, &word) || is_code(walk, word))
            return false;
    return !register_may_hold_return_address(walk);
}

static bool follow_frame_pointer(Walk *walk)
{
    UnwindRule rule = unwind_rule_for_frame_pointer();
    return follow_rule(walk, &rule);
}

/* Code that keeps a frame pointer has set it up by the time that it calls, but perhaps no sooner.
 */
static bool follow_any_rule(Walk *walk, const UnwindRule *rule)
{
    if (rule->kind == RULE_UNSUPPORTED)
        return stop(walk, STACK_CUT_NO_RULE);
    if (rule->kind != RULE_NONE && rule->kind != RULE_FRAME_POINTER)
        return follow_rule(walk, rule);
    if ((rule->kind == RULE_FRAME_POINTER && !walk->interrupted) ||
        stack_proves_frame_pointer(walk))
        return follow_frame_pointer(walk);
    return stop_unrepeatably(walk, STACK_CUT_NO_RULE);
}

/*
 * HotSpot's interpreter extends its caller's frame, and so leaves sp lower than that code thinks.
 * A rule that counts from sp is then believed only if the frame pointer leads to the same place.
 */
static bool is_sp_good_for(Walk *walk, const UnwindRule *rule)
{
    uint64_t sp, fp;
    if (!walk->is_sp_doubtful || rule->kind != RULE_CALL || rule->cfa.base != REGISTER_SP)
        return true;
    return stack_address(walk, REGISTER_SP, &sp) && stack_address(walk, REGISTER_FP, &fp) &&
           sp + rule->cfa.offset == fp + unwind_rule_for_frame_pointer().cfa.offset;
}

/* Reading a process's code is dear, so that is left for a frame that the stack leaves in doubt. */
static bool leave_generated_code(Walk *walk)
{
    if (stack_proves_frame_pointer(walk))
        return follow_frame_pointer(walk);
    const CodeMap *code = walk->code;
    const UnwindRule *rule = code->read_rule(code->context, walk->ip, !walk->interrupted);
    walk->must_wait = !rule;
    if (!rule)
        return false;
    return is_sp_good_for(walk, rule) ? follow_any_rule(walk, rule)
                                      : stop_unrepeatably(walk, STACK_CUT_NO_RULE);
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
    if (kind == RULE_ROOT || walk->is_at_fiber_exit || (kind == RULE_CLONE && is_new_thread(walk)))
        return stop(walk, STACK_WHOLE);
    if (depth == UNWIND_MAX_FRAMES)
        return stop(walk, STACK_CUT_DEPTH);
    walk->is_generated = site->is_generated;
    return site->is_generated ? leave_generated_code(walk) : follow_any_rule(walk, &site->rule);
}

static bool find_site(Walk *walk, uint64_t address, const CodeSite **site)
{
    walk->must_wait = !walk->code->find(walk->code->context, address, site);
    return !walk->must_wait && (*site || stop_unrepeatably(walk, STACK_CUT_UNMAPPED));
}

/* A call may be the last instruction of its function, so a caller is looked up inside the call. */
static bool find_caller(Walk *walk, const CodeSite **site)
{
    if (!find_site(walk, walk->ip - !walk->interrupted, site))
        return false;
    ReturnKind kind = walk->interrupted ? RETURN_PLAUSIBLE : (*site)->rule.return_kind;
    walk->is_at_fiber_exit = kind == RETURN_FIBER_EXIT;
    if (walk->is_at_fiber_exit)
        return find_site(walk, walk->ip, site);
    return kind == RETURN_PLAUSIBLE || stop_unrepeatably(walk, STACK_CUT_NO_RULE);
}

/*
 * The leaf is looked up at its ip, in a system call or not, so that the ip alone decides. The
 * exception is a system call that ends its function, whose ip belongs to whatever comes next.
 */
static bool find_leaf(Walk *walk, const CodeSite **site)
{
    bool is_found = find_site(walk, walk->ip, site);
    if (walk->must_wait || (is_found && !(*site)->rule.after_final_system_call))
        return is_found;
    walk->unwound->repeatable = false;
    return walk->copy->in_system_call ? find_site(walk, walk->ip - 1, site) : is_found;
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
    for (bool goes_on = find_leaf(&walk, &site); goes_on;) {
        if (site->frame_count > TRACE_MAX_DEPTH - depth) {
            stop(&walk, STACK_CUT_DEPTH);
            break;
        }
        for (size_t i = 0; i < site->frame_count; i++)
            frames[depth++] = site->frames[i];
        goes_on = step(&walk, site, ++calls) && find_caller(&walk, &site);
    }
    if (walk.must_wait)
        return false;

    unwound->stack =
        trace_stack_intern(&(TraceStack){.end = walk.end, .depth = depth, .frames = frames});
    return true;
}
