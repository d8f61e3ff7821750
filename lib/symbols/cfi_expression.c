#include "lib/symbols/cfi_expression.h"

#include <dwarf.h>

/* DWARF measures a jump from the end of its three bytes. */
#define JUMP_BYTES 3

static bool add_register(ExpressionWriter *writer, uint64_t number, uint64_t offset)
{
    expression_add(writer, DW_OP_regx, number);
    expression_add_offset(writer, offset);
    return number < REGISTER_COUNT;
}

/* An atom that the evaluator does not know goes through, and fails there. */
static bool translate(ExpressionWriter *writer, const Dwarf_Op *op)
{
    switch (op->atom) {
    case DW_OP_lit0 ... DW_OP_lit31:
        expression_add_constant(writer, op->atom - DW_OP_lit0);
        break;
    case DW_OP_const1u ... DW_OP_consts:
        expression_add_constant(writer, op->number);
        break;
    case DW_OP_breg0 ... DW_OP_breg31:
        return add_register(writer, op->atom - DW_OP_breg0, op->number);
    case DW_OP_reg0 ... DW_OP_reg31:
        return add_register(writer, op->atom - DW_OP_reg0, 0);
    case DW_OP_bregx:
        return add_register(writer, op->number, op->number2);
    case DW_OP_regx:
        return add_register(writer, op->number, 0);
    case DW_OP_call_frame_cfa:
        expression_add(writer, DW_OP_regx, RULE_BASE_CFA);
        break;
    case DW_OP_plus_uconst:
        expression_add_offset(writer, op->number);
        break;
    case DW_OP_dup:
    case DW_OP_over:
        expression_add(writer, DW_OP_pick, op->atom == DW_OP_over);
        break;
    case DW_OP_deref:
        expression_add(writer, DW_OP_deref_size, sizeof(uint64_t));
        break;
    case DW_OP_stack_value:
        break;
    default:
        expression_add(writer, op->atom, op->number);
    }
    return true;
}

/* The index of the operation to which a jump leads; `count` for the end. */
static size_t jump_target(const Dwarf_Op *ops, size_t count, const Dwarf_Op *jump)
{
    uint64_t offset = jump->offset + JUMP_BYTES + (int16_t)jump->number;
    size_t index = 0;
    while (index < count &&
           (ops[index].offset != offset || ops[index].atom == DW_OP_call_frame_cfa))
        index++;
    return index;
}

bool cfi_expression_add(UnwindRule *rule, const Dwarf_Op *ops, size_t count, RuleValue *value)
{
    ExpressionWriter writer = {rule->operations, rule->operation_count};
    unsigned starts[MAX_RULE_OPERATIONS + 1];
    if (count > MAX_RULE_OPERATIONS)
        return false;
    for (size_t i = 0; i < count; i++) {
        starts[i] = writer.count;
        if (!translate(&writer, &ops[i]))
            return false;
    }
    starts[count] = writer.count;
    expression_add(&writer, OPERATION_END, 0);
    if (writer.count > MAX_RULE_OPERATIONS)
        return false;
    for (size_t i = 0; i < count; i++)
        if (ops[i].atom == DW_OP_skip || ops[i].atom == DW_OP_bra)
            rule->operations[starts[i]].operand = starts[jump_target(ops, count, &ops[i])];
    *value = (RuleValue){.base = RULE_BASE_EXPRESSION, .offset = rule->operation_count};
    rule->operation_count = writer.count;
    return true;
}
