/* Turns the daemon's status into metrics, named and scaled as Prometheus expects. */
#pragma once

#include "lib/protocol.h"

/*
 * An array of {"name", "type", "help", "samples": [{"name", "labels", "value"}]}. A figure that the
 * status lacks has no sample, and a family without samples is left out.
 */
json_t *metric_families(const json_t *status);
