/*
 * Two kinds of path show how deep a frame is at some place: those from there to a `ret`, and those
 * from its function's start to there. A path to a `ret` that makes no call is proof, since it does
 * what the processor will do. One that passes a call may run into unrelated code, if that call
 * never returns, so it counts only if its calls were aligned as the ABI demands and no other path
 * disagrees.
 */
#include "lib/arch/code_flow.h"

#include "lib/arch/code.h"
#include "lib/arch/x86_64/paths.h"

#include <dwarf.h>
#include <glib.h>

#define MAX_STEPS 20000
#define STEPS_AFTER_AN_ANSWER 200 /* in which another path may contradict it */
#define STEPS_FOR_A_CHECK 400
#define MAX_FUNCTION_BYTES 8192 /* searched for a start that no symbol gives */
#define MAX_SEARCHED_BYTES (4 << 20)
#define MAX_STARTS_TRIED 3
#define WORD_BYTES 8

#define CALL_OPCODE 0xe8
#define LEA_OPCODE 0x8d
#define MODRM_FROM_IP 0x05

#define NO_RULE ((UnwindRule){.kind = RULE_NONE})

static bool same_cfa_register(const UnwindRule *a, const UnwindRule *b)
{
    return a->cfa.base == b->cfa.base && a->cfa.load == b->cfa.load;
}

static bool same_cfa(const UnwindRule *a, const UnwindRule *b)
{
    return same_cfa_register(a, b) && a->cfa.offset == b->cfa.offset &&
           a->cfa_addend == b->cfa_addend;
}

static bool contradict(const UnwindRule *a, const UnwindRule *b)
{
    return a->kind == RULE_CALL && b->kind == RULE_CALL && same_cfa_register(a, b) &&
           !same_cfa(a, b);
}

static bool is_from_sp(const UnwindRule *rule)
{
    return rule->cfa.base == REGISTER_SP && !rule->cfa.load;
}

static UnwindRule rule_with_cfa(Value cfa)
{
    if (cfa.base >= BASE_UNKNOWN || cfa.loads > 1 ||
        (cfa.base == REGISTER_SP && !cfa.loads && (cfa.offset < 0 || cfa.offset % WORD_BYTES)))
        return NO_RULE;
    return (UnwindRule){
        .kind = RULE_CALL,
        .is_inferred = true,
        .cfa = {.base = cfa.base, .load = cfa.loads, .offset = cfa.offset},
        .cfa_addend = cfa.addend,
    };
}

/* Adds that the caller's register has a value, if that is a register's or a stack word's. */
static bool add_value(UnwindRule *rule, Value cfa, unsigned target, Value value)
{
    Value address = value_address(value);
    int64_t distance;
    RuleValue found = {.target = target, .load = true};
    if (value_equal(value, (Value){target})) {
        rule->unchanged |= REGISTER_BIT(target);
        return true;
    }
    if (value.base < BASE_UNKNOWN && value.base != REGISTER_SP &&
        value_equal(value, (Value){value.base})) {
        found = (RuleValue){.target = target, .base = value.base};
    } else if (value_distance(address, cfa, &distance) && distance == (int32_t)distance) {
        found.base = RULE_BASE_CFA;
        found.offset = (int32_t)distance;
    } else if ((address.base == REGISTER_SP || address.base == REGISTER_FP) && !address.loads) {
        found.base = address.base;
        found.offset = address.offset;
    } else {
        return false;
    }
    rule->values[rule->value_count++] = found;
    return true;
}

/* From the place onward */

static void add_term(ExpressionWriter *writer, Value term)
{
    expression_add(writer, DW_OP_regx, term.base);
    expression_add_offset(writer, term.offset);
    if (term.loads > 0)
        expression_add(writer, DW_OP_deref_size, WORD_BYTES);
    expression_add_offset(writer, term.addend);
    if (term.loads > 1)
        expression_add(writer, DW_OP_deref_size, WORD_BYTES);
}

