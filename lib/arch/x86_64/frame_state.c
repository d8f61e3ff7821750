#include "lib/arch/x86_64/frame_state.h"

#include <glib.h>

#define WORD_BYTES 8
#define NO_NUMBER GENERAL_REGISTERS

static bool is_known(Value value)
{
    return value.base != BASE_UNKNOWN;
}

bool value_equal(Value a, Value b)
{
    return is_known(a) && memcmp(&a, &b, sizeof a) == 0;
}

Value value_plus(Value value, int64_t amount)
{
    int32_t *part = value.loads ? &value.addend : &value.offset;
    if (!is_known(value) || (value.loads == 2 && amount) ||
        __builtin_add_overflow(*part, amount, part))
        return UNKNOWN_VALUE;
    return value;
}

bool value_distance(Value a, Value b, int64_t *distance)
{
    *distance = a.loads ? (int64_t)a.addend - b.addend : (int64_t)a.offset - b.offset;
    return value_equal(a, value_plus(b, *distance));
}

Value value_address(Value value)
{
    if (value.loads == 0 || (value.loads == 1 && value.addend))
        return UNKNOWN_VALUE;
    value.loads--;
    return value;
}

FrameState frame_state_at_start(void)
{
    FrameState state = {.sum = UNKNOWN_VALUE};
    for (unsigned number = 0; number < GENERAL_REGISTERS; number++)
        state.registers[number] = (Value){number};
    return state;
}

/* Memory */

Value frame_state_load(const FrameState *state, Value address)
{
    for (unsigned i = 0; i < state->word_count; i++)
        if (value_equal(state->words[i].address, address))
            return state->words[i].value;
    bool is_named = address.base < BASE_UNKNOWN || address.base == state->sum.base;
    if (!is_known(address) || !is_named || address.loads == 2)
        return UNKNOWN_VALUE;
    address.loads++;
    return address;
}

static void overwrite(FrameState *state, Value address, int64_t size)
{
    int64_t distance;
    for (StoredWord *word = state->words; word < state->words + state->word_count; word++)
        if (value_distance(word->address, address, &distance) && distance > -WORD_BYTES &&
            distance < size)
            word->value = UNKNOWN_VALUE;
}

/* A full table gives up a word whose value is unknown. Registers are saved first, so they fit. */
static StoredWord *place_for(FrameState *state, Value address)
{
    StoredWord *spare = NULL;
    for (StoredWord *word = state->words; word < state->words + state->word_count; word++) {
        if (value_equal(word->address, address))
            return word;
        spare = is_known(word->value) ? spare : word;
    }
    return state->word_count < MAX_STORED_WORDS ? &state->words[state->word_count++] : spare;
}

static void store(FrameState *state, Value address, Value value)
{
    int64_t distance;
    overwrite(state, address, WORD_BYTES);
    bool is_on_stack = address.base == REGISTER_SP || address.base == REGISTER_FP ||
                       value_distance(address, state->registers[REGISTER_SP], &distance);
    StoredWord *word = is_on_stack && address.loads < 2 ? place_for(state, address) : NULL;
    if (word)
        *word = (StoredWord){address, value};
}

/* Registers */

/* Gives sp a base of its own, named for the place in the code at which it became unknown. */
static Value moved_sp(uint64_t address, bool is_merge)
{
    return (Value){BASE_UNKNOWN + 1 + 2 * (address & 0xfffffff) + is_merge};
}

/* In a loop, values from the last time round would pass for relatives of the new sp. */
static void forget_base(FrameState *state, uint32_t base)
{
    for (unsigned number = 0; number < GENERAL_REGISTERS; number++)
        if (state->registers[number].base == base)
            state->registers[number] = UNKNOWN_VALUE;
    for (StoredWord *word = state->words; word < state->words + state->word_count; word++)
        if (word->address.base == base || word->value.base == base)
            word->value = UNKNOWN_VALUE;
}

