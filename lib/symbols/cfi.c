#include "lib/symbols/cfi.h"

#include "lib/symbols/cfi_expression.h"

#include <dwarf.h>
#include <glib.h>

#define BASE_CONSTANT (RULE_BASE_EXPRESSION + 1)
#define MAX_TERMS 8

/* A value in a DWARF expression whose registers are not known yet. */
typedef struct Term {
    unsigned base;
    uint64_t offset;
    bool load;
    uint64_t addend; /* added after the load */
} Term;

typedef struct Evaluation {
    uint64_t address;
    Term terms[MAX_TERMS];
    size_t count;
} Evaluation;

static bool push(Evaluation *evaluation, unsigned base, uint64_t offset)
{
    if (evaluation->count == MAX_TERMS)
        return false;
    evaluation->terms[evaluation->count++] = (Term){.base = base, .offset = offset};
    return true;
}

static bool push_register(Evaluation *evaluation, uint64_t number, uint64_t offset)
{
    return number < REGISTER_COUNT && push(evaluation, number, offset);
}

/* Replaces the top term by `top OPERATION operand`. */
static bool combine(Evaluation *evaluation, unsigned operation, uint64_t operand)
{
    if (evaluation->count == 0)
        return false;
    Term *top = &evaluation->terms[evaluation->count - 1];
    if (operation == DW_OP_plus || operation == DW_OP_minus) {
        *(top->load ? &top->addend : &top->offset) += operation == DW_OP_plus ? operand : -operand;
        return true;
    }
    /* The PLT's rule tests the ip's low bits, which are the same wherever the file is loaded. */
    if (operation == DW_OP_and && top->base == REGISTER_IP && !top->load &&
        operand < SMALLEST_PAGE_BYTES)
        *top = (Term){.base = BASE_CONSTANT, .offset = evaluation->address + top->offset};
    if (top->base != BASE_CONSTANT)
        return false;

    if (operation == DW_OP_and)
        top->offset &= operand;
    else if (operation == DW_OP_ge)
        top->offset = (int64_t)top->offset >= (int64_t)operand;
    else
        top->offset = operand < 64 ? top->offset << operand : 0;
    return true;
}

static bool evaluate_operation(Evaluation *evaluation, const Dwarf_Op *op)
{
    Term *top = evaluation->count ? &evaluation->terms[evaluation->count - 1] : NULL;
    switch (op->atom) {
    case DW_OP_lit0 ... DW_OP_lit31:
        return push(evaluation, BASE_CONSTANT, op->atom - DW_OP_lit0);
    case DW_OP_const1u ... DW_OP_consts:
        return push(evaluation, BASE_CONSTANT, op->number);
    case DW_OP_breg0 ... DW_OP_breg31:
        return push_register(evaluation, op->atom - DW_OP_breg0, op->number);
    case DW_OP_bregx:
        return push_register(evaluation, op->number, op->number2);
    case DW_OP_regx:
        return push_register(evaluation, op->number, 0);
    case DW_OP_call_frame_cfa:
        return push(evaluation, RULE_BASE_CFA, 0);
    case DW_OP_plus_uconst:
        return combine(evaluation, DW_OP_plus, op->number);
    case DW_OP_plus:
    case DW_OP_minus:
    case DW_OP_and:
    case DW_OP_ge:
    case DW_OP_shl:
        if (!top || top->base != BASE_CONSTANT)
            return false;
        evaluation->count--;
        return combine(evaluation, op->atom, top->offset);
    case DW_OP_deref:
        if (!top || top->load || top->base == BASE_CONSTANT)
            return false;
        top->load = true;
        return true;
    case DW_OP_stack_value:
        return true;
    default:
        return false;
    }
}

static bool fits_32_bits(uint64_t value)
{
    return (int64_t)value == (int32_t)value;
}

/* Reduces an expression to a register, an offset, a load and an addend, if it is no more. */
static bool evaluate(const Dwarf_Op *ops, size_t count, uint64_t address, RuleValue *value,
                     int64_t *addend)
{
    Evaluation evaluation = {.address = address};
    for (size_t i = 0; i < count; i++)
        if (!evaluate_operation(&evaluation, &ops[i]))
            return false;
    if (evaluation.count == 0)
        return false;
    const Term *top = &evaluation.terms[evaluation.count - 1];
    if (top->base == BASE_CONSTANT || !fits_32_bits(top->offset) || !fits_32_bits(top->addend))
        return false;
    *value = (RuleValue){.base = top->base, .load = top->load, .offset = (int32_t)top->offset};
    *addend = (int64_t)top->addend;
    return true;
}

