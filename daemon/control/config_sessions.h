/* The sessions that no client has just asked for: those of the last daemon, and of the config. */
#pragma once

#include "daemon/control/service.h"

/* Takes up the sessions that the last daemon saved. Both functions log their own failures. */
void resume_saved_sessions(Service *service);

/* Starts, restarts and ends sessions to match the config. Those that match already run on. */
void config_sessions_apply(Service *service);
