#include "lib/symbols/folding.h"

#include "lib/symbols/demangle.h"

#define MAX_SHOWN 4
#define MAX_SHOWN_BYTES 200

typedef struct Census {
    bool by_folding_linker;
    GHashTable *names;
} Census;

static bool mentions(Extent text, const char *word)
{
    return text.size && memmem(text.bytes, text.size, word, strlen(word));
}

bool folding_linker_made(const ElfImage *image)
{
    Extent comment = elf_image_section(image, ".comment");
    return mentions(comment, "LLD") || mentions(comment, "mold") ||
           elf_image_section(image, ".note.gnu.gold-version").size;
}

/*
 * A symbol does not say which it is. But C++ and Rust seldom give a function two names, C libraries
 * begin theirs with an underscore or export them, and gcc folds only what is not exported.
 */
static void count_candidate(void *context, const char *name, const Elf64_Sym *symbol)
{
    Census *census = context;
    bool is_local = ELF64_ST_BIND(symbol->st_info) == STB_LOCAL;
    if (!symbol->st_size || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
        return;
    if (symbol_is_mangled(name))
        g_hash_table_add(census->names, demangle(name));
    else if (*name != '_' && (is_local || census->by_folding_linker))
        g_hash_table_add(census->names, g_strndup(name, strcspn(name, ".@")));
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

GPtrArray *folding_candidates(SymbolTable *table, uint64_t address, bool by_folding_linker)
{
    g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    symbol_table_each_at(table, address, count_candidate, &(Census){by_folding_linker, names});
    if (g_hash_table_size(names) < 2)
        return NULL;
    GPtrArray *candidates = g_ptr_array_new_with_free_func(g_free);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, names);
    for (void *name; g_hash_table_iter_next(&iterator, &name, NULL);)
        g_ptr_array_add(candidates, g_strdup(name));
    g_ptr_array_sort(candidates, compare_names);
    return candidates;
}

char *folding_name(const GPtrArray *candidates)
{
    GString *name = g_string_new(NULL);
    for (guint i = 0; i < MIN(candidates->len, MAX_SHOWN); i++)
        g_string_append_printf(name, "%s%.*s", i ? " or " : "", MAX_SHOWN_BYTES,
                               (const char *)candidates->pdata[i]);
    if (candidates->len > MAX_SHOWN)
        g_string_append_printf(name, " or %u more", candidates->len - MAX_SHOWN);
    return g_string_free(g_string_append(name, " [folded]"), false);
}
