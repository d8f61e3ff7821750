/* What makes the main loop run capture: a ring, a new mapping, or a time. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct WakeupSource WakeupSource;

WakeupSource *wakeup_source_new(int ring_fd, void (*wake)(void *context), void *context);
void wakeup_source_free(WakeupSource *wakeup);

/* -1 stops listening for mappings. */
void wakeup_source_set_mapping_fd(WakeupSource *wakeup, int fd);

/* Has `wake` called by that time on the monotonic clock, at the latest. */
void wakeup_source_set_time(WakeupSource *wakeup, uint64_t time_ns);
