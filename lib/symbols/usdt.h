/* The notes that <sys/sdt.h> leaves in .note.stapsdt, and the assembler operands in them. */
#pragma once

#include "lib/arch/probe_argument.h"
#include "lib/symbols/elf_file.h"

typedef struct UsdtNote {
    uint64_t address;
    uint64_t semaphore; /* an address, or 0 */
    const char *provider;
    const char *name;
    const char *operands; /* such as "-4@%edi 8@-16(%rbp)" */
} UsdtNote;

void usdt_each_note(const ElfImage *image, void (*visit)(void *context, const UsdtNote *note),
                    void *context);

/* Fails if a probe would change anything but a nop, or raise anything but a semaphore. */
bool usdt_note_check(const ElfImage *image, const UsdtNote *note, GError **error);

struct probe_arguments usdt_arguments(ElfFile *file, const UsdtNote *note);
