/*
 * Brings the disk in line with the histories, one batch at a time and off the loop. A batch deletes
 * before it writes, so the disk budget holds at every moment. What cannot be written stays queued.
 */
#pragma once

#include "daemon/store/disk_queue.h"
#include "daemon/store/history.h"

typedef struct WriteBack WriteBack;

/* `histories` has each History by its name. `dated` is called when files have got their times. */
WriteBack *write_back_new(Volume *volume, GHashTable *histories, DiskCallback dated, void *context);

/* Blocks until all is written and synced that can be, and logs what cannot. */
void write_back_free(WriteBack *write_back);

/* Call after changing a history. The batch starts at the loop's next turn, so changes share it. */
void write_back_schedule(WriteBack *write_back);

/* Starts the batch now, and returns the queue that it is in. */
DiskQueue *write_back_start(WriteBack *write_back);

/* Has what is queued now synced as soon as it is written. */
void write_back_sync_soon(WriteBack *write_back);

/* Blocks until all is written that can be, without the pause before a retry. */
void write_back_drain(WriteBack *write_back);

uint64_t write_back_delay_ns(const WriteBack *write_back);