/* The DWARF number of the general register of which `reg` is all or a part, or NO_NUMBER. */
static unsigned number_of(ZydisRegister reg)
{
    static const uint8_t first_eight[] = {REGISTER_AX, REGISTER_CX, REGISTER_DX, REGISTER_BX,
                                          REGISTER_SP, REGISTER_FP, REGISTER_SI, REGISTER_DI};
    unsigned index =
        ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg) - ZYDIS_REGISTER_RAX;
    return index < G_N_ELEMENTS(first_eight) ? first_eight[index] : MIN(index, NO_NUMBER);
}

static bool is_whole_register(ZydisRegister reg)
{
    return reg >= ZYDIS_REGISTER_RAX && reg <= ZYDIS_REGISTER_R15;
}

/* Operands */

static Value unindexed_address(const FrameState *state, const ZydisDecodedOperand *operand)
{
    const ZydisDecodedOperandMem *memory = &operand->mem;
    if (!is_whole_register(memory->base) || memory->segment == ZYDIS_REGISTER_FS ||
        memory->segment == ZYDIS_REGISTER_GS)
        return UNKNOWN_VALUE;
    return value_plus(state->registers[number_of(memory->base)], memory->disp.value);
}

static Value address_of(const FrameState *state, const ZydisDecodedOperand *operand)
{
    return operand->mem.index ? UNKNOWN_VALUE : unindexed_address(state, operand);
}

static Value read_operand(const FrameState *state, const ZydisDecodedOperand *operand)
{
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER && is_whole_register(operand->reg.value))
        return state->registers[number_of(operand->reg.value)];
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->size == 8 * WORD_BYTES)
        return frame_state_load(state, address_of(state, operand));
    return UNKNOWN_VALUE;
}

static void write_operand(FrameState *state, const ZydisDecodedOperand *operand, Value value)
{
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
        unsigned number = number_of(operand->reg.value);
        if (number != NO_NUMBER)
            state->registers[number] =
                is_whole_register(operand->reg.value) ? value : UNKNOWN_VALUE;
    } else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->size == 8 * WORD_BYTES) {
        store(state, address_of(state, operand), value);
    } else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
        overwrite(state, address_of(state, operand), operand->size / 8);
    }
}

/* Instructions */

static void push(FrameState *state, Value value)
{
    Value *sp = &state->registers[REGISTER_SP];
    *sp = value_plus(*sp, -WORD_BYTES);
    store(state, *sp, value);
}

static Value pop(FrameState *state)
{
    Value *sp = &state->registers[REGISTER_SP], value = frame_state_load(state, *sp);
    *sp = value_plus(*sp, WORD_BYTES);
    return value;
}

static void call(FrameState *state, const Decoded *decoded, bool clobbers)
{
    /* A call of the next instruction is a way to read the ip. */
    if (direct_target(decoded) == decoded->end) {
        push(state, UNKNOWN_VALUE);
        return;
    }
    Value sp = state->registers[REGISTER_SP];
    state->has_called = true;
    if (sp.base == REGISTER_SP && !sp.loads)
        state->call_phases |= 1U << (sp.offset & 15);
    for (unsigned number = 0; clobbers && number < GENERAL_REGISTERS; number++)
        if (number != REGISTER_SP && !(CALLEE_SAVED_REGISTERS & REGISTER_BIT(number)))
            state->registers[number] = UNKNOWN_VALUE;
}

