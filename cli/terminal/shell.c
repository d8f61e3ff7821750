#include "cli/terminal/shell.h"

#include "lib/base/text.h"

static const char plain_characters[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "%+,-./:@_";

void shell_append_word(GString *command, const char *word)
{
    g_autofree char *printable = text_printable(word);
    if (*word && !word[strspn(word, plain_characters)]) {
        g_string_append_printf(command, " %s", word);
    } else if (g_str_equal(printable, word)) {
        g_autofree char *quoted = g_shell_quote(word);
        g_string_append_printf(command, " %s", quoted);
    } else {
        /*
         * Quotes are written in octal too, so a shell that lacks $'...' still sees one harmless
         * word.
         */
        g_string_append(command, " $'");
        for (; *word; word++) {
            if (strchr(plain_characters, *word))
                g_string_append_c(command, *word);
            else
                g_string_append_printf(command, "\\%03o", (guchar)*word);
        }
        g_string_append_c(command, '\'');
    }
}
