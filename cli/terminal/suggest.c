#include "cli/terminal/suggest.h"

#include <glib.h>
#include <stdbool.h>

#define MAX_EDITS 2

/* An edit inserts, deletes or replaces a letter, or swaps two neighbours. */
static bool is_within(const char *a, const char *b, size_t edits)
{
    for (; *a && g_ascii_tolower(*a) == *b; a++)
        b++;
    if (!*a || !*b)
        return strlen(a) + strlen(b) <= edits;
    if (edits-- == 0)
        return false;
    bool swapped = a[0] == b[1] && a[1] == b[0];
    return is_within(a + 1, b, edits) || is_within(a, b + 1, edits) ||
           is_within(a + 1, b + 1, edits) || (swapped && is_within(a + 2, b + 2, edits));
}

const char *suggest_word(const char *typed, const char *const *words)
{
    size_t length = strlen(typed);
    for (const char *const *word = words; *word; word++)
        if (length > 1 && g_str_has_prefix(*word, typed))
            return *word;
    for (size_t edits = 0; edits <= MAX_EDITS && 2 * edits < length; edits++)
        for (const char *const *word = words; *word; word++)
            if (is_within(typed, *word, edits))
                return *word;
    return NULL;
}
