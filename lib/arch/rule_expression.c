#include "lib/arch/rule_expression.h"

#include <dwarf.h>
#include <string.h>

#define MAX_DEPTH 16
#define MAX_STEPS 256

typedef struct Evaluation {
    const ExpressionFrame *frame;
    unsigned next;
    unsigned depth;
    uint64_t stack[MAX_DEPTH];
} Evaluation;

void expression_add(ExpressionWriter *writer, uint8_t atom, uint8_t operand)
{
    if (writer->count < MAX_RULE_OPERATIONS)
        writer->operations[writer->count] = (RuleOperation){atom, operand};
    writer->count++;
}

void expression_add_constant(ExpressionWriter *writer, uint64_t constant)
{
    int shift = (63 - __builtin_clrsbll((int64_t)constant)) / 8 * 8;
    expression_add(writer, DW_OP_const1s, constant >> shift);
    while ((shift -= 8) >= 0)
        expression_add(writer, OPERATION_APPEND_BYTE, constant >> shift);
}

void expression_add_offset(ExpressionWriter *writer, uint64_t offset)
{
    if (offset) {
        expression_add_constant(writer, offset);
        expression_add(writer, DW_OP_plus, 0);
    }
}

static bool push(Evaluation *evaluation, uint64_t value)
{
    if (evaluation->depth == MAX_DEPTH)
        return false;
    evaluation->stack[evaluation->depth++] = value;
    return true;
}

static bool pop(Evaluation *evaluation, uint64_t *value)
{
    if (evaluation->depth == 0)
        return false;
    *value = evaluation->stack[--evaluation->depth];
    return true;
}

static bool pick(Evaluation *evaluation, unsigned index)
{
    return index < evaluation->depth &&
           push(evaluation, evaluation->stack[evaluation->depth - 1 - index]);
}

/* Moves the top value down, below `count` others. */
static bool sink(Evaluation *evaluation, unsigned count)
{
    if (count >= evaluation->depth)
        return false;
    uint64_t *place = &evaluation->stack[evaluation->depth - 1 - count], top = place[count];
    memmove(place + 1, place, count * sizeof *place);
    *place = top;
    return true;
}

static bool run_binary(Evaluation *evaluation, unsigned atom, uint64_t a, uint64_t b)
{
    int64_t signed_a = (int64_t)a, signed_b = (int64_t)b;
    switch (atom) {
    case DW_OP_plus:
        return push(evaluation, a + b);
    case DW_OP_minus:
        return push(evaluation, a - b);
    case DW_OP_mul:
        return push(evaluation, a * b);
    case DW_OP_div:
        return b && push(evaluation, signed_b == -1 ? -a : (uint64_t)(signed_a / signed_b));
    case DW_OP_mod:
        return b && push(evaluation, a % b);
    case DW_OP_and:
        return push(evaluation, a & b);
    case DW_OP_or:
        return push(evaluation, a | b);
    case DW_OP_xor:
        return push(evaluation, a ^ b);
    case DW_OP_shl:
        return push(evaluation, b < 64 ? a << b : 0);
    case DW_OP_shr:
        return push(evaluation, b < 64 ? a >> b : 0);
    case DW_OP_shra:
        return push(evaluation, signed_a >> (b < 64 ? b : 63));
    case DW_OP_eq:
        return push(evaluation, a == b);
    case DW_OP_ne:
        return push(evaluation, a != b);
    case DW_OP_lt:
        return push(evaluation, signed_a < signed_b);
    case DW_OP_le:
        return push(evaluation, signed_a <= signed_b);
    case DW_OP_gt:
        return push(evaluation, signed_a > signed_b);
    case DW_OP_ge:
        return push(evaluation, signed_a >= signed_b);
    default:
        return false;
    }
}

/* An operation that takes `top` off the stack. */
static bool run_on_top(Evaluation *evaluation, RuleOperation operation, uint64_t top)
{
    const ExpressionFrame *frame = evaluation->frame;
    uint64_t other;
    switch (operation.atom) {
    case OPERATION_APPEND_BYTE:
        return push(evaluation, top << 8 | operation.operand);
    case DW_OP_drop:
        return true;
    case DW_OP_abs:
        return push(evaluation, (int64_t)top < 0 ? -top : top);
    case DW_OP_neg:
        return push(evaluation, -top);
    case DW_OP_not:
        return push(evaluation, ~top);
    case DW_OP_deref_size:
        return frame->read_word(frame->context, top, &other) &&
               push(evaluation,
                    operation.operand < 8 ? other & ((1ULL << 8 * operation.operand) - 1) : other);
    case DW_OP_bra:
        evaluation->next = top ? operation.operand : evaluation->next;
        return true;
    default:
        return pop(evaluation, &other) && run_binary(evaluation, operation.atom, other, top);
    }
}

static bool run(Evaluation *evaluation, RuleOperation operation)
{
    const ExpressionFrame *frame = evaluation->frame;
    uint64_t value;
    switch (operation.atom) {
    case DW_OP_nop:
        return true;
    case DW_OP_const1s:
        return push(evaluation, (int8_t)operation.operand);
    case DW_OP_regx:
        return frame->read_register(frame->context, operation.operand, &value) &&
               push(evaluation, value);
    case DW_OP_pick:
        return pick(evaluation, operation.operand);
    case DW_OP_swap:
        return sink(evaluation, 1);
    case DW_OP_rot:
        return sink(evaluation, 2);
    case DW_OP_skip:
        evaluation->next = operation.operand;
        return true;
    default:
        return pop(evaluation, &value) && run_on_top(evaluation, operation, value);
    }
}

bool rule_expression_evaluate(const RuleOperation *operations, unsigned start,
                              const ExpressionFrame *frame, uint64_t *result)
{
    Evaluation evaluation = {.frame = frame, .next = start};
    for (unsigned step = 0; step < MAX_STEPS && evaluation.next < MAX_RULE_OPERATIONS; step++) {
        RuleOperation operation = operations[evaluation.next++];
        if (operation.atom == OPERATION_END)
            return pop(&evaluation, result);
        if (!run(&evaluation, operation))
            return false;
    }
    return false;
}
