/* Finds the files that wait to be shipped, and counts those that were deleted before they were. */
#pragma once

#include "cli/ship/ship_state.h"

typedef struct Waiting {
    ShipFileKind kind;
    char *name;      /* of the snapshot's file, or of the session */
    uint64_t number; /* for a snapshot, its place in the daemon's order */
} Waiting;

/* An array that owns its Waitings. */
GArray *waiting_array_new(void);

/*
 * These append to `waiting`, oldest first, and count in the ship state what has been missed.
 * `quiet` starts as an empty object. It remembers the directories that had nothing to ship, which
 * later calls skip until they change.
 */
bool backlog_find_snapshots(ShipState *state, const char *data_directory, GArray *waiting,
                            GError **error);
bool backlog_find_numbered(ShipState *state, ShipFileKind kind, const char *data_directory,
                           json_t *quiet, GArray *waiting, GError **error);

/* These take one file off the backlog. A session's files must be passed in order. */
void backlog_pass_snapshot(ShipState *state, const Waiting *snapshot);
void backlog_pass_numbered(ShipState *state, const Waiting *file);

/* The names in a directory, ending in NULL. The error says who may read the data. */
char **list_data_directory(const char *path, GError **error);