static UnwindRule rule_with_sum(const FrameState *state, int64_t addend)
{
    UnwindRule rule = rule_with_cfa((Value){REGISTER_SP});
    ExpressionWriter writer = {rule.operations};
    add_term(&writer, state->terms[0]);
    add_term(&writer, state->terms[1]);
    expression_add(&writer, DW_OP_plus, 0);
    rule.cfa.base = RULE_BASE_EXPRESSION;
    rule.cfa_addend = addend;
    rule.operation_count = writer.count + 1;
    return rule;
}

/* The rule for the start of a path that is about to return, with its return address at `top`. */
static UnwindRule rule_from_exit(const FrameState *state, Value top)
{
    Value cfa = value_plus(top, WORD_BYTES);
    int64_t addend;
    UnwindRule rule = value_distance(cfa, state->sum, &addend) ? rule_with_sum(state, addend)
                                                               : rule_with_cfa(cfa);
    if (rule.kind == RULE_NONE || !add_value(&rule, cfa, REGISTER_IP, frame_state_load(state, top)))
        return NO_RULE;
    for (unsigned number = 0; number < GENERAL_REGISTERS; number++) {
        Value value = state->registers[number];
        if (number != REGISTER_SP &&
            (CALLEE_SAVED_REGISTERS & REGISTER_BIT(number) || value_equal(value, (Value){number})))
            add_value(&rule, cfa, number, value);
    }
    return rule;
}

typedef struct Onward {
    bool is_return;
    GHashTable *exits; /* of UnwindRule, by the address of the `ret` */
    bool owns_frame_pointer;
    bool pushes_return_address;
    UnwindRule by_prologue;
} Onward;

/* Whether the calls were aligned, if the return address is at this offset from the first sp. */
static bool calls_are_aligned(uint16_t phases, int64_t return_offset)
{
    return (phases & ~(1U << ((return_offset + WORD_BYTES) & 15))) == 0;
}

/* Code that only preserves an ancestor's frame pointer has no reason to look below it. */
static bool uses_frame(const Decoded *decoded, const FrameState *state)
{
    if (!value_equal(state->registers[REGISTER_FP], (Value){REGISTER_FP}))
        return false;
    if (decoded->instruction.mnemonic == ZYDIS_MNEMONIC_LEAVE ||
        value_equal(state->registers[REGISTER_SP], (Value){REGISTER_FP}))
        return true;
    for (unsigned i = 0; i < decoded->instruction.operand_count_visible; i++) {
        const ZydisDecodedOperand *operand = &decoded->operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.base == ZYDIS_REGISTER_RBP &&
            operand->mem.disp.value < 0)
            return true;
    }
    return false;
}

/* Whether the path has just pushed the frame pointer, and is about to point it there. */
static bool sets_up_frame(const Decoded *decoded, const FrameState *state)
{
    const ZydisDecodedOperand *operands = decoded->operands;
    return decoded->instruction.mnemonic == ZYDIS_MNEMONIC_MOV &&
           operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
           operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
           operands[0].reg.value == ZYDIS_REGISTER_RBP &&
           operands[1].reg.value == ZYDIS_REGISTER_RSP &&
           value_equal(frame_state_load(state, state->registers[REGISTER_SP]),
                       state->registers[REGISTER_FP]);
}

static bool visit_onward(PathSearch *search, const Decoded *decoded, const FrameState *state)
{
    Onward *onward = search->context;
    Value sp = state->registers[REGISTER_SP];
    onward->owns_frame_pointer |= !state->has_called && uses_frame(decoded, state);
    if (sets_up_frame(decoded, state)) {
        /* After a call, a prologue is that of the next function. */
        if (state->has_called || onward->is_return)
            return false;
        onward->by_prologue = rule_from_exit(state, value_plus(sp, WORD_BYTES));
    }
    if (decoded->instruction.mnemonic != ZYDIS_MNEMONIC_RET)
        return true;

    onward->pushes_return_address |= sp.base == REGISTER_SP && !sp.loads && sp.offset < 0;
    UnwindRule rule = rule_from_exit(state, sp);
    if (is_from_sp(&rule) && !calls_are_aligned(state->call_phases | onward->is_return, sp.offset))
        rule = NO_RULE;
    g_hash_table_insert(onward->exits, GSIZE_TO_POINTER(decoded->address),
                        g_memdup2(&rule, sizeof rule));
    if (rule.kind != RULE_NONE)
        search->steps_left = MIN(search->steps_left, STEPS_AFTER_AN_ANSWER);
    return true;
}

