/*
 * An input has three sections: the symbols, the strings and the .gnu_debugaltlink of an ELF file,
 * whose code is then named byte by byte.
 */
#include "lib/base/fd.h"
#include "lib/symbols/elf_file.h"
#include "tests/fuzz/fuzz.h"

#include <elf.h>
#include <sys/mman.h>

#define SECTION_NAMES "\0.gnu_debugaltlink\0.comment\0LLD"
#define CODE_SECTION 4

/* Addresses are offsets in the file. */
typedef struct Image {
    Elf64_Ehdr header;
    Elf64_Shdr sections[7];
    Elf64_Sym symbols[8];
    char strings[64];
    char section_names[sizeof SECTION_NAMES];
    uint8_t code[32];
    char link[32];
} Image;

#define CODE offsetof(Image, code)
#define HOLDS(member) .sh_offset = offsetof(Image, member), .sh_size = sizeof empty_image.member

static const Image empty_image = {
    .header = {.e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
               .e_shoff = offsetof(Image, sections),
               .e_shnum = 7,
               .e_shstrndx = 1},
    .sections = {[1] = {0, SHT_STRTAB, HOLDS(section_names)},
                 {0, SHT_STRTAB, HOLDS(strings)},
                 {0, SHT_SYMTAB, .sh_link = 2, .sh_info = 2, HOLDS(symbols)},
                 [CODE_SECTION] = {0, SHT_PROGBITS, SHF_EXECINSTR, CODE, HOLDS(code)},
                 {1, SHT_PROGBITS, HOLDS(link)},
                 {19, SHT_PROGBITS, HOLDS(section_names)}},
    .section_names = SECTION_NAMES,
};

static void take_into(Cursor *input, void *place, size_t size)
{
    Cursor section = take_section(input);
    for (size_t i = 0; i < MIN(size, cursor_left(&section)); i++)
        ((uint8_t *)place)[i] = section.next[i];
}

static bool follows_a_symbol(const Image *image, uint64_t address)
{
    for (size_t i = 0; i < G_N_ELEMENTS(image->symbols); i++)
        if (image->symbols[i].st_shndx != SHN_UNDEF && image->symbols[i].st_value <= address)
            return true;
    return false;
}

void fuzz_one(Cursor input)
{
    Image image = empty_image;
    take_into(&input, image.symbols, sizeof image.symbols);
    take_into(&input, image.strings, sizeof image.strings - 1);
    take_into(&input, image.link, sizeof image.link);
    AUTO_FD int fd = memfd_create("image", MFD_CLOEXEC);
    g_assert_cmpint(write(fd, &image, sizeof image), ==, sizeof image);
    g_autoptr(ElfFile) file = elf_file_open(fd, NULL);

    for (uint64_t address = CODE; address < CODE + sizeof image.code; address++) {
        g_autoptr(GArray) names = elf_file_names(file, address);
        g_autoptr(GPtrArray) folded = elf_file_folded_functions(file, address);
        const char *function = g_array_index(names, CodeName, 0).function;
        g_assert_true(names->len == 1 && (!function || follows_a_symbol(&image, address)));
        g_assert_true(!folded || (folded->len > 1 && g_str_has_suffix(function, " [folded]")));
    }
    g_autofree char *build_id = NULL;
    const char *link = elf_file_shared_link(file, &build_id);
    g_assert_true(!link || strlen(link) + 1 + strlen(build_id) / 2 == sizeof image.link);
}

static void put_bytes(GString *seed, const void *bytes, size_t size)
{
    put_number(seed, size);
    g_string_append_len(seed, bytes, (gssize)size);
}

void fuzz_set_up(void)
{
    static const char strings[] = "\0add\0sum.isra.0\0_ZN1a1bEv\0asm\0asm.loop";
    static const Elf64_Sym symbols[] = {
        [1] = {1, STT_FUNC, 0, CODE_SECTION, CODE, 8}, {5, STT_FUNC, 0, CODE_SECTION, CODE, 8},
        {16, STT_FUNC, 0, CODE_SECTION, CODE, 8},      {26, STT_NOTYPE, 0, CODE_SECTION, CODE + 16},
        {30, STT_NOTYPE, 0, CODE_SECTION, CODE + 20},
    };
    GString *seed = g_string_new(NULL);
    put_bytes(seed, symbols, sizeof symbols);
    put_bytes(seed, strings, sizeof strings);
    put_bytes(seed, "../shared.debug", sizeof "../shared.debug");
    fuzz_add_seed(seed);
}
