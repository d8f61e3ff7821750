/* One finished file of the data directory, read and named for shipping. */
#pragma once

#include "lib/trace/reader.h"

#include <jansson.h>

typedef enum ShipFileKind {
    SHIP_SNAPSHOT,
    SHIP_SEGMENT,
    SHIP_DIGEST,
    SHIP_KIND_COUNT,
} ShipFileKind;

typedef struct ShipFile {
    ShipFileKind kind;
    char *path;
    char *session;
    uint64_t number; /* of a segment or digest. A session's numbers can start again at 1. */
    char *host;      /* --host, else the one that recorded it */
    char *boot_id;
    uint64_t start_ns; /* on that boot's monotonic clock, as are the digest's times */
    uint64_t end_ns;
    int64_t wall_offset_ns; /* the wall clock minus the monotonic clock */

    /*
     * Of a snapshot, the service of the process that fired. Otherwise the one that all processes
     * share, or else the session's name. process_service() gives each process's own.
     */
    char *service;

    /* The key below the S3 prefix. A digest has its segment's, even if that is not shipped. */
    char *key;

    Digest *digest;             /* of a segment or digest */
    json_t *note;               /* of a snapshot: why it was saved; NULL if that is lost */
    WaitClassifier *classifier; /* has the patterns with which it was recorded */
} ShipFile;

/*
 * `host` may be NULL. These fail with ERROR_NOT_FOUND if the file has gone, and ERROR_CORRUPT if it
 * is of no use. A digest that is missing is worked out from its segment.
 */
ShipFile *ship_file_read_numbered(ShipFileKind kind, const char *session_directory, uint64_t number,
                                  const char *host, GError **error);
ShipFile *ship_file_read_snapshot(const char *path, const char *host, GError **error);
void ship_file_free(ShipFile *file);

char *numbered_path(const char *session_directory, uint64_t number, const char *suffix);
json_t *snapshot_note(const char *path);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(ShipFile, ship_file_free)
