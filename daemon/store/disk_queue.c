#include "daemon/store/disk_queue.h"

#include "lib/base/clock.h"

typedef struct Job {
    DiskCallback work; /* NULL ends the thread */
    DiskCallback done;
    void *context;
    uint64_t submitted_ns;
} Job;

typedef struct Waiter {
    DiskQueue *queue;
    uint64_t done_count; /* that it waits for, unless the queue empties first */
    DiskCallback callback;
    void *context;
    guint timer;
} Waiter;

struct DiskQueue {
    GSource source; /* ready when `worked` has a job */
    GThread *thread;
    GAsyncQueue *submitted;
    GAsyncQueue *worked;

    /* These are the main thread's alone. */
    GQueue unfinished;
    GQueue waiters; /* in order of done_count */
    uint64_t done_count;
};

static gpointer run_thread(gpointer context)
{
    DiskQueue *queue = context;
    for (Job *job; (job = g_async_queue_pop(queue->submitted))->work;) {
        job->work(job->context);
        g_async_queue_push(queue->worked, job);
        g_source_set_ready_time(&queue->source, 0);
    }
    return NULL;
}

static void finish(DiskQueue *queue, Job *job)
{
    g_queue_pop_head(&queue->unfinished);
    queue->done_count++;
    if (job->done)
        job->done(job->context);
    g_free(job);
}

static gboolean release_waiter(gpointer context)
{
    g_autofree Waiter *waiter = context;
    g_source_remove(waiter->timer);
    g_queue_remove(&waiter->queue->waiters, waiter);
    waiter->callback(waiter->context);
    return G_SOURCE_REMOVE;
}

static void release_waiters(DiskQueue *queue)
{
    for (Waiter *waiter; (waiter = g_queue_peek_head(&queue->waiters)) &&
                         (waiter->done_count <= queue->done_count || !queue->unfinished.length);)
        release_waiter(waiter);
}

/* Jobs that `done` submits are left for the next turn, so that the rings get theirs. */
static gboolean dispatch(GSource *source, G_GNUC_UNUSED GSourceFunc callback,
                         G_GNUC_UNUSED gpointer context)
{
    DiskQueue *queue = (DiskQueue *)source;
    g_source_set_ready_time(source, -1);
    for (int count = g_async_queue_length(queue->worked); count > 0; count--)
        finish(queue, g_async_queue_pop(queue->worked));
    release_waiters(queue);
    return G_SOURCE_CONTINUE;
}

DiskQueue *disk_queue_new(const char *thread_name)
{
    static GSourceFuncs functions = {.dispatch = dispatch};
    DiskQueue *queue = (DiskQueue *)g_source_new(&functions, sizeof(DiskQueue));
    queue->submitted = g_async_queue_new();
    queue->worked = g_async_queue_new();
    g_source_attach(&queue->source, NULL);
    queue->thread = g_thread_new(thread_name, run_thread, queue);
    return queue;
}

void disk_queue_free(DiskQueue *queue)
{
    if (!queue)
        return;
    disk_queue_drain(queue);
    release_waiters(queue);
    Job last = {0};
    g_async_queue_push(queue->submitted, &last);
    g_thread_join(queue->thread);
    g_async_queue_unref(queue->submitted);
    g_async_queue_unref(queue->worked);
    g_source_destroy(&queue->source);
    g_source_unref(&queue->source);
}

void disk_queue_submit(DiskQueue *queue, DiskCallback work, DiskCallback done, void *job)
{
    Job *entry = g_memdup2(&(Job){work, done, job, monotonic_ns()}, sizeof(Job));
    g_queue_push_tail(&queue->unfinished, entry);
    g_async_queue_push(queue->submitted, entry);
}

uint64_t disk_queue_delay_ns(const DiskQueue *queue)
{
    const GList *oldest = queue->unfinished.head;
    return oldest ? monotonic_ns() - ((const Job *)oldest->data)->submitted_ns : 0;
}

void disk_queue_after(DiskQueue *queue, uint64_t deadline_ns, DiskCallback callback, void *context)
{
    uint64_t now_ns = monotonic_ns();
    if (!queue->unfinished.length || now_ns + disk_queue_delay_ns(queue) >= deadline_ns) {
        callback(context);
        return;
    }
    Waiter *waiter = g_new(Waiter, 1);
    *waiter = (Waiter){
        .queue = queue,
        .done_count = queue->done_count + queue->unfinished.length + 1,
        .callback = callback,
        .context = context,
        .timer = g_timeout_add((deadline_ns - now_ns) / NS_PER_MS, release_waiter, waiter),
    };
    g_queue_push_tail(&queue->waiters, waiter);
}

void disk_queue_drain(DiskQueue *queue)
{
    while (queue->unfinished.length)
        finish(queue, g_async_queue_pop(queue->worked));
}
