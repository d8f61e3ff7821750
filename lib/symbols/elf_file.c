#include "lib/symbols/elf_tables.h"

#include "lib/arch/code.h"
#include "lib/symbols/demangle.h"
#include "lib/symbols/folding.h"

#include <elfutils/libdwelf.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#define MAX_BUILD_ID_BYTES 64
#define MAX_SUMMED_BYTES (8 << 20)

static char *format_build_id(const void *bytes, ssize_t size)
{
    if (size <= 0 || size > MAX_BUILD_ID_BYTES)
        return NULL;
    GString *hex = g_string_new(NULL);
    for (ssize_t i = 0; i < size; i++)
        g_string_append_printf(hex, "%02x", ((const uint8_t *)bytes)[i]);
    return g_string_free(hex, false);
}

ElfFile *elf_file_open_limited(int fd, DwarfLimits limits, GError **error)
{
    g_autoptr(ElfFile) file = g_new0(ElfFile, 1);
    if (!elf_image_map(&file->image, fd, error))
        return NULL;
    file->limits = limits;
    const void *id = NULL;
    ssize_t id_size = dwelf_elf_gnu_build_id(file->image.elf, &id);
    file->build_id = format_build_id(id, id_size);
    file->by_folding_linker = folding_linker_made(&file->image);
    file->symbols = symbol_table_new(file->image.elf);
    file->eh_frame = dwarf_getcfi_elf(file->image.elf);
    file->debug_info = debug_info_new(&file->image, limits);
    file->go = go_table_new(&file->image);
    return g_steal_pointer(&file);
}

ElfFile *elf_file_open(int fd, GError **error)
{
    return elf_file_open_limited(fd, DWARF_UNLIMITED, error);
}

void elf_file_free(ElfFile *file)
{
    if (!file)
        return;
    elf_file_free(file->debug_file);
    mini_debug_free(file->mini_debug);
    g_free(file->go);
    debug_info_free(file->debug_info);
    elf_file_free(file->shared_file);
    symbol_table_free(file->symbols);
    dwarf_cfi_end(file->eh_frame);
    elf_end(file->image.elf);
    g_free(file->build_id);
    g_free(file);
}

void elf_file_know_runtimes(ElfFile *file, const RuntimeKnowledge *runtimes)
{
    file->runtimes = runtimes;
}

const char *elf_file_build_id(const ElfFile *file)
{
    return file->build_id;
}

/* Any change to a large file's layout shows in the headers at its start or the tables at its end.
 */
uint64_t elf_file_fingerprint(const ElfFile *file)
{
    const ElfImage *image = &file->image;
    size_t head = MIN(image->size, MAX_SUMMED_BYTES);
    size_t tail = MIN(image->size - head, MAX_SUMMED_BYTES);
    uint64_t sum = file->build_id ? g_str_hash(file->build_id)
                                  : crc32_z(crc32_z(0, image->bytes, head),
                                            image->bytes + image->size - tail, tail);
    return sum << 32 | (uint32_t)image->size << 1 | 1;
}

const char *elf_file_debug_link(const ElfFile *file)
{
    GElf_Word checksum;
    return dwelf_elf_gnu_debuglink(file->image.elf, &checksum);
}

static DebugInfo *best_debug_info(const ElfFile *file)
{
    return (file->debug_file ?: file)->debug_info;
}

bool elf_file_lacks_dwarf(const ElfFile *file)
{
    return !debug_info_is_present(best_debug_info(file));
}

DwarfGap elf_file_dwarf_gap(const ElfFile *file)
{
    return debug_info_gap(best_debug_info(file));
}

static bool is_same_build(const ElfFile *file, const ElfFile *debug_file)
{
    if (file->build_id)
        return g_strcmp0(file->build_id, debug_file->build_id) == 0;
    GElf_Word checksum;
    return dwelf_elf_gnu_debuglink(file->image.elf, &checksum) &&
           crc32_z(0, debug_file->image.bytes, debug_file->image.size) == checksum;
}

bool elf_file_add_debug_file(ElfFile *file, int fd, GError **error)
{
    g_autoptr(ElfFile) debug_file = elf_file_open_limited(fd, file->limits, error);
    if (!debug_file)
        return false;
    if (!is_same_build(file, debug_file))
        return fail(error, ERROR_CORRUPT, "it is from another build");
    elf_file_free(file->debug_file);
    file->debug_file = g_steal_pointer(&debug_file);
    return true;
}

/* The section holds the path, a NUL and the build id. */
const char *elf_file_shared_link(const ElfFile *file, char **build_id)
{
    Extent link = elf_image_section(&(file->debug_file ?: file)->image, ".gnu_debugaltlink");
    const uint8_t *end = link.size ? memchr(link.bytes, '\0', link.size) : NULL;
    *build_id = end ? format_build_id(end + 1, link.bytes + link.size - (end + 1)) : NULL;
    return *build_id ? (const char *)link.bytes : NULL;
}

