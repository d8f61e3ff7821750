/* Sends a trace to a client. A trace with files in it is sent from the store's queue for reading.
 */
#pragma once

#include "daemon/store/disk_queue.h"
#include "daemon/store/trace_chunk.h"

typedef struct Transfer Transfer;

typedef enum TransferState {
    TRANSFER_MORE,
    TRANSFER_DONE,
    TRANSFER_FAILED,
} TransferState;

typedef void (*TransferCallback)(void *context, TransferState state);

/* Takes the array of TraceChunks. */
Transfer *transfer_new(GPtrArray *chunks, DiskQueue *queue);

/* It may be called during a step, which then does not call back. */
void transfer_free(Transfer *transfer);

/* Sends as much as the nonblocking socket takes, and calls back, perhaps at once. */
void transfer_step(Transfer *transfer, int socket_fd, TransferCallback callback, void *context);
