#include "lib/symbols/probe_sites.h"

#include "lib/symbols/breakpoint.h"
#include "lib/symbols/demangle.h"
#include "lib/symbols/elf_tables.h"
#include "lib/symbols/function_exits.h"
#include "lib/symbols/usdt.h"

#include <fnmatch.h>

#define MAX_NAME_BYTES 240

#define GO_REFUSAL                                                                                 \
    "it is Go code, whose stacks move, so its calls cannot be paired with their returns"

typedef struct Finder {
    ProbeSites *sites;
    ElfFile *file;
    const TaskRuntime *tasks;
    SiteSearch search;
    const char *pattern;
    GHashTable *seen; /* addresses: a function may have several names, in several tables */
    bool is_full;
} Finder;

static void refuse(const Finder *finder, const char *name, const char *reason)
{
    if (!*finder->sites->refusal)
        g_snprintf(finder->sites->refusal, sizeof finder->sites->refusal, "cannot probe %.200s: %s",
                   name, reason);
}

static uint16_t add_name(Finder *finder, const char *name)
{
    ProbeSites *sites = finder->sites;
    size_t offset = sites->text_bytes;
    finder->is_full |= offset + MAX_NAME_BYTES >= sizeof sites->text;
    if (finder->is_full)
        return 0;
    size_t size = g_strlcpy(sites->text + offset, name, MAX_NAME_BYTES) + 1;
    sites->text_bytes += MIN(size, MAX_NAME_BYTES);
    return offset;
}

/* 0 if the file has no bytes for the address. */
static uint64_t offset_of(const Finder *finder, uint64_t address)
{
    const ElfImage *image = &finder->file->image;
    Extent rest = elf_image_from(image, address);
    return rest.size ? (uint64_t)(rest.bytes - image->bytes) : 0;
}

static void add_site(Finder *finder, uint64_t address, ProbeSite site)
{
    site.offset = offset_of(finder, address);
    finder->is_full |= finder->sites->count == MAX_PROBE_SITES;
    if (site.offset && !finder->is_full)
        finder->sites->sites[finder->sites->count++] = site;
}

/* Functions */

/* The function's sites start at `first`. An instruction that has one already gets no second. */
static bool add_handovers(Finder *finder, const GArray *exits, uint32_t first)
{
    ProbeSites *sites = finder->sites;
    for (guint i = 0; i < exits->len && !finder->is_full; i++) {
        const FunctionExit *way_out = &g_array_index(exits, FunctionExit, i);
        if (exit_ends_call(way_out))
            continue;
        if (!breakpoint_check(&finder->file->image, way_out->address, NULL))
            return false;
        uint64_t offset = offset_of(finder, way_out->address);
        uint32_t at = first;
        while (at < sites->count && sites->sites[at].offset != offset)
            at++;
        if (at == sites->count)
            add_site(finder, way_out->address,
                     (ProbeSite){.name = sites->sites[first].name, .role = SITE_HANDOVER});
        if (at < sites->count)
            sites->sites[at].handovers += way_out->kind == EXIT_HANDOVER ? 1 : -1;
    }
    return true;
}

static void add_call(Finder *finder, const char *name, uint64_t address)
{
    GoFunction go;
    if (go_table_find(finder->file->go, address, &go)) {
        refuse(finder, name, GO_REFUSAL);
        return;
    }
    g_autoptr(GError) error = NULL;
    g_autoptr(GArray) exits = function_exits(finder->file, address, &error);
    if (!exits) {
        refuse(finder, name, error->message);
        return;
    }
    uint16_t text = add_name(finder, name);
    uint32_t first = finder->sites->count;
    add_site(finder, address, (ProbeSite){.name = text, .role = SITE_ENTRY});
    for (guint i = 0; i < exits->len; i++) {
        const FunctionExit *way_out = &g_array_index(exits, FunctionExit, i);
        SiteRole role = way_out->kind == EXIT_JUMP ? SITE_TAIL_CALL : SITE_RETURN;
        if (exit_ends_call(way_out))
            add_site(finder, way_out->address, (ProbeSite){.name = text, .role = role});
    }
    /* A poll catches its task's panics, so it always returns. */
    if (finder->search != SEARCH_TOKIO && !add_handovers(finder, exits, first)) {
        finder->sites->count = first;
        refuse(finder, name, "it jumps to a function that cannot be probed");
    }
}

/* Each type of task has its own poll function. Rust's usual symbols leave the type out. */
static void add_poll(Finder *finder, const char *name, uint64_t address)
{
    const ElfFile *described = finder->file->debug_file ?: finder->file;
    g_autofree char *future =
        finder->tasks->task_of(name)
            ?: finder->tasks->task_of(debug_info_source_name(described->debug_info, address));
    if (!future)
        future = g_strdup_printf("task@0x%" G_GINT64_MODIFIER "x", address);
    if (!finder->tasks->may_block(future))
        add_call(finder, future, address);
}

/* A compiler's copy of a whole function, as opposed to a part of one, goes by its name too. */
static bool name_matches(const char *pattern, const char *name)
{
    if (g_str_equal(pattern, name) || fnmatch(pattern, name, 0) == 0)
        return true;
    const char *suffix =
        strstr(name, ".constprop.") ?: strstr(name, ".isra.") ?: strstr(name, ".lto_priv.");
    g_autofree char *original = suffix ? g_strndup(name, suffix - name) : NULL;
    return original && fnmatch(pattern, original, 0) == 0;
}

