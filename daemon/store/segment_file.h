/* One segment or digest of a history, and the calls that touch its file, all of which block. */
#pragma once

#include "lib/base/clock.h"
#include "lib/base/error.h"

/* The wall clock minus the monotonic clock. */
static inline int64_t wall_offset_now_ns(void)
{
    return (int64_t)(clock_ns(CLOCK_REALTIME) - monotonic_ns());
}

/* The running boot, to whose monotonic clock every file's times are converted. */
typedef struct Boot {
    char *id;
    int64_t wall_offset_ns; /* as at the daemon's start */
} Boot;

typedef enum Tier {
    TIER_DETAIL,
    TIER_DIGEST,
    TIER_MEMORY, /* the segments of a memory ring, which never get a file */
    TIER_COUNT,
} Tier;

typedef struct SegmentFile {
    Tier tier;
    uint64_t number; /* a digest has its segment's */
    uint64_t size;
    uint64_t written_size; /* how much of that is in the file */
    GPtrArray *buffers;    /* the rest, as GBytes; or NULL */
    int64_t start_ns;      /* negative for an earlier boot */
    int64_t end_ns;
    bool is_dated; /* if not, both times are the file's mtime, which a clock step falsifies */
} SegmentFile;

/* An array that owns the SegmentFiles in it. */
GArray *segment_files_new(void);

/* Appends a copy for another thread. It has at most `max_buffers` of the buffers. */
void segment_files_add_copy(GArray *files, const SegmentFile *file, guint max_buffers);

/* Takes the bytes. */
void segment_file_add_buffer(SegmentFile *file, GBytes *bytes);

char *segment_file_path(const char *directory, const SegmentFile *file);

/* The directory's files, undated and in order of number. It deletes those that are empty. */
GArray *segment_files_scan(const char *directory, const Boot *boot);

/* Reads the file's times, if they are not known. If it cannot be read, its mtime stands. */
void segment_file_date(const char *directory, SegmentFile *file, const Boot *boot);

/* Whether what was written is still all there. Anyone may delete a file. */
bool segment_file_is_whole(const char *directory, const SegmentFile *file);

/*
 * Appends the buffers, each one whole or not at all, and adds to `written_size`. It fails with
 * ERROR_CORRUPT if somebody has deleted the file or cut it short.
 */
bool segment_file_write(const char *directory, SegmentFile *file, GError **error);
