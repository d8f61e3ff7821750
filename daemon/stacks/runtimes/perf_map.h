/*
 * An index of a perf map: lines of "START SIZE NAME" that a JIT appends as it makes code. A later
 * line outranks an earlier one. Names stay in the file until they are asked for.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct PerfMap PerfMap;

/* Takes the descriptor. All the maps that share `line_total` keep within one bound together. */
PerfMap *perf_map_new(int fd, size_t *line_total);
void perf_map_free(PerfMap *map);

typedef enum PerfMapState {
    PERF_MAP_CURRENT,
    PERF_MAP_BEHIND,   /* call again */
    PERF_MAP_REPLACED, /* it was deleted or rewritten, so open it anew */
} PerfMapState;

/* Reads a bounded amount of what is new. */
PerfMapState perf_map_read(PerfMap *map);

/* Lines are numbered from 1. This is the last that has been read. */
uint64_t perf_map_line_count(const PerfMap *map);

/* No line that has been read was written after this, on the monotonic clock. */
uint64_t perf_map_written_ns(const PerfMap *map);

/* The latest line in (after, before) that covers the address, or 0. */
uint64_t perf_map_find(const PerfMap *map, uint64_t address, uint64_t after, uint64_t before);

/* NULL if the file no longer has that line. */
char *perf_map_name(const PerfMap *map, uint64_t number);
