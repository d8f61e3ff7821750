/* The framing of a trace: segment headers, and checksummed, compressed blocks. */
#pragma once

#include "lib/base/error.h"
#include "lib/trace/bytes.h"

#define TRACE_MAGIC "\211D9T\r\n\032\n"
#define TRACE_MAGIC_BYTES 8
#define TRACE_VERSION 1

#define MAX_PAYLOAD_BYTES (16 << 20) /* both before and after compression */
#define MAX_TIME_NS (UINT64_C(1) << 62)

/* Stored in traces, so it only grows. */
typedef enum BlockKind {
    BLOCK_ORIGIN = 1,
    BLOCK_CLOCK,
    BLOCK_DICTIONARY,
    BLOCK_CHECKPOINT,
    BLOCK_EVENTS,
    BLOCK_SEAL,
    BLOCK_DIGEST,
    BLOCK_ROLES,
} BlockKind;

/* The two headers are stored just as they are here. */
G_STATIC_ASSERT(G_BYTE_ORDER == G_LITTLE_ENDIAN);

typedef struct SegmentHeader {
    char magic[TRACE_MAGIC_BYTES];
    uint32_t version;
    uint32_t salt; /* seeds each header_crc, so no block passes for one of another segment */
} SegmentHeader;

typedef struct BlockHeader {
    uint32_t kind;
    uint32_t size; /* of the compressed payload that follows */
    uint64_t start_ns;
    uint64_t end_ns;
    uint32_t payload_crc;
    uint32_t header_crc;
} BlockHeader;

bool block_header_is_valid(const BlockHeader *header, uint32_t salt);
bool block_payload_is_intact(const BlockHeader *header, const void *stored);

/* A seal has no payload, so this is all of the block. */
BlockHeader block_seal(uint64_t time_ns, uint32_t salt);

/* A stretch of a payload, and the zlib strategy that suits it. */
typedef struct PayloadPart {
    const GString *bytes;
    int strategy;
} PayloadPart;

typedef struct BlockPacker BlockPacker;

BlockPacker *block_packer_new(void);
void block_packer_free(BlockPacker *packer);

/* Appends a block to `out`. The header needs only its kind and times. */
bool block_pack(BlockPacker *packer, BlockHeader header, uint32_t salt, const PayloadPart *parts,
                size_t part_count, GString *out, GError **error);

/* Checks and inflates a payload into `room`, which grows as needed. */
bool block_unpack(const BlockHeader *header, const void *stored, GString *room, Cursor *payload,
                  GError **error);