/* A rule from the frame pointer survives callees that pop their own arguments. */
static int rank(const UnwindRule *rule)
{
    return (rule->cfa.base == REGISTER_FP) * 64 + rule->value_count +
           __builtin_popcountll(rule->unchanged & CALLEE_SAVED_REGISTERS);
}

static UnwindRule agreed_rule(GHashTable *exits)
{
    UnwindRule best = NO_RULE;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, exits);
    for (void *data; g_hash_table_iter_next(&iterator, NULL, &data);) {
        const UnwindRule *rule = data;
        if (rule->kind != RULE_NONE && (best.kind == RULE_NONE || rank(rule) > rank(&best)))
            best = *rule;
    }
    g_hash_table_iter_init(&iterator, exits);
    for (void *rule; g_hash_table_iter_next(&iterator, NULL, &rule);)
        if (contradict(rule, &best))
            return NO_RULE;
    return best;
}

static UnwindRule rule_from_returns(PathSearch search, uint64_t address, Onward *onward)
{
    g_autoptr(GHashTable) exits = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    onward->exits = exits;
    search.visit = visit_onward;
    search.context = onward;
    paths_follow(&search, address);
    return agreed_rule(exits);
}

/* From the function's start */

/* Why an address is taken for the start of the function. */
typedef enum StartKind {
    START_STATED, /* by a symbol, by .eh_frame or by a prologue */
    START_CALLED,
    START_TAKEN, /* as an operand, which a label may be too */
} StartKind;

typedef struct SoFar {
    StartKind start_kind;
    uint64_t goal;
    bool has_arrived;
    FrameState state; /* at the goal */
    bool has_returned;
    bool is_irregular; /* a return shows that the start is none, or that fp is not preserved */
} SoFar;

static bool visit_so_far(PathSearch *search, const Decoded *decoded, const FrameState *state)
{
    SoFar *so_far = search->context;
    if (decoded->address == so_far->goal) {
        if (so_far->has_arrived)
            frame_state_merge(&so_far->state, state, so_far->goal);
        else
            so_far->state = *state;
        so_far->has_arrived = true;
        search->steps_left = MIN(search->steps_left, STEPS_AFTER_AN_ANSWER);
    }
    if (decoded->instruction.mnemonic == ZYDIS_MNEMONIC_RET) {
        Value sp = state->registers[REGISTER_SP], fp = state->registers[REGISTER_FP];
        bool is_regular = value_equal(sp, (Value){REGISTER_SP});
        so_far->has_returned |= is_regular;
        so_far->is_irregular |= (fp.base == REGISTER_SP && !fp.loads) ||
                                (!state->has_called && !is_regular && sp.base < BASE_UNKNOWN);
    }
    /* Where functions' bounds are unknown, padding after a call may be all that parts two of them.
     */
    Decoded next;
    if (so_far->start_kind != START_STATED &&
        decoded->instruction.mnemonic == ZYDIS_MNEMONIC_CALL &&
        decode(search->code, decoded->end, &next) &&
        next.instruction.mnemonic == ZYDIS_MNEMONIC_NOP)
        return false;
    /* After a call, a prologue is that of the next function. */
    return !state->has_called || !sets_up_frame(decoded, state) ||
           value_equal(state->registers[REGISTER_SP], (Value){REGISTER_SP, .offset = -WORD_BYTES});
}

/* Restates an address, which is in terms of the start, in terms of a register's present value. */
static Value from_register(const FrameState *state, Value address, unsigned number)
{
    int64_t distance;
    if (!value_distance(address, state->registers[number], &distance))
        return UNKNOWN_VALUE;
    return value_plus((Value){number}, distance);
}

