/* Walks the blocks of a trace file. Passing over a block costs only the reading of its header. */
#pragma once

#include "lib/trace/block.h"

#include <fcntl.h>

/* Without O_NONBLOCK, opening a FIFO would hang before it could be refused. */
#define TRACE_OPEN_FLAGS (O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

#define READ_AHEAD_BYTES 4096

/* No writer or accident makes a payload that inflates past the limit, and each costs that much. */
#define MAX_BOMBS 8

typedef struct BlockFile {
    int fd;        /* borrowed */
    uint64_t size; /* when it was attached; what is appended later is ignored */
    int failure;   /* the errno of a read that failed, which otherwise looks like the file's end */
    uint64_t ahead_offset;
    size_t ahead_size;
    uint8_t ahead[READ_AHEAD_BYTES];
    GString *stored;
    GString *inflated;
    unsigned bomb_count; /* in all the files so far */
} BlockFile;

/* One BlockFile, which starts zeroed, serves for one file after another. */
bool block_file_attach(BlockFile *file, int fd, const char *name, GError **error);
void block_file_clear(BlockFile *file);

/* Returns how many bytes there were. */
size_t block_file_read(BlockFile *file, uint64_t offset, void *bytes, size_t size);

/* The offset of the next segment's magic, or the file's size. */
uint64_t block_file_find_magic(BlockFile *file, uint64_t offset);

/* A position in one segment. */
typedef struct BlockWalk {
    uint32_t salt;
    uint64_t next_offset;
    uint64_t reached_ns; /* on the segment's monotonic clock */
    uint64_t offset;     /* of the current block */
    BlockHeader header;
} BlockWalk;

typedef enum BlockStatus {
    BLOCK_FOUND,
    BLOCK_ABSENT,  /* the file ends before it */
    BLOCK_TORN,    /* the file ends within it */
    BLOCK_INVALID, /* the header is no header of this segment, or goes back in time */
} BlockStatus;

/* Moves to the next block. Unless that is found, the walk stays as it was. */
BlockStatus block_file_next(BlockFile *file, BlockWalk *walk);

bool block_file_is_intact(BlockFile *file, const BlockWalk *walk);

/* The current block's payload, which lasts until the next call. */
bool block_file_payload(BlockFile *file, const BlockWalk *walk, Cursor *payload, GError **error);

static inline bool block_kind_is_known(uint32_t kind)
{
    return kind >= BLOCK_ORIGIN && kind <= BLOCK_ROLES;
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(BlockFile, block_file_clear)
