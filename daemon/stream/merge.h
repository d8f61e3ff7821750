/* Merges inputs that are each nearly in time order into one stream that is exactly so. */
#pragma once

#include "daemon/stream/record.h"

#include <glib.h>
#include <stddef.h>
#include <stdint.h>

typedef struct Merge Merge;

Merge *merge_new(unsigned input_count);
void merge_free(Merge *merge);

/* Returns room for a record of that time, to be filled in before the next call. */
QueuedRecord *merge_add(Merge *merge, unsigned input, uint64_t time_ns);

/* The earliest record, if it is no later than `horizon_ns`. It stays until merge_pop(). */
QueuedRecord *merge_peek(Merge *merge, uint64_t horizon_ns);
void merge_pop(Merge *merge);

size_t merge_count(const Merge *merge);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Merge, merge_free)
