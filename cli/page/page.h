/*
 * Writes an HTML file that needs nothing but itself. Its data is compressed and in base64, so no
 * name can act as markup, and its policy admits one script, one style sheet and no request.
 */
#pragma once

#include "cli/analysis/profile.h"

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

typedef enum PageKind {
    PAGE_TIMELINE,
    PAGE_FLAME_GRAPH,
} PageKind;

/* An unsigned member of a table's rows. Values must be below 2^52. */
typedef struct Column {
    const char *name;
    size_t offset;
    size_t size;
    bool is_sorted; /* or nearly sorted: differences are stored, since they are shorter */
} Column;

#define COLUMN(Row, member, name, is_sorted)                                                       \
    {                                                                                              \
        name, offsetof(Row, member), sizeof(((Row *)0)->member), is_sorted                         \
    }

typedef struct Page Page;

Page *page_new(PageKind kind);
void page_free(Page *page);

/* Values for a page. Text is made printable, and NULL is "". */
json_t *page_text(const char *bytes);
json_t *page_number(uint64_t number);

/* Sets a member of the object that web/payload.js reads, and takes over the value. */
void page_set(Page *page, const char *name, json_t *value);

/* The script gets an array for each column, added to any object of that name. `columns` ends
 * with {0}. */
void page_set_table(Page *page, const char *name, const Column *columns, const GArray *rows);

/* A failed write is left in the stream's ferror(). */
void page_write(const Page *page, FILE *stream);

/* A page with only a flame graph, of lines like `root;...;leaf VALUE`. */
void page_write_flame_graph(const char *title, const char *folded, ProfileKind kind, FILE *stream);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Page, page_free)
