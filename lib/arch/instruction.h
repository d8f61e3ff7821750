/* What must be known of the machine's instructions in order to put uprobes on them. */
#pragma once

#include "lib/arch/extent.h"
#include "lib/arch/probe_argument.h"
#include "lib/base/error.h"

typedef enum InstructionKind {
    INSTRUCTION_OTHER,
    INSTRUCTION_RETURN,
    INSTRUCTION_JUMP,
    INSTRUCTION_BRANCH, /* a conditional jump */
} InstructionKind;

typedef struct Instruction {
    uint64_t address;
    InstructionKind kind;
    uint64_t target;      /* of a jump or a branch; 0 if it goes through a pointer */
    uint64_t target_slot; /* where that pointer lies, if the place is fixed; or 0 */
    bool is_switch;       /* it jumps through a table, as compilers do for a `switch` */
    unsigned reference_count;
    uint64_t references[8]; /* addresses that its operands name, other than `target` */
} Instruction;

/* Start with all zero but the first field. */
typedef struct InstructionReader {
    bool is_at_fixed_address; /* only in such code can a plain number be an address */
    uint64_t next_address;
    unsigned since_table_load; /* in instructions */
} InstructionReader;

/* Takes the first instruction off `code`. Returns false if it is not one. */
bool instruction_reader_next(InstructionReader *reader, Extent *code, Instruction *instruction);

/* Fails unless the kernel can run the first instruction of `code` in the program's stead. */
bool instruction_check_steppable(Extent code, GError **error);

bool instruction_is_nop(Extent code);

/* Returns a variable's address, or 0. */
typedef uint64_t (*VariableFinder)(void *context, const char *name);

/* Reads the assembler operand of a USDT probe at `site` into the fields that say where it is. */
bool operand_parse(const char *text, uint64_t site, VariableFinder find, void *context,
                   struct probe_argument *argument);
