/* Finds the instructions at which a call of a function ends. */
#pragma once

#include "lib/symbols/elf_file.h"

typedef enum ExitKind {
    EXIT_RETURN,
    EXIT_JUMP,     /* to another file or through a pointer */
    EXIT_HANDOVER, /* a jump to another function of the file, with which the call goes on */
    EXIT_ARRIVAL,  /* the first instruction of such a function, which others may call too */
} ExitKind;

typedef struct FunctionExit {
    uint64_t address;
    ExitKind kind;
} FunctionExit;

static inline bool exit_ends_call(const FunctionExit *way_out)
{
    return way_out->kind == EXIT_RETURN || way_out->kind == EXIT_JUMP;
}

/*
 * The FunctionExits of the function and of those to which it jumps. It fails where probes could
 * land inside an instruction, or could not tell one call from the next.
 */
GArray *function_exits(ElfFile *file, uint64_t entry, GError **error);
