/*
 * What an executable or a library says about the code in it. The file is mapped and parsed in the
 * calling process, so truncating it raises SIGBUS: the daemon leaves this to its worker. Each table
 * is read when it is first needed.
 */
#pragma once

#include "lib/arch/unwind_rule.h"
#include "lib/base/error.h"
#include "lib/symbols/code_name.h"
#include "lib/symbols/debug_info.h"
#include "lib/symbols/runtime_knowledge.h"

typedef struct ElfFile ElfFile;

/* The caller keeps `fd`, and may close it at once. */
ElfFile *elf_file_open(int fd, GError **error);
ElfFile *elf_file_open_limited(int fd, DwarfLimits limits, GError **error);
void elf_file_free(ElfFile *file);

/* Call this before asking for rules or probe sites. Names need no runtimes. */
void elf_file_know_runtimes(ElfFile *file, const RuntimeKnowledge *runtimes);

/* Lower-case hex, or NULL. */
const char *elf_file_build_id(const ElfFile *file);

/* Tells whether a file still has the contents that it had. Never 0. */
uint64_t elf_file_fingerprint(const ElfFile *file);

/* The name that .gnu_debuglink gives the separate debug file, or NULL. */
const char *elf_file_debug_link(const ElfFile *file);

/* Whether neither the file nor a debug file that was added to it has DWARF. */
bool elf_file_lacks_dwarf(const ElfFile *file);

DwarfGap elf_file_dwarf_gap(const ElfFile *file);

/* Takes further names and rules from a separate debug file, unless that is of another build. */
bool elf_file_add_debug_file(ElfFile *file, int fd, GError **error);

/* The path of the file that dwz has split off from its DWARF, or NULL. Sets that file's build id.
 */
const char *elf_file_shared_link(const ElfFile *file, char **build_id);

/* Takes the names in that file, unless it is another. Any separate debug file must come first. */
bool elf_file_add_shared_file(ElfFile *file, int fd, GError **error);

/* RULE_UNSUPPORTED throughout a file of another machine. */
UnwindRule elf_file_rule(ElfFile *file, uint64_t offset);

/*
 * What to add to an offset to get the address that symbols and DWARF speak of. A separate debug
 * file cannot tell, since its segments are empty and have moved.
 */
uint64_t elf_file_bias(const ElfFile *file, uint64_t offset);

/*
 * One CodeName or more, innermost first: each but the last is inlined into the next. The file may
 * be a binary or its separate debug file.
 */
GArray *elf_file_names(ElfFile *file, uint64_t address);

/* The names of the functions that share the code at an address, if they are several; or NULL. */
GPtrArray *elf_file_folded_functions(ElfFile *file, uint64_t address);

/* The function that the call which returns to an address calls, if DWARF says; or NULL. */
char *elf_file_callee(ElfFile *file, uint64_t return_address);

/* Gives the pages that have been read back to the kernel, which keeps them in its cache. */
void elf_file_release_pages(const ElfFile *file);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(ElfFile, elf_file_free)
