#include "lib/arch/code.h"

#include <glib.h>
#include <string.h>
#include <sys/ucontext.h>

#define SYSCALL "\x0f\x05"
#define ENDBR64 "\xf3\x0f\x1e\xfa"
#define PUSH_RBP "\x55"
#define MOV_RSP_TO_RDI "\x48\x89\xe7"
#define MOV_RSP_TO_RBP "\x48\x89\xe5"
#define MOV_RBP_FROM_RSP "\x48\x8b\xec" /* the same, as the JVM encodes it */
#define MOV_CLONE_TO_EAX "\xb8\x38\x00\x00\x00"
#define MOV_CLONE3_TO_EAX "\xb8\xb3\x01\x00\x00"
#define TEST_RAX "\x48\x85\xc0"
#define RET "\xc3"
#define PUSH_R11 "\x41\x53"
#define PUSH_MEMORY "\xff\x35" /* and four bytes of offset */
#define PUSH_NUMBER "\x68"     /* and four bytes of number */
#define JUMP_MEMORY "\xff\x25" /* and four bytes of offset */
#define MOV_RSI_TO_RSP "\x48\x89\xf4"
#define SIGRETURN "\x48\xc7\xc0\x0f\x00\x00\x00" SYSCALL

/* syscall; test; jnz. Then the new thread: xor %ebp,%ebp; pop %rdi; call *%r9; exit; hlt */
#define MUSL_CLONE_SHARED SYSCALL "\x85\xc0\x75\x0f"
#define MUSL_CLONE_CHILD "\x31\xed\x5f\x41\xff\xd1\x89\xc7\x31\xc0\xb0\x3c" SYSCALL "\xf4"

#define LINKAGE_ENTRY_BYTES 16

/* syscall; test; jl, in its longer form; jz; ret */
#define CLONE_GAP_BYTES 14

#define OPENING_BYTES 8

#define LENGTH(instructions) (sizeof(instructions) - 1)
#define MATCHES(code, address, instructions)                                                       \
    matches(code, address, instructions, LENGTH(instructions))

static bool matches(const Extent *code, uint64_t address, const char *bytes, size_t size)
{
    return extent_holds(code, address, size) &&
           memcmp(code->bytes + (address - code->address), bytes, size) == 0;
}

/* The address after the first occurrence of some instructions, or 0. */
static uint64_t find_end_of(const Extent *code, const char *instructions)
{
    size_t size = strlen(instructions);
    const uint8_t *found = memmem(code->bytes, code->size, instructions, size);
    return found ? code->address + (found - code->bytes) + size : 0;
}

bool code_follows_system_call(const Extent *code, uint64_t address)
{
    return MATCHES(code, address - LENGTH(SYSCALL), SYSCALL);
}

uint64_t code_before_clone(const Extent *code, uint64_t address)
{
    for (unsigned distance = 0; distance < CLONE_GAP_BYTES; distance++) {
        uint64_t call = address - distance;
        uint64_t move = call - LENGTH(MOV_CLONE_TO_EAX);
        if (MATCHES(code, call, SYSCALL TEST_RAX) &&
            (MATCHES(code, move, MOV_CLONE_TO_EAX) || MATCHES(code, move, MOV_CLONE3_TO_EAX)))
            return call - 1;
    }
    return 0;
}

bool code_passes_stack_pointer(const Extent *code, uint64_t function)
{
    for (uint64_t address = function; address < function + OPENING_BYTES; address++)
        if (MATCHES(code, address, MOV_RSP_TO_RDI))
            return true;
    return false;
}

bool code_sets_up_frame(const Extent *code, uint64_t address)
{
    address += MATCHES(code, address, ENDBR64) ? LENGTH(ENDBR64) : 0;
    return MATCHES(code, address, PUSH_RBP MOV_RSP_TO_RBP) ||
           MATCHES(code, address, PUSH_RBP MOV_RBP_FROM_RSP);
}

