#include "cli/terminal/wrapping.h"

#include "cli/analysis/stack_names.h"

#include <stdio.h>

#define LINE_WIDTH 100
#define MAX_PRINTED_FRAMES 64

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

void print_stack(const TraceStack *stack)
{
    g_auto(GStrv) names = stack_names(stack);
    guint count = g_strv_length(names);
    guint skipped = count > MAX_PRINTED_FRAMES ? count - MAX_PRINTED_FRAMES + 1 : 0;
    g_autoptr(GPtrArray) items = g_ptr_array_new_null_terminated(count + 1, g_free, true);
    for (guint i = 0; i < count; i++) {
        if (skipped && i == MAX_PRINTED_FRAMES * 3 / 4) {
            g_ptr_array_add(items, g_strdup_printf("(%u more)", skipped));
            i += skipped;
        }
        g_ptr_array_add(items, abridged_name(names[i]));
    }
    print_wrapped((char **)items->pdata, " <", STACK_INDENT);
}
