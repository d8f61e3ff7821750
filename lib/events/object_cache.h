/* Remembers a value for each object of one kind, at the cost of an array lookup. */
#pragma once

#include "lib/events/model.h"

/* From this depth on, a table that is bounded by its number of stacks must look at their size. */
#define DEEP_STACK_FRAMES 128

/* How many ordinary stacks this one counts as, in such a table. NULL counts as one. */
static inline uint32_t stack_weight(const TraceStack *stack)
{
    return stack && stack->depth >= DEEP_STACK_FRAMES ? stack->depth / (DEEP_STACK_FRAMES / 2) : 1;
}

typedef struct CachedValue {
    const void *object; /* a reference, which keeps its index from going to another */
    void *value;
} CachedValue;

typedef struct ObjectCache {
    GArray *entries; /* by object index */
    size_t weight;   /* the number of objects, with stacks counted by stack_weight() */
    GDestroyNotify free_value;
} ObjectCache;

ObjectCache object_cache_make(GDestroyNotify free_value);
void object_cache_clear(ObjectCache *cache);

/* NULL if there is no value. */
static inline void *object_cache_get(const ObjectCache *cache, const void *object)
{
    uint32_t index = ((const TraceObject *)object)->index;
    return index < cache->entries->len ? g_array_index(cache->entries, CachedValue, index).value
                                       : NULL;
}

/* For an object that has no value. Returns the value. A full cache first forgets all others. */
void *object_cache_put(ObjectCache *cache, const void *object, void *value);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ObjectCache, object_cache_clear)
