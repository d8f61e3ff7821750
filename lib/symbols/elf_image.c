#include "lib/symbols/elf_image.h"

#include "lib/arch/arch.h"

#include <dwarf.h>

bool elf_image_map(ElfImage *image, int fd, GError **error)
{
    elf_version(EV_CURRENT);
    image->elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    if (!image->elf)
        return fail(error, ERROR_CORRUPT, "cannot read the file: %s", elf_errmsg(-1));
    if (!gelf_getehdr(image->elf, &image->header))
        return fail(error, ERROR_UNSUPPORTED, "not an ELF file");
    if (gelf_getclass(image->elf) != ELFCLASS64 || image->header.e_ident[EI_DATA] != ELFDATA2LSB)
        return fail(error, ERROR_UNSUPPORTED, "not 64-bit little-endian code");
    image->bytes = (const uint8_t *)elf_rawfile(image->elf, &image->size);
    if (!image->bytes || elf_cntl(image->elf, ELF_C_FDDONE) != 0)
        return fail(error, ERROR_CORRUPT, "cannot map the file: %s", elf_errmsg(-1));
    return true;
}

bool elf_image_is_native(const ElfImage *image)
{
    return image->header.e_machine == MACHINE_ELF_NUMBER;
}

static Extent clip(const ElfImage *image, uint64_t address, uint64_t offset, uint64_t size)
{
    if (offset >= image->size)
        return (Extent){0};
    return (Extent){address, image->bytes + offset, MIN(size, image->size - offset)};
}

bool elf_image_locate(const ElfImage *image, uint64_t offset, Extent *segment, uint64_t *address)
{
    GElf_Phdr header;
    for (int i = 0; offset < image->size && gelf_getphdr(image->elf, i, &header); i++) {
        if (header.p_type != PT_LOAD || offset < header.p_offset ||
            offset - header.p_offset >= header.p_filesz)
            continue;
        *segment = clip(image, header.p_vaddr, header.p_offset, header.p_filesz);
        *address = header.p_vaddr + (offset - header.p_offset);
        return true;
    }
    return false;
}

Extent elf_image_from(const ElfImage *image, uint64_t address)
{
    GElf_Phdr header;
    for (int i = 0; gelf_getphdr(image->elf, i, &header); i++) {
        uint64_t skipped = address - header.p_vaddr;
        if (header.p_type == PT_LOAD && skipped < header.p_filesz)
            return clip(image, address, header.p_offset + skipped, header.p_filesz - skipped);
    }
    return (Extent){0};
}

const char *elf_image_next_section(const ElfImage *image, Elf_Scn **section, GElf_Shdr *header)
{
    size_t names;
    if (elf_getshdrstrndx(image->elf, &names) != 0)
        return NULL;
    while ((*section = elf_nextscn(image->elf, *section))) {
        const char *name =
            gelf_getshdr(*section, header) ? elf_strptr(image->elf, names, header->sh_name) : NULL;
        if (name)
            return name;
    }
    return NULL;
}

Extent elf_image_section(const ElfImage *image, const char *name)
{
    Elf_Scn *section = NULL;
    GElf_Shdr header;
    for (const char *found; (found = elf_image_next_section(image, &section, &header));)
        if (g_str_equal(found, name) && header.sh_type != SHT_NOBITS)
            return clip(image, header.sh_addr, header.sh_offset, header.sh_size);
    return (Extent){0};
}

static int32_t read_int32(const Extent *extent, uint64_t offset)
{
    int32_t value = 0;
    if (extent_holds(extent, extent->address + offset, sizeof value))
        memcpy(&value, extent->bytes + offset, sizeof value);
    return value;
}

Extent elf_image_range(const ElfImage *image, uint64_t start, uint64_t size)
{
    Extent range = elf_image_from(image, start);
    range.size = MIN(range.size, size);
    return range;
}

Extent elf_image_function(const ElfImage *image, uint64_t address)
{
    static const uint8_t usual_header[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                           DW_EH_PE_datarel | DW_EH_PE_sdata4};
    const uint64_t table = 12, pair = 8, size_in_entry = 12;
    Extent index = elf_image_section(image, ".eh_frame_hdr");
    if (index.size < table || memcmp(index.bytes, usual_header, sizeof usual_header) != 0)
        return (Extent){0};
    uint64_t low = 0, high = (index.size - table) / pair;
    while (high - low > 1) {
        uint64_t middle = low + (high - low) / 2;
        *(index.address + read_int32(&index, table + middle * pair) <= address ? &low : &high) =
            middle;
    }
    uint64_t row = table + low * pair;
    Extent entry = elf_image_from(image, index.address + read_int32(&index, row + 4));
    return elf_image_range(image, index.address + read_int32(&index, row),
                           (uint32_t)read_int32(&entry, size_in_entry));
}
