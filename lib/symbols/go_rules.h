/* Unwind rules for Go code, including the runtime's changes of stack. */
#pragma once

#include "lib/arch/unwind_rule.h"
#include "lib/symbols/go_table.h"
#include "lib/symbols/runtime_knowledge.h"

/* `role` is what the function's name says, and `code` is the segment that holds the function. */
UnwindRule go_rule(const GoTable *table, const GoFunction *function, FunctionRole role,
                   const Extent *code, uint64_t address);
