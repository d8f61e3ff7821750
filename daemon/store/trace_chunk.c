#include "daemon/store/trace_chunk.h"

#include "lib/base/fd.h"
#include "lib/trace/block_file.h"

static void chunk_clear(gpointer pointer)
{
    TraceChunk *chunk = pointer;
    g_free(chunk->path);
    g_ptr_array_unref(chunk->buffers);
    fd_close(&chunk->fd);
}

TraceChunk *trace_chunk_ref(TraceChunk *chunk)
{
    return g_atomic_rc_box_acquire(chunk);
}

void trace_chunk_unref(TraceChunk *chunk)
{
    if (chunk)
        g_atomic_rc_box_release_full(chunk, chunk_clear);
}

GPtrArray *trace_chunks_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)trace_chunk_unref);
}

void trace_chunks_add(GPtrArray *chunks, const char *path, uint64_t file_size, GPtrArray *buffers)
{
    if (!file_size && (!buffers || !buffers->len))
        return;
    TraceChunk chunk = {g_strdup(path), file_size,
                        buffers ? g_ptr_array_ref(buffers) : g_ptr_array_new(), file_size,
                        .fd = -1};
    for (guint i = 0; i < chunk.buffers->len; i++)
        chunk.size += g_bytes_get_size(chunk.buffers->pdata[i]);
    g_ptr_array_add(chunks, g_atomic_rc_box_dup(sizeof chunk, &chunk));
}

void trace_chunks_add_bytes(GPtrArray *chunks, GBytes *bytes)
{
    g_autoptr(GPtrArray) buffers = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    g_ptr_array_add(buffers, g_bytes_ref(bytes));
    trace_chunks_add(chunks, NULL, 0, buffers);
}

uint64_t trace_chunks_size(const GPtrArray *chunks)
{
    uint64_t size = 0;
    for (guint i = 0; i < chunks->len; i++)
        size += ((const TraceChunk *)chunks->pdata[i])->size;
    return size;
}

const void *trace_chunk_memory_at(const TraceChunk *chunk, uint64_t offset, size_t *size)
{
    offset -= chunk->file_size;
    for (guint i = 0; i < chunk->buffers->len; i++) {
        size_t buffer_size;
        const char *buffer = g_bytes_get_data(chunk->buffers->pdata[i], &buffer_size);
        if (offset < buffer_size) {
            *size = buffer_size - offset;
            return buffer + offset;
        }
        offset -= buffer_size;
    }
    return NULL;
}

bool trace_chunk_open(TraceChunk *chunk)
{
    if (chunk->file_size && chunk->fd < 0)
        chunk->fd = open(chunk->path, TRACE_OPEN_FLAGS | O_NOFOLLOW);
    return !chunk->file_size || chunk->fd >= 0;
}

bool trace_chunk_read(const TraceChunk *chunk, uint64_t offset, void *bytes, size_t size)
{
    size_t done = offset < chunk->file_size ? MIN(size, chunk->file_size - offset) : 0;
    if (done && pread(chunk->fd, bytes, done, (off_t)offset) != (ssize_t)done)
        return false;
    for (size_t count; done < size; done += count) {
        const void *memory = trace_chunk_memory_at(chunk, offset + done, &count);
        if (!memory)
            return false;
        count = MIN(count, size - done);
        memcpy((char *)bytes + done, memory, count);
    }
    return true;
}
