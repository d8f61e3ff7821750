#include "lib/symbols/breakpoint.h"

#include "lib/arch/instruction.h"

static bool is_in_code(const ElfImage *image, uint64_t address)
{
    Elf_Scn *section = NULL;
    GElf_Shdr header;
    while (elf_image_next_section(image, &section, &header))
        if ((header.sh_flags & SHF_EXECINSTR) && address - header.sh_addr < header.sh_size)
            return true;
    return false;
}

/* Decodes from the function's start in .eh_frame. False if that has none, or decoding fails. */
static bool is_inside_instruction(const ElfImage *image, uint64_t address)
{
    Extent code = elf_image_function(image, address);
    if (!extent_holds(&code, address, 1))
        return false;
    InstructionReader reader = {0};
    Instruction instruction;
    while (code.address < address && instruction_reader_next(&reader, &code, &instruction))
        continue;
    return code.address > address;
}

bool breakpoint_check(const ElfImage *image, uint64_t address, GError **error)
{
    if (!elf_image_is_native(image))
        return fail(error, ERROR_UNSUPPORTED, "it is another machine's code");
    Extent code = elf_image_from(image, address);
    if (!code.size || !is_in_code(image, address))
        return fail(error, ERROR_CORRUPT, "it is not among the file's code");
    if (is_inside_instruction(image, address))
        return fail(error, ERROR_CORRUPT, "it is in the middle of an instruction");
    return instruction_check_steppable(code, error);
}
