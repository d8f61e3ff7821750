/* Bytes of a trace to hand to a reader. Chunks in order make a valid trace file. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* The first `size` bytes of a file, which retention may delete at any time, or bytes in memory. */
typedef struct TraceChunk {
    char *path;
    GBytes *bytes;
    uint64_t size;
} TraceChunk;

/* An array that owns the chunks added to it. */
GPtrArray *trace_chunks_new(void);
void trace_chunks_add_file(GPtrArray *chunks, const char *path, uint64_t size);
void trace_chunks_add_bytes(GPtrArray *chunks, GBytes *bytes);
uint64_t trace_chunks_size(const GPtrArray *chunks);
