#include "lib/symbols/symbol_table.h"

#include <gelf.h>
#include <glib.h>
#include <stdbool.h>

/* Sorting costs as much as dozens of scans, and a program's first stack should not wait for it. */
#define SCANS_BEFORE_SORTING 48

typedef struct Entry {
    uint64_t start;
    uint64_t reach; /* the highest end among this entry and those before it */
    const Elf64_Sym *symbol;
} Entry;

struct SymbolTable {
    Elf *elf;
    size_t strings_section;
    const Elf64_Sym *symbols;
    size_t symbol_count;
    bool is_full;
    bool lacks_labels; /* as a search for one has found */
    unsigned scans;
    GArray *sorted; /* of Entry, or NULL */
};

static Elf_Scn *find_section(Elf *elf, uint32_t type, GElf_Shdr *header)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, header) && header->sh_type == type)
            return section;
    return NULL;
}

SymbolTable *symbol_table_new(Elf *elf)
{
    SymbolTable *table = g_new0(SymbolTable, 1);
    GElf_Shdr header;
    Elf_Scn *section = find_section(elf, SHT_SYMTAB, &header);
    if (!section)
        section = find_section(elf, SHT_DYNSYM, &header);
    Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
    if (data && data->d_buf && data->d_type == ELF_T_SYM) {
        table->elf = elf;
        table->is_full = header.sh_type == SHT_SYMTAB && header.sh_info > 1;
        table->strings_section = header.sh_link;
        table->symbols = data->d_buf;
        table->symbol_count = data->d_size / sizeof(Elf64_Sym);
    }
    return table;
}

void symbol_table_free(SymbolTable *table)
{
    if (table && table->sorted)
        g_array_unref(table->sorted);
    g_free(table);
}

/* Assembly often leaves its functions untyped. */
static bool is_function(const Elf64_Sym *symbol)
{
    unsigned type = ELF64_ST_TYPE(symbol->st_info);
    return symbol->st_shndx != SHN_UNDEF && symbol->st_shndx != SHN_ABS &&
           (type == STT_FUNC || type == STT_GNU_IFUNC || (type == STT_NOTYPE && symbol->st_size));
}

/* A symbol without a size names its first byte and no more. */
static uint64_t end_of(const Elf64_Sym *symbol)
{
    return symbol->st_value + MAX(symbol->st_size, 1);
}

/* Lower is plainer: `read` comes before `__read`, which comes before `__GI___libc_read`. */
static uint64_t obscurity(const Elf64_Sym *symbol, const char *name)
{
    uint64_t underscores = MIN(strspn(name, "_"), 255);
    uint64_t local = ELF64_ST_BIND(symbol->st_info) == STB_LOCAL;
    return underscores << 40 | local << 32 | strcspn(name, "@");
}

typedef struct Search {
    uint64_t address;
    Symbol best;
    uint64_t obscurity;
    FunctionVisitor visit; /* for a second search, which knows `best` */
    void *context;
} Search;

static const char *name_of(const SymbolTable *table, const Elf64_Sym *symbol)
{
    return elf_strptr(table->elf, table->strings_section, symbol->st_name) ?: "";
}

static void keep_if_better(Search *search, const Elf64_Sym *symbol, const char *name)
{
    uint64_t score = obscurity(symbol, name);
    if (!search->best.name || symbol->st_value > search->best.start || score < search->obscurity ||
        (score == search->obscurity && strcmp(name, search->best.name) < 0)) {
        search->best = (Symbol){name, symbol->st_value, symbol->st_size};
        search->obscurity = score;
    }
}

static void consider(const SymbolTable *table, const Elf64_Sym *symbol, Search *search)
{
    if (symbol->st_value > search->address || symbol->st_value < search->best.start ||
        end_of(symbol) <= search->address || !is_function(symbol))
        return;
    const char *name = name_of(table, symbol);
    if (*name && search->visit)
        search->visit(search->context, name, symbol);
    else if (*name)
        keep_if_better(search, symbol, name);
}

