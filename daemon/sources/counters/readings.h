/* Decides when each process's counters are read, and puts the readings in the stream. */
#pragma once

#include "daemon/targets/targets.h"

typedef struct Readings Readings;

/* It borrows both. */
Readings *readings_new(const Roster *roster, Intake *intake);
void readings_free(Readings *readings);

/* Does a bounded part of what is due. Returns when to call again, if sooner than the next tick. */
uint64_t readings_take(Readings *readings);

/* So that a session does not begin with a second that has none. */
void readings_start_afresh(Readings *readings);

/* Takes a RECORD_READING from the stream. */
void readings_deliver(const Targets *targets, const Staged *staged);
