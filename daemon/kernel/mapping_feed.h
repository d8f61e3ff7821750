/* Hears from perf of each executable mapping that any process makes. */
#pragma once

#include "daemon/kernel/kernel.h"

typedef struct MappingFeed MappingFeed;

/* Listens on the CPUs that are online now. It borrows the listener. */
MappingFeed *mapping_feed_open(unsigned cpu_count, const KernelListener *listener, GError **error);
void mapping_feed_free(MappingFeed *feed);

/* Becomes readable at each mapping. */
int mapping_feed_fd(const MappingFeed *feed);
void mapping_feed_drain(MappingFeed *feed);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(MappingFeed, mapping_feed_free)
