/* A stretch of a file's bytes, addressed as the program sees them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct Extent {
    uint64_t address; /* at which the first byte is loaded */
    const uint8_t *bytes;
    size_t size;
} Extent;

static inline bool extent_holds(const Extent *extent, uint64_t address, size_t size)
{
    uint64_t offset = address - extent->address;
    return offset < extent->size && size <= extent->size - offset;
}
