#include "daemon/store/trace_chunk.h"

static void chunk_free(gpointer pointer)
{
    TraceChunk *chunk = pointer;
    g_free(chunk->path);
    g_bytes_unref(chunk->bytes);
    g_free(chunk);
}

GPtrArray *trace_chunks_new(void)
{
    return g_ptr_array_new_with_free_func(chunk_free);
}

void trace_chunks_add_file(GPtrArray *chunks, const char *path, uint64_t size)
{
    if (size)
        g_ptr_array_add(chunks, g_memdup2(&(TraceChunk){.path = g_strdup(path), .size = size},
                                          sizeof(TraceChunk)));
}

void trace_chunks_add_bytes(GPtrArray *chunks, GBytes *bytes)
{
    size_t size = g_bytes_get_size(bytes);
    if (size)
        g_ptr_array_add(chunks, g_memdup2(&(TraceChunk){.bytes = g_bytes_ref(bytes), .size = size},
                                          sizeof(TraceChunk)));
}

uint64_t trace_chunks_size(const GPtrArray *chunks)
{
    uint64_t size = 0;
    for (guint i = 0; i < chunks->len; i++)
        size += ((const TraceChunk *)chunks->pdata[i])->size;
    return size;
}