static Value from_sp_or_fp(const FrameState *state, Value address)
{
    /* A frame pointer that points at its caller's is as good as sp, and stays so across calls. */
    bool has_frame =
        value_equal(frame_state_load(state, state->registers[REGISTER_FP]), (Value){REGISTER_FP});
    Value found = has_frame ? from_register(state, address, REGISTER_FP) : UNKNOWN_VALUE;
    return found.base != BASE_UNKNOWN ? found : from_register(state, address, REGISTER_SP);
}

/* A function that has aligned sp keeps the old one in a register, or in its frame. */
static Value present_cfa(const FrameState *state)
{
    const Value cfa = {REGISTER_SP, .offset = WORD_BYTES};
    Value found = from_sp_or_fp(state, cfa);
    int64_t distance;
    for (unsigned i = 0; found.base == BASE_UNKNOWN && i < state->word_count; i++) {
        Value place = from_register(state, state->words[i].address, REGISTER_SP);
        if (value_distance(cfa, state->words[i].value, &distance))
            found = value_plus(frame_state_load(&(FrameState){0}, place), distance);
    }
    for (unsigned number = 0; found.base == BASE_UNKNOWN && number < GENERAL_REGISTERS; number++)
        found = from_register(state, cfa, number);
    return found;
}

static bool is_popped(const FrameState *state, Value address)
{
    int64_t distance;
    return value_distance(address, state->registers[REGISTER_SP], &distance) && distance < 0;
}

/* The word at `address`, in present terms. */
static Value present_word(const FrameState *state, Value cfa, Value address)
{
    int64_t distance;
    Value place = value_distance(address, (Value){REGISTER_SP, .offset = WORD_BYTES}, &distance)
                      ? value_plus(cfa, distance)
                      : from_sp_or_fp(state, address);
    return frame_state_load(&(FrameState){0}, place);
}

/* Where a value of the start is now. A saved copy is surer than a register, which callees use. */
static Value present_value(const FrameState *state, Value cfa, Value wanted)
{
    Value below_sp = UNKNOWN_VALUE;
    for (const StoredWord *word = state->words; word < state->words + state->word_count; word++) {
        if (!value_equal(word->value, wanted))
            continue;
        if (!is_popped(state, word->address))
            return present_word(state, cfa, word->address);
        below_sp = present_word(state, cfa, word->address);
    }
    Value first_place = value_address(wanted);
    if (value_equal(frame_state_load(state, first_place), wanted) && !is_popped(state, first_place))
        return present_word(state, cfa, first_place);
    if (!wanted.loads && value_equal(state->registers[wanted.base], wanted))
        return wanted;
    for (unsigned number = 0; number < GENERAL_REGISTERS; number++)
        if (value_equal(state->registers[number], wanted))
            return (Value){number};
    return below_sp;
}

/* Code acts as a function if it returns as one does, or aligns its calls as one must. */
static UnwindRule rule_from_start(const Extent *code, uint64_t start, uint64_t goal, StartKind kind)
{
    SoFar so_far = {kind, goal};
    paths_follow(&(PathSearch){code, MAX_STEPS, true, true, visit_so_far, &so_far}, start);
    const FrameState *state = &so_far.state;
    bool acts_as_function =
        so_far.has_returned || (state->call_phases && calls_are_aligned(state->call_phases, 0));
    if (!so_far.has_arrived || so_far.is_irregular || (kind == START_TAKEN && !acts_as_function) ||
        (kind != START_STATED && !so_far.has_returned && !calls_are_aligned(state->call_phases, 0)))
        return NO_RULE;

    Value cfa = present_cfa(state);
    UnwindRule rule = rule_with_cfa(cfa);
    Value return_address = present_value(state, cfa, (Value){REGISTER_SP, .loads = 1});
    if (rule.kind == RULE_NONE || !add_value(&rule, cfa, REGISTER_IP, return_address))
        return NO_RULE;
    for (unsigned number = 0; number < GENERAL_REGISTERS; number++)
        if (CALLEE_SAVED_REGISTERS & REGISTER_BIT(number))
            add_value(&rule, cfa, number, present_value(state, cfa, (Value){number}));
    return rule;
}

