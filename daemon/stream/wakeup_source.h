/* What makes the main loop run capture: a ring, a new mapping, or a time. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct Alarm Alarm;

Alarm *alarm_new(int ring_fd, void (*ring)(void *context), void *context);
void alarm_free(Alarm *alarm);

/* -1 stops listening for mappings. */
void alarm_set_mapping_fd(Alarm *alarm, int fd);

/* Makes it go off by that time on the monotonic clock, at the latest. */
void alarm_set(Alarm *alarm, uint64_t time_ns);
