#include "daemon/targets/task_scan.h"

#include "lib/base/fd.h"

#define THREADS_PER_STEP 16

struct TaskScan {
    Kernel *kernel;
    GQueue queue;        /* of pids, and of negated tids */
    GHashTable *waiting; /* the same, as a set */
    int iterator_fd;     /* of the scan that is under way, or -1 */
    uint64_t requested;
    uint64_t completed;
};

TaskScan *task_scan_new(Kernel *kernel)
{
    TaskScan *scan = g_new(TaskScan, 1);
    *scan =
        (TaskScan){.kernel = kernel, .waiting = g_hash_table_new(NULL, NULL), .iterator_fd = -1};
    return scan;
}

void task_scan_free(TaskScan *scan)
{
    if (!scan)
        return;
    fd_close(&scan->iterator_fd);
    g_queue_clear(&scan->queue);
    g_hash_table_unref(scan->waiting);
    g_free(scan);
}

void task_scan_request(TaskScan *scan, pid_t pid)
{
    if (!g_hash_table_add(scan->waiting, GINT_TO_POINTER(pid)))
        return;
    g_queue_push_tail(&scan->queue, GINT_TO_POINTER(pid));
    scan->requested++;
}

void task_scan_request_thread(TaskScan *scan, pid_t tid)
{
    task_scan_request(scan, -tid);
}

/* If a process cannot be scanned, its threads stay in an unknown state until they next run. */
void task_scan_step(TaskScan *scan)
{
    char threads[THREADS_PER_STEP];
    for (size_t room = sizeof threads; room && scan->completed < scan->requested;) {
        if (scan->iterator_fd < 0) {
            pid_t id = GPOINTER_TO_INT(g_queue_pop_head(&scan->queue));
            g_hash_table_remove(scan->waiting, GINT_TO_POINTER(id));
            scan->iterator_fd = scan->kernel->ops->open_scan(scan->kernel, ABS(id), id < 0);
        }
        ssize_t count = scan->iterator_fd < 0 ? 0 : read(scan->iterator_fd, threads, room);
        if (count > 0) {
            room -= count;
        } else {
            fd_close(&scan->iterator_fd);
            scan->completed++;
        }
    }
}

uint64_t task_scan_requested(const TaskScan *scan)
{
    return scan->requested;
}

uint64_t task_scan_completed(const TaskScan *scan)
{
    return scan->completed;
}