bool elf_file_add_shared_file(ElfFile *file, int fd, GError **error)
{
    g_autoptr(ElfFile) shared = elf_file_open_limited(fd, file->limits, error);
    if (!shared)
        return false;
    g_autofree char *build_id = NULL;
    if (file->shared_file || !elf_file_shared_link(file, &build_id) ||
        g_strcmp0(build_id, shared->build_id) != 0)
        return fail(error, ERROR_CORRUPT, "it is from another build");
    debug_info_share(best_debug_info(file), shared->debug_info);
    file->shared_file = g_steal_pointer(&shared);
    return true;
}

uint64_t elf_file_bias(const ElfFile *file, uint64_t offset)
{
    Extent segment;
    uint64_t address;
    return elf_image_locate(&file->image, offset, &segment, &address) ? address - offset : 0;
}

/* The file's own table comes first, so that installing a debug file renames nothing. */
Symbol elf_file_symbol(ElfFile *file, uint64_t address)
{
    Symbol symbol = symbol_table_find(file->symbols, address);
    if (!symbol.name && file->debug_file)
        symbol = symbol_table_find(file->debug_file->symbols, address);
    if (symbol.name)
        return symbol;
    if (!file->mini_debug_sought)
        file->mini_debug = mini_debug_new(&file->image);
    file->mini_debug_sought = true;
    return file->mini_debug ? symbol_table_find(mini_debug_symbols(file->mini_debug), address)
                            : symbol;
}

/* A handler returns to a trampoline's first byte, which is looked up as the byte before. */
static bool precedes_signal_return(const ElfFile *file, uint64_t address)
{
    Extent code = elf_image_from(&file->image, address);
    return elf_image_is_native(&file->image) && code_precedes_signal_return(&code, address);
}

static SymbolTable *fullest_symbols(const ElfFile *file)
{
    bool has_more = file->debug_file && symbol_table_is_full(file->debug_file->symbols);
    return has_more ? file->debug_file->symbols : file->symbols;
}

/*
 * A label reaches to the next symbol, but stripping may have taken that away. So it never names a
 * function that unwind rules show to start later, and in a stripped table it needs rules of its
 * own.
 */
static const char *find_label(const ElfFile *file, uint64_t address)
{
    SymbolTable *table = fullest_symbols(file);
    Symbol label = symbol_table_find_label(table, address);
    if (!label.name)
        return NULL;
    Extent function = elf_image_function(&file->image, address);
    bool has_begun_since = function.address > label.start && function.address <= address;
    bool is_bounded = function.address == label.start && extent_holds(&function, address, 1);
    return is_bounded || (symbol_table_is_full(table) && !has_begun_since) ? label.name : NULL;
}

GPtrArray *elf_file_folded_functions(ElfFile *file, uint64_t address)
{
    return folding_candidates(fullest_symbols(file), address, file->by_folding_linker);
}

char *elf_file_callee(ElfFile *file, uint64_t return_address)
{
    return debug_info_callee(best_debug_info(file), return_address);
}

GArray *elf_file_names(ElfFile *file, uint64_t address)
{
    GArray *names = code_names_new();
    address += precedes_signal_return(file, address);
    GoFunction function;
    if (go_table_find(file->go, address, &function)) {
        go_table_name(file->go, &function, address, names);
        return names;
    }

    /* DWARF describes only the copy that was kept, whose lines and inlined calls are its own. */
    g_autoptr(GPtrArray) candidates = elf_file_folded_functions(file, address);
    if (candidates)
        return g_array_append_vals(names, &(CodeName){.function = folding_name(candidates)}, 1);

    debug_info_name(best_debug_info(file), address, names);
    g_array_set_size(names, MAX(names->len, 1));
    /* DWARF has a function's name in the source, which in libc is seldom the one that is called. */
    const char *symbol = elf_file_symbol(file, address).name;
    CodeName *outermost = &g_array_index(names, CodeName, names->len - 1);
    if (!symbol && !outermost->function)
        symbol = find_label(file, address);
    if (symbol) {
        g_free(outermost->function);
        outermost->function = demangle(symbol);
    }
    return names;
}

void elf_file_release_pages(const ElfFile *file)
{
    /* libelf reads a file that it cannot map into the heap, which must keep its contents. */
    for (; file; file = file->debug_file)
        if ((uintptr_t)file->image.bytes % getpagesize() == 0)
            madvise((void *)file->image.bytes, file->image.size, MADV_DONTNEED);
}
