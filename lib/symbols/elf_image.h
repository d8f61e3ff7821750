/* An x86-64 ELF file in memory: its segments and sections, with every extent checked. */
#pragma once

#include "lib/base/error.h"

#include <gelf.h>

/* Bytes of the file, and the address at which the first is loaded. */
typedef struct Extent {
    uint64_t address;
    const uint8_t *bytes;
    size_t size;
} Extent;

typedef struct ElfImage {
    Elf *elf;
    const uint8_t *bytes;
    size_t size;
    GElf_Ehdr header;
} ElfImage;

/* Maps the file; the caller keeps `fd`. Whatever the result, release the image with elf_end(). */
bool elf_image_map(ElfImage *image, int fd, GError **error);

/* Finds the loaded segment that holds a file offset, and the address that the offset has there. */
bool elf_image_locate(const ElfImage *image, uint64_t offset, Extent *segment, uint64_t *address);

/* From an address to the end of its segment. Empty if the file holds no bytes for it. */
Extent elf_image_from(const ElfImage *image, uint64_t address);

/* The same, but at most `size` bytes. */
Extent elf_image_range(const ElfImage *image, uint64_t start, uint64_t size);

/* The nearest function by the index of .eh_frame, which needs no symbol. It may miss the address.
 */
Extent elf_image_function(const ElfImage *image, uint64_t address);

/* Steps through the sections, from a `section` of NULL. Returns the next one's name, or NULL. */
const char *elf_image_next_section(const ElfImage *image, Elf_Scn **section, GElf_Shdr *header);

/* A section as it is stored. Empty if it is absent, or has no bytes in this file. */
Extent elf_image_section(const ElfImage *image, const char *name);

static inline bool extent_holds(const Extent *extent, uint64_t address, size_t size)
{
    uint64_t offset = address - extent->address;
    return offset < extent->size && size <= extent->size - offset;
}
