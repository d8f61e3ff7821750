/* How a record is held between the drain of its ring and its turn in the stream. */
#pragma once

#include "bpf/shared.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What the reader must know of one kind of record. All zero means a kind that nothing sends. */
typedef struct RecordLayout {
    uint32_t least_bytes; /* a ring's record of any other size is refused before it is copied */
    uint32_t most_bytes;
    bool is_urgent;                /* it should not wait for the next tick */
    void (*release)(void *record); /* lets go of what a record that the daemon made refers to */
} RecordLayout;

#define RECORD_OF(type) .least_bytes = sizeof(type), .most_bytes = sizeof(type)

/* For a record that may end before `member`. What is left off reads as zero. */
#define RECORD_WITH_OPTIONAL(type, member)                                                         \
    .least_bytes = offsetof(type, member), .most_bytes = sizeof(type)

#define RECORD_AT_LEAST(type) .least_bytes = sizeof(type), .most_bytes = UINT32_MAX

#define RECORD_INLINE_BYTES 56

/* A kind that always fits in `bytes` is held there. Any other is on the heap, behind `large`. */
typedef union QueuedRecord {
    struct record_header header;
    uint8_t bytes[RECORD_INLINE_BYTES];
    struct {
        struct record_header header;
        void *record;
        size_t size;
    } large;
} QueuedRecord;

static inline bool record_is_large(const RecordLayout *layout)
{
    return layout->most_bytes > RECORD_INLINE_BYTES;
}

static inline void *record_contents(QueuedRecord *queued, const RecordLayout *layout)
{
    return record_is_large(layout) ? queued->large.record : queued->bytes;
}
