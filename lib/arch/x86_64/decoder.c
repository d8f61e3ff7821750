#include "lib/arch/x86_64/decoder.h"

#include "lib/arch/code.h"

#include <glib.h>

#define SWEEP_BYTES 96
#define SHORTEST_CALL_BYTES 2
#define LONGEST_CALL_BYTES 7 /* without prefixes, which leave the rest a call too */

/* `operands` may be NULL. */
static bool decode_at(const Extent *code, uint64_t address, ZydisDecodedInstruction *instruction,
                      ZydisDecodedOperand *operands)
{
    if (!extent_holds(code, address, 1))
        return false;
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    const uint8_t *bytes = code->bytes + (address - code->address);
    size_t size = code->size - (address - code->address);
    if (operands)
        return ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, size, instruction, operands));
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, true);
    return ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, bytes, size, instruction));
}

bool decode(const Extent *code, uint64_t address, Decoded *decoded)
{
    if (!decode_at(code, address, &decoded->instruction, decoded->operands))
        return false;
    decoded->address = address;
    decoded->end = address + decoded->instruction.length;
    return true;
}

/* Decodes from `start` on. Returns the start of the instruction that holds `address`, or 0. */
static uint64_t sweep(const Extent *code, uint64_t start, uint64_t address, bool *swept)
{
    ZydisDecodedInstruction instruction;
    /* A sweep that meets an earlier one has nothing to add. */
    for (; !swept[address - start] && decode_at(code, start, &instruction, NULL);
         start += instruction.length) {
        swept[address - start] = true;
        if (address - start < instruction.length)
            return start;
    }
    return 0;
}

/* One of the sweeps begins at a true boundary, and the others mostly fall into step with it. */
uint64_t instruction_around(const Extent *code, uint64_t address)
{
    if (!extent_holds(code, address, 1))
        return 0;
    uint64_t first = address - MIN(SWEEP_BYTES, address - code->address), agreed = 0;
    unsigned sweeps = address - first < SWEEP_BYTES ? 1 : ZYDIS_MAX_INSTRUCTION_LENGTH;
    bool swept[SWEEP_BYTES + 1] = {0};
    for (unsigned i = 0; i < sweeps; i++) {
        uint64_t start = sweep(code, first + i, address, swept);
        if (start && agreed)
            return 0;
        agreed = start ?: agreed;
    }
    return agreed;
}

bool code_follows_call(const Extent *code, uint64_t address)
{
    ZydisDecodedInstruction instruction;
    for (unsigned length = SHORTEST_CALL_BYTES; length <= LONGEST_CALL_BYTES; length++)
        if (decode_at(code, address - length, &instruction, NULL) && instruction.length == length &&
            instruction.mnemonic == ZYDIS_MNEMONIC_CALL)
            return true;
    return false;
}

uint64_t direct_target(const Decoded *decoded)
{
    const ZydisDecodedOperand *operand = &decoded->operands[0];
    bool is_direct = operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && operand->imm.is_relative;
    return is_direct ? decoded->end + operand->imm.value.u : 0;
}

uint64_t relative_address(const Decoded *decoded, const ZydisDecodedOperand *operand)
{
    bool is_relative =
        operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.base == ZYDIS_REGISTER_RIP;
    return is_relative ? decoded->end + operand->mem.disp.value : 0;
}
