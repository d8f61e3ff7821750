/*
 * libdw's own lookups do not serve: dwarf_addrdie() needs .debug_aranges, which clang leaves out,
 * and dwarf_getscopes() reads through the unit each time and does not look into namespaces.
 */
#include "lib/symbols/dwarf_names.h"

#include "lib/symbols/demangle.h"

#include <dwarf.h>

#define MAX_NESTING 256
#define MAX_REFERENCES 8

/* Some of the code of a unit or a function. */
typedef struct Range {
    uint64_t start;
    uint64_t end;
    Dwarf_Off die;
} Range;

struct DwarfNames {
    Dwarf *dwarf;
    GArray *units;          /* of Range, sorted */
    GHashTable *functions;  /* the same for the functions of a unit, by its offset */
    GHashTable *first_sure; /* the lowest address with a reliable line, by the unit's offset */
    DwarfGap gap;
};

static void add_ranges(GArray *ranges, Dwarf_Die *die)
{
    Dwarf_Addr base, start, end;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;) {
        Range range = {start, end, dwarf_dieoffset(die)};
        /* Linkers put the code that they discard at 0 or 1. */
        if (start > 1 && start < end)
            g_array_append_val(ranges, range);
    }
}

static int compare_ranges(const void *left, const void *right)
{
    const Range *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

static const Range *find_range(const GArray *ranges, uint64_t address)
{
    const Range *first = (const Range *)ranges->data;
    size_t count = ranges->len;
    for (; count > 1; count -= count / 2)
        first += first[count / 2].start <= address ? count / 2 : 0;
    return count > 0 && first->start <= address && address < first->end ? first : NULL;
}

static bool find_die(Dwarf *dwarf, const GArray *ranges, uint64_t address, Dwarf_Die *die)
{
    const Range *range = find_range(ranges, address);
    return range && dwarf_offdie(dwarf, range->die, die);
}

DwarfNames *dwarf_names_new(Dwarf *dwarf, uint64_t max_unit_bytes)
{
    DwarfNames *dwarf_names = g_new(DwarfNames, 1);
    *dwarf_names = (DwarfNames){
        .dwarf = dwarf,
        .units = g_array_new(false, false, sizeof(Range)),
        .functions = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref),
        .first_sure = g_hash_table_new(NULL, NULL),
    };
    size_t header_bytes;
    for (Dwarf_Off start = 0, end;
         dwarf_nextcu(dwarf, start, &end, &header_bytes, NULL, NULL, NULL) == 0; start = end) {
        Dwarf_Die unit;
        if (end - start > max_unit_bytes)
            dwarf_names->gap = DWARF_GAP_TOO_LARGE;
        else if (dwarf_offdie(dwarf, start + header_bytes, &unit))
            add_ranges(dwarf_names->units, &unit);
    }
    g_array_sort(dwarf_names->units, compare_ranges);
    return dwarf_names;
}

void dwarf_names_free(DwarfNames *dwarf_names)
{
    if (!dwarf_names)
        return;
    g_array_unref(dwarf_names->units);
    g_hash_table_unref(dwarf_names->functions);
    g_hash_table_unref(dwarf_names->first_sure);
    g_free(dwarf_names);
}

DwarfGap dwarf_names_gap(const DwarfNames *dwarf_names)
{
    return dwarf_names->gap;
}

static bool is_named_scope(int tag)
{
    return tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_class_type ||
           tag == DW_TAG_structure_type || tag == DW_TAG_union_type || tag == DW_TAG_subprogram;
}

static GArray *index_functions(Dwarf_Die *unit)
{
    GArray *ranges = g_array_new(false, false, sizeof(Range));
    Dwarf_Die path[MAX_NESTING];
    for (int depth = dwarf_child(unit, &path[0]) == 0 ? 0 : -1; depth >= 0;) {
        int tag = dwarf_tag(&path[depth]);
        if (tag == DW_TAG_subprogram)
            add_ranges(ranges, &path[depth]);
        if ((is_named_scope(tag) || tag == DW_TAG_lexical_block) && depth + 1 < MAX_NESTING &&
            dwarf_child(&path[depth], &path[depth + 1]) == 0)
            depth++;
        else
            while (depth >= 0 && dwarf_siblingof(&path[depth], &path[depth]) != 0)
                depth--;
    }
    g_array_sort(ranges, compare_ranges);
    return ranges;
}

