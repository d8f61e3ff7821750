/*
 * The part of an unwind rule that is more than a register, an offset and a load. It is a program
 * for DWARF's stack machine, with simpler operands: each operation takes two bytes.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define MAX_RULE_OPERATIONS 48

/*
 * `atom` is DWARF's DW_OP_*. These take an operand: const1s, regx (which pushes the register, or
 * the CFA for RULE_BASE_CFA), pick, deref_size, and skip and bra (the index to go on at).
 */
typedef struct RuleOperation {
    uint8_t atom;
    uint8_t operand;
} RuleOperation;

/* Two atoms that DWARF leaves unused. The second shifts a further byte into a constant. */
#define OPERATION_END 0
#define OPERATION_APPEND_BYTE 1

typedef struct ExpressionWriter {
    RuleOperation *operations;
    unsigned count; /* more than MAX_RULE_OPERATIONS if they did not fit */
} ExpressionWriter;

void expression_add(ExpressionWriter *writer, uint8_t atom, uint8_t operand);

/* These push a constant, and add one to the top of the stack. */
void expression_add_constant(ExpressionWriter *writer, uint64_t constant);
void expression_add_offset(ExpressionWriter *writer, uint64_t offset);

/* The frame in which an expression is evaluated. Each function returns false if it cannot tell. */
typedef struct ExpressionFrame {
    bool (*read_register)(void *context, unsigned number, uint64_t *value);
    bool (*read_word)(void *context, uint64_t address, uint64_t *word);
    void *context;
} ExpressionFrame;

/* Runs any MAX_RULE_OPERATIONS operations from `start`, within bounds of memory and time. */
bool rule_expression_evaluate(const RuleOperation *operations, unsigned start,
                              const ExpressionFrame *frame, uint64_t *result);
