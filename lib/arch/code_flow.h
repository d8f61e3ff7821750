/* Derives an unwind rule for compiled code that states none, by following its instructions. */
#pragma once

#include "lib/arch/extent.h"
#include "lib/arch/unwind_rule.h"

/* `function` is where the function starts, or 0 if that is unknown. RULE_NONE if in doubt. */
UnwindRule code_flow_rule(const Extent *code, uint64_t function, uint64_t address);

/* Whether the function has by then pointed the frame pointer just below its return address. */
bool code_flow_has_frame(const Extent *code, uint64_t function, uint64_t address);
