#include "lib/symbols/debug_info.h"

#include <elfutils/libdwelf.h>

struct DebugInfo {
    Elf *elf;
    DwarfLimits limits;
    uint64_t total_bytes;
    uint64_t inflated_bytes;
    bool has_units;
    bool has_frames;

    bool opened;
    Dwarf *dwarf;
    DwarfNames *names;
};

static void add_bytes(uint64_t *sum, uint64_t bytes)
{
    if (!g_uint64_checked_add(sum, *sum, bytes))
        *sum = UINT64_MAX;
}

static void add_section(DebugInfo *info, const char *name, Elf_Scn *section,
                        const GElf_Shdr *header)
{
    GElf_Chdr compression;
    uint64_t inflated_bytes = 0;
    if (g_str_has_prefix(name, ".zdebug_"))
        inflated_bytes = dwelf_scn_gnu_compressed_size(section);
    else if (!g_str_has_prefix(name, ".debug_") && !g_str_has_prefix(name, ".gnu.debuglto_"))
        return;
    else if (gelf_getchdr(section, &compression))
        inflated_bytes = compression.ch_size;
    add_bytes(&info->inflated_bytes, inflated_bytes);
    add_bytes(&info->total_bytes, MAX(inflated_bytes, header->sh_size));
    info->has_units |= g_str_has_suffix(name, "debug_info");
    info->has_frames |= g_str_has_suffix(name, "debug_frame");
}

DebugInfo *debug_info_new(const ElfImage *image, DwarfLimits limits)
{
    DebugInfo *info = g_new(DebugInfo, 1);
    *info = (DebugInfo){.elf = image->elf, .limits = limits};
    Elf_Scn *section = NULL;
    GElf_Shdr header;
    for (const char *name; (name = elf_image_next_section(image, &section, &header));)
        if (header.sh_type != SHT_NOBITS)
            add_section(info, name, section, &header);
    return info;
}

void debug_info_free(DebugInfo *info)
{
    if (!info)
        return;
    dwarf_names_free(info->names);
    dwarf_end(info->dwarf);
    g_free(info);
}

bool debug_info_is_present(const DebugInfo *info)
{
    return info->has_units;
}

static bool is_within_limits(const DebugInfo *info)
{
    return info->total_bytes <= info->limits.total_bytes &&
           info->inflated_bytes <= info->limits.inflated_bytes;
}

DwarfGap debug_info_gap(const DebugInfo *info)
{
    if (!info->opened || !info->has_units)
        return DWARF_GAP_NONE;
    if (!is_within_limits(info))
        return DWARF_GAP_TOO_LARGE;
    /* libdw passes over a section that it cannot inflate. */
    if (dwarf_nextcu(info->dwarf, 0, &(Dwarf_Off){0}, NULL, NULL, NULL, NULL) != 0)
        return DWARF_GAP_UNREADABLE;
    return info->names ? dwarf_names_gap(info->names) : DWARF_GAP_NONE;
}

/* Rules alone are cheap to read, however much lies beside them, unless that has to be inflated. */
static Dwarf *open_dwarf(DebugInfo *info)
{
    if (!info->opened && info->inflated_bytes <= info->limits.inflated_bytes)
        info->dwarf = dwarf_begin_elf(info->elf, DWARF_C_READ, NULL);
    info->opened = true;
    return info->dwarf;
}

void debug_info_share(DebugInfo *info, DebugInfo *shared)
{
    if (open_dwarf(info) && open_dwarf(shared))
        dwarf_setalt(info->dwarf, shared->dwarf);
}

Dwarf_CFI *debug_info_frames(DebugInfo *info)
{
    return info->has_frames ? dwarf_getcfi(open_dwarf(info)) : NULL;
}

static bool open_names(DebugInfo *info)
{
    if (!info->names && info->has_units && open_dwarf(info) && is_within_limits(info))
        info->names = dwarf_names_new(info->dwarf, info->limits.unit_bytes);
    return info->names != NULL;
}

void debug_info_name(DebugInfo *info, uint64_t address, GArray *names)
{
    if (open_names(info))
        dwarf_names_find(info->names, address, names);
}

const char *debug_info_source_name(DebugInfo *info, uint64_t address)
{
    return open_names(info) ? dwarf_names_source_name(info->names, address) : NULL;
}

char *debug_info_callee(DebugInfo *info, uint64_t return_address)
{
    return open_names(info) ? dwarf_names_callee(info->names, return_address) : NULL;
}