static bool find_function(DwarfNames *dwarf_names, Dwarf_Die *unit, uint64_t address,
                          Dwarf_Die *function)
{
    void *key = GSIZE_TO_POINTER(dwarf_dieoffset(unit));
    GArray *ranges = g_hash_table_lookup(dwarf_names->functions, key);
    if (!ranges) {
        ranges = index_functions(unit);
        g_hash_table_insert(dwarf_names->functions, key, ranges);
    }
    return find_die(dwarf_names->dwarf, ranges, address, function);
}

/* Moves to the block or inlined call within `scope` that holds the address. */
static bool enter_code(Dwarf_Die *scope, uint64_t address)
{
    Dwarf_Die child;
    for (int end = dwarf_child(scope, &child); !end; end = dwarf_siblingof(&child, &child)) {
        if (dwarf_tag(&child) != DW_TAG_subprogram && dwarf_haspc(&child, address) > 0) {
            *scope = child;
            return true;
        }
    }
    return false;
}

/* Moves to the child of `scope` that is `wanted` or one of its ancestors. */
static bool enter_towards(Dwarf_Die *scope, const Dwarf_Die *wanted)
{
    Dwarf_Die child, next;
    if (dwarf_child(scope, &child) != 0)
        return false;
    while (dwarf_siblingof(&child, &next) == 0 && next.addr <= wanted->addr)
        child = next;
    *scope = child;
    return true;
}

static Dwarf_Die declaration_of(Dwarf_Die die)
{
    Dwarf_Attribute link;
    for (int i = 0; i < MAX_REFERENCES; i++)
        if (!(dwarf_attr(&die, DW_AT_abstract_origin, &link) ||
              dwarf_attr(&die, DW_AT_specification, &link)) ||
            !dwarf_formref_die(&link, &die))
            break;
    return die;
}

/* gcc gives no mangled name to a function that other units cannot call. */
static char *qualify(Dwarf_Die *function, const char *name)
{
    Dwarf_Die declaration = declaration_of(*function), scope;
    if (!dwarf_diecu(&declaration, &scope, NULL, NULL))
        return g_strdup(name);
    int language = dwarf_srclang(&scope);
    bool has_scopes = language != DW_LANG_C89 && language != DW_LANG_C99 &&
                      language != DW_LANG_C11 && language != DW_LANG_Go;
    GString *text = g_string_new(NULL);
    while (has_scopes && enter_towards(&scope, &declaration) && scope.addr != declaration.addr) {
        int tag = dwarf_tag(&scope);
        const char *unnamed = tag == DW_TAG_namespace ? "(anonymous namespace)" : "{unnamed type}";
        if (is_named_scope(tag))
            g_string_append_printf(text, "%s::", dwarf_diename(&scope) ?: unnamed);
    }
    return g_string_free(g_string_append(text, name), false);
}

static char *name_of(Dwarf_Die *function)
{
    Dwarf_Attribute attribute;
    const char *symbol = dwarf_formstring(
        dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute)
            ?: dwarf_attr_integrate(function, DW_AT_MIPS_linkage_name, &attribute));
    /* In C it is an assembler's alias, such as __GI___libc_read. */
    if (symbol && symbol_is_mangled(symbol))
        return demangle(symbol);
    const char *name = dwarf_diename(function);
    return name ? qualify(function, name) : NULL;
}

static void set_position(CodeName *name, Dwarf_Die *unit, const char *file, uint64_t line)
{
    if (!file || line == 0)
        return;
    Dwarf_Attribute attribute;
    const char *directory = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute));
    bool complete = g_path_is_absolute(file) || !directory || !g_path_is_absolute(directory);
    name->file = complete ? g_strdup(file) : g_build_filename(directory, file, NULL);
    name->line = line;
}

static void set_call_position(CodeName *caller, Dwarf_Die *unit, Dwarf_Die *call)
{
    Dwarf_Attribute attribute;
    Dwarf_Files *files;
    Dwarf_Word file, line;
    if (dwarf_getsrcfiles(unit, &files, NULL) == 0 &&
        dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &file) == 0 &&
        dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &line) == 0)
        set_position(caller, unit, dwarf_filesrc(files, file, NULL, NULL), line);
}

/*
 * The rows of discarded code count up from 0, and libdw sorts them in among those of the code that
 * is really there. They are told by their end, at which no code ends.
 */
