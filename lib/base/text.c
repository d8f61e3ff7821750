#include "lib/base/text.h"

#include <glib.h>
#include <stdbool.h>

/* Format characters include the ones that reverse the direction of the text after them. */
static bool acts_on_terminal(gunichar character)
{
    GUnicodeType type = g_unichar_type(character);
    return type == G_UNICODE_CONTROL || type == G_UNICODE_FORMAT ||
           type == G_UNICODE_LINE_SEPARATOR || type == G_UNICODE_PARAGRAPH_SEPARATOR;
}

char *text_printable(const char *bytes)
{
    g_autofree char *valid = g_utf8_make_valid(bytes, -1);
    GString *text = g_string_sized_new(strlen(valid));
    for (const char *next = valid; *next; next = g_utf8_next_char(next)) {
        gunichar character = g_utf8_get_char(next);
        if (!acts_on_terminal(character))
            g_string_append_unichar(text, character);
        else if (character < 0x80)
            g_string_append_printf(text, "\\x%02x", character);
        else
            g_string_append_printf(text, "\\u{%x}", character);
    }
    return g_string_free(text, false);
}

json_t *text_json(const char *bytes)
{
    if (!bytes)
        return json_null();
    g_autofree char *valid = g_utf8_make_valid(bytes, -1);
    return json_string(valid);
}

char *text_trimmed(const char *bytes, size_t length)
{
    g_autoptr(GRegex) ends =
        g_regex_new("^([ \\t]|\\xc2\\xa0)+|([ \\t]|\\xc2\\xa0)+$", G_REGEX_RAW, 0, NULL);
    return g_regex_replace_literal(ends, bytes, (gssize)length, 0, "", 0, NULL);
}
