/* The rules for the usual frames: a call pushes its return address. */
#include "lib/arch/unwind_rule.h"

UnwindRule unwind_rule_for_call(unsigned base, int32_t offset)
{
    return (UnwindRule){
        .kind = RULE_CALL,
        .unchanged = CALLEE_SAVED_REGISTERS,
        .cfa = {.base = base, .offset = offset},
        .value_count = 1,
        .values = {{.target = REGISTER_IP, .base = RULE_BASE_CFA, .load = true, .offset = -8}},
    };
}

UnwindRule unwind_rule_for_frame_pointer(void)
{
    UnwindRule rule = unwind_rule_for_call(REGISTER_FP, 16);
    rule.is_inferred = true;
    rule.unchanged = 0; /* the function may have saved the others anywhere */
    rule.values[rule.value_count++] =
        (RuleValue){.target = REGISTER_FP, .base = RULE_BASE_CFA, .load = true, .offset = -16};
    return rule;
}
