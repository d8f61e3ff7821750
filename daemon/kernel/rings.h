/* The ring buffers through which the BPF programs send records. Neighbouring CPUs share one. */
#pragma once

#include "daemon/kernel/kernel.h"

typedef struct Rings Rings;

unsigned rings_needed(unsigned cpu_count);

/* Creates `count`, and enters one for each possible CPU in the map of maps behind `map_fd`. */
Rings *rings_new(int map_fd, unsigned count, unsigned cpu_count, uint64_t ring_bytes,
                 GError **error);
void rings_free(Rings *rings);

bool rings_listen(Rings *rings, const KernelListener *listener, GError **error);
void rings_drain(Rings *rings, unsigned ring);

/* Becomes readable when a program wakes the daemon, and stays so until rings_clear_wakeup(). */
int rings_fd(const Rings *rings);
void rings_clear_wakeup(Rings *rings);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Rings, rings_free)
