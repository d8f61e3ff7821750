/* The segments and digests of one session name, which outlive the session. */
#pragma once

#include "daemon/store/trace_chunk.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"

/* The wall clock minus the monotonic clock. */
static inline int64_t wall_offset_now_ns(void)
{
    return (int64_t)(clock_ns(CLOCK_REALTIME) - monotonic_ns());
}

/* Of all that the daemon creates in its data directory, until sharing.h opens it. */
#define STORE_FILE_MODE 0600
#define STORE_DIRECTORY_MODE 0700

#define MEMORY_SEGMENT_OVERHEAD_BYTES 192

typedef enum Tier {
    TIER_DETAIL,
    TIER_DIGEST,
    TIER_MEMORY,
    TIER_COUNT,
} Tier;

/* What all histories share. They keep its sums up to date. */
typedef struct Volume {
    uint64_t block_bytes;
    char *boot_id;
    int64_t wall_offset_ns; /* as at the start; only for dating what earlier boots wrote */
    uint64_t bytes;
    uint64_t tier_bytes[TIER_COUNT];
    uint64_t tier_files[TIER_COUNT];
} Volume;

/* A segment, or the digest that has its number. */
typedef struct SegmentFile {
    uint64_t number;
    uint64_t size;
    int64_t start_ns; /* on this boot's monotonic clock, so negative for an earlier boot */
    int64_t end_ns;
    bool is_dated; /* the times of a file that was found at the start are read when needed */
    GBytes *bytes; /* of a closed segment in memory */
} SegmentFile;

typedef struct History {
    char *name;
    char *directory;
    Volume *volume;
    GQueue files[TIER_COUNT]; /* oldest first */
    uint64_t last_number;

    /* Files count in whole blocks, as they take up the disk. */
    uint64_t bytes;
    uint64_t tier_bytes[TIER_COUNT];
    uint64_t directory_bytes;
    struct timespec directory_time; /* when the daemon itself last changed it */
    bool was_disturbed;             /* someone else has changed it */

    bool is_recorded;
    uint64_t ring_bytes; /* if not 0, new segments go to memory */

    /* The last file of its tier, while it is being written. */
    SegmentFile *open;
    int fd;
    GByteArray *buffer;
    bool open_is_lost; /* its file was deleted or cut short from outside */
} History;

/* It takes in the files that the directory has already. */
History *history_new(Volume *volume, const char *directory);
void history_free(History *history);

bool history_is_empty(const History *history);
char *history_path(const History *history, Tier tier, uint64_t number);

static inline Tier history_open_tier(const History *history)
{
    return history->ring_bytes ? TIER_MEMORY : TIER_DETAIL;
}

/* The oldest file of a tier, unless that is open. */
SegmentFile *history_oldest(History *history, Tier tier);

/* Fills in the file's times if need be. */
const SegmentFile *history_date(const History *history, Tier tier, SegmentFile *file);

/* Begins a segment, whose file is created by the first history_append(). */
void history_open_segment(History *history, uint64_t start_ns);

/* Adds all of the bytes, or none. */
bool history_append(History *history, const void *bytes, size_t size, GError **error);

/* A segment that is empty or lost is dropped. */
void history_close_segment(History *history);

bool history_add_digest(History *history, const SegmentFile *digest, const void *bytes,
                        GError **error);

/* By how much the disk's use can grow if bytes are added to a file, or with NULL make a new one.
 */
uint64_t history_growth_bytes(const History *history, const SegmentFile *file, size_t size);

void history_resize(History *history, Tier tier, SegmentFile *file, uint64_t size);
void history_drop(History *history, Tier tier, SegmentFile *file);

/* Whether a file is still all there. Anyone may delete a file. */
bool history_still_has(const History *history, Tier tier, const SegmentFile *file);

/* Forgets the files that someone else has deleted. This costs one system call if there are none.
 */
void history_audit(History *history);