/* The expression gives the address of a register's value, unless its last operation says not. */
static bool evaluate_location(UnwindRule *rule, const Dwarf_Op *ops, size_t count, uint64_t address,
                              RuleValue *value)
{
    bool is_address = ops[count - 1].atom != DW_OP_stack_value && ops[count - 1].atom != DW_OP_regx;
    int64_t addend;
    bool is_simple = evaluate(ops, count, address, value, &addend) && addend == 0 &&
                     !(is_address && value->load);
    if (!is_simple && !cfi_expression_add(rule, ops, count, value))
        return false;
    value->load |= is_address;
    return true;
}

static bool evaluate_cfa(UnwindRule *rule, Dwarf_Frame *frame, uint64_t address)
{
    Dwarf_Op *ops;
    size_t count;
    if (dwarf_frame_cfa(frame, &ops, &count) != 0)
        return false;
    if (evaluate(ops, count, address, &rule->cfa, &rule->cfa_addend))
        return rule->cfa.base != RULE_BASE_CFA;
    return cfi_expression_add(rule, ops, count, &rule->cfa);
}

static bool equals_cfa(const UnwindRule *rule, const RuleValue *value)
{
    if (value->base == RULE_BASE_CFA)
        return !value->load && value->offset == 0;
    return value->base == rule->cfa.base && value->load == rule->cfa.load &&
           value->offset == rule->cfa.offset && rule->cfa_addend == 0;
}

/* Adds the caller's register `number` from a column of the frame, which may settle the kind. */
static void add_register(UnwindRule *rule, Dwarf_Frame *frame, unsigned number, unsigned column,
                         uint64_t address)
{
    Dwarf_Op storage[3];
    Dwarf_Op *ops;
    size_t count;
    RuleValue value;
    if (dwarf_frame_register(frame, (int)column, storage, &ops, &count) != 0) {
        rule->kind = RULE_UNSUPPORTED;
    } else if (count == 0 && !ops && column != number) {
        /* The return address is still in the register in which the call left it. */
        rule->values[rule->value_count++] = (RuleValue){.target = number, .base = column};
    } else if (count == 0) {
        /*
         * Even a scratch register is taken to be unchanged. A caller's rule uses one only if the
         * caller knows that this function leaves it alone, as in OpenSSL's assembly.
         */
        if (number == REGISTER_IP)
            rule->kind = ops ? RULE_ROOT : RULE_UNSUPPORTED;
        else
            rule->unchanged |= REGISTER_BIT(number);
    } else if (!evaluate_location(rule, ops, count, address, &value)) {
        if (number == REGISTER_IP || number == REGISTER_SP)
            rule->kind = RULE_UNSUPPORTED;
    } else if (number != REGISTER_SP || !equals_cfa(rule, &value)) {
        value.target = number;
        rule->values[rule->value_count++] = value;
    }
}

UnwindRule cfi_rule(Dwarf_CFI *cfi, uint64_t address)
{
    g_autofree Dwarf_Frame *frame = NULL;
    if (!cfi || dwarf_cfi_addrframe(cfi, address, &frame) != 0)
        return (UnwindRule){.kind = RULE_NONE};

    bool signal;
    unsigned return_column = dwarf_frame_info(frame, NULL, NULL, &signal);
    if (return_column >= REGISTER_COUNT)
        return (UnwindRule){.kind = RULE_UNSUPPORTED};

    UnwindRule rule = {.kind = signal ? RULE_SIGNAL : RULE_CALL};
    if (!evaluate_cfa(&rule, frame, address))
        rule = (UnwindRule){.kind = RULE_UNSUPPORTED};
    /* The return address comes last, so a root is one whatever else could not be expressed. */
    for (unsigned number = 0; number < REGISTER_COUNT; number++)
        if (number != REGISTER_IP)
            add_register(&rule, frame, number, number, address);
    add_register(&rule, frame, REGISTER_IP, return_column, address);
    return rule;
}
