/* How to find the caller of the code at one address, in a form that needs no DWARF to follow. */
#pragma once

#include "lib/arch/arch.h"
#include "lib/arch/rule_expression.h"

#include <stdbool.h>
#include <stdint.h>

typedef enum RuleKind {
    RULE_NONE,          /* nothing is known: the code may or may not keep a frame pointer */
    RULE_FRAME_POINTER, /* no rule either, but the code shows that it keeps a frame pointer */
    RULE_UNSUPPORTED,   /* the file has a rule that an UnwindRule cannot express */
    RULE_ROOT,          /* there is no caller */
    RULE_CALL,
    RULE_SIGNAL, /* the "caller" was interrupted, so its ip is exact and its stack may be another */
    RULE_CLONE,  /* RULE_ROOT in the new thread, which sees a result of 0; else RULE_CALL */
    RULE_SWITCH, /* RULE_CALL, but the caller may be on another stack */
    RULE_KIND_COUNT,
} RuleKind;

/* Stands for the canonical frame address (CFA) where a register number is expected. */
#define RULE_BASE_CFA REGISTER_COUNT

/* Stands for the result of the rule's operations from the index in `offset`, which is not added. */
#define RULE_BASE_EXPRESSION (RULE_BASE_CFA + 1)

/* What it means to find, as a return address, the address after the one that a rule is for. */
typedef enum ReturnKind {
    RETURN_PLAUSIBLE,
    RETURN_FALSE,      /* no call precedes it, so the walk has gone astray or been diverted */
    RETURN_FIBER_EXIT, /* it was planted under a fiber's first function, to end the fiber */
} ReturnKind;

/* `base + offset`, or the word at that address. */
typedef struct RuleValue {
    uint8_t target; /* the caller's register that has this value */
    uint8_t base;
    uint8_t load;
    uint8_t padding;
    int32_t offset;
} RuleValue;

/* A rule crosses from the worker to the daemon, so no field has a type with invalid values. */
typedef struct UnwindRule {
    uint8_t kind;
    /* A system call here returns into unrelated code: it was its function's last instruction. */
    uint8_t after_final_system_call;
    uint8_t return_kind;
    uint8_t is_inferred; /* from instructions: the file does not state it */
    uint8_t value_count;
    uint8_t operation_count;
    uint16_t padding;
    int64_t cfa_addend;               /* added to the CFA after its load */
    RuleValue cfa;                    /* the caller's sp too, unless `values` has that */
    RegisterSet unchanged;            /* the registers that the caller has as they are here */
    RuleValue values[REGISTER_COUNT]; /* the one for REGISTER_IP is the return address */
    RuleOperation operations[MAX_RULE_OPERATIONS];
} UnwindRule;

/* Whether following the rule stays within the arrays that it indexes. */
bool unwind_rule_is_valid(const UnwindRule *rule);

/* Whether the CFA is where it is at a function's first instruction. */
bool unwind_rule_is_frameless(const UnwindRule *rule);

/* The rule for a frame whose CFA is `base + offset`, with the return address just below. */
UnwindRule unwind_rule_for_call(unsigned base, int32_t offset);

/* The rule for a function that has pushed its caller's frame pointer and points its own at it. */
UnwindRule unwind_rule_for_frame_pointer(void);
