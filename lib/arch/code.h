/* Recognises the few instruction sequences that matter where unwind rules are missing. */
#pragma once

#include "lib/arch/extent.h"
#include "lib/arch/unwind_rule.h"

/* The length of the code at ld.so's entry point, which has neither rules nor a symbol. */
#define ENTRY_CODE_BYTES 64

/* Whether the bytes just before the address read as such an instruction. */
bool code_follows_call(const Extent *code, uint64_t address);
bool code_follows_system_call(const Extent *code, uint64_t address);

/*
 * glibc leaves the system call in clone() and clone3(), and the test of its result, without rules,
 * since two threads run them. Returns the last address before that gap, or 0 if this is not in one.
 */
uint64_t code_before_clone(const Extent *code, uint64_t address);

/* Whether the prologue that saves the frame pointer, and points it there, is at the address. */
bool code_sets_up_frame(const Extent *code, uint64_t address);

/* Whether this is the byte before the code to which a signal handler returns. */
bool code_precedes_signal_return(const Extent *code, uint64_t address);

/* The rule for the code to which a handler returns, and the byte before. RULE_NONE elsewhere. */
UnwindRule code_rule_for_signal_return(const Extent *code, uint64_t address);

/* The rule for the end of musl's clone(), from its system call on. RULE_NONE elsewhere. */
UnwindRule code_rule_for_musl_clone(const Extent *code, uint64_t address);

/* The rule within a procedure linkage table, for which lld and mold state none. */
UnwindRule code_rule_for_linkage_table(const Extent *table, uint64_t address);

/* RULE_CALL, RULE_CLONE or RULE_ROOT, as one thread, both or the new one may be at the address. */
RuleKind code_kind_in_go_clone(const Extent *function, uint64_t address);

typedef struct KeptStackPointer {
    unsigned in_register;
    uint64_t start;
    uint64_t end;
} KeptStackPointer;

/* Finds where a function of Go's runtime copies sp to a register, and where it copies it back. */
bool code_keeps_stack_pointer(const Extent *function, KeptStackPointer *kept);

/* Whether one of the function's first instructions makes sp the first argument of a call. */
bool code_passes_stack_pointer(const Extent *code, uint64_t function);
