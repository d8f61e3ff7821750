/* Compares the data directory with a ship state: what waits to be shipped, and what went unshipped.
 */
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
 * `quiet` starts as an empty object; in it a caller that comes again spares itself unchanged
 * directories.
 */
bool backlog_find_snapshots(ShipState *state, const char *data_directory, GArray *waiting,
                            GError **error);
bool backlog_find_numbered(ShipState *state, ShipFileKind kind, const char *data_directory,
                           json_t *quiet, GArray *waiting, GError **error);

/* These take one off the backlog. A session's must come in order. */
void backlog_pass_snapshot(ShipState *state, const Waiting *snapshot);
void backlog_pass_numbered(ShipState *state, const Waiting *file);

/* The names in a directory, ending in NULL. The error says who may read the data. */
char **list_data_directory(const char *path, GError **error);