/* Four bytes of the code that would be a displacement to `target`, if they ended an instruction. */
typedef struct Reference {
    uint64_t target;
    uint64_t end;
    bool is_call;
} Reference;

static int compare_references(const void *a, const void *b)
{
    const Reference *first = a, *second = b;
    if (first->target != second->target)
        return first->target < second->target ? 1 : -1;
    return second->is_call - first->is_call;
}

/* What may be a `call` or a `lea` of an address from `lowest` to `last`, the highest first. */
static GArray *find_references(const Extent *code, uint64_t lowest, uint64_t last)
{
    GArray *references = g_array_new(false, false, sizeof(Reference));
    int32_t distance;
    for (size_t at = 2; at + sizeof distance <= code->size && code->size <= MAX_SEARCHED_BYTES;
         at++) {
        memcpy(&distance, code->bytes + at, sizeof distance);
        uint64_t end = code->address + at + sizeof distance;
        if (end + distance - lowest > last - lowest || distance == 0)
            continue;
        bool is_call = code->bytes[at - 1] == CALL_OPCODE;
        if (is_call ||
            (code->bytes[at - 2] == LEA_OPCODE && (code->bytes[at - 1] & 0xc7) == MODRM_FROM_IP))
            g_array_append_vals(references, &(Reference){end + distance, end, is_call}, 1);
    }
    g_array_sort(references, compare_references);
    return references;
}

static bool is_instruction(const Extent *code, const Reference *reference)
{
    Decoded decoded;
    return decode(code, instruction_around(code, reference->end - 1), &decoded) &&
           decoded.end == reference->end &&
           decoded.instruction.mnemonic ==
               (reference->is_call ? ZYDIS_MNEMONIC_CALL : ZYDIS_MNEMONIC_LEA);
}

/* Code that a JIT has made is called from afar, so it is known by its prologue alone. */
static UnwindRule rule_from_nearest_prologue(const Extent *code, uint64_t lowest, uint64_t goal)
{
    unsigned tries = 0;
    for (uint64_t start = goal; start-- > lowest && tries < MAX_STARTS_TRIED;) {
        if (!code_sets_up_frame(code, start))
            continue;
        UnwindRule rule = rule_from_start(code, start, goal, START_STATED);
        if (rule.kind == RULE_CALL)
            return rule;
        tries++;
    }
    return NO_RULE;
}

static UnwindRule rule_so_far(const Extent *code, CodePlace place, uint64_t lowest)
{
    if (place.function)
        return rule_from_start(code, place.function, place.address, START_STATED);
    g_autoptr(GArray) references =
        find_references(code, lowest, MAX(lowest, place.address - place.is_return));
    UnwindRule rule = NO_RULE;
    uint64_t tried = 0;
    for (guint i = 0, tries = 0;
         i < references->len && tries < MAX_STARTS_TRIED && rule.kind == RULE_NONE; i++) {
        const Reference *reference = &g_array_index(references, Reference, i);
        if (reference->target == tried || !is_instruction(code, reference))
            continue;
        tried = reference->target;
        tries++;
        rule = rule_from_start(code, tried, place.address,
                               reference->is_call ? START_CALLED : START_TAKEN);
    }
    return rule;
}

bool code_place_of(const Extent *code, uint64_t byte, CodePlace *place)
{
    Decoded decoded;
    if (!decode(code, instruction_around(code, byte), &decoded))
        return false;
    place->is_return = decoded.instruction.mnemonic == ZYDIS_MNEMONIC_CALL &&
                       decoded.address != byte && direct_target(&decoded) != decoded.end;
    place->address = place->is_return ? decoded.end : decoded.address;
    return true;
}

static bool pops_frame_pointer_last(const UnwindRule *rule)
{
    for (const RuleValue *value = rule->values; value < rule->values + rule->value_count; value++)
        if (value->target == REGISTER_FP)
            return value->base == RULE_BASE_CFA && value->offset == -2 * WORD_BYTES;
    return false;
}

