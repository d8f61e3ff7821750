/*
 * Saves the snapshots of trigger hits, off the loop. A hit is noted in state/hits/ at once, so that
 * the next daemon saves it if this one does not. Each hit ends up saved and synced, or counted.
 */
#pragma once

#include "daemon/store/store.h"
#include "daemon/triggers/trigger_hit.h"

typedef struct Snapshots Snapshots;

Snapshots *snapshots_open(Store *store, uint64_t max_bytes, GError **error);

/* Takes up the last daemon's hits. Call before store_tidy(), which may delete their segments. */
void snapshots_recover(Snapshots *snapshots);

/* Blocks while it tries once more to save each snapshot that waits. */
void snapshots_free(Snapshots *snapshots);

void snapshots_set_budget(Snapshots *snapshots, uint64_t max_bytes);

typedef struct SnapshotCounts {
    uint64_t bytes;   /* of those that are saved */
    uint64_t pending; /* hits that look forward, or wait for the disk */
    uint64_t failed;  /* hits that will never have a snapshot */
} SnapshotCounts;

SnapshotCounts snapshots_counts(const Snapshots *snapshots);

/* Notices the snapshots that somebody has deleted, by a job in the queue that it returns. */
DiskQueue *snapshots_refresh(Snapshots *snapshots);

/* The queue in which hits are noted. */
DiskQueue *snapshots_hit_queue(const Snapshots *snapshots);

/* The objects of docs/protocol.md, oldest first: all for root, and otherwise the reader's own. */
json_t *snapshots_describe(const Snapshots *snapshots, uid_t reader);

/* A snapshot as TraceChunks, or NULL if the reader has none of that name. */
GPtrArray *snapshots_chunks(const Snapshots *snapshots, const char *name, uid_t reader);

/* Whether a session has a hit whose events it has yet to flush. */
bool snapshots_await_flush(const Snapshots *snapshots, const char *session);

/* A snapshot from its trigger hit until it is saved. */
typedef struct PendingSnapshot PendingSnapshot;

/* Takes the hit's strings. */
PendingSnapshot *pending_snapshot_new(Snapshots *snapshots, TriggerHit hit, uint64_t since_ns,
                                      uint64_t until_ns);

/* Call after each flush. It gets hold of the session's trace, which is then safe from retention. */
void pending_snapshot_gather(PendingSnapshot *pending);

/* Gathers for the last time, saves in the background, logs the outcome and frees `pending`. */
void pending_snapshot_save(PendingSnapshot *pending);
