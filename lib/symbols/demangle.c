#include "lib/symbols/demangle.h"

#include <glib.h>
#include <libiberty/demangle.h>

char *demangle(const char *symbol)
{
    g_autofree char *bare = g_strndup(symbol, strcspn(symbol, "@"));
    char *suffix = strstr(bare, ".llvm.");
    if (suffix)
        *suffix = '\0';
    char *name = cplus_demangle(bare, DMGL_AUTO);
    return name ? name : g_steal_pointer(&bare);
}

bool symbol_is_mangled(const char *symbol)
{
    return g_str_has_prefix(symbol, "_Z") || g_str_has_prefix(symbol, "_R");
}
