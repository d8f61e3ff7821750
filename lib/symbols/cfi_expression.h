/* Translates a DWARF expression into the operations of an unwind rule. */
#pragma once

#include "lib/arch/unwind_rule.h"

#include <elfutils/libdw.h>

/* Appends it to the rule's operations, and points `value` at it. False if it does not fit. */
bool cfi_expression_add(UnwindRule *rule, const Dwarf_Op *ops, size_t count, RuleValue *value);
