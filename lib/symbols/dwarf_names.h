/* Inlined calls, files and lines, from DWARF. A unit is indexed when it is first asked about. */
#pragma once

#include "lib/symbols/code_name.h"

#include <elfutils/libdw.h>

typedef struct DwarfNames DwarfNames;

/* Why inlined calls or lines that a file describes are left out. */
typedef enum DwarfGap {
    DWARF_GAP_NONE,
    DWARF_GAP_TOO_LARGE,
    DWARF_GAP_SPLIT,       /* they are in .dwo files */
    DWARF_GAP_SHARED_FILE, /* their names are in a file that dwz has split off */
    DWARF_GAP_UNREADABLE,
    DWARF_GAP_COUNT,
} DwarfGap;

/* `dwarf` must outlive the result. A unit of more than `max_unit_bytes` is passed over. */
DwarfNames *dwarf_names_new(Dwarf *dwarf, uint64_t max_unit_bytes);
void dwarf_names_free(DwarfNames *dwarf_names);

/* The latest that has been met. */
DwarfGap dwarf_names_gap(const DwarfNames *dwarf_names);

/* Appends the CodeNames of an address, innermost first, or none if no unit covers it. */
void dwarf_names_find(DwarfNames *dwarf_names, uint64_t address, GArray *names);

/* What the source calls the function at an address, with its type arguments; or NULL. */
const char *dwarf_names_source_name(DwarfNames *dwarf_names, uint64_t address);

/* The function that the call which returns to an address calls, if that is recorded; or NULL. */
char *dwarf_names_callee(DwarfNames *dwarf_names, uint64_t return_address);
