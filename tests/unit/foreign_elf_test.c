/* A file of another machine has names, but no rules and no probe sites. */
#include "daemon/stacks/runtimes/tables/functions.h"
#include "lib/base/fd.h"
#include "lib/symbols/probe_sites.h"

#include <elf.h>
#include <sys/mman.h>

/* This program, relabelled as code of `machine`. */
static ElfFile *open_self_as(uint16_t machine)
{
    g_autofree char *bytes = NULL;
    size_t size;
    g_assert_true(g_file_get_contents("/proc/self/exe", &bytes, &size, NULL));
    memcpy(bytes + offsetof(Elf64_Ehdr, e_machine), &machine, sizeof machine);
    AUTO_FD int fd = memfd_create("relabelled", MFD_CLOEXEC);
    g_assert_cmpint(write(fd, bytes, size), ==, size);
    ElfFile *file = elf_file_open(fd, NULL);
    g_assert_nonnull(file);
    elf_file_know_runtimes(file, &runtime_knowledge);
    return file;
}

static void test_names_without_rules(void)
{
    g_autoptr(ElfFile) native = open_self_as(MACHINE_ELF_NUMBER);
    g_autoptr(ElfFile) foreign = open_self_as(EM_RISCV);
    static ProbeSites sites;
    probe_sites_find(&sites, native, SEARCH_ENTRIES, "main");
    g_assert_cmpuint(sites.count, ==, 1);
    uint64_t offset = sites.sites[0].offset;
    g_assert_cmpint(elf_file_rule(native, offset).kind, ==, RULE_CALL);

    g_autoptr(GArray) names = elf_file_names(foreign, offset + elf_file_bias(foreign, offset));
    g_assert_cmpstr(g_array_index(names, CodeName, names->len - 1).function, ==, "main");
    g_assert_cmpint(elf_file_rule(foreign, offset).kind, ==, RULE_UNSUPPORTED);
    probe_sites_find(&sites, foreign, SEARCH_ENTRIES, "main");
    g_assert_cmpuint(sites.count, ==, 0);
    g_assert_nonnull(strstr(sites.refusal, "another machine"));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/foreign/names-without-rules", test_names_without_rules);
    return g_test_run();
}
