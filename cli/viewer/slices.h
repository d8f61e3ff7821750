/*
 * Sums amounts by thread and slice of an axis, in bounded memory. As it fills up the slices widen,
 * and once they are few the lightest cells give up their details. No amount is ever lost.
 */
#pragma once

#include "cli/page/page.h"

typedef struct Cell {
    uint32_t thread;
    uint32_t slice;
    uint32_t display;
    uint32_t detail;       /* a stack or a CPU */
    uint32_t rough_detail; /* replaces `detail` when room is short */
    uint64_t amount;
} Cell;

typedef struct SliceLimits {
    uint64_t least_width;
    unsigned few_slices;
    unsigned cells;
    uint32_t other_detail;
} SliceLimits;

typedef struct Slices {
    GHashTable *cells;
    SliceLimits limits;
    uint64_t length; /* of the axis */
    uint64_t width;  /* of a slice: the least width times a power of two */
    bool is_rough;   /* some details were given up */
} Slices;

Slices slices_make(uint64_t length, SliceLimits limits);
void slices_clear(Slices *slices);

/* Both ignore the cell's slice. The second adds its amount for each unit of the stretch. */
void slices_add(Slices *slices, Cell cell, uint64_t position);
void slices_add_stretch(Slices *slices, Cell cell, uint64_t start, uint64_t end);

/* As a table, by thread and then by slice. */
void slices_put(const Slices *slices, Page *page, const char *name);
