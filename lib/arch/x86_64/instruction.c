#include "lib/arch/instruction.h"

#include <capstone/capstone.h>

/* A switch loads a table's entry, and jumps within this many instructions. */
#define SWITCH_INSTRUCTIONS 4
#define NOTRACK_PREFIX 0x3e

/* The prefixes for operand size, address size, repetition, fs and gs. */
#define HARMLESS_PREFIXES "\x66\x67\xf2\xf3\x64\x65"

/* The kernel refuses `lock` and the other segments, and would so fail all of a file's probes. */
#define REFUSED_PREFIXES "\xf0\x26\x2e\x36\x3e"

/* The kernel may overlook VEX, EVEX, XOP and REX2, and emulate a jump or nop of the same opcode. */
#define MISREAD_PREFIXES "\xc4\xc5\x62\x8f\xd5"

struct InstructionReader {
    csh handle;
    cs_insn *decoded;
    bool is_at_fixed_address;
    uint64_t next_address;
    unsigned since_table_load; /* in instructions */
};

InstructionReader *instruction_reader_new(bool is_at_fixed_address)
{
    InstructionReader reader = {.is_at_fixed_address = is_at_fixed_address};
    if (cs_open(CS_ARCH_X86, CS_MODE_64, &reader.handle) != CS_ERR_OK)
        return NULL;
    cs_option(reader.handle, CS_OPT_DETAIL, CS_OPT_ON);
    reader.decoded = cs_malloc(reader.handle);
    return g_memdup2(&reader, sizeof reader);
}

void instruction_reader_free(InstructionReader *reader)
{
    if (!reader)
        return;
    cs_free(reader->decoded, 1);
    cs_close(&reader->handle);
    g_free(reader);
}

static bool loads_table_entry(const cs_insn *decoded)
{
    const cs_x86_op *source = &decoded->detail->x86.operands[1];
    return decoded->id == X86_INS_MOVSXD && source->type == X86_OP_MEM && source->mem.scale == 4;
}

/* 0 unless the operand is relative to the ip. */
static uint64_t relative_address(const cs_insn *decoded, const cs_x86_op *operand)
{
    bool is_relative = operand->type == X86_OP_MEM && operand->mem.base == X86_REG_RIP;
    return is_relative ? decoded->address + decoded->size + operand->mem.disp : 0;
}

static void note_references(const InstructionReader *reader, Instruction *instruction)
{
    const cs_insn *decoded = reader->decoded;
    const cs_x86 *detail = &decoded->detail->x86;
    for (const cs_x86_op *operand = detail->operands; operand < detail->operands + detail->op_count;
         operand++) {
        uint64_t address = relative_address(decoded, operand);
        if (!address && reader->is_at_fixed_address) {
            if (operand->type == X86_OP_MEM)
                address = operand->mem.disp;
            else if (operand->type == X86_OP_IMM &&
                     !cs_insn_group(reader->handle, decoded, CS_GRP_BRANCH_RELATIVE))
                address = operand->imm;
        }
        if (address)
            instruction->references[instruction->reference_count++] = address;
    }
}

static void describe_jump(const InstructionReader *reader, Instruction *jump)
{
    const cs_insn *decoded = reader->decoded;
    const cs_x86_op *operand = &decoded->detail->x86.operands[0];
    jump->kind = decoded->id == X86_INS_JMP ? INSTRUCTION_JUMP : INSTRUCTION_BRANCH;
    jump->target = operand->type == X86_OP_IMM ? operand->imm : 0;
    jump->target_slot = relative_address(decoded, operand);
    jump->is_switch =
        decoded->bytes[0] == NOTRACK_PREFIX ||
        (operand->type == X86_OP_REG && reader->since_table_load <= SWITCH_INSTRUCTIONS) ||
        (operand->type == X86_OP_MEM && operand->mem.base == X86_REG_INVALID);
}

bool instruction_reader_next(InstructionReader *reader, Extent *code, Instruction *instruction)
{
    if (code->address != reader->next_address)
        reader->since_table_load = SWITCH_INSTRUCTIONS;
    cs_insn *decoded = reader->decoded;
    if (!cs_disasm_iter(reader->handle, &code->bytes, &code->size, &code->address, decoded))
        return false;
    reader->next_address = code->address;
    reader->since_table_load = loads_table_entry(decoded) ? 0 : reader->since_table_load + 1;

    *instruction = (Instruction){.address = decoded->address};
    note_references(reader, instruction);
    if (decoded->id == X86_INS_RET)
        instruction->kind = INSTRUCTION_RETURN;
    else if (cs_insn_group(reader->handle, decoded, CS_GRP_JUMP))
        describe_jump(reader, instruction);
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