static void execute_other(FrameState *state, const Decoded *decoded)
{
    for (unsigned i = 0; i < decoded->instruction.operand_count; i++)
        if (decoded->operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            write_operand(state, &decoded->operands[i], UNKNOWN_VALUE);
}

static void add(FrameState *state, const Decoded *decoded, int sign)
{
    const ZydisDecodedOperand *target = &decoded->operands[0], *amount = target + 1;
    Value *sp = &state->registers[REGISTER_SP], term = read_operand(state, amount);
    if (sign > 0 && target->type == ZYDIS_OPERAND_TYPE_REGISTER &&
        target->reg.value == ZYDIS_REGISTER_RSP && sp->base < BASE_UNKNOWN &&
        term.base < BASE_UNKNOWN) {
        state->terms[0] = *sp;
        state->terms[1] = term;
        *sp = state->sum = moved_sp(decoded->address, false);
        return;
    }
    write_operand(state, target,
                  amount->type == ZYDIS_OPERAND_TYPE_IMMEDIATE
                      ? value_plus(read_operand(state, target), sign * amount->imm.value.s)
                      : UNKNOWN_VALUE);
}

static void exchange(FrameState *state, const ZydisDecodedOperand *a, const ZydisDecodedOperand *b)
{
    Value was_a = read_operand(state, a);
    write_operand(state, a, read_operand(state, b));
    write_operand(state, b, was_a);
}

static void execute(FrameState *state, const Decoded *decoded, bool clobbers)
{
    const ZydisDecodedOperand *first = &decoded->operands[0], *second = first + 1;
    Value *registers = state->registers;
    bool is_wide = decoded->instruction.operand_width == 8 * WORD_BYTES;
    switch (is_wide ? decoded->instruction.mnemonic : ZYDIS_MNEMONIC_INVALID) {
    case ZYDIS_MNEMONIC_MOV:
        write_operand(state, first, read_operand(state, second));
        break;
    case ZYDIS_MNEMONIC_LEA:
        write_operand(state, first, address_of(state, second));
        break;
    case ZYDIS_MNEMONIC_ADD:
        add(state, decoded, 1);
        break;
    case ZYDIS_MNEMONIC_SUB:
        add(state, decoded, -1);
        break;
    case ZYDIS_MNEMONIC_XCHG:
        exchange(state, first, second);
        break;
    case ZYDIS_MNEMONIC_PUSH:
    case ZYDIS_MNEMONIC_PUSHFQ:
        push(state, read_operand(state, first));
        break;
    case ZYDIS_MNEMONIC_POP:
    case ZYDIS_MNEMONIC_POPFQ:
        write_operand(state, first, pop(state));
        break;
    case ZYDIS_MNEMONIC_LEAVE:
        registers[REGISTER_SP] = registers[REGISTER_FP];
        registers[REGISTER_FP] = pop(state);
        break;
    case ZYDIS_MNEMONIC_CALL:
        call(state, decoded, clobbers);
        break;
    default:
        execute_other(state, decoded);
    }
}

void frame_state_execute(FrameState *state, const Decoded *decoded, bool clobbers)
{
    execute(state, decoded, clobbers);
    if (decoded->instruction.mnemonic == ZYDIS_MNEMONIC_SYSCALL)
        state->registers[REGISTER_RESULT] = UNKNOWN_VALUE;
    if (!is_known(state->registers[REGISTER_SP])) {
        Value sp = moved_sp(decoded->address, false);
        forget_base(state, sp.base);
        if (state->sum.base == sp.base)
            state->sum = UNKNOWN_VALUE;
        state->registers[REGISTER_SP] = sp;
    }
}

static bool merge_value(Value *value, Value other)
{
    bool changes = is_known(*value) && !value_equal(*value, other);
    if (changes)
        *value = UNKNOWN_VALUE;
    return changes;
}

bool frame_state_merge(FrameState *state, const FrameState *other, uint64_t address)
{
    bool changed = (other->call_phases & ~state->call_phases) != 0;
    state->call_phases |= other->call_phases;
    state->has_called |= other->has_called;
    bool has_same_terms = memcmp(state->terms, other->terms, sizeof state->terms) == 0;
    changed |= merge_value(&state->sum, has_same_terms ? other->sum : UNKNOWN_VALUE);
    for (StoredWord *word = state->words; word < state->words + state->word_count; word++)
        changed |= merge_value(&word->value, frame_state_load(other, word->address));
    for (unsigned number = 0; number < GENERAL_REGISTERS; number++)
        if (number != REGISTER_SP)
            changed |= merge_value(&state->registers[number], other->registers[number]);

    Value *sp = &state->registers[REGISTER_SP], moved = moved_sp(address, true);
    if (value_equal(*sp, other->registers[REGISTER_SP]) || value_equal(*sp, moved))
        return changed;
    *sp = moved;
    return true;
}
