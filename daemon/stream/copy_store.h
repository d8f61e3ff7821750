/*
 * Holds stack copies until their turn in the stream, within a bound. While the stream waits for the
 * worker, a busy thread sends thousands that differ in a few words, and only those words are kept.
 */
#pragma once

#include "bpf/shared.h"

#include <stddef.h>

typedef struct CopyStore CopyStore;
typedef struct StoredCopy StoredCopy;

CopyStore *copy_store_new(size_t max_bytes);

/* Its copies must have been removed. */
void copy_store_free(CopyStore *store);

/* NULL if there is no room. */
StoredCopy *copy_store_add(CopyStore *store, const struct record_header *record, size_t size);
void copy_store_remove(CopyStore *store, StoredCopy *copy);

/* The record, until the store is next called. A kernel stack may have lost all but its frames. */
void *copy_store_read(CopyStore *store, StoredCopy *copy);
