#include "daemon/control/transfer.h"

#include "lib/base/fd.h"

#include <fcntl.h>
#include <sys/sendfile.h>

/* A client that reads as fast as the daemon sends must not keep others waiting. */
#define STEP_BYTES (1 << 20)

struct Transfer {
    DiskQueue *queue; /* NULL if all is in memory */
    TransferCallback callback;
    void *context;

    /* These are the job's during a step. */
    GPtrArray *chunks;
    guint index;
    uint64_t offset;
    int socket_fd; /* a duplicate, since the connection may close its own */
    TransferState state;
};

Transfer *transfer_new(GPtrArray *chunks, DiskQueue *queue)
{
    Transfer *transfer = g_new(Transfer, 1);
    *transfer = (Transfer){.chunks = chunks, .socket_fd = -1};
    for (guint i = 0; i < chunks->len; i++) {
        if (((const TraceChunk *)chunks->pdata[i])->file_size)
            transfer->queue = queue;
    }
    return transfer;
}

static void release_chunks(void *context)
{
    g_ptr_array_unref(((Transfer *)context)->chunks);
}

void transfer_free(Transfer *transfer)
{
    if (!transfer)
        return;
    transfer->callback = NULL;
    if (transfer->queue) {
        disk_queue_submit(transfer->queue, release_chunks, g_free, transfer);
    } else {
        release_chunks(transfer);
        g_free(transfer);
    }
}

/* A file is opened when its turn comes, so that a long history needs one descriptor. */
static ssize_t send_some(const Transfer *transfer, TraceChunk *chunk)
{
    if (transfer->offset < chunk->file_size)
        return trace_chunk_open(chunk)
                   ? sendfile(transfer->socket_fd, chunk->fd, &(off_t){(off_t)transfer->offset},
                              MIN(chunk->file_size - transfer->offset, STEP_BYTES))
                   : 0;
    size_t size = 0;
    const void *bytes = trace_chunk_memory_at(chunk, transfer->offset, &size);
    return write(transfer->socket_fd, bytes, MIN(size, STEP_BYTES));
}

static void run_step(void *context)
{
    Transfer *transfer = context;
    for (size_t sent = 0; sent < STEP_BYTES && transfer->index < transfer->chunks->len;) {
        TraceChunk *chunk = transfer->chunks->pdata[transfer->index];
        ssize_t count = send_some(transfer, chunk);
        if (count <= 0) {
            transfer->state = count < 0 && errno == EAGAIN ? TRANSFER_MORE : TRANSFER_FAILED;
            return;
        }
        sent += count;
        transfer->offset += count;
        if (transfer->offset == chunk->size) {
            trace_chunk_unref(g_steal_pointer(&transfer->chunks->pdata[transfer->index++]));
            transfer->offset = 0;
        }
    }
    transfer->state = transfer->index < transfer->chunks->len ? TRANSFER_MORE : TRANSFER_DONE;
}

static void finish_step(void *context)
{
    Transfer *transfer = context;
    fd_close(&transfer->socket_fd);
    if (transfer->callback)
        transfer->callback(transfer->context, transfer->state);
}

void transfer_step(Transfer *transfer, int socket_fd, TransferCallback callback, void *context)
{
    transfer->callback = callback;
    transfer->context = context;
    transfer->socket_fd = fcntl(socket_fd, F_DUPFD_CLOEXEC, 0);
    if (transfer->queue) {
        disk_queue_submit(transfer->queue, run_step, finish_step, transfer);
    } else {
        run_step(transfer);
        finish_step(transfer);
    }
}
