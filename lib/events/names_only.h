/* Strips a stack of all but its names, so that stacks which look alike become the same one. */
#pragma once

#include "lib/events/object_cache.h"

/* The last part of its path. */
const char *module_name(const TraceModule *module);

/* A new reference. */
const TraceStack *names_only_stack(const TraceStack *stack);

/* Borrowed from a cache that was made with trace_release. NULL gives NULL. */
static inline const TraceStack *cached_names_only_stack(ObjectCache *names_only_stacks,
                                                        const TraceStack *stack)
{
    if (!stack)
        return NULL;
    const TraceStack *names_only = object_cache_get(names_only_stacks, stack);
    return names_only ? names_only
                      : object_cache_put(names_only_stacks, stack, (void *)names_only_stack(stack));
}
