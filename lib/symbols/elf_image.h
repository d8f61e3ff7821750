/* A 64-bit ELF file in memory: its segments and sections, with every extent checked. */
#pragma once

#include "lib/arch/extent.h"
#include "lib/base/error.h"

#include <gelf.h>

typedef struct ElfImage {
    Elf *elf;
    const uint8_t *bytes;
    size_t size;
    GElf_Ehdr header;
} ElfImage;

/* Maps the file; the caller keeps `fd`. Whatever the result, release the image with elf_end(). */
bool elf_image_map(ElfImage *image, int fd, GError **error);

/* Whether its code is for the machine of this build. No other machine's is decoded. */
bool elf_image_is_native(const ElfImage *image);

/* Finds the loaded segment that holds a file offset, and the address that the offset has there. */
bool elf_image_locate(const ElfImage *image, uint64_t offset, Extent *segment, uint64_t *address);

/* From an address to the end of its segment. Empty if the file holds no bytes for it. */
Extent elf_image_from(const ElfImage *image, uint64_t address);

/* Like elf_image_from(), but at most `size` bytes. */
Extent elf_image_range(const ElfImage *image, uint64_t start, uint64_t size);

/* The last function in .eh_frame's index to start at or before the address. It may end sooner. */
Extent elf_image_function(const ElfImage *image, uint64_t address);

/* Steps through the sections, from a `section` of NULL. Returns the next one's name, or NULL. */
const char *elf_image_next_section(const ElfImage *image, Elf_Scn **section, GElf_Shdr *header);

/* A section as it is stored. Empty if it is absent, or has no bytes in this file. */
Extent elf_image_section(const ElfImage *image, const char *name);
