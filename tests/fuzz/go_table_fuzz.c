/* Reads an input as an ELF file, and asks its Go table for the names and rules of addresses. */
#include "daemon/stacks/runtimes/tables/functions.h"
#include "lib/symbols/go_rules.h"
#include "tests/fuzz/fuzz.h"

#define TEXT_BYTES 48
#define SECTION_NAMES "\0.noptrdata\0.go.module\0.gopclntab\0.rela.dyn"

/* A seed: one function, with one call inlined in it. Addresses are offsets in the file. */
typedef struct Program {
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    uint8_t text[TEXT_BYTES];
    Elf64_Shdr sections[5];
    char section_names[48];
    Elf64_Rela relocation;
    uint64_t module[42];
    uint64_t table_header[5];
    char names[32];
    uint32_t units[2];
    uint8_t values[16];
    uint64_t index[3];
    uint32_t record[24];
    uint32_t inlined_calls[6];
} Program;

#define AT(member) offsetof(Program, member)

void fuzz_one(Cursor input)
{
    /* A copy on the heap, where a mapping would hide a read just past the end. */
    ElfImage image = {.size = cursor_left(&input)};
    g_autofree char *bytes = g_memdup2(input.next, image.size);
    image.bytes = (const uint8_t *)bytes;
    image.elf = elf_memory(bytes, image.size);
    g_autofree GoTable *table =
        gelf_getehdr(image.elf, &image.header) ? go_table_new(&image) : NULL;

    for (uint64_t offset = AT(text); table && offset < AT(text) + TEXT_BYTES; offset += 7) {
        Extent code;
        uint64_t address;
        GoFunction function;
        if (!elf_image_locate(&image, offset, &code, &address) ||
            !go_table_find(table, address, &function))
            continue;
        g_assert_true(function.start <= address && address < function.end);
        g_autoptr(GArray) names = code_names_new();
        go_table_name(table, &function, address, names);
        g_assert_cmpstr(g_array_index(names, CodeName, names->len - 1).function, ==, function.name);
        UnwindRule rule =
            go_rule(table, &function, runtime_knowledge.role_of(function.name), &code, address);
        g_assert_true(unwind_rule_is_valid(&rule));
    }
    elf_end(image.elf);
}

static Elf64_Shdr section(const char *name, uint64_t start, uint64_t end)
{
    const char *place = memmem(SECTION_NAMES, sizeof SECTION_NAMES, name, strlen(name) + 1);
    return (Elf64_Shdr){.sh_name = place - (const char *)SECTION_NAMES,
                        .sh_type = *name ? SHT_PROGBITS : SHT_STRTAB,
                        .sh_addr = start,
                        .sh_offset = start,
                        .sh_size = end - start};
}

static Program make_file(const char *module_section)
{
    return (Program){
        .header = {.e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                   .e_phoff = AT(segment),
                   .e_phnum = 1,
                   .e_shoff = AT(sections),
                   .e_shnum = 5,
                   .e_shstrndx = 1},
        .segment = {.p_type = PT_LOAD, .p_filesz = sizeof(Program)},
        /* mov r12, rsp; syscall; mov rsp, r12; ret */
        .text = "\x49\x89\xe4\x0f\x05\x4c\x89\xe4\xc3",
        .sections = {[1] = section("", AT(section_names), AT(relocation)),
                     section(".rela.dyn", AT(relocation), AT(module)),
                     section(module_section, AT(module), AT(table_header)),
                     section(".gopclntab", AT(table_header), sizeof(Program))},
        .section_names = SECTION_NAMES,
        .relocation = {AT(module), R_X86_64_RELATIVE, AT(table_header)},
        .module = {0, AT(names), 32, [4] = AT(units), [7] = AT(names),
                   32, [10] = AT(values), [13] = AT(record), [16] = AT(index),
                   2, [22] = AT(text), [38] = AT(inlined_calls), [40] = AT(inlined_calls)},
        .table_header = {[3] = AT(names) - AT(table_header), AT(names) - AT(table_header)},
        /* From 1: 8 throughout. From 5: 0 for 16 bytes, and then -1. */
        .values = {0, 18, TEXT_BYTES, 0, 0, 2, 16, 1, TEXT_BYTES - 16},
        .inlined_calls = {[2] = 20, [4] = 20},
    };
}

static void add_seed(uint32_t magic, const char *module_section, const char *function)
{
    bool has_addresses = magic == 0xfffffffa;
    unsigned field_count = magic == 0xfffffff1 ? 10 : 9;
    Program program = make_file(module_section);
    program.table_header[0] = magic;
    g_strlcpy(program.names, function, sizeof program.names);
    if (has_addresses)
        memcpy(program.index, (uint64_t[]){AT(text), 0, AT(text) + TEXT_BYTES}, 24);
    else
        memcpy(program.index, (uint32_t[]){0, 0, TEXT_BYTES}, 12);

    uint32_t *fields = program.record + (has_addresses ? 2 : 1);
    fields[3] = fields[4] = fields[5] = 1;
    fields[6] = 3;
    fields[field_count - 1] = 4 << 24;
    fields[field_count + 2] = 5;
    if (has_addresses)
        fields[field_count + 3 + 6] = AT(inlined_calls);
    fuzz_add_seed(g_string_new_len((const char *)&program, sizeof program));
}

void fuzz_set_up(void)
{
    elf_version(EV_CURRENT);
    add_seed(0xfffffffa, ".noptrdata", "main.main");
    add_seed(0xfffffff0, ".noptrdata", "runtime.nanotime1");
    add_seed(0xfffffff1, ".noptrdata", "runtime.clone");
    add_seed(0xfffffff1, ".go.module", "runtime.sigpanic");
}
