#include "cli/terminal/wrapping.h"

#include <glib.h>
#include <stdio.h>

#define LINE_WIDTH 100

void print_wrapped(char **items, const char *separator, int indent)
{
    long room = LINE_WIDTH - indent - (long)strlen(separator);
    long used = 0;
    for (char **item = items; *item; item++) {
        long width = g_utf8_strlen(*item, -1);
        if (used && used + 1 + width > room) {
            putchar('\n');
            used = 0;
        }
        printf("%*s", used ? 1 : indent, "");
        if (width > room)
            printf("%.*s...", (int)(g_utf8_offset_to_pointer(*item, room - 3) - *item), *item);
        else
            fputs(*item, stdout);
        fputs(item[1] ? separator : "\n", stdout);
        used += (used ? 1 : 0) + width + (long)strlen(separator);
    }
}

void print_sentence(const char *printable, int indent)
{
    g_auto(GStrv) words = g_strsplit(printable, " ", -1);
    print_wrapped(words, "", indent);
}
