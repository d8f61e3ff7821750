/* Rules that are derived from instructions, against those that the toolchain states for them. */
#include "lib/arch/code_flow.h"

#include "lib/arch/code.h"
#include "lib/base/fd.h"
#include "lib/symbols/cfi.h"
#include "lib/symbols/elf_image.h"

#include <capstone/capstone.h>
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
    csh handle;
    cs_insn *all;
    g_assert_cmpint(cs_open(CS_ARCH_X86, CS_MODE_64, &handle), ==, CS_ERR_OK);
    size_t count = cs_disasm(handle, code->bytes, code->size, code->address, 0, &all);
    GArray *addresses = g_array_new(false, false, sizeof(uint64_t));
    for (size_t i = 0; i < count; i++) {
        uint64_t address = all[i].address + all[i].size - 1;
        if (all[i].id != X86_INS_NOP && (all[i].id == X86_INS_CALL || i % STRIDE == 0))
            g_array_append_val(addresses, address);
    }
    cs_free(all, count);
    cs_close(&handle);
    return addresses;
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
        UnwindRule derived = code_flow_rule(&code, 0, address);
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
        0xc3,                   /* 15: ret */
    };
    Extent code = {.address = 0x1000, .size = sizeof bytes, .bytes = bytes};
    for (unsigned offset = 0; offset < sizeof bytes; offset++)
        g_assert_cmpint(code_flow_has_frame(&code, code.address, code.address + offset), ==,
                        offset >= 6 && offset < 15);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    elf_version(EV_CURRENT);
    g_test_add_func("/code/flow", test_derived_rules_agree_with_stated_ones);
    g_test_add_func("/code/linkage-table", test_linkage_table_rules_agree_with_stated_ones);
    g_test_add_func("/code/late-frame", test_a_frame_on_one_path_is_found_there_alone);
    return g_test_run();
}
