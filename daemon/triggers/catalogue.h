/* The directory of snapshots: NAME.d9 is the trace, and NAME.d9.json says why it was saved. */
#pragma once

#include "daemon/store/part.h"
#include "lib/base/error.h"

#include <jansson.h>
#include <stdint.h>
#include <sys/types.h>

#define UNFINISHED_SUFFIX ".part"

/* Why a snapshot is saved. */
typedef struct Firing {
    char *session;
    uid_t owner;
    char *rule;
    char *reason; /* printable */
    uint32_t pid;
    uint32_t tid;
    uint64_t time_ns;
    int64_t wall_ns;
    uint64_t duration_ns;
} Firing;

void firing_clear(Firing *firing);

typedef struct Catalogue Catalogue;

/* Creates the directory, or takes stock of it and clears away what was left unfinished. */
Catalogue *catalogue_open(const char *directory, GError **error);
void catalogue_free(Catalogue *catalogue);

/* A path that no snapshot has. */
char *catalogue_choose_path(const Catalogue *catalogue, const Firing *firing);

/* Moves a complete trace from `path` with UNFINISHED_SUFFIX to `path`, and lists it. */
bool catalogue_add(Catalogue *catalogue, const char *path, const Firing *firing, GError **error);

/*
 * Deletes snapshots until the rest take `max_bytes` or less: each time the oldest of the session
 * that uses most, of the owner who uses most. `coming` and its size count as used, if not NULL.
 */
void catalogue_make_room(Catalogue *catalogue, uint64_t max_bytes, const Firing *coming,
                         uint64_t coming_bytes);

uint64_t catalogue_bytes(const Catalogue *catalogue);

/* As snapshots_describe() and snapshots_parts(). */
json_t *catalogue_describe(const Catalogue *catalogue, uid_t reader);
GPtrArray *catalogue_parts(const Catalogue *catalogue, const char *name, uid_t reader);
