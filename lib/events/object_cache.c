#include "lib/events/object_cache.h"

#define MAX_CACHED_OBJECTS 16384

ObjectCache object_cache_make(GDestroyNotify free_value)
{
    return (ObjectCache){g_array_new(false, true, sizeof(CachedValue)), .free_value = free_value};
}

static void forget_all(ObjectCache *cache)
{
    for (guint i = 0; i < cache->entries->len; i++) {
        const CachedValue *entry = &g_array_index(cache->entries, CachedValue, i);
        if (entry->object && cache->free_value)
            cache->free_value(entry->value);
        trace_unref(entry->object);
    }
    g_array_set_size(cache->entries, 0);
    cache->weight = 0;
}

void object_cache_clear(ObjectCache *cache)
{
    if (cache->entries)
        forget_all(cache);
    g_clear_pointer(&cache->entries, g_array_unref);
}

void *object_cache_put(ObjectCache *cache, const void *object, void *value)
{
    if (cache->weight >= MAX_CACHED_OBJECTS)
        forget_all(cache);
    uint32_t index = ((const TraceObject *)object)->index;
    if (index >= cache->entries->len)
        g_array_set_size(cache->entries, index + 1);
    g_array_index(cache->entries, CachedValue, index) = (CachedValue){trace_ref(object), value};
    cache->weight += ((const TraceObject *)object)->kind == OBJECT_STACK ? stack_weight(object) : 1;
    return value;
}