/* The handler's return leaves sp at the context that the kernel saved. */
static UnwindRule rule_from_signal_context(void)
{
    static const uint8_t places[REGISTER_COUNT] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
    };
    UnwindRule rule = {.kind = RULE_SIGNAL};
    for (unsigned number = 0; number < REGISTER_COUNT; number++) {
        size_t offset = offsetof(ucontext_t, uc_mcontext.gregs) + places[number] * sizeof(greg_t);
        RuleValue value = {number, REGISTER_SP, .load = true, .offset = (int32_t)offset};
        *(number == REGISTER_SP ? &rule.cfa : &rule.values[rule.value_count++]) = value;
    }
    return rule;
}

bool code_precedes_signal_return(const Extent *code, uint64_t address)
{
    return MATCHES(code, address + 1, SIGRETURN) && !MATCHES(code, address, RET);
}

UnwindRule code_rule_for_signal_return(const Extent *code, uint64_t address)
{
    bool within = code_precedes_signal_return(code, address);
    for (unsigned distance = 0; distance < LENGTH(SIGRETURN); distance++)
        within |= MATCHES(code, address - distance, SIGRETURN);
    return within ? rule_from_signal_context() : (UnwindRule){.kind = RULE_NONE};
}

UnwindRule code_rule_for_musl_clone(const Extent *code, uint64_t address)
{
    UnwindRule rule = {.kind = RULE_NONE};
    for (unsigned distance = 0; distance < LENGTH(MUSL_CLONE_SHARED MUSL_CLONE_CHILD); distance++) {
        if (MATCHES(code, address - distance, MUSL_CLONE_SHARED MUSL_CLONE_CHILD)) {
            rule = unwind_rule_for_call(REGISTER_SP, 8);
            rule.kind = distance < LENGTH(MUSL_CLONE_SHARED) ? RULE_CLONE : RULE_ROOT;
        }
    }
    return rule;
}

/*
 * An entry only jumps, except on its first use. Then its number is pushed, by the entry or from r11
 * by the table's head, and the head pushes one more word.
 */
UnwindRule code_rule_for_linkage_table(const Extent *table, uint64_t address)
{
    uint64_t entry = address - (address - table->address) % LINKAGE_ENTRY_BYTES;
    uint64_t next = entry + (MATCHES(table, entry, ENDBR64) ? LENGTH(ENDBR64) : 0);
    int pushes = 0;
    if (MATCHES(table, next, PUSH_R11 PUSH_MEMORY)) {
        next += LENGTH(PUSH_R11);
        pushes = (address >= next) + (address >= next + LENGTH(PUSH_MEMORY) + 4);
    } else if (MATCHES(table, next, PUSH_MEMORY)) {
        pushes = 1 + (address >= next + LENGTH(PUSH_MEMORY) + 4);
    } else {
        next += MATCHES(table, next, JUMP_MEMORY) ? LENGTH(JUMP_MEMORY) + 4 : 0;
        pushes = MATCHES(table, next, PUSH_NUMBER) && address >= next + LENGTH(PUSH_NUMBER) + 4;
    }
    return unwind_rule_for_call(REGISTER_SP, 8 + 8 * pushes);
}

RuleKind code_kind_in_go_clone(const Extent *function, uint64_t address)
{
    uint64_t shared = find_end_of(function, SYSCALL);
    uint64_t child = find_end_of(function, MOV_RSI_TO_RSP);
    if (!shared || !child)
        return RULE_UNSUPPORTED;
    return address < shared ? RULE_CALL : address < child ? RULE_CLONE : RULE_ROOT;
}

bool code_keeps_stack_pointer(const Extent *function, KeptStackPointer *kept)
{
    static const struct {
        unsigned number;
        const char *from_sp;
        const char *to_sp;
    } moves[] = {
        {REGISTER_R12, "\x49\x89\xe4", "\x4c\x89\xe4"},
        {REGISTER_BX, "\x48\x89\xe3", "\x48\x89\xdc"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(moves); i++) {
        *kept = (KeptStackPointer){moves[i].number, find_end_of(function, moves[i].from_sp),
                                   find_end_of(function, moves[i].to_sp)};
        if (kept->start && kept->start < kept->end)
            return true;
    }
    return false;
}
