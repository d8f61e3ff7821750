/*
 * The segments and digests of one session name, which outlive the session. This is the loop's
 * account of them, and it touches no file: write_back.h brings the disk in line with it.
 */
#pragma once

#include "daemon/store/segment_file.h"

/* What a segment in memory, or a write that waits, costs beyond its bytes. */
#define BUFFER_OVERHEAD_BYTES 192

/* What all histories share. They keep its sums up to date. */
typedef struct Volume {
    Boot boot;
    uint64_t block_bytes;
    uint64_t bytes;
    uint64_t tier_bytes[TIER_COUNT];
    uint64_t tier_files[TIER_COUNT];
    uint64_t queued_bytes;
    GPtrArray *deletions; /* the paths of dropped files that are still on disk */
    uint64_t last_serial;
} Volume;

typedef struct History {
    char *name;
    char *directory;
    uint64_t serial; /* tells it from an earlier history of the same name */
    Volume *volume;
    GQueue files[TIER_COUNT]; /* of SegmentFile, in order of number */
    uint64_t last_number;

    /* Files count in whole blocks, as they take up the disk, and from before they are written. */
    uint64_t bytes;
    uint64_t tier_bytes[TIER_COUNT];
    uint64_t directory_bytes;

    bool is_recorded;
    uint64_t ring_bytes; /* if not 0, new segments go to memory */

    SegmentFile *open;  /* the last file of its tier, while it is being recorded to */
    GByteArray *buffer; /* the open segment of a ring */
    bool open_is_lost;  /* its file was deleted or cut short from outside */

    GQueue queued; /* the files that have bytes to write, in the order in which to write them */
    uint64_t queued_bytes;
    GError *write_error; /* why the last write failed; it is tried again */
    uint64_t retry_ns;
    bool is_scanned;  /* the files that its directory had are accounted for */
    bool needs_visit; /* its directory should be looked at, even with nothing to write */
    struct timespec directory_time; /* when the daemon itself last changed the directory */
} History;

History *history_new(Volume *volume, const char *directory);
void history_free(History *history);

/* Takes in the files that the directory already had. Those recorded since get later numbers. */
void history_adopt(History *history, const GArray *files);

bool history_is_empty(const History *history);

static inline Tier history_open_tier(const History *history)
{
    return history->ring_bytes ? TIER_MEMORY : TIER_DETAIL;
}

SegmentFile *history_find(const History *history, Tier tier, uint64_t number);

/* The oldest file of a tier, unless that is open. */
SegmentFile *history_oldest(History *history, Tier tier);

void history_open_segment(History *history, uint64_t start_ns);
void history_append(History *history, const void *bytes, size_t size);

/* A segment that is empty or lost is dropped. */
void history_close_segment(History *history);

/* `digest` gives the number and the times. */
void history_add_digest(History *history, SegmentFile digest, const void *bytes, size_t size);

/* By how much the disk's use can grow if bytes are added to a file, or with NULL make a new one. */
uint64_t history_growth_bytes(const History *history, const SegmentFile *file, size_t size);

/* Takes a file out of the account, and has it deleted. */
void history_drop(History *history, SegmentFile *file);

/* These record what has happened on disk. */
void history_note_written(History *history, SegmentFile *file, uint64_t written_size);
void history_note_resized(History *history, SegmentFile *file, uint64_t size);
void history_note_lost(History *history, SegmentFile *file);
void history_note_directory(History *history, uint64_t bytes);
