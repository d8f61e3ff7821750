/* What one destination has received from one data directory, kept in a file. */
#pragma once

#include "cli/ship/destination.h"

typedef struct ShipFileCounts {
    json_int_t shipped;
    json_int_t waiting; /* as at the last look */
    json_int_t missed;  /* deleted first, or unreadable */
} ShipFileCounts;

/* "snapshots", "segments" and "digests". */
extern const char *const ship_file_kind_names[SHIP_KIND_COUNT];

typedef struct ShipState {
    char *path;
    int lock_fd;
    json_t *document;
    json_t *places[SHIP_KIND_COUNT]; /* objects in the document, which the backlog fills */
    ShipFileCounts counts[SHIP_KIND_COUNT];
    char *saved_text;
} ShipState;

/* Locks out other shippers. A damaged state starts afresh, since shipping twice is safe. */
ShipState *ship_state_open(const ShipSettings *settings, const Destination *destination,
                           GError **error);
void ship_state_free(ShipState *state);

/* NULL means that the destination works again. */
void ship_state_set_error(ShipState *state, const char *message);
void ship_state_note_delivery(ShipState *state);

/* Replaces the file durably, unless nothing has changed. */
bool ship_state_save(ShipState *state, GError **error);

/* What `ship --status --json` says of the ship state in that file; NULL if it is none. */
json_t *ship_state_describe(const char *path);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(ShipState, ship_state_free)
