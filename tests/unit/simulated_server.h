/* Makes the events of a server whose requests are mostly quick, and now and then slow. */
#pragma once

#include "tests/unit/simulation.h"

/*
 * An event loop, a pool of two and a listener that starts a thread for each request serve so many
 * each. Some waits lack their stack, some switches are missing, and one run of events is lost.
 */
Simulation *simulation_serve(uint32_t seed, unsigned requests);
