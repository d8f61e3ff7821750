/* Bytes of a trace to hand to a reader. Chunks in order make a valid trace file. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* The start of a file, which retention may delete at any time, and then bytes that are in memory.
 */
typedef struct TraceChunk {
    char *path;
    uint64_t file_size; /* 0 if all is in memory */
    GPtrArray *buffers; /* of GBytes */
    uint64_t size;      /* in all */
    int fd;             /* -1 until the file is opened */
} TraceChunk;

/* An array that holds a reference to each chunk. Dropping the last one closes the chunk's file. */
GPtrArray *trace_chunks_new(void);
TraceChunk *trace_chunk_ref(TraceChunk *chunk);
void trace_chunk_unref(TraceChunk *chunk);

/* `buffers` may be NULL. An empty chunk is left out. */
void trace_chunks_add(GPtrArray *chunks, const char *path, uint64_t file_size, GPtrArray *buffers);
void trace_chunks_add_bytes(GPtrArray *chunks, GBytes *bytes);
uint64_t trace_chunks_size(const GPtrArray *chunks);

/* The run of bytes in memory that starts at `offset`, which is not within the file; or NULL. */
const void *trace_chunk_memory_at(const TraceChunk *chunk, uint64_t offset, size_t *size);

/* These two block, if the chunk has a file. An open chunk is safe from retention. */
bool trace_chunk_open(TraceChunk *chunk);
bool trace_chunk_read(const TraceChunk *chunk, uint64_t offset, void *bytes, size_t size);
