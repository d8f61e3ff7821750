#include "daemon/kernel/cpus.h"

#include <stdbool.h>
#include <stdint.h>

GArray *cpus_parse(const char *list, unsigned possible)
{
    g_autoptr(GArray) cpus = g_array_new(false, false, sizeof(uint32_t));
    g_auto(GStrv) ranges = g_strsplit(list, ",", -1);
    for (char **range = ranges; *range; range++) {
        g_auto(GStrv) ends = g_strsplit(g_strchomp(*range), "-", 2);
        guint64 first, last;
        if (!ends[0] || !g_ascii_string_to_unsigned(ends[0], 10, 0, G_MAXINT, &first, NULL) ||
            !g_ascii_string_to_unsigned(ends[1] ?: ends[0], 10, first, G_MAXINT, &last, NULL))
            return NULL;
        for (uint32_t cpu = first; cpu <= last && cpu < possible; cpu++)
            g_array_append_val(cpus, cpu);
    }
    return cpus->len ? g_steal_pointer(&cpus) : NULL;
}

GArray *cpus_read(const char *set, unsigned possible)
{
    g_autofree char *path = g_build_filename("/sys/devices/system/cpu", set, NULL);
    g_autofree char *list = NULL;
    g_autofree char *all = g_strdup_printf("0-%u", possible - 1);
    GArray *cpus = g_file_get_contents(path, &list, NULL, NULL) ? cpus_parse(list, possible) : NULL;
    return cpus ?: cpus_parse(all, possible);
}