UnwindRule code_flow_rule(const Extent *code, CodePlace place)
{
    Onward onward = {.is_return = place.is_return};
    UnwindRule by_return = NO_RULE;
    if (!place.is_return)
        by_return = rule_from_returns((PathSearch){code, MAX_STEPS}, place.address, &onward);
    if (by_return.kind != RULE_NONE)
        return by_return;

    by_return = rule_from_returns((PathSearch){code, MAX_STEPS, true}, place.address, &onward);
    if (by_return.cfa.base == REGISTER_FP)
        return by_return;
    uint64_t lowest = place.address - MIN(MAX_FUNCTION_BYTES, place.address - code->address);
    if (place.is_return && !place.function && pops_frame_pointer_last(&by_return)) {
        UnwindRule rule = rule_from_nearest_prologue(code, lowest, place.address);
        if (rule.cfa.base == REGISTER_FP)
            return rule;
    }
    UnwindRule so_far = rule_so_far(code, place, lowest);
    if (contradict(&by_return, &so_far))
        return NO_RULE;
    if (so_far.kind != RULE_NONE || by_return.kind != RULE_NONE)
        return so_far.kind != RULE_NONE ? so_far : by_return;
    if (onward.by_prologue.kind != RULE_NONE)
        return onward.by_prologue;
    UnwindRule rule = rule_from_nearest_prologue(code, lowest, place.address);
    if (rule.kind == RULE_NONE && onward.owns_frame_pointer)
        rule.kind = RULE_FRAME_POINTER;
    return rule;
}

/* A return through anything but the word below the CFA is a switch of context, or a jump. */
static bool is_plain_return(const UnwindRule *rule)
{
    const RuleValue *ip = &rule->values[0];
    return rule->kind == RULE_CALL &&
           (rule->cfa.base == REGISTER_SP || rule->cfa.base == REGISTER_FP) &&
           ip->base == RULE_BASE_CFA && ip->offset == -WORD_BYTES;
}

void code_flow_check_rule(const Extent *function, CodePlace place, UnwindRule *rule)
{
    Onward onward = {0};
    UnwindRule proved = NO_RULE;
    if (!place.is_return)
        proved =
            rule_from_returns((PathSearch){function, STEPS_FOR_A_CHECK}, place.address, &onward);
    /* swapcontext() keeps its first rule after it has moved to the other stack. */
    if (onward.pushes_return_address && unwind_rule_is_frameless(rule))
        rule->kind = RULE_UNSUPPORTED;
    /* Assembly that marks where a function starts and ends, and no more, says this throughout. */
    else if (proved.kind == RULE_NONE && unwind_rule_is_frameless(rule))
        proved = rule_from_start(function, function->address, place.address, START_STATED);
    if (!is_plain_return(&proved))
        return;
    RegisterSet restored = 0;
    for (unsigned i = 0; i < proved.value_count; i++)
        restored |= REGISTER_BIT(proved.values[i].target);
    if (!same_cfa(rule, &proved) || (rule->unchanged & restored))
        *rule = proved;
}

static bool visit_for_return(PathSearch *search, const Decoded *decoded,
                             G_GNUC_UNUSED const FrameState *state)
{
    bool is_call = decoded->instruction.mnemonic == ZYDIS_MNEMONIC_CALL;
    bool may_leave = decoded->instruction.mnemonic == ZYDIS_MNEMONIC_RET;
    if (is_jump(decoded) || is_branch(decoded))
        may_leave = !extent_holds(search->code, direct_target(decoded), 1);
    else if (!is_call && !is_dead_end(decoded))
        may_leave |= !extent_holds(search->code, decoded->end, 1);
    *(bool *)search->context |= is_call;
    if (may_leave)
        search->steps_left = 0;
    return true;
}

bool code_flow_never_returns(const Extent *code, uint64_t address)
{
    bool has_called = false;
    PathSearch search = {code, STEPS_FOR_A_CHECK, true, false, visit_for_return, &has_called};
    return paths_follow(&search, address) && has_called;
}
