/* The inside of an ElfFile, which elf_file.c fills, for the finders of rules and probe sites. */
#pragma once

#include "lib/symbols/elf_file.h"
#include "lib/symbols/go_table.h"
#include "lib/symbols/mini_debug.h"

struct ElfFile {
    ElfImage image;
    DwarfLimits limits;
    const RuntimeKnowledge *runtimes;
    char *build_id;
    SymbolTable *symbols;
    Dwarf_CFI *eh_frame;
    DebugInfo *debug_info;
    GoTable *go;          /* or NULL */
    ElfFile *debug_file;  /* or NULL */
    ElfFile *shared_file; /* what dwz has split off, or NULL */
    bool by_folding_linker;
    bool mini_debug_sought;
    MiniDebug *mini_debug;
};

/* The function at an address, from the first of the file's symbol tables that has one. */
Symbol elf_file_symbol(ElfFile *file, uint64_t address);