static bool is_wanted(const Finder *finder, const char *name)
{
    if (finder->search != SEARCH_TOKIO)
        return name_matches(finder->pattern, name);
    return finder->tasks->is_poll(name) || finder->tasks->is_wake(name);
}

static void visit_function(void *context, const char *symbol, const Elf64_Sym *entry)
{
    Finder *finder = context;
    if (finder->is_full || strstr(symbol, ".cold") || strstr(symbol, ".part.") ||
        (finder->search == SEARCH_TOKIO && !strstr(symbol, finder->tasks->symbol_part)))
        return;
    g_autofree char *name = demangle(symbol);
    uint64_t address = entry->st_value;
    if (!is_wanted(finder, name) || !g_hash_table_add(finder->seen, GSIZE_TO_POINTER(address)))
        return;

    g_autoptr(GError) error = NULL;
    if (ELF64_ST_TYPE(entry->st_info) == STT_GNU_IFUNC)
        refuse(finder, name, "the loader chooses among several versions of it; name one of those");
    else if (ELF64_ST_TYPE(entry->st_info) != STT_FUNC)
        refuse(finder, name, "its symbol does not say that it is a function");
    else if (!breakpoint_check(&finder->file->image, address, &error))
        refuse(finder, name, error->message);
    else if (finder->search == SEARCH_ENTRIES)
        add_site(finder, address, (ProbeSite){.name = add_name(finder, name), .role = SITE_ENTRY});
    else if (finder->search == SEARCH_CALLS)
        add_call(finder, name, address);
    else if (finder->tasks->is_wake(name))
        add_site(finder, address, (ProbeSite){.name = add_name(finder, "wake"), .role = SITE_WAKE});
    else
        add_poll(finder, name, address);
}

static bool holds_text(const ElfFile *file, const char *text)
{
    Extent constants = elf_image_section(&file->image, ".rodata");
    return constants.size && memmem(constants.bytes, constants.size, text, strlen(text));
}

static void find_functions(Finder *finder)
{
    symbol_table_each(finder->file->symbols, visit_function, finder);
    if (finder->file->debug_file)
        symbol_table_each(finder->file->debug_file->symbols, visit_function, finder);
    if (g_hash_table_size(finder->seen))
        return;
    if (finder->search == SEARCH_TOKIO && holds_text(finder->file, finder->tasks->source_file))
        refuse(finder, finder->tasks->subject,
               "the file is stripped; build it with `strip = false`, or install its debug file");
    if (finder->search == SEARCH_CALLS && finder->file->go && strchr(finder->pattern, '.'))
        refuse(finder, finder->pattern, GO_REFUSAL);
}

/* USDT */

static void visit_note(void *context, const UsdtNote *note)
{
    Finder *finder = context;
    ProbeSites *sites = finder->sites;
    g_autofree char *name = g_strconcat(note->provider, ":", note->name, NULL);
    if (finder->is_full || fnmatch(finder->pattern, name, 0) != 0)
        return;
    g_autoptr(GError) error = NULL;
    if (!usdt_note_check(&finder->file->image, note, &error)) {
        refuse(finder, name, error->message);
        return;
    }
    struct probe_arguments arguments = usdt_arguments(finder->file, note);
    finder->is_full |= sites->argument_count + arguments.count > G_N_ELEMENTS(sites->arguments);
    if (finder->is_full)
        return;
    add_site(finder, note->address,
             (ProbeSite){.semaphore = note->semaphore ? offset_of(finder, note->semaphore) : 0,
                         .name = add_name(finder, name),
                         .first_argument = sites->argument_count,
                         .argument_count = arguments.count,
                         .role = SITE_USDT});
    for (size_t i = 0; i < arguments.count; i++)
        sites->arguments[sites->argument_count++] = arguments.each[i];
}

void probe_sites_find(ProbeSites *sites, ElfFile *file, SiteSearch search, const char *pattern)
{
    memset(sites, 0, sizeof *sites);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    Finder finder = {sites, file, file->runtimes->tasks, search, pattern, seen};
    if (search == SEARCH_USDT)
        usdt_each_note(&file->image, visit_note, &finder);
    else
        find_functions(&finder);
    if (finder.is_full) {
        memset(sites, 0, sizeof *sites);
        refuse(&finder, search == SEARCH_TOKIO ? finder.tasks->subject : pattern,
               "that takes more than " G_STRINGIFY(MAX_PROBE_SITES) " probes in one file");
    }
}

bool probe_sites_are_valid(const ProbeSites *sites)
{
    if (sites->count > MAX_PROBE_SITES || sites->refusal[sizeof sites->refusal - 1] ||
        sites->text[sizeof sites->text - 1])
        return false;
    for (const ProbeSite *site = sites->sites; site < sites->sites + sites->count; site++)
        if (site->role >= SITE_ROLE_COUNT || site->name >= sizeof sites->text ||
            site->semaphore > UINT32_MAX || site->argument_count > MAX_PROBE_ARGUMENTS ||
            site->first_argument + site->argument_count > MAX_PROBE_SITES)
            return false;
    return true;
}
