/* Tells functions that a linker or compiler has folded into one from the aliases of one function.
 */
#pragma once

#include "lib/symbols/elf_image.h"
#include "lib/symbols/symbol_table.h"

/* Whether the file was made by a linker that can fold exported C functions. GNU ld cannot. */
bool folding_linker_made(const ElfImage *image);

/* The sorted names of the two or more functions that share the code at an address; or NULL. */
GPtrArray *folding_candidates(SymbolTable *table, uint64_t address, bool by_folding_linker);

/* One name for them all, such as "add or sum [folded]". */
char *folding_name(const GPtrArray *candidates);
