/*
 * The directory of snapshots: NAME.d9 is the trace, and NAME.d9.json says why it was saved. Its
 * functions block.
 */
#pragma once

#include "daemon/triggers/block_range.h"
#include "daemon/triggers/trigger_hit.h"

#define UNFINISHED_SUFFIX ".part"

typedef struct SnapshotDir SnapshotDir;

/* Creates the directory, or takes stock of it and clears away what was left unfinished. */
SnapshotDir *snapshot_dir_open(const char *directory, GError **error);
void snapshot_dir_free(SnapshotDir *dir);

/*
 * Makes room for a settled range and saves it. It returns the path once the trace, its note and
 * their names are synced. After a failure nothing of it is left.
 */
char *snapshot_dir_save(SnapshotDir *dir, const TriggerHit *hit, const BlockRange *range,
                        uint64_t max_bytes, GError **error);

/*
 * Deletes snapshots until the rest take `max_bytes` or less: each time the oldest of the session
 * that uses most, of the owner who uses most. `coming` and its size count as used, if not NULL.
 * It also forgets those that somebody has deleted.
 */
void snapshot_dir_make_room(SnapshotDir *dir, uint64_t max_bytes, const TriggerHit *coming,
                            uint64_t coming_bytes);

/* The objects of docs/protocol.md, oldest first. They share nothing with `dir`. */
json_t *snapshot_dir_describe(const SnapshotDir *dir);