static int compare_entries(const void *left, const void *right)
{
    const Entry *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

static GArray *sort_functions(const SymbolTable *table)
{
    GArray *sorted = g_array_new(false, false, sizeof(Entry));
    for (size_t i = 0; i < table->symbol_count; i++) {
        Entry entry = {.start = table->symbols[i].st_value, .symbol = &table->symbols[i]};
        if (is_function(entry.symbol))
            g_array_append_val(sorted, entry);
    }
    g_array_sort(sorted, compare_entries);
    uint64_t reach = 0;
    for (size_t i = 0; i < sorted->len; i++) {
        Entry *entry = &g_array_index(sorted, Entry, i);
        entry->reach = reach = MAX(reach, end_of(entry->symbol));
    }
    return sorted;
}

static void search_sorted(const SymbolTable *table, Search *search)
{
    const Entry *entries = (const Entry *)table->sorted->data;
    size_t low = 0, high = table->sorted->len;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (entries[middle].start <= search->address)
            low = middle + 1;
        else
            high = middle;
    }
    while (low-- > 0 && entries[low].reach > search->address &&
           entries[low].start >= search->best.start)
        consider(table, entries[low].symbol, search);
}

static void run_search(SymbolTable *table, Search *search)
{
    if (!table->sorted && ++table->scans > SCANS_BEFORE_SORTING)
        table->sorted = sort_functions(table);
    if (table->sorted)
        search_sorted(table, search);
    else
        for (size_t i = 0; i < table->symbol_count; i++)
            consider(table, &table->symbols[i], search);
}

Symbol symbol_table_find(SymbolTable *table, uint64_t address)
{
    Search search = {.address = address};
    run_search(table, &search);
    return search.best;
}

void symbol_table_each_at(SymbolTable *table, uint64_t address, FunctionVisitor visit,
                          void *context)
{
    Search search = {address, symbol_table_find(table, address), 0, visit, context};
    if (search.best.name)
        run_search(table, &search);
}

static bool is_label(const Elf64_Sym *symbol)
{
    unsigned type = ELF64_ST_TYPE(symbol->st_info);
    return !symbol->st_size && symbol->st_shndx != SHN_UNDEF && symbol->st_shndx < SHN_LORESERVE &&
           (type == STT_NOTYPE || type == STT_FUNC);
}

/* NASM calls a label inside a function FUNCTION.LABEL, and Arm marks kinds of bytes with a '$'. */
static bool is_minor_label(const Elf64_Sym *symbol, const char *name)
{
    return !*name || *name == '$' ||
           (ELF64_ST_TYPE(symbol->st_info) == STT_NOTYPE && strchr(name, '.'));
}

static bool is_in_code_with(const SymbolTable *table, const Elf64_Sym *symbol, uint64_t address)
{
    GElf_Shdr section;
    return gelf_getshdr(elf_getscn(table->elf, symbol->st_shndx), &section) &&
           (section.sh_flags & SHF_EXECINSTR) && address - section.sh_addr < section.sh_size;
}

Symbol symbol_table_find_label(SymbolTable *table, uint64_t address)
{
    Search search = {.address = address};
    uint64_t sized_end = 0;
    bool has_labels = false;
    for (size_t i = 0; !table->lacks_labels && i < table->symbol_count; i++) {
        const Elf64_Sym *symbol = &table->symbols[i];
        has_labels |= is_label(symbol);
        if (symbol->st_value > address)
            continue;
        if (symbol->st_size && is_function(symbol))
            sized_end = MAX(sized_end, end_of(symbol));
        else if (symbol->st_value >= search.best.start && is_label(symbol) &&
                 is_in_code_with(table, symbol, address) &&
                 !is_minor_label(symbol, name_of(table, symbol)))
            keep_if_better(&search, symbol, name_of(table, symbol));
    }
    table->lacks_labels = !has_labels;
    return search.best.start >= sized_end ? search.best : (Symbol){0};
}

bool symbol_table_is_full(const SymbolTable *table)
{
    return table->is_full;
}

void symbol_table_each(const SymbolTable *table, FunctionVisitor visit, void *context)
{
    for (size_t i = 0; i < table->symbol_count; i++)
        if (is_function(&table->symbols[i]))
            visit(context, name_of(table, &table->symbols[i]), &table->symbols[i]);
}

uint64_t symbol_table_variable(const SymbolTable *table, const char *name)
{
    uint64_t address = 0;
    for (size_t i = 0; i < table->symbol_count; i++) {
        const Elf64_Sym *symbol = &table->symbols[i];
        if (ELF64_ST_TYPE(symbol->st_info) != STT_OBJECT ||
            !g_str_equal(name_of(table, symbol), name))
            continue;
        if (address)
            return 0;
        address = symbol->st_value;
    }
    return address;
}
