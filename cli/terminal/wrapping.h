/* Prints lists and sentences, indented and broken to fit 100 columns. */
#pragma once

/* Takes printable items, breaks lines between them, and shortens any that is too long. */
void print_wrapped(char **items, const char *separator, int indent);
void print_sentence(const char *printable, int indent);
