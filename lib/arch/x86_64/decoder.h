/* Decodes x86-64 instructions, for the other files of this folder. */
#pragma once

#include "lib/arch/extent.h"

#include <Zydis/Zydis.h>

typedef struct Decoded {
    uint64_t address;
    uint64_t end;
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand
        operands[ZYDIS_MAX_OPERAND_COUNT]; /* the implied ones too, which come last */
} Decoded;

/* Returns false if no whole instruction is at the address. */
bool decode(const Extent *code, uint64_t address, Decoded *decoded);

/* The start of the instruction that holds a byte, or 0 if that is not certain. */
uint64_t instruction_around(const Extent *code, uint64_t address);

/* Where a call or a jump leads, or 0 if that is known only at run time. */
uint64_t direct_target(const Decoded *decoded);

/* The address of a memory operand that is relative to the ip, or 0. */
uint64_t relative_address(const Decoded *decoded, const ZydisDecodedOperand *operand);

static inline bool is_jump(const Decoded *decoded)
{
    return decoded->instruction.mnemonic == ZYDIS_MNEMONIC_JMP;
}

static inline bool is_branch(const Decoded *decoded)
{
    return decoded->instruction.meta.category == ZYDIS_CATEGORY_COND_BR;
}
