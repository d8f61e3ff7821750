/* Columns of text, aligned by the width that they take on a terminal. */
#pragma once

#include <glib.h>

typedef struct Table Table;

/*
 * Takes a heading for each column. One that starts with '>' aligns its column to the right. If all
 * are empty, the table has no line of headings.
 */
Table *table_new(const char *heading, ...) G_GNUC_NULL_TERMINATED;
void table_free(Table *table);

/* Fills the next cell, row by row, with text that is made printable. */
void table_cell(Table *table, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Lets one column's text run on over further lines, so that the table fits 100 columns. */
void table_wrap_column(Table *table, unsigned column);

void table_print(const Table *table, unsigned indent);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Table, table_free)
