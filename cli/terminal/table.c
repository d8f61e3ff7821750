#include "cli/terminal/table.h"

#include "cli/terminal/output.h"

#include <stdio.h>

#define COLUMN_GAP 2
#define LINE_WIDTH 100
#define MIN_WRAPPED_WIDTH 16

typedef struct Column {
    bool right_aligned;
    bool wraps;
    unsigned width;
} Column;

struct Table {
    GArray *columns;
    GPtrArray *cells; /* row by row, the headings first */
    bool has_headings;
};

static unsigned character_width(const char *text)
{
    gunichar character = g_utf8_get_char(text);
    if (g_unichar_iszerowidth(character))
        return 0;
    return g_unichar_iswide(character) ? 2 : 1;
}

static unsigned display_width(const char *text)
{
    unsigned width = 0;
    for (; *text; text = g_utf8_next_char(text))
        width += character_width(text);
    return width;
}

Table *table_new(const char *heading, ...)
{
    Table *table = g_new0(Table, 1);
    table->columns = g_array_new(false, false, sizeof(Column));
    table->cells = g_ptr_array_new_with_free_func(g_free);

    va_list headings;
    va_start(headings, heading);
    for (; heading; heading = va_arg(headings, const char *)) {
        Column column = {.right_aligned = *heading == '>'};
        g_array_append_val(table->columns, column);
        table_cell(table, "%s", heading + column.right_aligned);
        table->has_headings |= heading[column.right_aligned] != '\0';
    }
    va_end(headings);
    return table;
}

void table_free(Table *table)
{
    if (!table)
        return;
    g_array_unref(table->columns);
    g_ptr_array_unref(table->cells);
    g_free(table);
}

void table_cell(Table *table, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = printable_vformat(format, arguments);
    va_end(arguments);

    Column *column =
        &g_array_index(table->columns, Column, table->cells->len % table->columns->len);
    column->width = MAX(column->width, display_width(text));
    g_ptr_array_add(table->cells, text);
}

void table_wrap_column(Table *table, unsigned column)
{
    g_array_index(table->columns, Column, column).wraps = true;
}

static unsigned printed_width(const Table *table, const Column *column, unsigned indent)
{
    unsigned others = indent;
    for (unsigned i = 0; i < table->columns->len; i++) {
        const Column *other = &g_array_index(table->columns, Column, i);
        others += other == column ? 0 : other->width + COLUMN_GAP;
    }
    unsigned room = LINE_WIDTH - MIN(others, LINE_WIDTH - MIN_WRAPPED_WIDTH);
    return column->wraps ? MIN(column->width, room) : column->width;
}

/* Takes as much as fits from the front of `rest`, up to a space if there is one. */
static char *take_line(const char **rest, unsigned width)
{
    const char *start = *rest;
    const char *end = start;
    for (unsigned used = 0; *end && (used += character_width(end)) <= width;)
        end = g_utf8_next_char(end);
    const char *space = *end ? memrchr(start, ' ', end - start + 1) : NULL;
    *rest = space ? space + 1 : end;
    return g_strndup(start, (space ? space : end) - start);
}

/* `rests` has what remains of each cell. Returns whether the row needs another line. */
static bool print_line(const Table *table, const char **rests, unsigned indent, bool is_heading)
{
    g_autoptr(GString) line = g_string_new(NULL);
    bool has_more = false;
    for (unsigned i = 0; i < table->columns->len && rests[i]; i++) {
        const Column *column = &g_array_index(table->columns, Column, i);
        unsigned width = printed_width(table, column, indent);
        g_autofree char *text = take_line(&rests[i], width);
        int padding = (int)(width - display_width(text));
        int before = column->right_aligned ? padding : 0;
        g_string_append_printf(line, "%*s%s%*s", before, "", text, padding - before + COLUMN_GAP,
                               "");
        has_more |= *rests[i] != '\0';
    }
    printf("%*s%s%s%s\n", (int)indent, "", is_heading ? output_style(STYLE_BOLD) : "",
           g_strchomp(line->str), is_heading ? output_style(STYLE_PLAIN) : "");
    return has_more;
}

void table_print(const Table *table, unsigned indent)
{
    unsigned columns = table->columns->len;
    for (unsigned first = table->has_headings ? 0 : columns; first < table->cells->len;
         first += columns) {
        g_autofree const char **rests = g_new0(const char *, columns);
        for (unsigned i = 0; i < columns && first + i < table->cells->len; i++)
            rests[i] = table->cells->pdata[first + i];
        while (print_line(table, rests, indent, first == 0))
            continue;
    }
}
