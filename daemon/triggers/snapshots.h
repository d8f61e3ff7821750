/* The snapshots that triggers save under DIR/snapshots, within a disk budget of their own. */
#pragma once

#include "daemon/store/store.h"
#include "daemon/triggers/snapshot_dir.h"

typedef struct Snapshots Snapshots;

Snapshots *snapshots_open(Store *store, uint64_t max_bytes, GError **error);

/* Finishes those that are being saved. */
void snapshots_free(Snapshots *snapshots);

void snapshots_set_budget(Snapshots *snapshots, uint64_t max_bytes);
uint64_t snapshots_bytes(const Snapshots *snapshots);

/* The objects of docs/protocol.md, oldest first: all for root, and otherwise the reader's own. */
json_t *snapshots_describe(const Snapshots *snapshots, uid_t reader);

/* A snapshot as TraceChunk, or NULL if the reader has none of that name. */
GPtrArray *snapshots_chunks(const Snapshots *snapshots, const char *name, uid_t reader);

/* Whether so many are waiting to be written that no rule should fire. */
bool snapshots_are_backed_up(const Snapshots *snapshots);

/* A snapshot from its trigger hit until it is saved. */
typedef struct PendingSnapshot PendingSnapshot;

/* Takes the hit's strings. */
PendingSnapshot *pending_snapshot_new(Snapshots *snapshots, TriggerHit hit, uint64_t since_ns,
                                      uint64_t until_ns);

/* Gets hold of what the session has written, which is then safe from retention. */
void pending_snapshot_gather(PendingSnapshot *pending);

/* Gathers for the last time, saves in the background, logs the outcome and frees the pending
 * snapshot. */
void pending_snapshot_save(PendingSnapshot *pending);
