/* MiniDebugInfo: the stripped symbols, as an xz-compressed ELF file in .gnu_debugdata. */
#pragma once

#include "lib/symbols/elf_image.h"
#include "lib/symbols/symbol_table.h"

typedef struct MiniDebug MiniDebug;

/* NULL if the file has none, or it is damaged or unpacks to more than 32 MiB. */
MiniDebug *mini_debug_new(const ElfImage *image);
void mini_debug_free(MiniDebug *mini);

SymbolTable *mini_debug_symbols(const MiniDebug *mini);
