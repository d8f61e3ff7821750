/*
 * A thread that runs jobs in order. Any call on the data directory can block for good, even
 * close(), so the daemon's loop leaves them all to such threads. A job shares no mutable state with
 * the loop.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

typedef struct DiskQueue DiskQueue;
typedef void (*DiskCallback)(void *context);

DiskQueue *disk_queue_new(const char *thread_name);

/* Drains the queue, and then calls those who still wait. */
void disk_queue_free(DiskQueue *queue);

/* Calls `work` on the queue's thread, and afterwards `done`, if not NULL, from the main context. */
void disk_queue_submit(DiskQueue *queue, DiskCallback work, DiskCallback done, void *job);

/* For how long the oldest unfinished job has been in the queue; 0 if there is none. */
uint64_t disk_queue_delay_ns(const DiskQueue *queue);

/*
 * Calls back, perhaps at once, when the jobs so far are done, and the one that their `done` may
 * submit. It gives up at `deadline_ns`, and at once if the queue's delay is already that long.
 */
void disk_queue_after(DiskQueue *queue, uint64_t deadline_ns, DiskCallback callback, void *context);

/* Blocks until the queue is empty. This is for the daemon's start and stop, when no loop runs. */
void disk_queue_drain(DiskQueue *queue);
