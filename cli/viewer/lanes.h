/* Collects what the lanes and flame graphs show: intervals and samples, exactly or in sums. */
#pragma once

#include "cli/viewer/contents.h"
#include "cli/viewer/length_histogram.h"
#include "lib/trace/replay.h"

typedef struct Lanes Lanes;

/* It borrows the contents. */
Lanes *lanes_new(const Contents *contents, Exactness exactness, uint64_t digest_count);
void lanes_free(Lanes *lanes);

TraceConsumer lanes_consumer(Lanes *lanes);

/* Call once, after the replay. The Stalls in `turns` become the last spans, in their order. */
void lanes_put(Lanes *lanes, const GArray *turns);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Lanes, lanes_free)
