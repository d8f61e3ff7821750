/*
 * The data directory: every session's history, kept within one disk budget and the age limits.
 * Unless a function says that it blocks, it only changes the account, and the disk follows.
 */
#pragma once

#include "daemon/store/disk_queue.h"
#include "daemon/store/history_view.h"
#include "lib/digest/digest.h"
#include "lib/trace/writer.h"

typedef struct Store Store;

/* Creates the directory if need be, and holds it against other daemons. These two block. */
Store *store_open(const char *directory, GError **error);
void store_free(Store *store);

typedef struct StoreLimits {
    uint64_t max_bytes;  /* for all sessions' segments and digests */
    uint64_t max_age_ns; /* of full detail */
    uint64_t digest_age_ns;
    uint64_t segment_ns;
    uint64_t segment_bytes;
    uint64_t queue_bytes; /* of the writes that may wait in memory */
} StoreLimits;

/* Call before anything is written. New limits take effect at the next write or store_tidy(). */
void store_set_limits(Store *store, const StoreLimits *limits);

/* Applies the limits, and forgets the histories that are empty and not being recorded to. */
void store_tidy(Store *store);

/* Deletes all of a history that is not being recorded to. */
void store_discard(Store *store, const char *name);

const char *store_directory(const Store *store);
const char *store_boot_id(const Store *store);
uint64_t store_bytes(const Store *store);
uint64_t store_bytes_written(const Store *store);

/* In order of name. */
GList *store_histories(const Store *store);
History *store_find(const Store *store, const char *name);

/* These bracket a recording. With `ring_bytes`, its segments stay in that much memory. */
History *store_acquire(Store *store, const char *name, uint64_t ring_bytes);
void store_release(Store *store, History *history);

/* The length and the size at which a history's open segment should end. */
uint64_t store_segment_ns(const Store *store);
uint64_t store_segment_bytes(const Store *store, const History *history);

/* Deletes what retention chooses until the budget has that much to spare. */
bool store_make_room(Store *store, uint64_t bytes, GError **error);

/* Whether the write queue can take so much more of a history. */
bool store_check_queue(const Store *store, const History *history, size_t size, GError **error);

/* These two make room within the disk budget, and then queue all of it or none. */
bool store_append(Store *store, History *history, const void *bytes, size_t size, GError **error);
bool store_add_digest(Store *store, History *history, uint64_t number, const Digest *digest,
                      const TraceOrigin *origin, int64_t wall_offset_ns, GError **error);

/* Has what is queued written, from the loop's next turn. Call at each flush. */
void store_write_soon(Store *store);

/* Starts writing what is queued, and returns the queue in which to wait for that. */
DiskQueue *store_write_now(Store *store);

/* Has what is queued synced as soon as it is written. */
void store_sync_soon(Store *store);

/* Blocks until all that is queued is written, or has failed to be. */
void store_drain(Store *store);

/* Why a history's writes wait, if they do; else NULL. */
char *store_write_problem(const Store *store, const History *history);

/* Reads have a queue of their own, since a frozen or full disk can still be read. */
DiskQueue *store_read_queue(const Store *store);
bool store_reads_hang(const Store *store);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Store, store_free)
