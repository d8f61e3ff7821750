/* A file's DWARF, which is opened when it is first needed, and only if it is within limits. */
#pragma once

#include "lib/symbols/dwarf_names.h"
#include "lib/symbols/elf_image.h"

#include <elfutils/libdw.h>

typedef struct DebugInfo DebugInfo;

/* The most DWARF that is read. */
typedef struct DwarfLimits {
    uint64_t total_bytes;
    uint64_t inflated_bytes; /* libdw inflates all compressed sections at once, and keeps them */
    uint64_t unit_bytes;     /* a unit's lines are decoded all at once */
} DwarfLimits;

#define DWARF_UNLIMITED ((DwarfLimits){UINT64_MAX, UINT64_MAX, UINT64_MAX})

/* The image must outlive the result. */
DebugInfo *debug_info_new(const ElfImage *image, DwarfLimits limits);
void debug_info_free(DebugInfo *info);

/* Whether the file describes its code in DWARF, within the limits or not. */
bool debug_info_is_present(const DebugInfo *info);

/* What has kept some of it from being read so far. */
DwarfGap debug_info_gap(const DebugInfo *info);

/* Reads what dwz has split off from `shared`, which must outlive `info`. Call it before any lookup.
 */
void debug_info_share(DebugInfo *info, DebugInfo *shared);

/* The rules in .debug_frame, or NULL. */
Dwarf_CFI *debug_info_frames(DebugInfo *info);

/* Appends the CodeNames of an address, innermost first, if it has any. */
void debug_info_name(DebugInfo *info, uint64_t address, GArray *names);

/* What the source calls the function at an address, with its type arguments; or NULL. */
const char *debug_info_source_name(DebugInfo *info, uint64_t address);

/* As dwarf_names_callee(). */
char *debug_info_callee(DebugInfo *info, uint64_t return_address);
