#include "cli/viewer/slices.h"

#include "cli/viewer/display_state.h"
#include "lib/base/clock.h"

#include <string.h>

#define MAX_SLICES 65536
#define LEAST_MERGED 5

/* To compare cells of samples with cells of time. */
#define SAMPLE_WEIGHT_NS (10 * NS_PER_MS)

static const Column columns[] = {
    COLUMN(Cell, thread, "thread", true),    COLUMN(Cell, slice, "slice", true),
    COLUMN(Cell, display, "display", false), COLUMN(Cell, detail, "detail", false),
    COLUMN(Cell, amount, "amount", false),   {0},
};

static guint hash_cell(const void *data)
{
    const Cell *cell = data;
    return ((cell->thread * 0x9e3779b1U + cell->slice) * 0x85ebca6bU + cell->detail) * 31 +
           cell->display;
}

static gboolean is_same_cell(const void *a, const void *b)
{
    return memcmp(a, b, offsetof(Cell, rough_detail)) == 0;
}

static GHashTable *new_cells(void)
{
    return g_hash_table_new_full(hash_cell, is_same_cell, g_free, NULL);
}

Slices slices_make(uint64_t length, SliceLimits limits)
{
    Slices slices = {new_cells(), limits, length, limits.least_width};
    while (length / slices.width >= MAX_SLICES)
        slices.width *= 2;
    return slices;
}

void slices_clear(Slices *slices)
{
    g_clear_pointer(&slices->cells, g_hash_table_unref);
}

static void merge(Slices *slices, Cell cell)
{
    Cell *sum = g_hash_table_lookup(slices->cells, &cell);
    if (sum)
        sum->amount += cell.amount;
    else
        g_hash_table_add(slices->cells, g_memdup2(&cell, sizeof(cell)));
}

static GArray *copy_cells(const Slices *slices)
{
    GArray *cells = g_array_sized_new(false, false, sizeof(Cell), g_hash_table_size(slices->cells));
    GHashTableIter iterator;
    void *cell;
    g_hash_table_iter_init(&iterator, slices->cells);
    while (g_hash_table_iter_next(&iterator, &cell, NULL))
        g_array_append_vals(cells, cell, 1);
    return cells;
}

static void replace_cells(Slices *slices, const GArray *cells)
{
    g_hash_table_remove_all(slices->cells);
    for (guint i = 0; i < cells->len; i++)
        merge(slices, g_array_index(cells, Cell, i));
}

static void widen(Slices *slices)
{
    g_autoptr(GArray) cells = copy_cells(slices);
    for (guint i = 0; i < cells->len; i++)
        g_array_index(cells, Cell, i).slice /= 2;
    replace_cells(slices, cells);
    slices->width *= 2;
}

static int lightest_first(const void *a, const void *b)
{
    const Cell *first = a, *second = b;
    uint64_t first_ns = first->amount * (first->display == DISPLAY_SAMPLE ? SAMPLE_WEIGHT_NS : 1);
    uint64_t second_ns =
        second->amount * (second->display == DISPLAY_SAMPLE ? SAMPLE_WEIGHT_NS : 1);
    return (first_ns > second_ns) - (first_ns < second_ns);
}

static Cell roughened(Cell cell)
{
    cell.detail = cell.rough_detail;
    return cell;
}

/* Has the lightest cells, up to half of all, give up their details where that merges several. */
static void roughen(Slices *slices, bool is_last_resort)
{
    g_autoptr(GArray) cells = copy_cells(slices);
    g_array_sort(cells, lightest_first);
    Slices counts = {new_cells()};
    for (guint i = 0; i < cells->len; i++) {
        Cell *cell = &g_array_index(cells, Cell, i);
        if (is_last_resort)
            cell->rough_detail = slices->limits.other_detail;
        Cell one = roughened(*cell);
        one.amount = 1;
        merge(&counts, one);
    }
    for (guint i = 0, left = cells->len / 2; i < cells->len && left > 0; i++) {
        Cell *cell = &g_array_index(cells, Cell, i), rough = roughened(*cell);
        const Cell *count = g_hash_table_lookup(counts.cells, &rough);
        if (cell->detail != rough.detail && count->amount >= LEAST_MERGED) {
            *cell = rough;
            slices->is_rough = true;
            left--;
        }
    }
    slices_clear(&counts);
    replace_cells(slices, cells);
}

static bool has_room(const Slices *slices)
{
    return g_hash_table_size(slices->cells) <= slices->limits.cells / 4 * 3;
}

static void make_room(Slices *slices)
{
    while (!has_room(slices) && slices->length / slices->width >= slices->limits.few_slices)
        widen(slices);
    if (!has_room(slices))
        roughen(slices, false);
    while (!has_room(slices) && slices->width <= slices->length)
        widen(slices);
    if (!has_room(slices))
        roughen(slices, true);

    /* What is left is a few cells for each thread and state, of which there can only be so many. */
    if (!has_room(slices))
        slices->limits.cells = g_hash_table_size(slices->cells) / 3 * 4 + 4;
}

void slices_add(Slices *slices, Cell cell, uint64_t position)
{
    cell.slice = position / slices->width;
    merge(slices, cell);
    if (g_hash_table_size(slices->cells) > slices->limits.cells)
        make_room(slices);
}

void slices_add_stretch(Slices *slices, Cell cell, uint64_t start, uint64_t end)
{
    uint64_t rate = cell.amount;
    while (rate && start < end) {
        uint64_t edge = MIN(end, (start / slices->width + 1) * slices->width);
        cell.amount = rate * (edge - start);
        slices_add(slices, cell, start);
        start = edge;
    }
}

static int by_place(const void *a, const void *b)
{
    const Cell *first = a, *second = b;
    if (first->thread != second->thread)
        return first->thread < second->thread ? -1 : 1;
    if (first->slice != second->slice)
        return first->slice < second->slice ? -1 : 1;
    if (first->display != second->display)
        return first->display < second->display ? -1 : 1;
    return (first->detail > second->detail) - (first->detail < second->detail);
}

void slices_put(const Slices *slices, Page *page, const char *name)
{
    g_autoptr(GArray) rows = copy_cells(slices);
    g_array_sort(rows, by_place);
    page_set(
        page, name,
        json_pack("{s:o, s:b}", "width", page_number(slices->width), "isRough", slices->is_rough));
    page_set_table(page, name, columns, rows);
}
