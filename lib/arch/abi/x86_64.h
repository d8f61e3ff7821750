/* The registers and conventions of x86-64. Include lib/arch/arch.h instead. */
#pragma once

#define MACHINE_NAME "x86_64" /* as `uname -m` prints it */
#define MACHINE_LOADER "/lib64/ld-linux-x86-64.so.2"
#define MACHINE_ELF_NUMBER EM_X86_64
#define MACHINE_RELATIVE_RELOCATION R_X86_64_RELATIVE

/* DWARF register numbers, from the System V psABI. */
enum {
    REGISTER_AX,
    REGISTER_DX,
    REGISTER_CX,
    REGISTER_BX,
    REGISTER_SI,
    REGISTER_DI,
    REGISTER_FP,
    REGISTER_SP,
    REGISTER_R8,
    REGISTER_R9,
    REGISTER_R10,
    REGISTER_R11,
    REGISTER_R12,
    REGISTER_R13,
    REGISTER_R14,
    REGISTER_R15,
    REGISTER_IP,
    REGISTER_COUNT,
};

/* Holds the result of a system call. */
#define REGISTER_RESULT REGISTER_AX

/* Holds the return address of a function that has it on no stack. Here that is glibc's vfork(). */
#define REGISTER_LINK REGISTER_DI

#define CALLEE_SAVED_REGISTERS                                                                     \
    (REGISTER_BIT(REGISTER_BX) | REGISTER_BIT(REGISTER_FP) | REGISTER_BIT(REGISTER_R12) |          \
     REGISTER_BIT(REGISTER_R13) | REGISTER_BIT(REGISTER_R14) | REGISTER_BIT(REGISTER_R15))

/* The bits of a saved return address that are the address. Some machines sign it in the others. */
#define CODE_ADDRESS_MASK (~0ULL)

/* How far a call moves sp. */
#define CALL_PUSH_BYTES 8

/* Bytes below sp that a function may use, and into which unwind rules may point. */
#define RED_ZONE_BYTES 128

/* Whether the processor never lets a load overtake an earlier load. */
#define LOADS_STAY_IN_ORDER 1

/* The kernel function that dispatches system calls, and the prefixes of its interrupt entries. */
#define KERNEL_SYSTEM_CALL_FUNCTION "do_syscall_64"
#define KERNEL_INTERRUPT_ENTRIES "asm_", "fred_entry_"
