/* Rules that are derived from instructions, against those that the toolchain states for them. */
#include "lib/arch/code_flow.h"

#include "lib/arch/code.h"
#include "lib/arch/x86_64/decoder.h"
#include "lib/base/fd.h"
#include "lib/symbols/cfi.h"
#include "lib/symbols/elf_image.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <zlib.h>

#define STRIDE 17

typedef struct Library {
    ElfImage image;
    Dwarf_CFI *cfi;
} Library;

static Library library_of(void *function)
{
    Dl_info info;
    Library library;
    g_assert_true(dladdr(function, &info));
    AUTO_FD int fd = open(info.dli_fname, O_RDONLY | O_CLOEXEC);
    g_assert_true(elf_image_map(&library.image, fd, NULL));
    library.cfi = dwarf_getcfi_elf(library.image.elf);
    return library;
}

static void library_clear(Library *library)
{
    dwarf_cfi_end(library->cfi);
    elf_end(library->image.elf);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Library, library_clear)

/* The last byte of each call and of every few instructions, as a return address is looked up. */
static GArray *sample_instructions(const Extent *code)
{
    GArray *addresses = g_array_new(false, false, sizeof(uint64_t));
    Decoded decoded = {.end = code->address};
    for (size_t i = 0; decode(code, decoded.end, &decoded); i++) {
        ZydisMnemonic mnemonic = decoded.instruction.mnemonic;
        uint64_t address = decoded.end - 1;
        if (mnemonic != ZYDIS_MNEMONIC_NOP && (mnemonic == ZYDIS_MNEMONIC_CALL || i % STRIDE == 0))
            g_array_append_val(addresses, address);
    }
    return addresses;
}

static UnwindRule rule_at(const Extent *code, uint64_t function, uint64_t byte)
{
    CodePlace place = {.function = function};
    return code_place_of(code, byte, &place) ? code_flow_rule(code, place) : (UnwindRule){0};
}

static void test_derived_rules_agree_with_stated_ones(void)
{
    g_auto(Library) library = library_of(crc32_z);
    Extent code = elf_image_section(&library.image, ".text");
    g_autoptr(GArray) addresses = sample_instructions(&code);
    size_t compared = 0;
    for (size_t i = 0; i < addresses->len; i++) {
        uint64_t address = g_array_index(addresses, uint64_t, i);
        UnwindRule stated = cfi_rule(library.cfi, address);
        UnwindRule derived = rule_at(&code, 0, address);
        if (stated.kind != RULE_CALL || derived.kind != RULE_CALL ||
            stated.cfa.base != derived.cfa.base)
            continue;
        g_assert_cmpint(derived.cfa.offset, ==, stated.cfa.offset);
        compared++;
    }
    g_test_message("%zu of %u addresses compared", compared, addresses->len);
    g_assert_cmpuint(compared, >, addresses->len * 9 / 10);
}

static void test_linkage_table_rules_agree_with_stated_ones(void)
{
    g_auto(Library) library = library_of(crc32_z);
    Extent table = elf_image_section(&library.image, ".plt");
    g_assert_cmpuint(table.size, >, 0);
    for (uint64_t address = table.address; address < table.address + table.size; address++)
        g_assert_cmpint(code_rule_for_linkage_table(&table, address).cfa.offset, ==,
                        cfi_rule(library.cfi, address).cfa.offset);
}

static void test_true_stated_rules_pass_the_check(void)
{
    g_auto(Library) library = library_of(crc32_z);
    Extent code = elf_image_section(&library.image, ".text");
    g_autoptr(GArray) addresses = sample_instructions(&code);
    for (size_t i = 0; i < addresses->len; i++) {
        uint64_t address = g_array_index(addresses, uint64_t, i);
        UnwindRule stated = cfi_rule(library.cfi, address), checked = stated;
        Extent function = elf_image_function(&library.image, address);
        CodePlace place = {0};
        if (stated.kind == RULE_CALL && code_place_of(&code, address, &place))
            code_flow_check_rule(&function, place, &checked);
        g_assert_cmpint(checked.kind, ==, stated.kind);
        if (checked.cfa.base == stated.cfa.base)
            g_assert_cmpint(checked.cfa.offset, ==, stated.cfa.offset);
    }
}

#define START 0x1000

static void assert_cfa(const Extent *code, unsigned offset, unsigned base, int cfa_offset)
{
    UnwindRule rule = rule_at(code, START, START + offset);
    g_assert_cmpint(rule.kind, ==, RULE_CALL);
    g_assert_cmpuint(rule.cfa.base, ==, base);
    g_assert_cmpint(rule.cfa.offset, ==, cfa_offset);
}

/* As a bytecode handler of V8 does, it leaves by a jump, so only its start shows the depth. */
static void test_a_frame_on_one_path_is_found_there_alone(void)
{
    static const uint8_t bytes[] = {
        0x74, 0x0d,             /*  0: je 15 */
        0x55,                   /*  2: push %rbp */
        0x48, 0x89, 0xe5,       /*  3: mov %rsp,%rbp */
        0x48, 0x83, 0xec, 0x18, /*  6: sub $24,%rsp, which leaves a stale word at sp */
        0x90,                   /* 10: nop */
        0x48, 0x89, 0xec,       /* 11: mov %rbp,%rsp */
        0x5d,                   /* 14: pop %rbp */
        0xff, 0xe1,             /* 15: jmp *%rcx */
    };
    Extent code = {START, bytes, sizeof bytes};
    assert_cfa(&code, 0, REGISTER_SP, 8);
    assert_cfa(&code, 3, REGISTER_SP, 16);
    for (unsigned offset = 6; offset < 15; offset++)
        assert_cfa(&code, offset, REGISTER_FP, 16);
    assert_cfa(&code, 15, REGISTER_SP, 8);
}

static void test_a_loop_that_pushes_has_no_rule(void)
{
    static const uint8_t bytes[] = {
        0x50,                   /* 0: push %rax */
        0xff, 0xc9,             /* 1: dec %ecx */
        0x75, 0xfb,             /* 3: jnz 0 */
        0x48, 0x83, 0xc4, 0x20, /* 5: add $32,%rsp */
        0xc3,                   /* 9: ret */
    };
    Extent code = {START, bytes, sizeof bytes};
    g_assert_cmpint(rule_at(&code, START, START + 1).kind, ==, RULE_NONE);
    assert_cfa(&code, 5, REGISTER_SP, 40);
}

static void test_the_next_function_does_not_answer_for_a_call_that_never_returns(void)
{
    static const uint8_t bytes[] = {
        0x53,       /* 0: push %rbx */
        0xff, 0xd0, /* 1: call *%rax */
        0x31, 0xc0, /* 3: xor %eax,%eax */
        0xc3,       /* 5: ret */
    };
    Extent code = {START, bytes, sizeof bytes};
    g_assert_cmpint(rule_at(&code, 0, START + 2).kind, ==, RULE_NONE);
    assert_cfa(&code, 2, REGISTER_SP, 16);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    elf_version(EV_CURRENT);
    g_test_add_func("/code/flow", test_derived_rules_agree_with_stated_ones);
    g_test_add_func("/code/linkage-table", test_linkage_table_rules_agree_with_stated_ones);
    g_test_add_func("/code/late-frame", test_a_frame_on_one_path_is_found_there_alone);
    g_test_add_func("/code/check", test_true_stated_rules_pass_the_check);
    g_test_add_func("/code/pushing-loop", test_a_loop_that_pushes_has_no_rule);
    g_test_add_func("/code/no-return",
                    test_the_next_function_does_not_answer_for_a_call_that_never_returns);
    return g_test_run();
}
