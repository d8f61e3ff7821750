/* Tells a thread that its cgroup's CPU quota kept off the CPU from one that merely queued. */
#pragma once

#include "lib/timeline/timeline.h"

/*
 * True only on evidence, which two cases lack before Linux 6.18: a thread that was woken into a
 * throttled group, and one whose CPU had other work both when it left and when it came back.
 */
bool interval_is_throttled(const Interval *interval);