static uint64_t end_of_discarded_rows(const DwarfNames *dwarf_names, Dwarf_Die *unit)
{
    Dwarf_Lines *rows;
    size_t count;
    Dwarf_Addr address;
    if (dwarf_getsrclines(unit, &rows, &count) != 0 ||
        dwarf_lineaddr(dwarf_onesrcline(rows, 0), &address) != 0 || address > 1)
        return 0;
    while (count-- > 0) {
        Dwarf_Line *row = dwarf_onesrcline(rows, count);
        bool is_end;
        if (dwarf_lineendsequence(row, &is_end) != 0 || !is_end ||
            dwarf_lineaddr(row, &address) != 0)
            continue;
        const Range *range = find_range(dwarf_names->units, address - 1);
        if (!range || range->end != address)
            return address;
    }
    return 0;
}

static Dwarf_Line *find_row(DwarfNames *dwarf_names, Dwarf_Die *unit, uint64_t address)
{
    void *key = GSIZE_TO_POINTER(dwarf_dieoffset(unit)), *first_sure;
    if (!g_hash_table_lookup_extended(dwarf_names->first_sure, key, NULL, &first_sure)) {
        first_sure = GSIZE_TO_POINTER(end_of_discarded_rows(dwarf_names, unit));
        g_hash_table_insert(dwarf_names->first_sure, key, first_sure);
    }
    return address < GPOINTER_TO_SIZE(first_sure) ? NULL : dwarf_getsrc_die(unit, address);
}

void dwarf_names_find(DwarfNames *dwarf_names, uint64_t address, GArray *names)
{
    Dwarf_Die unit, scope;
    if (!find_die(dwarf_names->dwarf, dwarf_names->units, address, &unit))
        return;
    bool in_function = find_function(dwarf_names, &unit, address, &scope);
    /* The lines are here, but any of them may be that of an inlined call, which is not. */
    if (!in_function &&
        (dwarf_hasattr(&unit, DW_AT_dwo_name) || dwarf_hasattr(&unit, DW_AT_GNU_dwo_name))) {
        dwarf_names->gap = DWARF_GAP_SPLIT;
        return;
    }
    CodeName name = {.function = in_function ? name_of(&scope) : NULL};
    for (int depth = 0; in_function && depth < MAX_NESTING && enter_code(&scope, address);
         depth++) {
        if (dwarf_tag(&scope) != DW_TAG_inlined_subroutine)
            continue;
        set_call_position(&name, &unit, &scope);
        g_array_prepend_val(names, name);
        name = (CodeName){.function = name_of(&scope)};
        /* The name is in a file that dwz has split off, and half a chain would pass for whole. */
        if (!name.function) {
            dwarf_names->gap = DWARF_GAP_SHARED_FILE;
            g_array_set_size(names, 0);
            return;
        }
    }
    Dwarf_Line *row = find_row(dwarf_names, &unit, address);
    int line;
    if (row && dwarf_lineno(row, &line) == 0)
        set_position(&name, &unit, dwarf_linesrc(row, NULL, NULL), line);
    g_array_prepend_val(names, name);
}

const char *dwarf_names_source_name(DwarfNames *dwarf_names, uint64_t address)
{
    Dwarf_Die unit, function;
    bool is_found = find_die(dwarf_names->dwarf, dwarf_names->units, address, &unit) &&
                    find_function(dwarf_names, &unit, address, &function);
    return is_found ? dwarf_diename(&function) : NULL;
}

/* DWARF 5 took call sites over from a GNU extension, and renamed their attributes. */
static bool find_callee(Dwarf_Die *call, uint64_t return_address, Dwarf_Die *callee)
{
    bool is_gnu = dwarf_tag(call) == DW_TAG_GNU_call_site;
    Dwarf_Attribute attribute;
    Dwarf_Addr address;
    return (is_gnu || dwarf_tag(call) == DW_TAG_call_site) &&
           dwarf_formaddr(
               dwarf_attr(call, is_gnu ? DW_AT_low_pc : DW_AT_call_return_pc, &attribute),
               &address) == 0 &&
           address == return_address &&
           dwarf_formref_die(
               dwarf_attr(call, is_gnu ? DW_AT_abstract_origin : DW_AT_call_origin, &attribute),
               callee);
}

char *dwarf_names_callee(DwarfNames *dwarf_names, uint64_t return_address)
{
    uint64_t address = return_address - 1;
    Dwarf_Die unit, scope, child, callee;
    bool has_scope = find_die(dwarf_names->dwarf, dwarf_names->units, address, &unit) &&
                     find_function(dwarf_names, &unit, address, &scope);
    for (int depth = 0; has_scope && depth < MAX_NESTING; depth++) {
        for (int end = dwarf_child(&scope, &child); !end; end = dwarf_siblingof(&child, &child))
            if (find_callee(&child, return_address, &callee))
                return name_of(&callee);
        has_scope = enter_code(&scope, address);
    }
    return NULL;
}
