#include "daemon/control/trace_request.h"

#define PATIENCE_SECONDS 20

typedef struct Request {
    Store *store;
    TraceFound found; /* NULL once it has been called */
    void *context;
    guint timer;

    /* These are the job's while it runs. */
    HistoryQuery *query; /* NULL for a snapshot */
    GPtrArray *chunks;
    GError *error;
} Request;

/* The first file is the one that retention takes next, so it is opened before the reply is sent. */
static void find_chunks(void *context)
{
    Request *request = context;
    for (int tries = request->query ? 3 : 1; tries > 0; tries--) {
        g_clear_error(&request->error);
        if (request->query) {
            g_clear_pointer(&request->chunks, g_ptr_array_unref);
            request->chunks = history_query_run(request->query);
        }
        TraceChunk *first = request->chunks->len ? request->chunks->pdata[0] : NULL;
        if (!first || trace_chunk_open(first))
            return;
        fail_errno(&request->error, "cannot read %s", first->path);
    }
}

static gboolean give_up(gpointer context)
{
    Request *request = context;
    g_autoptr(GError) error = NULL;
    fail(&error, ERROR_FAILED, "the disk of %s does not answer; recording goes on in memory",
         store_directory(request->store));
    request->timer = 0;
    request->found(request->context, NULL, 0, error);
    request->found = NULL;
    return G_SOURCE_REMOVE;
}

static void finish(void *context)
{
    g_autofree Request *request = context;
    g_clear_handle_id(&request->timer, g_source_remove);
    GPtrArray *chunks = request->chunks ?: trace_chunks_new();
    uint64_t bytes = trace_chunks_size(chunks);
    Transfer *transfer = transfer_new(chunks, store_read_queue(request->store));
    if (!request->found || request->error)
        g_clear_pointer(&transfer, transfer_free);
    if (request->found)
        request->found(request->context, transfer, bytes, request->error);
    history_query_free(request->query);
    g_clear_error(&request->error);
}

static void start(Request description)
{
    Request *request = g_memdup2(&description, sizeof description);
    if (request->query && !history_query_needs_disk(request->query)) {
        find_chunks(request);
        finish(request);
    } else if (store_reads_hang(request->store)) {
        /* No file is open yet, so the chunks can be freed here. */
        g_clear_pointer(&request->chunks, g_ptr_array_unref);
        give_up(request);
        finish(request);
    } else {
        request->timer = g_timeout_add_seconds(PATIENCE_SECONDS, give_up, request);
        disk_queue_submit(store_read_queue(request->store), find_chunks, finish, request);
    }
}

void trace_request_history(Store *store, HistoryQuery *query, TraceFound found, void *context)
{
    start((Request){store, found, context, .query = query});
}

void trace_request_snapshot(Store *store, GPtrArray *chunks, TraceFound found, void *context)
{
    start((Request){store, found, context, .chunks = chunks});
}
