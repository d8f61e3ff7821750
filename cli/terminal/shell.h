/* Commands that are printed for people to paste. */
#pragma once

#include <glib.h>

/* Appends a space and the word, in printable text that a shell reads back as the same bytes. */
void shell_append_word(GString *command, const char *word);
