/* Hears from perf of each executable mapping that any process makes. */
#pragma once

#include "daemon/stacks/modules.h"

typedef struct MappingFeed MappingFeed;

typedef struct MappingListener {
    void (*mapped)(void *context, pid_t pid, const MappingInfo *mapping);
    void (*lost)(void *context, uint64_t count);
    void *context;
} MappingListener;

/* Listens on the CPUs that are online now. */
MappingFeed *mapping_feed_open(unsigned cpu_count, MappingListener listener, GError **error);
void mapping_feed_free(MappingFeed *feed);

/* Becomes readable at each mapping. */
int mapping_feed_fd(const MappingFeed *feed);
void mapping_feed_drain(MappingFeed *feed);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(MappingFeed, mapping_feed_free)
