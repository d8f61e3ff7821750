/* Delivers a data directory to one destination, at least once, and keeps its ship state. */
#pragma once

#include "cli/ship/ship_state.h"

typedef struct Route {
    Destination destination;
    ShipState *state;
} Route;

/* Delivers what waits now, and stops at the first failure. */
bool uploader_run_once(const Route *route, const ShipSettings *settings, GError **error);

/* Delivers files as they come. It logs a failure, and tries again later. */
G_NORETURN void uploader_run_always(const Route *route, const ShipSettings *settings);
