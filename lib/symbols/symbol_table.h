/* The functions that an ELF file's .symtab names, or else its .dynsym. */
#pragma once

#include <libelf.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct SymbolTable SymbolTable;

typedef struct Symbol {
    const char *name; /* mangled; it lives as long as the Elf. NULL if no function is there. */
    uint64_t start;
    uint64_t size;
} Symbol;

/* A file without symbols gives an empty table. */
SymbolTable *symbol_table_new(Elf *elf);
void symbol_table_free(SymbolTable *table);

/* The innermost function whose extent includes the address, under the plainest of its names. */
Symbol symbol_table_find(SymbolTable *table, uint64_t address);

/*
 * The symbol without a size that an address follows in its section, if no function with a size
 * comes between. It may lie inside a function, so it says nothing of where one starts.
 */
Symbol symbol_table_find_label(SymbolTable *table, uint64_t address);

/* Whether it has local symbols, so that few functions can be missing from it. */
bool symbol_table_is_full(const SymbolTable *table);

/* Visits each function under each of its names. */
typedef void (*FunctionVisitor)(void *context, const char *name, const Elf64_Sym *symbol);
void symbol_table_each(const SymbolTable *table, FunctionVisitor visit, void *context);

/* Visits each name of what symbol_table_find() finds. */
void symbol_table_each_at(SymbolTable *table, uint64_t address, FunctionVisitor visit,
                          void *context);

/* The address of the one variable of that name, or 0. */
uint64_t symbol_table_variable(const SymbolTable *table, const char *name);
