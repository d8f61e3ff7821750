#include "lib/arch/unwind_rule.h"

bool unwind_rule_is_valid(const UnwindRule *rule)
{
    if (rule->kind >= RULE_KIND_COUNT || rule->value_count > REGISTER_COUNT ||
        rule->cfa.base == RULE_BASE_CFA || rule->cfa.base > RULE_BASE_EXPRESSION ||
        rule->unchanged >= REGISTER_BIT(REGISTER_COUNT) ||
        rule->unchanged & REGISTER_BIT(REGISTER_IP))
        return false;
    for (unsigned i = 0; i < rule->value_count; i++)
        if (rule->values[i].target >= REGISTER_COUNT || rule->values[i].base > RULE_BASE_EXPRESSION)
            return false;
    return true;
}

bool unwind_rule_is_frameless(const UnwindRule *rule)
{
    return rule->cfa.base == REGISTER_SP && !rule->cfa.load && rule->cfa.offset == CALL_PUSH_BYTES;
}
