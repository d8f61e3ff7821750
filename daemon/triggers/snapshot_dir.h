/* The directory of snapshots: NAME.d9 is the trace, and NAME.d9.json says why it was saved. */
#pragma once

#include "daemon/store/trace_chunk.h"
#include "lib/base/error.h"

#include <jansson.h>
#include <stdint.h>
#include <sys/types.h>

#define UNFINISHED_SUFFIX ".part"

/* Why a snapshot is saved. */
typedef struct TriggerHit {
    char *session;
    uid_t owner;
    char *rule;
    char *reason; /* printable */
    uint32_t pid;
    uint32_t tid;
    uint64_t time_ns;
    int64_t wall_ns;
    uint64_t duration_ns;
} TriggerHit;

void trigger_hit_clear(TriggerHit *hit);

typedef struct SnapshotDir SnapshotDir;

/* Creates the directory, or takes stock of it and clears away what was left unfinished. */
SnapshotDir *snapshot_dir_open(const char *directory, GError **error);
void snapshot_dir_free(SnapshotDir *dir);

/* A path that no snapshot has. */
char *snapshot_dir_choose_path(const SnapshotDir *dir, const TriggerHit *hit);

/* Moves a complete trace from `path` with UNFINISHED_SUFFIX to `path`, and lists it. */
bool snapshot_dir_add(SnapshotDir *dir, const char *path, const TriggerHit *hit, GError **error);

/*
 * Deletes snapshots until the rest take `max_bytes` or less: each time the oldest of the session
 * that uses most, of the owner who uses most. `coming` and its size count as used, if not NULL.
 */
void snapshot_dir_make_room(SnapshotDir *dir, uint64_t max_bytes, const TriggerHit *coming,
                            uint64_t coming_bytes);

uint64_t snapshot_dir_bytes(const SnapshotDir *dir);

/* As snapshots_describe() and snapshots_chunks(). */
json_t *snapshot_dir_describe(const SnapshotDir *dir, uid_t reader);
GPtrArray *snapshot_dir_chunks(const SnapshotDir *dir, const char *name, uid_t reader);
