#include "lib/symbols/go_rules.h"

#include "lib/arch/code.h"

static FunctionRole role_of(const GoFunction *function, FunctionRole by_name)
{
    if (by_name != ROLE_ORDINARY)
        return by_name;
    if (function->is_outermost)
        return ROLE_ROOT;
    return function->writes_sp ? ROLE_BORROWER : ROLE_ORDINARY;
}

/* Go's convention preserves no register, and its callers need none but sp. */
static UnwindRule frame_rule(RuleKind kind, unsigned base, int32_t frame_bytes)
{
    if (frame_bytes < 0 || frame_bytes > INT32_MAX - CALL_PUSH_BYTES)
        return (UnwindRule){.kind = RULE_UNSUPPORTED};
    UnwindRule rule = unwind_rule_for_call(base, frame_bytes + CALL_PUSH_BYTES);
    rule.kind = kind;
    rule.unchanged = 0;
    return rule;
}

static UnwindRule borrower_rule(const GoTable *table, const GoFunction *function,
                                const Extent *body, uint64_t address)
{
    KeptStackPointer kept;
    if (!code_keeps_stack_pointer(body, &kept))
        return (UnwindRule){.kind = RULE_UNSUPPORTED};
    /* The system call that stands in for a missing vDSO is placed last, with sp still moved. */
    if (address >= kept.end && code_follows_system_call(body, address))
        address = kept.start;
    if (address < kept.start || address >= kept.end)
        return frame_rule(RULE_CALL, REGISTER_SP, go_table_frame_bytes(table, function, address));
    return frame_rule(RULE_SWITCH, kept.in_register,
                      go_table_frame_bytes(table, function, kept.start - 1));
}

UnwindRule go_rule(const GoTable *table, const GoFunction *function, FunctionRole role,
                   const Extent *code, uint64_t address)
{
    Extent body = {.address = function->start, .size = function->end - function->start};
    if (!extent_holds(code, body.address, body.size))
        return (UnwindRule){.kind = RULE_UNSUPPORTED};
    body.bytes = code->bytes + (body.address - code->address);

    RuleKind kind = RULE_CALL;
    switch (role_of(function, role)) {
    case ROLE_ROOT:
        return (UnwindRule){.kind = RULE_ROOT};
    case ROLE_BORROWER:
        return borrower_rule(table, function, &body, address);
    case ROLE_INJECTED:
        kind = RULE_SIGNAL;
        break;
    case ROLE_CLONE:
        kind = code_kind_in_go_clone(&body, address);
        break;
    default:
        break;
    }
    return frame_rule(kind, REGISTER_SP, go_table_frame_bytes(table, function, address));
}
