/* Decides whether a breakpoint may go where a symbol or a note points. Either may be wrong. */
#pragma once

#include "lib/symbols/elf_image.h"

/* Fails unless an instruction starts there which the kernel can run in the program's stead. */
bool breakpoint_check(const ElfImage *image, uint64_t address, GError **error);
