#include "lib/arch/unwind_rule.h"

bool unwind_rule_is_valid(const UnwindRule *rule)
{
    if (rule->kind >= RULE_KIND_COUNT || rule->value_count > REGISTER_COUNT ||
        rule->cfa.base >= REGISTER_COUNT || (rule->unchanged & ~CALLEE_SAVED_REGISTERS))
        return false;
    for (unsigned i = 0; i < rule->value_count; i++)
        if (rule->values[i].target >= REGISTER_COUNT || rule->values[i].base > RULE_BASE_CFA)
            return false;
    return true;
}
