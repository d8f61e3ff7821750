/* --memory=heap: probes an allocator, and matches each sampled block's free with its allocation. */
#pragma once

#include "daemon/sources/scheduler.h"
#include "daemon/sources/uprobes/uprobes.h"

typedef struct Heap Heap;

Heap *heap_new(Translator *translator, Uprobes *uprobes);
void heap_free(Heap *heap);

/* Does nothing for a subscription without the option. For one with it, SOURCE_HEAP is loaded. */
void heap_subscribe(Heap *heap, Subscription *subscription);
void heap_unsubscribe(Heap *heap, const Subscription *subscription);

void heap_translate(Heap *heap, const struct weighted_record *record);
