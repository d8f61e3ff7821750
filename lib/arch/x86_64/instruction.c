#include "lib/arch/instruction.h"

#include "lib/arch/x86_64/decoder.h"

/* A switch loads a table's entry, and jumps within this many instructions. */
#define SWITCH_INSTRUCTIONS 4
#define NOTRACK_PREFIX 0x3e

/* The prefixes for operand size, address size, repetition, fs and gs. */
#define HARMLESS_PREFIXES "\x66\x67\xf2\xf3\x64\x65"

/* The kernel refuses `lock` and the other segments, and would so fail all of a file's probes. */
#define REFUSED_PREFIXES "\xf0\x26\x2e\x36\x3e"

/* The kernel may overlook VEX, EVEX, XOP and REX2, and emulate a jump or nop of the same opcode. */
#define MISREAD_PREFIXES "\xc4\xc5\x62\x8f\xd5"

static bool loads_table_entry(const Decoded *decoded)
{
    const ZydisDecodedOperand *source = &decoded->operands[1];
    return decoded->instruction.mnemonic == ZYDIS_MNEMONIC_MOVSXD &&
           source->type == ZYDIS_OPERAND_TYPE_MEMORY && source->mem.scale == 4;
}

static void note_references(const InstructionReader *reader, const Decoded *decoded,
                            Instruction *instruction)
{
    for (unsigned i = 0; i < decoded->instruction.operand_count_visible; i++) {
        const ZydisDecodedOperand *operand = &decoded->operands[i];
        uint64_t address = relative_address(decoded, operand);
        if (!address && reader->is_at_fixed_address) {
            if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
                address = operand->mem.disp.value;
            else if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && !operand->imm.is_relative)
                address = operand->imm.value.u;
        }
        if (address)
            instruction->references[instruction->reference_count++] = address;
    }
}

static void describe_jump(const InstructionReader *reader, const Decoded *decoded,
                          uint8_t first_byte, Instruction *jump)
{
    const ZydisDecodedOperand *operand = &decoded->operands[0];
    jump->kind = is_jump(decoded) ? INSTRUCTION_JUMP : INSTRUCTION_BRANCH;
    jump->target = direct_target(decoded);
    jump->target_slot = relative_address(decoded, operand);
    jump->is_switch =
        first_byte == NOTRACK_PREFIX ||
        (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
         reader->since_table_load <= SWITCH_INSTRUCTIONS) ||
        (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.base == ZYDIS_REGISTER_NONE);
}

bool instruction_reader_next(InstructionReader *reader, Extent *code, Instruction *instruction)
{
    Decoded decoded;
    if (!decode(code, code->address, &decoded))
        return false;
    if (code->address != reader->next_address)
        reader->since_table_load = SWITCH_INSTRUCTIONS;
    reader->next_address = decoded.end;
    reader->since_table_load = loads_table_entry(&decoded) ? 0 : reader->since_table_load + 1;

    *instruction = (Instruction){.address = decoded.address};
    note_references(reader, &decoded, instruction);
    if (decoded.instruction.mnemonic == ZYDIS_MNEMONIC_RET &&
        decoded.instruction.meta.branch_type == ZYDIS_BRANCH_TYPE_NEAR)
        instruction->kind = INSTRUCTION_RETURN;
    else if (is_jump(&decoded) || is_branch(&decoded))
        describe_jump(reader, &decoded, code->bytes[0], instruction);
    size_t length = decoded.instruction.length;
    *code = (Extent){decoded.end, code->bytes + length, code->size - length};
    return true;
}

static bool is_among(const char *bytes, uint8_t byte)
{
    return byte && strchr(bytes, byte);
}

bool instruction_check_steppable(Extent code, GError **error)
{
    size_t at = 0;
    while (at + 1 < code.size && is_among(HARMLESS_PREFIXES, code.bytes[at]))
        at++;
    if (is_among(REFUSED_PREFIXES MISREAD_PREFIXES, code.bytes[at]))
        return fail(error, ERROR_UNSUPPORTED,
                    "it starts with a vector or locked instruction, which the kernel cannot be "
                    "trusted to step over");
    return true;
}

bool instruction_is_nop(Extent code)
{
    return (code.size >= 1 && code.bytes[0] == 0x90) ||
           (code.size >= 2 && code.bytes[0] == 0x0f && code.bytes[1] == 0x1f);
}
