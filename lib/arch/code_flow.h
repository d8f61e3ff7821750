/* Works out from its instructions how to unwind code that states no rule, or a wrong one. */
#pragma once

#include "lib/arch/extent.h"
#include "lib/arch/unwind_rule.h"

typedef struct CodePlace {
    uint64_t address;  /* of the next instruction to run */
    bool is_return;    /* a call returns there, unless it is one that never does */
    uint64_t function; /* where its function starts, or 0 if that is unknown */
} CodePlace;

/* The place that a byte stands for: after its instruction if that is a call, else at it. */
bool code_place_of(const Extent *code, uint64_t byte, CodePlace *place);

/* RULE_CALL, RULE_FRAME_POINTER if only that much is shown, or else RULE_NONE. */
UnwindRule code_flow_rule(const Extent *code, CodePlace place);

/* Corrects a stated rule where the instructions of its `function` contradict it. */
void code_flow_check_rule(const Extent *function, CodePlace place, UnwindRule *rule);

/* Whether each path from the address ends in a trap, or runs off `code` just after a call. */
bool code_flow_never_returns(const Extent *code, uint64_t address);
