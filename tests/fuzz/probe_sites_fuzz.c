/*
 * An input has three sections: a function's code and a USDT probe's operands, which go into an ELF
 * file that is then searched, and patches to the answer, as from a worker that has been taken over.
 */
#include "daemon/stacks/runtimes/tables/functions.h"
#include "lib/base/fd.h"
#include "lib/symbols/probe_sites.h"
#include "tests/fuzz/fuzz.h"

#include <elf.h>
#include <sys/mman.h>

#define FUNCTION_BYTES 32
#define STRINGS "\0f\0g\0table\0.note.stapsdt"
#define NOTE_NAMES "shop\0order"

/* Addresses are offsets in the file. */
typedef struct Program {
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    Elf64_Shdr sections[5];
    Elf64_Sym symbols[4];
    char strings[32];
    uint8_t code[2 * FUNCTION_BYTES]; /* of f and g */
    uint8_t nop[4];
    Elf64_Nhdr note;
    char owner[8];
    uint64_t note_addresses[3];
    char note_names[sizeof NOTE_NAMES];
    char operands[117];
} Program;

#define AT(member) offsetof(Program, member)
#define BETWEEN(first, next)                                                                       \
    .sh_addr = AT(first), .sh_offset = AT(first), .sh_size = AT(next) - AT(first)

static const Program empty_program = {
    .header = {.e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
               .e_machine = EM_X86_64,
               .e_phoff = AT(segment),
               .e_phnum = 1,
               .e_shoff = AT(sections),
               .e_shnum = 5,
               .e_shstrndx = 1},
    .segment = {.p_type = PT_LOAD, .p_filesz = sizeof(Program)},
    .sections = {[1] = {.sh_type = SHT_STRTAB, BETWEEN(strings, code)},
                 {.sh_type = SHT_SYMTAB, .sh_link = 1, BETWEEN(symbols, strings)},
                 {.sh_type = SHT_PROGBITS, .sh_flags = SHF_EXECINSTR, BETWEEN(code, note)},
                 {11, SHT_NOTE, .sh_offset = AT(note), .sh_size = sizeof(Program) - AT(note)}},
    .symbols = {[1] = {1, STT_FUNC, 0, 3, AT(code), FUNCTION_BYTES},
                {3, STT_FUNC, 0, 3, AT(code) + FUNCTION_BYTES, FUNCTION_BYTES},
                {5, STT_OBJECT, 0, 1, AT(strings)}},
    .strings = STRINGS,
    .nop = {0x90},
    .note = {sizeof "stapsdt", sizeof(Program) - AT(note_addresses), 3},
    .owner = "stapsdt",
    .note_addresses = {AT(nop)},
    .note_names = NOTE_NAMES,
};

static void fill(void *place, size_t size, Cursor bytes)
{
    if (cursor_left(&bytes))
        memcpy(place, bytes.next, MIN(size, cursor_left(&bytes)));
}

/* Two probes on one instruction would fire in no certain order. */
static void check_call_sites(const ProbeSites *sites)
{
    bool is_taken[2 * FUNCTION_BYTES] = {0};
    g_assert_true(probe_sites_are_valid(sites) && !sites->count != !*sites->refusal);
    for (const ProbeSite *site = sites->sites; site < sites->sites + sites->count; site++) {
        uint64_t at = site->offset - AT(code);
        g_assert_true(at < sizeof is_taken && !is_taken[at]);
        g_assert_true((site->role == SITE_ENTRY) == (at == 0));
        is_taken[at] = true;
    }
}

/* What the daemon takes for granted of an answer that has passed. */
static void check_answer(const ProbeSites *sites)
{
    g_assert_cmpuint(strlen(sites->refusal), <, sizeof sites->refusal);
    for (uint32_t i = 0; i < sites->count; i++) {
        ProbeSite site = sites->sites[i];
        g_assert_cmpuint(site.role, <, SITE_ROLE_COUNT);
        g_assert_cmpuint(site.name + strlen(sites->text + site.name), <, sizeof sites->text);
        g_assert_cmpuint(site.argument_count, <=, MAX_PROBE_ARGUMENTS);
        g_assert_cmpuint(site.first_argument + site.argument_count, <=,
                         G_N_ELEMENTS(sites->arguments));
    }
}

void fuzz_one(Cursor input)
{
    Program program = empty_program;
    memset(program.code, 0x90, sizeof program.code);
    fill(program.code, sizeof program.code, take_section(&input));
    fill(program.operands, sizeof program.operands - 1, take_section(&input));
    AUTO_FD int fd = memfd_create("program", MFD_CLOEXEC);
    g_assert_cmpint(write(fd, &program, sizeof program), ==, sizeof program);
    g_autoptr(ElfFile) file = elf_file_open(fd, NULL);
    elf_file_know_runtimes(file, &runtime_knowledge);

    static ProbeSites sites;
    probe_sites_find(&sites, file, SEARCH_CALLS, "f");
    check_call_sites(&sites);
    probe_sites_find(&sites, file, SEARCH_USDT, "shop:*");
    g_assert_true(probe_sites_are_valid(&sites) && sites.count == 1);

    for (Cursor patches = take_section(&input); cursor_left(&patches);) {
        size_t offset = take_number(&patches) % sizeof sites;
        fill((char *)&sites + offset, sizeof sites - offset, take_section(&patches));
    }
    if (probe_sites_are_valid(&sites))
        check_answer(&sites);
}

static void put_text(GString *seed, const char *text)
{
    put_number(seed, strlen(text));
    g_string_append(seed, text);
}

static void add_seed(const char *code, const char *operands, size_t patched)
{
    GString *seed = g_string_new(NULL);
    put_text(seed, code);
    put_text(seed, operands);
    g_autoptr(GString) patches = g_string_new(NULL);
    put_number(patches, patched);
    put_text(patches, "\x02");
    put_section(seed, patches);
    fuzz_add_seed(seed);
}

void fuzz_set_up(void)
{
    /* test edi, edi; je g; ret */
    add_seed("\x85\xff\x74\x1c\xc3", "-4@%edi 8@$7 8f@-16(%rbp)", offsetof(ProbeSites, count));
    /* movsxd rax, [rdx + rdi * 4]; jmp rax; ret */
    add_seed("\x48\x63\x04\xba\xff\xe0\xc3", "8@(%rdx,%rcx,8) 2@16+table(%rip)",
             offsetof(ProbeSites, sites[0].first_argument));
    /* nop; jmp [rdi] */
    add_seed("\x90\xff\x27", "1@%al", offsetof(ProbeSites, sites[0].argument_count));
}
